//! Each kind of finding, with the look-alikes that must not give it.

use super::*;
use crate::place::Place;
use crate::text::Document;

const SETUP: &str = "import torch\nmodel = Net().cuda()\n";
const STEP: &str =
    "for x, y in train_loader:\n    out = model(x)\n    loss = criterion(out, y)\n    loss.backward()\n";

fn facts_of(program: &Program, frames: &[Frame]) -> Facts {
    let (mut facts, mut settings) = (Facts::default(), Settings::default());
    record_text(program, &|_| true, &mut facts);
    derive(program, frames, &mut settings, &mut facts);
    crate::settings::resolve(&settings, &mut facts);
    compare_batches(program, &mut facts);
    crate::memory::model_name::record(&mut settings, &mut facts);
    facts
}

fn program(code: &str) -> Program {
    crate::source::read(&[("train.py", &format!("{SETUP}{code}"))], &[], &[])
}

fn file(code: &str) -> Facts {
    facts_of(&program(code), &[])
}

fn pasted(text: &str) -> Facts {
    facts_of(&crate::source::read(&[], &[], &[&Document::plain("post", text)]), &[])
}

fn frame(line: u32, function: &str, code: &str) -> Frame {
    let place = Place { file: "log".into(), cell: None, line: 1 };
    let (file, function, code) = ("/job/train.py".to_owned(), function.to_owned(), code.to_owned());
    Frame {
        file,
        line: Some(line),
        function,
        code,
        context: Vec::new(),
        is_users: true,
        module: String::new(),
        place,
    }
}

/// The marked text and the changed line of a fact's first cite.
fn shown(facts: &Facts, name: &str) -> (String, String) {
    let fact = facts.get(name).unwrap_or_else(|| panic!("{name} is not set"));
    let site = fact.cites[0].code.as_ref().unwrap();
    (site.text[site.marked.clone()].to_owned(), site.changed.as_deref().unwrap_or_default().trim().to_owned())
}

#[track_caller]
fn expect(name: &str, start: &str, with: &[&str], without: &[&str]) {
    for (codes, expected) in [(with, true), (without, false)] {
        for code in codes {
            assert_eq!(file(&format!("{start}{code}\n")).holds(name), expected, "{name} in:\n{start}{code}");
        }
    }
}

#[test]
fn a_loss_kept_after_its_backward_pass_is_the_weak_kind() {
    let kept = ["    total += loss", "    losses.append(loss.cpu())", "    total = total + loss * 8"];
    let ended = [
        "    total += loss.item()",
        "    total += float(loss)",
        "    losses.append(loss.detach())",
        "    total += loss.data",
    ];
    expect("code.keeps_loss_after_backward", STEP, &kept, &ended);
    expect("code.keeps_unvisited_graph", STEP, &[], &kept);
    let facts = file(&format!("{STEP}    total += loss * 8\n"));
    assert_eq!(
        shown(&facts, "code.keeps_loss_after_backward"),
        ("loss * 8".into(), "total += (loss * 8).detach()".into())
    );
}

#[test]
fn a_graph_that_no_backward_pass_visits_is_the_strong_kind() {
    let start = "model.eval()\nkept = []\nfor x, y in val_loader:\n    out = model(x)\n";
    let kept = [
        "    kept.append(out.cpu())",
        "    total += criterion(out, y)",
        "    kept += [out]",
        "    everything = torch.cat([everything, out])",
    ];
    let ended = [
        "    kept.append(out.argmax(1))",
        "    _, best = torch.max(out, 1)\n    kept.append(best)",
        "    total += (out > 0).sum()",
        "    total += accuracy(out, y)",
        "    kept = []\n    kept.append(out)",
        "    kept.append(out)\n    kept.clear()",
    ];
    expect("code.keeps_unvisited_graph", start, &kept, &ended);
    let facts = file(&format!("{start}{}\n", kept[0]));
    assert!(facts.holds("code.kept_in_evaluation"));
    assert_eq!(facts.text("code.kept_name"), Some("kept"));
}

#[test]
fn losses_that_are_summed_for_one_backward_pass_are_no_fault() {
    let unrolled = "for x in train_loader:\n    loss, h = 0, None\n    for t in range(n):\n        out, h = model(x[t], h)\n        loss += criterion(out, x)\n    loss.backward()";
    let accumulated = "for i, x in enumerate(loader):\n    loss += model(x)\n    if i % 4 == 0:\n        loss.backward()\n        loss = 0";
    let by_part = "for step in range(n):\n    x, y = next(stream)\n    loss = 0\n    for part, labels in zip(x.chunk(3), y.chunk(3)):\n        loss += criterion(model(part), labels)\n    loss.backward()";
    let whole_epoch = "for epoch in range(9):\n    loss = 0\n    for x in loader:\n        loss += model(x)\n    loss.backward()";
    expect("code.keeps_unvisited_graph", "", &[whole_epoch], &[unrolled, accumulated, by_part]);
    expect("code.carries_state", "", &[], &[unrolled, accumulated]);
}

#[test]
fn a_list_within_one_pass_is_no_pile() {
    let net = "class Glass(torch.nn.Module):\n    def guided(self, x):\n        return self.WAY(x)\n    def METHOD(self, x):\n        \
               bridges = []\n        for stage in self.stages:\n            x = self.encoder(x)\n            bridges.append(x)\n        \
               return x\nwith torch.no_grad():\n    ";
    let through = |name: &str| net.replace("WAY", name).replace("METHOD", name) + "Glass().guided(picture)";
    let pile = format!("{net}for x in test_loader:\n        kept.append(model(x))");
    expect("code.collects_predictions", "", &[&pile], &[&through("forward"), &through("encode")]);
}

#[test]
fn a_process_group_needs_several_ranks_and_its_patch_brings_its_imports() {
    let start = "import torch.distributed as dist\n";
    let harmless =
        ["dist.init_process_group('nccl', rank=0, world_size=1)", "dist.init_process_group('gloo')"];
    expect(
        "code.no_set_device",
        start,
        &["dist.init_process_group('nccl', rank=rank, world_size=n)"],
        &harmless,
    );
    for (code, patch) in [
        (
            "dist.init_process_group('nccl', rank=rank)",
            "torch.cuda.set_device(rank % torch.cuda.device_count())",
        ),
        (
            "import os\ndist.init_process_group('nccl')",
            "torch.cuda.set_device(int(os.environ[\"LOCAL_RANK\"]))",
        ),
        ("dist.init_process_group('nccl')", "import os"),
    ] {
        let changed = shown(&file(&format!("{start}{code}\n")), "code.no_set_device").1;
        assert_eq!(changed.lines().next().unwrap_or_default(), patch);
    }
}

#[test]
fn a_whole_model_is_loaded_once() {
    let whole =
        ["net = torch.load(path)\nnet.eval()", "net = torch.load(path)['model']\nprint(net(x.cuda()))"];
    let copied = [
        "model.load_state_dict(torch.load(path))",
        "old = torch.load(path)\nold.eval()\nmodel.load_state_dict(old.state_dict())",
    ];
    expect("code.load_without_map_location", "", &copied, &whole);
    // Whatever else a file holds may be needed on the GPU.
    assert_eq!(shown(&file("table = torch.load(path)\n"), "code.load_without_map_location").1, "");
}

#[test]
fn a_batch_of_thumbnails_is_no_burden() {
    let loader = |set: &str, size: u32| format!("test_loader = DataLoader({set}, batch_size={size})");
    let (digits, enlarged) = ("datasets.MNIST('.')", "datasets.CIFAR10('.', transform=Resize(224))");
    let others = [loader(digits, 10_000), loader(enlarged, 1000), loader("ImageFolder('.')", 1000)];
    expect("code.eval_batch_tiny", "", &[&loader(digits, 1000)], &others.each_ref().map(String::as_str));
}

#[test]
fn look_alikes_from_real_projects_are_no_fault() {
    let cast = "class Net(torch.nn.Module):\n    def forward(self, x):\n        self.mean = self.mean.type_as(x)\n        return x - self.mean";
    let smoothed = format!("{STEP}    shown = 0.9 * shown + 0.1 * loss");
    expect("code.carries_state", "", &[], &[cast, &smoothed]);
    let converter = "test_loader = DataLoader(test_set, batch_size=len(test_set))\nnp.save(path, next(iter(test_loader)))";
    expect("code.eval_whole_set", "", &[&format!("{converter}\n{STEP}")], &[converter]);
    let episode = "test_images, test_labels = loader.__iter__().next()\nmodel(test_images)";
    let one_text = "x_tst_lengths = torch.LongTensor([n])\nmodel(tokens, x_tst_lengths)";
    let first_rows = "test_x = images[:2000] / 255\nmodel(test_x)";
    expect(
        "code.eval_whole_set",
        STEP,
        &["test_images, test_labels = load()\nmodel(test_images)"],
        &[episode, one_text, first_rows, "x_test = load().cuda().unsqueeze(0)\nmodel(x_test)"],
    );
    let predicts = "x_test = load()\nmodel(x_test)";
    let beside_training = format!("x_train = load()\n{predicts}");
    expect("code.eval_whole_set", "", &[&beside_training], &[predicts]);
    expect("code.may_pass_whole_set", "", &[predicts], &[&beside_training]);
    let wrapped = "task = 0\ndef begin(loader):\n    with torch.no_grad():\n        if task: imprint(loader)\n\
                   def imprint(loader):\n    model.eval()\n    for x in loader:\n        model(x)";
    expect("code.eval_without_no_grad", "", &[&wrapped.replace("torch.no_grad", "timer")], &[wrapped]);
    let perceptual =
        "vgg.eval()\nfor x, y in train_loader:\n    l1_loss(vgg(model(x)), vgg(y).detach()).backward()";
    let transform = "class Flip:\n    def forward(self, x):\n        return x\nflip = Flip()\nfor x in test_loader:\n    flip(x)";
    let switched = "def run(x, train=False):\n    if train:\n        return model(x)\nmodel.eval()\nfor x in val_loader:\n    run(x)";
    expect(
        "code.eval_without_no_grad",
        "",
        &[&switched.replace("run(x)", "run(x, True)")],
        &[perceptual, transform, switched],
    );
}

#[test]
fn autograd_is_turned_off_only_where_training_does_not_pass() {
    let facts = file(
        "def error(x):\n    return model(x).abs().mean()\nfor x in train_loader:\n    error(x).backward()\n\
         model.eval()\nfor x in val_loader:\n    print(error(x).item())\n",
    );
    assert_eq!(
        shown(&facts, "code.eval_without_no_grad").1,
        "with torch.no_grad():\n        print(error(x).item())"
    );
}

#[test]
fn an_edited_file_does_not_clear_the_code_that_ran() {
    let mut program = program("with torch.no_grad():\n    for x in val_loader:\n        model(x)\n");
    let frames = [frame(4, "<module>", "model(x)")];
    assert!(facts_of(&program, &frames).holds("code.eval_under_no_grad"));
    program.compare_with(&frames);
    let facts = facts_of(&program, &frames);
    assert!(facts.get("code.eval_under_no_grad").is_none() && facts.get("code.failed_with_grad").is_none());
}

#[test]
fn a_meter_is_blamed_where_it_is_fed() {
    let meter = "class Meter:\n    def __init__(self):\n        self.sum = 0\n    def update(self, value):\n        self.sum += value\nmeter = Meter()\n";
    let facts = file(&format!(
        "{meter}for x in test_loader:\n    loss = criterion(model(x), x)\n    meter.update(loss)\n"
    ));
    assert_eq!(shown(&facts, "code.keeps_unvisited_graph").1, "meter.update(loss.detach())");
}

#[test]
fn state_is_carried_unless_it_is_cut_or_reset() {
    let start = "h = init()\nfor x in loader:\n";
    let step = "    out, h = model(x, h)\n    out.sum().backward()";
    let cut = [
        "    h = h.detach()\n",
        "    h = tuple(part.detach() for part in h)\n",
        "    h = repackage(h)\n",
        "    h = None\n",
    ]
    .map(|cut| format!("{cut}{step}"));
    expect("code.carries_state", start, &[step], &cut.each_ref().map(String::as_str));
    let layer = "class Centre(torch.nn.Module):\n    def forward(self, x):\n        self.mean = 0.9 * self.mean + 0.1 * ";
    expect(
        "code.carries_state",
        layer,
        &["x.mean(0)\n        return x"],
        &["x.detach().mean(0)\n        return x"],
    );
}

#[test]
fn retain_graph_is_needless_only_on_the_last_backward_pass() {
    let start = "for x in loader:\n    out = model(x)\n    out.sum().backward(retain_graph=True)\n";
    expect("code.retain_graph", start, &["    optimizer.step()"], &["    out.mean().backward()"]);
    expect("code.keeps_unvisited_graph", start, &["    outs.append(out)"], &[]);
}

#[test]
fn loggers_and_piles() {
    expect(
        "code.logs_tensor",
        STEP,
        &["    wandb.log({'loss': loss})"],
        &["    wandb.log({'loss': loss.item()})"],
    );
    expect(
        "code.keeps_tensors",
        STEP,
        &["    seen.append(out.detach())"],
        &["    seen.append(out.detach().cpu())", "    seen.append(loss.detach())"],
    );
    let folds =
        "for fold in folds:\n    net = Net().cuda()\n    for x in loader:\n        net(x).backward()\n";
    expect(
        "code.keeps_models",
        folds,
        &["    nets.append(net)"],
        &["    nets.append(net.cpu())", "    nets.append(score)"],
    );
}

#[test]
fn evaluation_needs_more_than_eval_mode() {
    let body = "def check(net):\n    net.eval()\n    for x in loader:\n        print(net(x))\n";
    let wrapped = [
        format!("@torch.no_grad()\n{body}check(model)"),
        format!("{body}with torch.inference_mode():\n    check(model)"),
        format!("torch.set_grad_enabled(False)\n{body}check(model)"),
    ];
    expect(
        "code.eval_without_no_grad",
        "",
        &[&format!("{body}check(model)"), body],
        &wrapped.each_ref().map(String::as_str),
    );
    assert!(file(&wrapped[0]).holds("code.eval_under_no_grad"));
    let phases = "for phase in ['train', 'val']:\n    for x in loaders[phase]:\n        with torch.set_grad_enabled(phase == 'train'):\n            out = model(x)\n            if phase == 'train':\n                out.backward()";
    let hook = "class Lit(pl.LightningModule):\n    def validation_step(self, batch, index):\n        return self.net(batch)";
    let saliency = "model.eval()\nfor x in test_loader:\n    model(x).sum().backward()";
    expect("code.eval_without_no_grad", "", &[], &[phases, hook, saliency, STEP]);
}

#[test]
fn whole_sets_are_told_from_batches() {
    let whole = [
        "model(X_test.cuda())",
        "def score(data):\n    return model(data)\nscore(val_x)",
        "DataLoader(val_set, batch_size=len(val_set))",
    ];
    let parts = [
        "for val_x in val_loader:\n    model(val_x)",
        "model(X_test[:8])",
        "test_x = torch.randn(1, 3)\nmodel(test_x)",
        "test_data = torch.rand(*(1, channels, *sizes))\nmodel(test_data)",
        "for i in range(n):\n    test_seq = base.clone()\n    model(test_seq)",
    ];
    expect("code.eval_whole_set", STEP, &whole, &parts);
    expect(
        "code.eval_whole_set",
        "for epoch in range(9):\n    model(X_train).backward()\n",
        &[],
        &["model(X_test)"],
    );
}

#[test]
fn collected_predictions() {
    let start = "with torch.no_grad():\n    for x in test_loader:\n        kept.append(";
    expect("code.collects_predictions", start, &["model(x))"], &["model(x).cpu())", "model(x).mean())"]);
    expect("code.collects_large_outputs", start, &["model(x).last_hidden_state)"], &["model(x))"]);
    let convolved = |last: &str, rest: &str| {
        format!("model = nn.Sequential(nn.Conv2d(2, 32, 1), {last}, nn.ReLU())\n{start}{rest}")
    };
    let named = convolved("nn.Conv2d(32, 12, 1)", "0)\n        mask = model(x)\n        kept.append(mask)");
    let [narrow, enlarged] =
        ["nn.Conv2d(32, 12, 1)", "nn.ConvTranspose2d(32, 3, 2)"].map(|it| convolved(it, "model(x))"));
    expect("code.collects_large_outputs", "", &[&enlarged, &named], &[&narrow]);
    expect("code.collects_predictions", "", &[&narrow], &[]);
    let trainer = "lm = AutoModelForCausalLM.from_pretrained('gpt2')\nTrainer(model=lm, compute_metrics=score, args=TrainingArguments(";
    expect("code.collects_large_outputs", trainer, &["))"], &["eval_accumulation_steps=4))"]);
}

#[test]
fn batch_sizes_are_followed_to_their_loaders() {
    let loaders = "a = DataLoader(train_set, batch_size=args.size)\nb = DataLoader(val_set, batch_size=args.size * 2)\n";
    for (start, batch) in [
        ("", None),
        (
            "parser = ArgumentParser()\nparser.add_argument('-s', '--size', default=48)\nargs = parser.parse_args()\n",
            Some(48.0),
        ),
        ("@dataclass\nclass Options:\n    size: int = 4\nargs = Options(size=6 * 8)\n", Some(48.0)),
    ] {
        let facts = file(&format!("{start}{loaders}"));
        assert_eq!((facts.number("batch"), facts.number("code.eval_batch_ratio")), (batch, Some(2.0)));
        assert_eq!(shown(&facts, "code.eval_batch_ratio").1, "b = DataLoader(val_set, batch_size=args.size)");
    }
    let chunks =
        file("batch_size, chunk = 1, 256\nfor start in range(0, hidden_valid.size(0), chunk):\n    pass\n");
    assert_eq!(chunks.number("code.eval_batch_ratio"), None);
    let defaults = file("TrainingArguments(per_device_train_batch_size=1, eval_strategy='epoch')\n");
    assert_eq!(defaults.number("code.eval_batch_ratio"), Some(8.0));
}

#[test]
fn devices_and_checkpoints() {
    let parallel = format!("model = nn.DataParallel(model)\n{STEP}");
    expect("code.loss_on_gathered", "", &[&parallel], &[STEP]);
    expect(
        "code.partly_parallel",
        "head = nn.DataParallel(Net())\nfor x in loader:\n",
        &["    head(model(x)).backward()"],
        &["    head(x).backward()"],
    );
    expect(
        "code.no_set_device",
        "dist.init_process_group('nccl')\n",
        &[""],
        &["torch.cuda.set_device(rank)", "model.to(f'cuda:{rank}')"],
    );
    let resumes = |load: &str, after: &str| {
        format!("state = torch.load({load})\nmodel.load_state_dict(state['model'])\n{after}{STEP}")
    };
    expect(
        "code.checkpoint_kept_on_gpu",
        "",
        &[&resumes("path", "")],
        &[&resumes("path", "del state\n"), &resumes("path, map_location='cpu'", "")],
    );
    let attempt = "try:\n    step(batch)\nexcept torch.cuda.OutOfMemoryError:\n";
    expect("code.retries_in_except", attempt, &["    step(batch[:4])"], &["    failed = True"]);
}

#[test]
fn layers_are_sized_by_folding_and_by_a_trial_input() {
    let facts = file(
        "side = 3 * 256 * 256\nnet = nn.Sequential(nn.Linear(side, 1024), nn.Linear(1024, side))\nnet(x)\n",
    );
    assert_eq!(
        (facts.number("layer.parameters"), facts.number("code.largest_layers")),
        (Some(201_326_592.0), Some(2.0))
    );
    assert_eq!(facts.number("model.parameters"), Some(402_653_184.0));
    let facts = file(
        "stem = nn.Sequential(nn.Conv2d(1, 32, 3, padding=1), nn.MaxPool2d(2), nn.Flatten())\nfc = nn.Linear(stem(torch.zeros(1, 1, 512, 512)).size(1), 256)\n",
    );
    assert_eq!(
        (facts.number("layer.parameters"), facts.text("layer.name")),
        (Some(536_870_912.0), Some("fc"))
    );
    assert!(facts.holds("code.flatten_linear") && facts.number("code.large_layers") == Some(1.0));
}

#[test]
fn a_remedy_counts_only_if_the_defaults_use_it() {
    let option =
        "p = ArgumentParser()\np.add_argument('--amp', action='store_true')\nargs = p.parse_args()\n";
    expect(
        "uses.mixed_precision",
        option,
        &["with torch.autocast('cuda'):\n    pass"],
        &["if args.amp:\n    GradScaler()", "torch.autocast('cuda', enabled=args.amp)"],
    );
    expect(
        "code.manual_attention",
        "",
        &["w = (q @ k.transpose(1, 2) / 8).softmax(-1)"],
        &["w = (x @ weight).softmax(-1)"],
    );
}

#[test]
fn the_traceback_tells_which_call_of_a_shared_function_failed() {
    let code = "def run(loader, training):\n    with torch.set_grad_enabled(training):\n        for x in loader:\n            out = model(x)\n            if training:\n                out.backward()\nrun(first, True)\nrun(second, False)\n";
    let (program, inner) = (program(code), frame(6, "run", "out = model(x)"));
    let facts = facts_of(&program, &[frame(10, "<module>", "run(second, False)"), inner.clone()]);
    assert!(
        facts.holds("code.failed_in_evaluation")
            && facts.holds("code.trained_before_failure")
            && !facts.holds("code.failed_with_grad")
    );
    assert!(
        facts_of(&program, &[frame(9, "<module>", "run(first, True)"), inner.clone()])
            .holds("code.failed_in_training")
    );
    assert_eq!(program.locate(&inner).map(|place| place.line), Some(6));
    assert_eq!(program.locate(&frame(6, "run", "a line of another version")), None);
}

#[test]
fn a_forward_method_belongs_to_the_call_in_the_traceback() {
    let code = "class Net(nn.Module):\n    def forward(self, x):\n        return self.body(x)\nnet = Net()\n\
                for x in loader:\n    net(x).sum().backward()\nbest = copy.deepcopy(net)\nbest.eval()\ny = best(z)\n";
    let program = crate::source::read(&[("train.py", code)], &[], &[]);
    let frames = [frame(9, "<module>", "y = best(z)"), frame(3, "forward", "return self.body(x)")];
    assert!(facts_of(&program, &frames).holds("code.failed_in_evaluation"));
}

#[test]
fn a_traceback_s_own_lines_show_only_what_they_hold() {
    let context = vec![(7, "model.eval()".to_owned()), (8, "out = model(X_test)".to_owned())];
    let facts = facts_of(&Program::default(), &[Frame { context, ..frame(8, "", "out = model(X_test)") }]);
    assert!(facts.holds("code.failed_on_whole_set"));
    assert!(facts.get("code.eval_without_no_grad").is_none() && facts.get("code.present").is_none());
}

#[test]
fn pasted_code_is_read_however_it_was_damaged() {
    let code = "model.eval()\nfor x, y in test_loader:\n    out = model(x.to('cuda'))\n    total += criterion(out, y)\n";
    let variants = [
        format!("```python\n{code}```"),
        code.replace("    ", ""),
        code.replace("'cuda'", "‘cuda’").replace("    ", "\u{a0}\u{a0}"),
        code.lines().map(|line| format!("\t{line}\n")).collect(),
        code.replace("    out", "      out"),
        code.replace("    total", "    print out\n    ...\n    total"),
    ];
    for variant in variants {
        let facts = pasted(&format!("Hi, it's my loop (see below:\n\n{variant}\n\nWhat is wrong with it?\n"));
        assert_eq!(shown(&facts, "code.keeps_unvisited_graph").0, "criterion(out, y)", "{variant}");
    }
}

#[test]
fn logs_and_tracebacks_are_not_code() {
    let log = "Namespace(batch_size=8)\nlr=0.1\nTraceback (most recent call last):\n  File \"a.py\", line 3, in <module>\n    out = model(x)\nKeyError: 1\n";
    assert!(pasted(log).get("code.present").is_none());
}

#[test]
fn silenced_lines_are_cited_last() {
    let facts = file(&format!(
        "{STEP}    a += loss  # whyoom: ignore[one, two]\n    # whyoom: ignore\n    b += loss\n    c += loss\n"
    ));
    let cites = &facts.get("code.keeps_loss_after_backward").unwrap().cites;
    let ignores: Vec<String> =
        cites.iter().map(|cite| cite.code.as_ref().unwrap().ignores.join(" ")).collect();
    assert_eq!(ignores, ["", "one two", "*"]);
}

#[test]
fn a_notebook_is_cited_by_cell() {
    let cells = serde_json::json!({"cells": [
        {"cell_type": "markdown", "source": "x"},
        {"cell_type": "code", "execution_count": 7, "source": ["!pip install torch\n", STEP, "    total += loss"]},
    ]});
    let facts = facts_of(&crate::source::read(&[("a.ipynb", &cells.to_string())], &[], &[]), &[]);
    let place = &facts.get("code.keeps_loss_after_backward").unwrap().cites[0].place().unwrap();
    assert_eq!((place.cell, place.line), (Some(2), 6));
}

#[test]
fn hostile_code_gets_a_note_and_the_rest_is_read() {
    let doubling: String =
        (0..40).map(|n| format!("def f{n}(x):\n    return f{0}(x), f{0}(x)\n", n + 1)).collect();
    for (damage, note) in [
        (format!("x = {}", "[".repeat(5000)), "nested too deeply"),
        ("def (:".to_owned(), "not valid Python"),
    ] {
        let program = program(&format!("{damage}\n{STEP}    total += loss\n{doubling}f0(1)\n"));
        assert!(program.notes[0].contains(note), "{:?}", program.notes);
        assert!(facts_of(&program, &[]).holds("code.keeps_loss_after_backward"));
    }
    assert!(program(&"x = 1\n".repeat(400_000)).notes[0].contains("more than 2 MiB"));
}

#[test]
fn code_that_multiplies_its_values_is_given_up_with_a_note() {
    let (list, name) = (format!("t = [{}]\n", "x, ".repeat(100)), "a".repeat(50_000));
    let keys: String = (0..200).map(|key| format!("k{key}=1, ")).collect();
    for (setup, line) in [
        (list, "u = zip(t, t, t, t)\n"),
        (format!("d = dict({keys})\n"), "e = dict(**d)\n"),
        (format!("import {name} as q\n"), "q.a\n"),
        (format!("def f():\n    g('{name}')\n"), "f()\n"),
    ] {
        let [few, many] = [10, 5000].map(|times| program(&format!("{STEP}{setup}{}", line.repeat(times))));
        assert!(few.notes.is_empty() && facts_of(&few, &[]).holds("code.trains"), "{line}");
        assert_eq!(many.notes, ["train.py takes too long to follow, so only the code's text was searched."]);
        assert!(facts_of(&many, &[]).get("code.trains").is_none(), "{line}");
    }
}
