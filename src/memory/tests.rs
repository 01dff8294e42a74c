//! The memory model against PyTorch's own count.

use super::reading::ADAM;
use super::set_up::{Adapters, Attention, SetUp, Sharding, Style, Transformer, Work};
use super::tape::Optimizer;
use super::transformer::trace;

/// A row of `benches/oracle/transformers_table.py`, and the peak that it measured.
fn oracle_row(row: &str) -> (SetUp, f64) {
    let cells: Vec<&str> = row.split('\t').collect();
    let number = |column: usize| cells[column].parse::<f64>().unwrap();
    let style = super::known_models::style(cells[0]).unwrap_or(Style::Classic);
    let mut model = Transformer {
        style,
        hidden: number(1),
        layers: number(2),
        heads: number(3),
        kv_heads: number(4),
        head_size: number(1) / number(3),
        mlp: number(5),
        vocabulary: number(6),
        parameters: 0.0,
        is_tied: cells[7] == "true",
        predicts_tokens: style != Style::Encoder,
    };
    model.parameters = model.explained();
    let set_up = SetUp {
        model,
        work: if cells[8] == "infer" { Work::Infer } else { Work::Train },
        adapters: (cells[8] == "lora").then(|| Adapters { rank: number(9), is_everywhere: true }),
        bits: if cells[10] == "bf16" { 16.0 } else { 32.0 },
        autocast: cells[10] == "autocast",
        attention: match cells[11] {
            "eager" => Attention::Eager,
            "masked" => Attention::Masked,
            _ => Attention::Fused,
        },
        checkpointing: cells[12] == "true",
        optimizer: match cells[13] {
            "adam" => ADAM,
            "adam-fused" => Optimizer { temporaries: 0.0, ..ADAM },
            _ => Optimizer { values: 1.0, ..Optimizer::default() },
        },
        batch: number(14),
        length: number(15),
        chunks_loss: false,
        accumulates: false,
        sharding: Sharding::NONE,
    };
    (set_up, number(16))
}

/// Takes each row's name, estimate and measurement. `--nocapture` shows the figures that the manual has.
pub fn assert_nine_in_ten(rows: Vec<(String, f64, f64)>) {
    let error = |(name, estimate, measured): (String, f64, f64)| {
        println!("{:+6.1}%  {name}", 100.0 * (estimate / measured - 1.0));
        (estimate / measured - 1.0).abs()
    };
    let mut errors: Vec<f64> = rows.into_iter().map(error).collect();
    errors.sort_by(f64::total_cmp);
    let within = errors.iter().filter(|error| **error <= 0.1).count();
    let (median, worst) = (100.0 * errors[errors.len() / 2], 100.0 * errors[errors.len() - 1]);
    println!("{within} of {} within 10%; median {median:.1}%, worst {worst:.1}%", errors.len());
    assert!(within * 10 >= errors.len() * 9);
}

fn compare_with_oracle(table: &str) {
    let row = |row: &str| {
        let (set_up, measured) = oracle_row(row);
        (row.to_owned(), trace(&set_up).unwrap().peak(), measured)
    };
    assert_nine_in_ten(table.lines().skip(2).map(row).collect());
}

#[test]
fn the_rows_that_it_was_tuned_on_are_within_a_tenth() {
    compare_with_oracle(include_str!("../../tests/oracle/tuned.tsv"));
}

#[test]
fn the_rows_that_it_never_saw_are_within_a_tenth() {
    compare_with_oracle(include_str!("../../tests/oracle/unseen.tsv"));
}
