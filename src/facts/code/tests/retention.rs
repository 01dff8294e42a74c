//! What outlives an iteration.

use super::*;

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
fn an_output_is_large_only_where_the_code_shows_it() {
    let start = "with torch.no_grad():\n    for x in test_loader:\n        ";
    let named = |name: &str| format!("{name} = model(x)\n        kept.append({name})");
    let [masks, states, tokens, vector] = ["masks", "hidden_states", "generated", "hidden"].map(named);
    // A view keeps the whole sequence alive.
    let view = "kept.append(model(x).last_hidden_state[:, 0].detach())";
    let small = [
        &tokens,
        &vector,
        "kept.append(model(x).last_hidden_state[:, 0].clone())",
        "kept.append(F.normalize(model(x).last_hidden_state[:, -1, :]))",
    ];
    expect("code.collects_large_outputs", start, &[&masks, &states, view], &small);
    expect("code.collects_predictions", start, &small, &[]);
    let resized = |stride: u8| {
        format!(
            "model = nn.Sequential(nn.Upsample(299), nn.Conv2d(3, 8, 3, {stride}))\n{start}kept.append(model(x))"
        )
    };
    expect("code.collects_large_outputs", "", &[&resized(1)], &[&resized(4)]);
}

#[test]
fn state_that_lasts_for_one_sequence_is_no_sure_fault() {
    let decodes = |header: &str| format!("model.eval()\nh = start()\n{header}:\n    out, h = model(word, h)");
    let [bounded, endless, by_batch] =
        ["for t in range(length)", "while True", "for word in test_loader"].map(decodes);
    let until_done = format!("{endless}\n    if out is None:\n        break");
    expect("code.carries_state", "", &[&endless, &by_batch], &[&bounded, &until_done]);
    expect("code.may_keep_graph", "", &[&bounded], &[]);
    let module = "class Cell(nn.Module):\n    def forward(self, x):\n        out, self.h = self.rnn(x, self.h)\n        return out\n";
    let [resets, initialises] =
        ["init_hidden", "reset_parameters"].map(|name| format!("    def {name}(self):\n        pass\n"));
    let never_reset = format!("{resets}cell = Cell()\nfor x in loader:\n    cell(x).sum().backward()");
    expect("code.carries_state", module, &["", &initialises, &never_reset], &[&resets]);
}

#[test]
fn a_model_s_layers_hand_on_no_state() {
    let facts = file(&format!("{RANKER}for x in test_loader:\n    print(ranker.rank(x))\n"));
    assert!(facts.holds("code.eval_without_no_grad"));
    assert!(!facts.holds("code.carries_state") && !facts.holds("code.may_keep_graph"));
}

#[test]
fn a_model_that_is_not_followed_may_detach_its_own_state() {
    let script = "import zoo\nmodel = torch.load(path)\nfor x in loader:\n    loss, memory = model(x, memory)\n    loss.backward()\n";
    for (target, is_sure) in [("new_memory", false), ("weights", true)] {
        let zoo =
            format!("class Reader(nn.Module):\n    def remember(self, h):\n        {target} = h.detach()\n");
        let facts = facts_of(&crate::source::read(&[("train.py", script)], &[("zoo.py", &zoo)], &[]), &[]);
        assert_eq!(
            (facts.holds("code.carries_state"), facts.holds("code.may_keep_graph")),
            (is_sure, !is_sure)
        );
    }
}

#[test]
fn detached_state_may_share_a_list_with_the_loss() {
    let script = "from zoo import Reader\nmodel = Reader()\nfor x in loader:\n    result = model(x, memory)\n    \
                  loss, memory = result[0], result[1:]\n    loss.backward()\n";
    for (ending, is_sure) in [(".detach()", false), ("", true)] {
        let zoo = format!(
            "class Reader(nn.Module):\n    def forward(self, x, memory):\n        h = self.body(x, memory)\n        \
             new_memory = [part{ending} for part in h]\n        return [h.sum()] + new_memory\n"
        );
        let facts = facts_of(&crate::source::read(&[("train.py", script)], &[("zoo.py", &zoo)], &[]), &[]);
        assert_eq!(facts.holds("code.carries_state"), is_sure, "{ending}");
    }
    let alone = "class Reader(nn.Module):\n    def __init__(self):\n        self.body = nn.Bilinear(8, 8, 8)\n    \
                 def forward(self, x, memory):\n        return [self.body(x, memory)]\n";
    expect("code.carries_state", alone, &[], &[&script.replace("from zoo import Reader", "")]);
}

#[test]
fn a_pair_of_values_is_not_detached_as_one() {
    let facts = file(
        "for x in loader:\n    result = model(x, h)\n    loss, h = result[0], result[1]\n    loss.backward()\n",
    );
    assert_eq!(shown(&facts, "code.carries_state").1, "loss, h = result[0], result[1]; h = h.detach()");
}

#[test]
fn what_an_unread_helper_returns_is_a_tensor_only_if_the_code_shows_it() {
    let looped = |call: &str, rest: &str| {
        format!(
            "for x, y in train_loader:\n    result = {call}(model(x), y)\n    {rest}\n    optimizer.step()\n"
        )
    };
    let guessed = [
        looped("scorer.sharded_compute_loss", "kept.append(result)"),
        looped("get_loss", "total += result"),
        looped("criterion", "total += result.loss"),
    ];
    let shown = [
        looped("criterion", "kept.append(result)"),
        looped("get_loss", "total += result\n    print(result.item())"),
    ];
    let (guessed, shown) = (guessed.each_ref().map(String::as_str), shown.each_ref().map(String::as_str));
    expect("code.keeps_unvisited_graph", "kept, total = [], 0\n", &shown, &guessed);
    expect("code.may_keep_graph", "kept, total = [], 0\n", &guessed, &shown);
}

#[test]
fn the_indices_that_a_model_returns_have_no_graph() {
    let start = "kept = []\nfor x in test_loader:\n    out, top_idx = model(x)\n    kept.append(";
    expect("code.keeps_unvisited_graph", start, &["out)"], &["top_idx)"]);
}

#[test]
fn losses_summed_over_batches_for_one_backward_pass() {
    let start = "total = 0\nfor i, (x, y) in enumerate(train_loader):\n    loss = criterion(model(x), y)\n";
    let summed = "    total += loss\n    if i % 8 == 0:\n        total.backward()\n        total = 0";
    let others = [
        "    loss.backward()\n    if i % 8 == 0:\n        optimizer.step()",
        "    total = 0\n    total += loss\n    total += penalty(model)\n    total.backward()",
        "    total += loss.item()\n    if i % 8 == 0:\n        loss.backward()",
    ];
    expect("code.sums_batches", start, &[summed], &others);
}

#[test]
fn a_helper_that_is_not_shown_may_leave_its_result_on_the_gpu() {
    let keeps = |item: &str| {
        let code =
            format!("kept = []\nwith torch.no_grad():\n    for x in loader:\n        kept.append({item})");
        pasted(&format!("Here is my code:\n```\n{code}\n```\n")).holds("code.keeps_tensors")
    };
    assert!(keeps("upscale_tiles(x.cuda())"));
    assert!(!keeps("dice_score(x.cuda())") && !keeps("upscale_tiles(x)") && !keeps("x.cuda().sum().item()"));
}
