use proptest::prelude::*;

use super::*;
use crate::memory::reading::ADAM;

/// The bytes of one activation and of one weight in these tests.
const ROWS: f64 = 64.0 * 32.0 * FULL;
const MATRIX: f64 = 32.0 * 32.0 * FULL;

fn live(tape: &mut Tape) -> f64 {
    let _last = tape.buffer(0.0);
    tape.trace().requests(|block| block.bytes).last().unwrap().1
}

fn rows(tape: &mut Tape, batch: f64) -> Tensor {
    tape.fresh(&[batch, 32.0], FULL, Growth::with_batch(batch), true)
}

fn layer(tape: &mut Tape, x: &Tensor, weight: &Tensor, keeps: Keeps) -> Tensor {
    let product = tape.linear(x, weight);
    tape.map(&product, keeps, false)
}

#[test]
fn the_graph_keeps_only_what_derivatives_need() {
    // ReLU keeps its result, and GELU its input too. Each figure has the layer's input and result.
    for (keeps, no_grad, trains, tensors) in [
        (Keeps::Output, false, true, 2.0),
        (Keeps::Input, false, true, 3.0),
        (Keeps::Input, true, true, 1.0),
        (Keeps::Input, false, false, 1.0),
    ] {
        let mut tape = Tape { no_grad, ..Tape::default() };
        let (x, weight) = (rows(&mut tape, 64.0), tape.weight(&[32.0, 32.0], FULL));
        weight.set_trains(trains);
        let _result = layer(&mut tape, &x, &weight, keeps);
        drop(x);
        assert_eq!(live(&mut tape), MATRIX + tensors * ROWS, "{keeps:?} {no_grad} {trains}");
    }
}

#[test]
fn a_step_leaves_gradients_and_state_in_each_ranks_share() {
    for share in [1.0, 0.25] {
        let shares = Shares { weights: 1.0, gradients: share, optimizer: share };
        let mut tape = Tape { shares, ..Tape::default() };
        let (x, weight) = (rows(&mut tape, 64.0), tape.weight(&[32.0, 32.0], FULL));
        let result = layer(&mut tape, &x, &weight, Keeps::Input);
        let loss = tape.resized(&result, &[]);
        drop((x, result));
        tape.backward(&loss);
        assert_eq!(live(&mut tape), FULL + MATRIX * (1.0 + share));
        tape.step(ADAM);
        tape.zero_grad();
        assert_eq!(live(&mut tape), FULL + MATRIX * (1.0 + 2.0 * share));
    }
}

#[test]
fn a_master_copy_counts_only_for_narrow_weights() {
    let mastered = Optimizer { has_master_copy: true, ..ADAM };
    assert_eq!([ADAM.state(HALF), mastered.state(HALF), mastered.state(FULL)], [4.0, 12.0, 8.0]);
}

#[test]
fn only_attention_scores_grow_with_the_square() {
    let mut tape = Tape::default();
    let q = tape.fresh(&[2.0, 100.0, 8.0], FULL, Growth::with_batch(2.0), true);
    let scores = tape.matmul(&q, &q.transposed(1, 2)).unwrap();
    let shares = tape.softmax(&scores);
    let mixed = tape.matmul(&shares, &q).unwrap();
    assert_eq!((&*shares.shape, &*mixed.shape), (&[2.0, 100.0, 100.0][..], &*q.shape));
    let doubled = |tensor: &Tensor| tensor.storage.block.get().scaled(1.0, 2.0) / tensor.count() / FULL;
    assert_eq!([doubled(&shares), doubled(&mixed)], [4.0, 2.0]);
}

#[test]
fn a_graph_deeper_than_the_stack_is_dropped() {
    let mut tape = Tape::default();
    let mut x = tape.weight(&[1.0], FULL);
    for _ in 0..100_000 {
        x = tape.map(&x, Keeps::Input, false);
    }
    drop(x);
    assert_eq!(live(&mut tape), 0.0);
}

/// One training step through blocks of the chosen operations. Gives its trace, and what is live once all is let go of.
fn step(blocks: &[Vec<u8>], batch: f64, checkpoints: bool) -> (Trace, f64) {
    let mut tape = Tape::default();
    let weight = tape.weight(&[32.0, 32.0], FULL);
    let input = rows(&mut tape, batch);
    let mut x = tape.linear(&input, &weight);
    for block in blocks {
        if checkpoints {
            tape.begin_checkpoint();
        }
        let mut y = tape.linear(&x, &weight);
        for choice in block {
            y = match choice {
                0 => layer(&mut tape, &y, &weight, Keeps::Input),
                1 => tape.combine(Operator::Sum, [&y, &x], false),
                2 => tape.combine(Operator::Product, [&y, &x], false),
                3 => tape.dropout(&y),
                4 => tape.softmax(&y),
                _ => tape.map(&y, Keeps::Output, true),
            };
        }
        x = if checkpoints { tape.end_checkpoint(&[&x], &y) } else { y };
    }
    let loss = tape.cross_entropy(&x);
    tape.backward(&loss);
    tape.step(ADAM);
    drop((weight, input, x, loss));
    (tape.trace(), live(&mut tape))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(15), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn all_memory_comes_back_and_a_trace_scales_to_any_batch(
        blocks in prop::collection::vec(prop::collection::vec(0..6u8, 0..6), 1..6),
        checkpoints: bool,
        times in 2..9u8,
    ) {
        let ((small, left), (large, _)) = (step(&blocks, 64.0, checkpoints), step(&blocks, 64.0 * f64::from(times), checkpoints));
        prop_assert_eq!(left, 0.0);
        prop_assert!(small.requests(|block| block.bytes).all(|(_, live)| live >= 0.0));
        // The loss and its gradient are scalars, which the trace takes to grow.
        let scaled = small.peak_among(|_| true, |block| block.scaled(times.into(), 1.0));
        prop_assert!((scaled - large.peak()).abs() <= 2.0 * FULL * f64::from(times), "{} and {}", scaled, large.peak());
    }

    #[test]
    fn checkpoints_lower_the_peak_of_a_deep_network(block in prop::collection::vec(0..5u8, 0..4), depth in 8..16usize) {
        let blocks = vec![[vec![0], block].concat(); depth];
        prop_assert!(step(&blocks, 64.0, true).0.peak() < step(&blocks, 64.0, false).0.peak());
    }
}
