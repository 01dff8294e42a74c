//! How evaluation runs, and on how much at once.

use super::*;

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
fn autograd_is_turned_off_around_a_model_s_method_and_not_in_it() {
    let facts = file(&format!("{RANKER}for x in test_loader:\n    print(ranker.rank(x))\n"));
    assert_eq!(
        shown(&facts, "code.eval_without_no_grad").1,
        "with torch.no_grad():\n        print(ranker.rank(x))"
    );
}

#[test]
fn an_input_that_asks_for_its_gradient_needs_autograd() {
    let scores = |input: &str| format!("    x = {input}\n    print(slope(model(x), x))");
    let [plain, off, made, marked] = [
        "torch.tensor(x)",
        "x.cuda().requires_grad_(False)",
        "torch.tensor(x, requires_grad=True).cuda()",
        "x.cuda().requires_grad_()",
    ]
    .map(scores);
    expect(
        "code.eval_without_no_grad",
        "model.eval()\nfor x in test_loader:\n",
        &[&plain, &off],
        &[&made, &marked],
    );
}

#[test]
fn a_loader_of_everything_is_no_fault_if_training_has_one_too() {
    let start = format!(
        "{STEP}test_loader = DataLoader(b, batch_size=len(b))\ntrain_loader = DataLoader(a, batch_size="
    );
    expect("code.eval_whole_set", &start, &["32)"], &["len(a))"]);
}

#[test]
fn a_target_network_s_evaluate_is_part_of_the_step() {
    let start = "class Policy(nn.Module):\n    def forward(self, x):\n        return self.body(x)\n    \
                 def evaluate(self, x):\n        return self.forward(x)\ntarget = Policy()\n";
    let in_step = "for step in range(n):\n    mse_loss(model(x), target.evaluate(x).detach()).backward()";
    let apart = "for x in loader:\n    print(target.evaluate(x))";
    expect("code.eval_without_no_grad", start, &[apart], &[in_step]);
}

#[test]
fn an_array_s_conversion_is_no_model() {
    let scores = |method: &str| {
        format!("for x in val_loader:\n    y = table.{method}(x)\n    print(mse_loss(y, x))\n{STEP}")
    };
    let passes = |method: &str| program(&scores(method)).record.passes.len();
    assert!(passes("astype") < passes("t5"));
}

#[test]
fn another_framework_s_script_is_not_analysed() {
    for (framework, is_read) in [("torch", true), ("jittor", false), ("mindspore", false)] {
        let code = format!("import {framework}\nmodel.eval()\nfor x in test_loader:\n    print(model(x))\n");
        let facts = facts_of(&crate::source::read(&[("test.py", &code)], &[], &[]), &[]);
        assert_eq!(facts.holds("code.eval_without_no_grad"), is_read, "{framework}");
    }
}

#[test]
fn an_agent_s_action_is_told_from_an_evaluation_batch() {
    let start =
        "for episode in range(9):\n    model(batch).sum().backward()\n    env.step(0)\n    model.eval()\n";
    let acting = "    while not done:\n        state, done = env.step(model(state).argmax().item())";
    let scoring = "    for x in val_loader:\n        print(model(x).argmax().item())";
    expect("code.acts_without_no_grad", start, &[acting], &[scoring]);
    expect("code.eval_without_no_grad", start, &[scoring], &[acting]);
}

#[test]
fn what_evaluation_leaves_on_a_model_does_not_make_it_training() {
    let code = "class Pool(nn.Module):\n    def __init__(self):\n        self.layer = nn.Linear(8, 8)\n    \
        def forward(self, x):\n        if pools:\n            self.last = self.layer(x)\n        return self.layer(x)\n\
        def evaluate(loader):\n    pool.eval()\n    for x in loader:\n        print(pool(x))\npool = Pool()\n\
        for epoch in range(9):\n    pool.train()\n    for x in train_loader:\n        (pool(x) + pool.last).sum().backward()\n    \
        evaluate(train_loader)\n    evaluate(val_loader)\n";
    let changed = shown(&file(code), "code.eval_without_no_grad").1;
    assert_eq!(changed, "with torch.no_grad():\n            print(pool(x))");
}

#[test]
fn of_managers_joined_by_and_only_the_last_is_entered() {
    let under = |managers: &str| format!("    with {managers}:\n        model(x)");
    let shielded = [under("autocast() and torch.no_grad()"), under("torch.no_grad(), autocast()")];
    expect(
        "code.eval_without_no_grad",
        "model.eval()\nfor x in test_loader:\n",
        &[&under("torch.no_grad() and autocast()")],
        &shielded.each_ref().map(String::as_str),
    );
}

#[test]
fn a_flag_tells_a_loaders_split() {
    let facts = file(
        "a = DataLoader(root, batch_size=16, train=True)\nb = DataLoader(root, batch_size=512, train=False)\n",
    );
    assert_eq!((facts.number("batch"), facts.number("code.eval_batch_ratio")), (Some(16.0), Some(32.0)));
}
