//! Sizes of layers, and the remedies in use.

use super::*;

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
fn a_pipeline_names_its_model_and_records_no_graph() {
    let facts = file(
        "pipe = FluxPipeline.from_pretrained('black-forest-labs/FLUX.1-dev')\nfor p in prompts:\n    kept.append(pipe(p))\n",
    );
    assert_eq!(facts.text("model"), Some("FLUX.1-dev"));
    assert!(!facts.holds("code.eval_without_no_grad") && !facts.holds("code.may_keep_graph"));
}
