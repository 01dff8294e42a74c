//! Whole logs in, facts out.

use super::*;
use crate::fact::Value;
use crate::incident;
use crate::parse::ParsedLog;

const FAILURE: &str = "RuntimeError: CUDA out of memory. Tried to allocate SIZE (GPU 0; 23.69 GiB total capacity; \
                       21.20 GiB already allocated; 11.38 MiB free; 21.52 GiB reserved in total by PyTorch)";

macro_rules! fixture {
    ($name:literal) => {
        include_str!(concat!("../../fixtures/composed/", $name, ".log"))
    };
}

fn facts_of(log: &str) -> Facts {
    let log = ParsedLog::plain("log", log);
    let (findings, whole) = (incident::find(&[&log]), Scene::whole(&[&log]));
    let incident = findings.incidents.first();
    gather(&Default::default(), incident.map_or(&whole, |it| &it.scene), incident, &Program::default()).facts
}

fn shown(facts: &Facts, name: &str) -> String {
    match facts.get(name).map(|fact| &fact.value) {
        Some(Value::Flag(flag)) => flag.to_string(),
        Some(Value::Number(number)) => number.to_string(),
        Some(Value::Size(bytes)) => crate::size::show(*bytes as u64),
        Some(Value::Text(text)) => text.clone(),
        _ => "unknown".to_owned(),
    }
}

/// Checks facts given as `name=value; name=value`.
#[track_caller]
fn check(log: &str, expected: &str) {
    let facts = facts_of(log);
    let mut rest = expected;
    while let Some((name, tail)) = rest.split_once('=') {
        let end = tail.find('=').and_then(|next| tail[..next].rfind("; ")).unwrap_or(tail.len());
        assert_eq!(shown(&facts, name), &tail[..end], "{name} in\n{log}");
        rest = tail[end..].trim_start_matches("; ");
    }
}

/// `output`, and then a failure to allocate `size` at `statement` in `function`.
fn crash_in(output: &str, function: &str, statement: &str, size: &str) -> String {
    let frame = format!("  File \"job.py\", line 9, in {function}\n    {statement}");
    format!("{output}\nTraceback (most recent call last):\n{frame}\n{}\n", FAILURE.replace("SIZE", size))
}

fn crash(output: &str) -> String {
    crash_in(output, "forward", "y = self.block(x)", "20.00 MiB")
}

fn bars(label: &str, counts: &[u64], total: u64) -> String {
    let draw =
        |done| format!("{label} {}%|##  | {done}/{total} [00:01<00:02, 3.00it/s]\n", done * 100 / total);
    counts.iter().map(draw).collect()
}

fn column(label: &str, mebibytes: &[u64]) -> String {
    let line = |(step, used)| format!("step {step} loss 0.512 {label}: {used} MiB\n");
    crash(&mebibytes.iter().enumerate().map(line).collect::<String>())
}

#[test]
fn printed_options_beat_the_command_line_and_a_retry() {
    let log = crash("python fit.py --batch_size 64 --bf16\nNamespace(batch_size=32, valid_batch_size=128)");
    check(
        &log,
        "batch=32; batch_per_gpu=32; eval_batch=128; precision=bf16; option.eval_batch=valid_batch_size",
    );
    check(&format!("{log}retrying with batch_size 16"), "batch=32");
    check(&crash("I use batch_size=8 on my 4 GPUs, and it dies at epoch 3"), "batch=unknown; epoch=unknown");
}

#[test]
fn the_trainers_banners_give_both_batches() {
    let log = format!(
        "***** Running training *****\n  Instantaneous batch size per device = 4\n  Total train batch size = 32\n{}\
         ***** Running Evaluation *****\n  Num examples = 900\n  Batch size = 64\n{}",
        bars("", &[0, 40], 80),
        bars("", &[0, 6], 15)
    );
    check(
        &crash(&log),
        "batch=4; eval_batch=64; step=40; eval_step=6; evaluations=0; progress.stage=evaluation",
    );
}

#[test]
fn reads_the_banners_of_common_tools() {
    for (banner, expected) in [
        ("PyTorch version: 2.4.1+cu121", "torch.version=204"),
        ("PyTorch version: 4294967295.4294967295.1", "torch.version=unknown"),
        ("- **PyTorch Version:** 1.13.0", "torch.version=113"),
        ("FutureWarning: this will be removed in PyTorch 2.6.0", "torch.version=unknown"),
        ("$ torchrun --nproc-per-node 4 tools/fit.py", "script=fit.py; gpus=4"),
        ("Let's use 2 GPUs!", "gpus=2"),
        ("All distributed processes registered. Starting with 8 processes", "gpus=8"),
        ("Using 16bit Automatic Mixed Precision (AMP)", "uses.mixed_precision=true"),
        ("Training with DataParallel so batch size has been adjusted to: 16", "uses.dataparallel=true"),
        ("Model loading took 14.99 GiB memory and 4.1 seconds", "model.weights=14.99 GiB"),
        ("Starting to load model Qwen/Qwen3-8B...", "model=Qwen3-8B; model.kv_per_token=144 KiB"),
        ("trainable params: 4,194,304 || all params: 6,742,609,920 || trainable%: 0.06", "uses.lora=true"),
        ("[Network G] parameters: 8.0 M\n[Network D] parameters: 2.5 M", "model.parameters=10500000"),
        ("input torch.Size([8, 3, 480, 640])", "input.shape=3 × 480 × 640"),
        ("trainer: task=detect, batch=16, imgsz=640, amp=True", "batch=16; input.shape=640 × 640"),
        ("{'psnr': tensor(6.09, grad_fn=<MulBackward0>)}", "progress.prints_grad_fn=true"),
    ] {
        check(&crash(banner), expected);
    }
}

#[test]
fn reads_the_progress_of_common_tools() {
    for (output, expected) in [
        (" [ 501/3000 05:01 < 25:03, 1.66 it/s, Epoch 1.50/9]", "step=501; epoch=1"),
        ("Epoch: [0]  [  10/3696]  eta: 0:40:01  loss: 1.2345 (1.3011)  max mem: 9412", "step=10; epoch=0"),
        ("Test:  [ 7/50]  eta: 0:00:41  loss: 1.2345 (1.3011)", "eval_step=7; step=unknown"),
        ("Iter [50/80000]\tlr: 1.0e-02, memory: 3500, loss: 1.9312", "step=50"),
        ("epoch 001:    100 / 1101 loss=9.123, num_updates=100, gb_free=12.5", "step=100; epoch=0"),
        ("Validation sanity check:   0%| | 0/2 [00:00<?, ?it/s]", "progress.stage=sanity-check"),
        (
            "Sanity Checking: 0it [00:00, ?it/s]\nEpoch 0:   0%| | 0/9 [00:00<?, ?it/s]",
            "progress.stage=training",
        ),
        ("Epoch 1:   0%| | 0/70 [00:00<?, ?it/s, v_num=3]", "step=70; epoch=1"),
        ("iter 500 loss 0.412\niter 500 val loss 0.533", "step=500; progress.after_evaluation=true"),
        ("Epoch:  30%|### | 3/10 [01:00<02:20, 20.0s/it]", "epoch=3"),
    ] {
        check(&crash(output), expected);
    }
}

#[test]
fn chores_are_no_steps() {
    let chores = bars("Loading checkpoint shards:", &[0, 4], 4) + &bars("", &[0, 900], 900);
    check(&crash(&chores), "step=unknown");
    check(&crash(&(chores + &bars("", &[0], 500))), "step=0; progress.exact=true");
    check(&crash("lr: 0.1\nepoch: 200\nseed: 1"), "epoch=unknown");
}

#[test]
fn steps_add_up_over_epochs() {
    let first = bars("Epoch 0:", &[0, 100], 100) + &bars("Validation:", &[0, 10], 10);
    let log = first + &bars("Epoch 1:", &[0], 100);
    check(
        &crash(&log),
        "step=100; epoch=1; evaluations=1; progress.after_evaluation=true; progress.stage=training",
    );
    check(&crash("Epoch(train) [3][20/100]  loss: 1.931"), "step=220; epoch=2");
    check(&crash("epoch 1 step 900 loss 0.51\nepoch 2 step 1000 loss 0.41"), "step=1000; epoch=1");
}

#[test]
fn a_few_epochs_are_not_a_few_steps() {
    check(&crash("Epoch 1 loss 1.387\nEpoch 2 loss 1.100"), "epoch=2; step=unknown");
}

#[test]
fn a_resumed_run_counts_its_own_steps() {
    check(
        &crash(&format!("Resuming from last.pt\n{}", bars("", &[0, 5001], 9000))),
        "step=1; uses.resume=true",
    );
}

#[test]
fn a_closing_bar_has_the_last_word() {
    check(&(crash(&bars("train:", &[0, 11], 50)) + &bars("train:", &[21], 50)), "step=21");
}

#[test]
fn counts_repeats() {
    check(&crash("Fold 1/5\nFold 2/5\nFold 3/5"), "repeats=2");
    check(&crash("Trial 0 finished with value: 0.3\nTrial 1 finished with value: 0.2"), "repeats=2");
    check(&crash("got prompt\nPrompt executed in 9.12 seconds\ngot prompt"), "repeats=1");
}

#[test]
fn reads_the_trend() {
    check(
        fixture!("growing_memory_column"),
        "trend.text=allocated memory grows by 38 MiB a step; the card was full soon after step 412; trend.live=true",
    );
    check(&column("allocated", &[5000, 5010, 4990, 5005, 5000, 4995]), "trend.kind=flat");
    check(
        &column("allocated", &[2000, 6000, 6000, 6000, 6000]),
        "trend.kind=step; trend.step_after=first-step",
    );
    check(&column("allocated", &[5000, 5000, 5010, 5000, 19000]), "trend.kind=spike");
    check(&column("free", &[9000, 8000, 7000, 6000, 5000]), "trend.kind=growth; trend.per_step=1000 MiB");
}

#[test]
fn a_reading_above_the_card_is_decimal() {
    let log = |unit: &str, figures: [&str; 4]| {
        let steps =
            (1..).zip(figures).map(|(step, figure)| format!("step {step} allocated {figure}{unit}\n"));
        steps.collect::<String>()
            + "RuntimeError: CUDA out of memory. Tried to allocate 512.00 MiB (GPU 0; 23.68 GiB total capacity; \
               22.29 GiB already allocated; 100.00 MiB free; 22.50 GiB reserved in total by PyTorch)\n"
    };
    check(&log("GB", ["8.59", "13.70", "18.82", "23.93"]), "trend.first=8 GiB; trend.last=22.29 GiB");
    check(&log(" MB", ["8590", "13890", "19190", "24490"]), "trend.first=8 GiB; trend.last=22.81 GiB");
    check(&log("GB", ["8.60", "13.60", "18.70", "23.70"]), "trend.first=8.60 GiB");
}

#[test]
fn a_peak_or_a_cache_that_levels_off_is_no_growth() {
    for label in ["max mem", "reserved"] {
        let levels_off = [9000, 12000, 14000, 15000, 15400, 15500, 15500, 15500];
        check(&column(label, &levels_off), "trend.kind=step; trend.live=false");
    }
}

#[test]
fn memory_that_rises_while_loading_is_no_trend() {
    check(
        &crash("Allocated: 0.0GB\nAllocated: 0.5GB\nAllocated: 3.9GB\nAllocated: 7.2GB"),
        "trend.kind=unknown",
    );
}

#[test]
fn a_rise_at_the_first_evaluation_is_named() {
    let steps = |from, used| {
        (from..from + 4).map(|step| format!("step {step} loss 0.51 mem {used} MB\n")).collect::<String>()
    };
    let log = format!("{}val loss 0.612\n{}", steps(10, 11000), steps(14, 18000));
    check(&crash(&log), "trend.kind=step; trend.step_after=evaluation");
}

#[test]
fn reads_nvidia_smi() {
    let lopsided = "smi.used_here=14.52 GiB; smi.used_elsewhere=5.08 GiB; smi.gpus=3; smi.before_start=false";
    check(fixture!("lopsided_smi"), lopsided);
    check(fixture!("lopsided_smi"), "smi.one_process_spans_gpus=true; smi.ranks_share_gpu=false");
    let strays = "| 0 701 C python 9000MiB |\n| 0 702 C python 610MiB |\n| 1 702 C python 9000MiB |";
    check(&crash(strays), "smi.one_process_spans_gpus=false; smi.ranks_share_gpu=true; smi.processes_here=2");
}

#[test]
fn a_table_alone_gets_a_reading() {
    check(fixture!("summary_alone"), "summary.non_releasable=4.86 GiB; summary.retries=7");
    let log = ParsedLog::plain("log", fixture!("summary_alone"));
    let [table] = &log.tables[..] else { panic!("one table") };
    assert_eq!(table.summary.rows.len(), 11);
    let reading = crate::rules::read_summary(&summary::of_last(&[table])).join(" ");
    for finding in ["5.07 GiB between them", "the cache is fragmented", "empty its cache 7 times", "no leak"]
    {
        assert!(reading.contains(finding), "{finding} in {reading}");
    }
}

#[test]
fn sizes_a_known_model() {
    check(
        &crash_in(
            "Namespace(model='Llama-2-7b-hf', optim='adamw_torch')",
            "<module>",
            "model.cuda()",
            "20.00 MiB",
        ),
        "model.weights=25.10 GiB; model.gradients=25.10 GiB; model.optimizer_state=50.20 GiB; model.kv_per_token=512 KiB",
    );
    check(
        &crash("Namespace(model='Llama-2-7b-hf', optim='adamw', load_in_4bit=True)"),
        "model.weights=3.69 GiB; model.optimizer_state=unknown",
    );
}

#[test]
fn names_a_padded_feature_map() {
    let log = fixture!("single_sample_painter");
    check(
        log,
        "tensor.text=1 × 64 × 1030 × 1030 float32, one padded feature map of a single sample; tensor.exact=true",
    );
    check(log, "batch=2; gpus=2; batch_per_gpu=1; input.shape=3 × 1024 × 1024; progress.silent=true");
}

#[test]
fn names_gathered_logits() {
    check(
        fixture!("gathered_logits"),
        "tensor.text=8 × 256 × 50265 float32 logits, every GPU's share gathered on one; tensor.gathered=true",
    );
}

#[test]
fn names_a_second_copy_of_the_weights() {
    check(
        fixture!("second_copy_of_weights"),
        "tensor.text=a second copy of the weights (6.75 billion float32 values)",
    );
}

#[test]
fn solves_for_one_unknown_and_says_so() {
    let log = crash_in("model_name: Llama-3.1-8B", "forward", "logits = logits.float()", "3.91 GiB");
    check(
        &log,
        "tensor.text=about 8192 tokens × 128,256 vocabulary in float32; tensor.exact=false; tensor.tokens=8192",
    );
}

#[test]
fn only_the_operations_own_kind_of_tensor_is_tried() {
    let options = "seq_len=2048 batch_size=2 heads=8";
    let failing = |statement, size| crash_in(options, "forward", statement, size);
    check(&failing("attn = scores.softmax(-1)", "256.00 MiB"), "tensor.kind=attention; tensor.exact=true");
    check(&failing("x = self.conv(x)", "256.00 MiB"), "tensor.kind=unknown");
    // One activation may well equal all that is allocated.
    check(&failing("x = self.conv(x)", "21.20 GiB"), "tensor.kind=unknown");
}

#[test]
fn names_the_pairs_that_a_loss_broadcasts() {
    let warning = "UserWarning: target size (torch.Size([65536])) differs from (torch.Size([65536, 1]))";
    let failing = |output| crash_in(output, "<module>", "loss = F.mse_loss(guess, price)", "16.00 GiB");
    check(&failing(warning), "tensor.text=65536 × 65536 float32, one value for every pair");
    check(&failing("torch.Size([65536, 24])"), "tensor.kind=unknown");
}

#[test]
fn the_smallest_segments_name_nothing() {
    let log =
        crash_in("seq_len=512 batch_size=2 heads=10", "forward", "attn = scores.softmax(-1)", "20.00 MiB");
    check(&log, "tensor.kind=unknown");
}

proptest::proptest! {
    #[test]
    fn no_mixture_of_output_panics(
        lines in proptest::collection::vec(
            "(Epoch |step |val |Fold |batch_size=|--gpus |mem |params: |\\(0\\): Conv2d\\(|torch.Size\\(\\[|loss |\\| |%\\||\
             \\[00:0|[0-9]{1,3}|18446744073709551615|[/ :,.=é━\\[\\]\\(\\)'x]| GB|MiB|Allocated memory){0,14}",
            0..12,
        )
    ) {
        let facts = facts_of(&crash_in(&lines.join("\n"), "forward", "x = conv(x)", "260.00 MiB"));
        proptest::prop_assert!(facts.number("step").is_none_or(|step| step >= 0.0));
    }
}

#[test]
fn a_bar_of_samples_counts_batches() {
    check(
        &crash("batch_size: 32\nEpoch 1/9:   8%|▋   | 64/800 [00:22<05:08,  1.40img/s, loss=1.6]"),
        "step=2",
    );
}

#[test]
fn printed_shapes_that_all_start_with_one_show_a_single_sample() {
    check(&crash("torch.Size([1, 64, 64, 70])\ntorch.Size([1, 64, 64, 70, 5])"), "batch_per_gpu=1");
}

#[test]
fn a_traceback_that_was_cut_off_still_gives_its_frames() {
    let cut = "Traceback (most recent call last):\n  File \"job.py\", line 9, in validate\n    y = F.conv2d(x, w)\n";
    check(cut, "phase=evaluation; operation=conv2d; failure.kind=unknown");
    let title = FAILURE.replace("SIZE", "20.00 MiB");
    let post = format!("{title}\n{}{cut}", "Some words.\n".repeat(30));
    check(&post, "phase=evaluation; failure.kind=allocator");
    check(&format!("{cut}KeyError: 'x'"), "phase=unknown");
    check(&format!("{post}KeyError: 'x'"), "phase=unknown");
    check(&format!("{cut}{}Killed", "Some words.\n".repeat(30)), "phase=unknown; failure.kind=sigkill");
}

#[test]
fn a_training_bar_that_starts_again_ends_the_evaluation() {
    for validated in [12, 9] {
        let epoch = bars("train:", &[0, 90], 90) + &bars("valid:", &[0, validated], 12);
        let next = crash(&(epoch.clone() + &bars("train:", &[0], 90)));
        check(&next, "progress.stage=training; evaluations=1; eval_step=unknown; step=90");
        check(&crash(&(epoch + &bars("train:", &[90], 90))), "progress.stage=evaluation");
    }
}

#[test]
fn a_bar_that_runs_on_below_the_traceback_is_not_closing() {
    check(&(crash(&bars("train:", &[3], 90)) + &bars("train:", &[71, 72, 73], 90)), "step=3");
}

#[test]
fn a_models_own_predict_method_is_no_evaluation_while_it_trains() {
    let stack = |functions: &[&str]| {
        let frames =
            functions.iter().map(|name| format!("  File \"job.py\", line 9, in {name}\n    go(x)\n"));
        frames.collect::<String>() + &FAILURE.replace("SIZE", "20.00 MiB")
    };
    check(&stack(&["_do_train", "forward", "loss", "predict", "_conv_forward"]), "phase=forward");
    check(&stack(&["train", "forward", "inference"]), "phase=forward");
    check(&stack(&["train", "predict", "forward"]), "phase=evaluation");
    check(&stack(&["train", "validate", "forward", "predict"]), "phase=evaluation");
    check(&stack(&["main", "forward", "predict"]), "phase=evaluation");
}

#[test]
fn a_printed_configuration_gives_the_size() {
    let config = "hidden_size: 4096\nnum_hidden_layers: 32\nnum_attention_heads: 32\nnum_key_value_heads: 8\n\
                  intermediate_size: 14336\nvocab_size: 32000\n";
    // Mistral 7B has 7,242 million and Mixtral 8x7B 46,703; their untied heads are 131 of those.
    let millions = |log: &str| (facts_of(&crash(log)).number("model.parameters").unwrap() / 1e6).round();
    assert_eq!(millions(config), 7110.0);
    assert_eq!(millions(&format!("{config}num_local_experts: 8")), 46_570.0);
}

#[test]
fn a_name_tells_how_the_weights_are_stored_and_what_comes_with_them() {
    check(&crash("model_name: Qwen/Qwen3-32B-AWQ\ndtype: bfloat16"), "model.bits=4; model.weights=18.34 GiB");
    for (name, bits) in [
        ("Qwen2.5-7B-GPTQ-Int8", "8"),
        ("DeepSeek-R1-w4a8", "4"),
        ("DeepSeek-R1", "8"),
        ("DeepSeek-R1-BF16", "16"),
        ("gpt-oss-20b", "4"),
    ] {
        check(&crash(&format!("model_name: {name}\ndtype: bfloat16")), &format!("model.bits={bits}"));
    }
    check(&crash("model_name: FLUX.1-dev\ndtype: bfloat16"), "model.weights=31.25 GiB");
}

#[test]
fn a_large_request_is_solved_as_a_share_or_as_tables_of_scores() {
    let bare = |output: &str, size: &str| format!("{output}\n{}", FAILURE.replace("SIZE", size));
    let zero = "deepspeed --include localhost:4,5,6,7 sft.py --model_name_or_path some-13b";
    check(&bare(zero, "12.94 GiB"), "tensor.kind=shard; tensor.exact=false");
    check(&bare(zero, "9.00 GiB"), "tensor.kind=unknown");
    let image = "python txt2img.py --height 1280 --width 960";
    check(
        &bare(image, "10.99 GiB"),
        "tensor.text=16 tables of attention scores over 19,200 positions, if in 16-bit",
    );
    check(&bare(image, "10.50 GiB"), "tensor.kind=unknown");
}

#[test]
fn loading_is_over_once_a_server_has_weighed_the_model() {
    let bar = "Loading safetensors checkpoint shards: 100% Completed | 4/4 [00:06<00:00,  1.60s/it]";
    check(&crash(bar), "progress.stage=loading");
    let end = "Load weight end. type=Net, avail mem=7.71 GB, mem usage=15.10 GB.";
    check(
        &crash(&format!("$ python -m sglang.launch_server\n{bar}\n{end}")),
        "progress.stage=unknown; model.weights=15.10 GiB",
    );
}
