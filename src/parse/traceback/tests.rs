use super::*;
use crate::report::Phase;
use crate::text::Document;

fn tracebacks(text: &str) -> Vec<Traceback> {
    let lines = Document::plain("log", text).lines;
    read(&lines, |_| false).0
}

fn show(traceback: &Traceback) -> Vec<String> {
    let show = |frame: &Frame| {
        format!("{}:{} {}: {}", frame.file, frame.line.unwrap_or(0), frame.function, frame.code)
    };
    traceback.frames.iter().map(show).collect()
}

#[track_caller]
fn assert_frames(text: &str, expected: &[&str]) {
    assert_eq!(show(tracebacks(text).last().expect("a traceback")), expected);
}

const TWO: [&str; 2] = ["run.py:9 <module>: main()", "/w/net.py:41 forward: y = self.up(x)"];

#[test]
fn reads_cpython_with_carets_without_indentation_and_on_one_line() {
    let text = "Traceback (most recent call last):\n  File \"run.py\", line 9, in <module>\n    main()\n    ~~~~^^\n  \
        File \"/w/net.py\", line 41, in forward\n    y = self.up(x)\n        ^^^^^^^^^^\nRuntimeError: no";
    assert_frames(text, &TWO);
    assert_eq!(tracebacks(text)[0].exception, Some(("RuntimeError".into(), "no".into())));
    let flat: Vec<_> = text.lines().map(str::trim).filter(|line| !line.contains('^')).collect();
    assert_frames(&flat.join("\n\n"), &TWO);
    assert_frames(&flat.join(" "), &TWO);
    assert_frames(&text.replace("\"run.py\"", "“run.py”").replace(" <module>", " "), &TWO);
}

#[test]
fn what_follows_a_cut_traceback_is_no_statement() {
    let cut = "Traceback (most recent call last):\n  File \"run.py\", line 9, in fit\n";
    for next in
        ["Press any key to continue . . .", "Killed", "(base) me@box:~$", "srun: error: task 0: Exited"]
    {
        assert_frames(&format!("{cut}{next}"), &["run.py:9 fit: "]);
    }
    assert_frames(&format!("{}Thanks in advance!", cut.replace("  ", "")), &["run.py:9 fit: "]);
    assert_frames(&format!("{cut}y = net(x)"), &["run.py:9 fit: y = net(x)"]);
}

#[test]
fn keeps_the_statement_of_a_frame_whose_heading_was_cut() {
    assert_frames("    y = F.relu(x)\n        ^^^^^^^^^\nRuntimeError: no", &[":0 : y = F.relu(x)"]);
}

#[test]
fn reads_a_heading_that_was_cut_inside_its_path() {
    let frames = &tracebacks("ss/fused.py\", line 8, in forward\n    y = f(x)\nValueError: no")[0].frames;
    assert_eq!((&*frames[0].file, frames[0].line, &*frames[0].code), ("ss/fused.py", Some(8), "y = f(x)"));
}

#[test]
fn a_lone_statement_needs_no_call() {
    assert_eq!(
        tracebacks("    scores = scores / scale\nValueError: no")[0].frames[0].code,
        "scores = scores / scale"
    );
}

#[test]
fn reads_ipython_old_and_new() {
    let old = "RuntimeError      Traceback (most recent call last)\n\
        [<ipython-input-7-89cee5d8>](https://localhost:8080/#) in <cell line: 2>()\n      1 net = Net()\n----> 2 net(x)\n\n\
        4 frames\n/w/net.py in forward(self, x)\n     40     def forward(self, x):\n---> 41         y = self.up(x)\n     42 \n\nRuntimeError: no";
    let expected = ["In[7]:2 <module>: net(x)", TWO[1]];
    assert_frames(old, &expected);
    let new = old
        .replace(
            "[<ipython-input-7-89cee5d8>](https://localhost:8080/#) in <cell line: 2>()",
            "Cell In[7], line 2",
        )
        .replace("/w/net.py in forward", "File /w/net.py:41, in Net.forward");
    assert_frames(&new, &expected);
    assert_frames(&new.replace("Cell In[7], line 2", "in ()"), &["In[]:2 <module>: net(x)", TWO[1]]);
    assert_eq!(
        tracebacks(&new)[0].frames[0].context,
        [(1, "net = Net()".to_owned()), (2, "net(x)".to_owned())]
    );
}

#[test]
fn reads_rich_with_a_wrapped_path() {
    let text = "╭──── Traceback (most recent call last) ────╮\n\
        │ run.py:9 in <module>                      │\n│                                           │\n\
        │    8 import net                           │\n│ ❱  9 main()                               │\n\
        │                                           │\n│ /w/ne                                     │\n\
        │ t.py:41 in forward                        │\n│                                           │\n\
        │ ❱ 41 │   │   y = self.up(x)               │\n╰───────────────────────────────────────────╯\nRuntimeError: no";
    assert_frames(text, &TWO);
}

#[test]
fn reads_pytest_long_and_short() {
    let long = "________ test_up ________\n\n    def test_up():\n>       run()\n\ntests/test_net.py:5: \n_ _ _ _ _ _ _ _\n\n\
        self = Net()\n\n    def forward(self, x):\n>       y = self.up(x)\nE       RuntimeError: no\n\n/w/net.py:41: RuntimeError";
    let expected = ["tests/test_net.py:5 test_up: run()", TWO[1]];
    assert_frames(long, &expected);
    let short = "________ test_up ________\ntests/test_net.py:5: in test_up\n    run()\n/w/net.py:41: in forward\n    y = self.up(x)\nE   RuntimeError: no";
    assert_frames(short, &expected);
}

#[test]
fn appends_the_original_frames_of_a_re_raise() {
    let text = "Traceback (most recent call last):\n  File \"run.py\", line 9, in <module>\n    main()\n\
        RuntimeError: Caught RuntimeError in replica 0 on device 0.\nOriginal Traceback (most recent call last):\n  \
        File \"/w/net.py\", line 41, in forward\n    y = self.up(x)\nRuntimeError: no";
    assert_frames(text, &TWO);
}

#[test]
fn turns_a_debuggers_frames_round() {
    let text = "Exception has occurred: RuntimeError\nno\n  File \"/w/net.py\", line 41, in forward\n    y = self.up(x)\n  \
        File \"run.py\", line 9, in <module>\n    main()";
    assert_frames(text, &TWO);
}

#[test]
fn untangles_ranks_with_and_without_prefixes() {
    let lines = [
        "Traceback (most recent call last):",
        "  File \"run.py\", line 9, in <module>",
        "    main()",
        "  File \"/w/net.py\", line 41, in forward",
        "    y = self.up(x)",
        "RuntimeError: no",
    ];
    for prefixes in [["[rank0]: ", "[rank1]: "], ["", ""]] {
        let text: String =
            lines.iter().flat_map(|line| prefixes.map(|prefix| format!("{prefix}{line}\n"))).collect();
        let found: Vec<_> = tracebacks(&text).iter().map(show).collect();
        assert_eq!(found, [TWO, TWO], "{prefixes:?}");
    }
}

/// Frames written as `path function statement`.
fn stack(frames: &[&str]) -> Vec<Frame> {
    let frame = |frame: &&str| {
        let [path, function, code] = frame.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{frame}") };
        format!("  File \"{}\", line 1, in {function}\n    {code}\n", path.replace('@', "/v/site-packages/"))
    };
    tracebacks(&frames.iter().map(frame).collect::<String>()).remove(0).frames
}

#[test]
fn tells_the_users_code_from_the_rest() {
    let theirs = [
        "/v/lib/python3.11/threading.py",
        r"C:\py\Lib\site-packages\a.py",
        "torch/nn/functional.py",
        "<frozen runpy>",
        "/tmp/torchinductor_me/c.py",
    ];
    let own = [
        "train.py",
        "/home/me/torch/train.py",
        "In[7]",
        "/tmp/ipykernel_9/27.py",
        "/w/lib/models/net.py",
        r"C:\w\bin\run.py",
    ];
    assert_eq!(theirs.map(meaning::is_users), [false; 5]);
    assert_eq!(own.map(meaning::is_users), [true; 6]);
}

#[test]
fn finds_the_outermost_and_the_innermost_kind_of_work() {
    use Phase::*;
    let forward = "@torch/nn/modules/module.py _call_impl return forward_call(*args)";
    let cases: [(&[&str], Phase, Phase); 10] = [
        (&["t.py train validate(net)", "t.py validate net(x)", forward], Evaluation, Forward),
        (&["t.py evaluate_all train()", "t.py train net(x)", forward], Forward, Forward),
        (&["t.py main fit(train_loader, val_loader)", forward], Forward, Forward),
        (
            &["@torch/optim/adam.py step loss = closure()", "t.py training_step self(x)", forward],
            Forward,
            Forward,
        ),
        (
            &["t.py main loss.backward()", "@torch/utils/checkpoint.py backward run(x)", forward],
            Backward,
            Backward,
        ),
        (
            &["t.py main engine.backward(loss)", "@torch/optim/adam.py _init_group z()"],
            OptimizerStep,
            OptimizerStep,
        ),
        (
            &["t.py predict go()", "@transformers/generation/utils.py generate self(x)", forward],
            Generation,
            Forward,
        ),
        (&["t.py main M.from_pretrained(n)", "@torch/serialization.py load _load(f)"], Load, Load),
        (&["t.py load_model torch.load(p)", "@torch/serialization.py load _load(f)"], Checkpoint, Checkpoint),
        (&[forward, "@accelerate/utils/modeling.py set_module_tensor_to_device v.to(d)"], Forward, Forward),
    ];
    for (frames, phase, pass) in cases {
        let activity = activity(&stack(frames));
        assert_eq!((activity.phase, activity.pass), (Some(phase), Some(pass)), "{frames:?}");
    }
    assert_eq!(activity(&stack(&["t.py main x = x.to(device)"])).phase, None);
}

#[test]
fn names_the_operation() {
    let operation = |code: &str| activity(&stack(&[&format!("t.py f {code}")])).operation;
    assert_eq!(operation("return F.conv2d(").as_deref(), Some("conv2d"));
    assert_eq!(operation("w = s.float().softmax(-1)").as_deref(), Some("softmax"));
    assert_eq!(operation("s = q @ k.contiguous() / math.sqrt(d)").as_deref(), Some("matmul"));
    assert_eq!(operation("return torch._C._nn.cross_entropy_loss(a, b)").as_deref(), Some("cross_entropy"));
    assert_eq!(operation("y = self.linear(x)"), None);
}
