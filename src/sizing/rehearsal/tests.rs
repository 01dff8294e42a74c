use proptest::prelude::*;

use super::*;
use crate::memory::reading::ADAM;
use crate::memory::tests::assert_nine_in_ten;
use crate::sizing::printed::listing;

const IMPORTS: &str = "import torch\nimport torch.nn as nn\nimport torch.nn.functional as F\n";
const NETWORKS: &str = include_str!("../../../tests/oracle/networks.txt");

fn rehearsed(code: &str) -> Option<Rehearsal> {
    rehearse(
        &[listing("train.py", &format!("{IMPORTS}{code}"))],
        0,
        &Run { optimizer: ADAM, ..Run::default() },
    )
}

/// The script of each network, by name. The file's first section is the loop that trains them.
fn networks() -> Vec<(&'static str, String)> {
    let mut sections = NETWORKS.split("\n## ").skip(1).map(|section| section.split_once('\n').unwrap());
    let (_, training) = sections.next().unwrap();
    sections.map(|(name, code)| (name, format!("{code}\n{training}"))).collect()
}

#[test]
fn networks_weigh_what_pytorch_counts() {
    let measured = include_str!("../../../tests/oracle/networks.tsv").lines().skip(2);
    let pairs = networks().into_iter().zip(measured).map(|((name, code), row)| {
        let (same, peak) = row.split_once('\t').unwrap();
        assert_eq!(name, same);
        (name.to_owned(), rehearsed(&code).map_or(0.0, |it| it.trace.peak()), peak.parse().unwrap())
    });
    assert_nine_in_ten(pairs.collect());
}

#[test]
fn a_mask_selects_no_more_than_there_is() {
    let code = "x = torch.randn(4, 100, 8).cuda()\nout = nn.Linear(8, 8).cuda()(x)\nout[x.sum(-1) > 0].sum().backward()";
    let largest = rehearsed(code).unwrap().trace.blocks.iter().map(|block| block.bytes).fold(0.0, f64::max);
    assert_eq!(largest, 4.0 * 100.0 * 8.0 * 4.0);
}

#[test]
fn follows_a_loader_into_training_and_evaluation() {
    let rehearsal = rehearsed(
        "
class Tiles(torch.utils.data.Dataset):
    def __init__(self, side): self.side = side
    def __getitem__(self, index): return {'image': torch.rand(3, self.side, self.side)}
model = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.MaxPool2d(2)).cuda()
for epoch in range(90):
    for batch in torch.utils.data.DataLoader(Tiles(64), 4):
        model(batch['image'].cuda()).sum().backward()
    with torch.no_grad():
        for batch in torch.utils.data.DataLoader(Tiles(128), batch_size=16):
            model(batch['image'].cuda())",
    )
    .unwrap();
    let mut inputs = rehearsal.inputs;
    inputs.dedup();
    assert_eq!(inputs, [[4.0, 3.0, 64.0, 64.0], [16.0, 3.0, 128.0, 128.0]]);
    assert_eq!((rehearsal.trained_batch, rehearsal.stride, rehearsal.presumes_size), (Some(4.0), 4.0, false));
}

#[test]
fn finds_a_model_in_a_registry_of_another_file() {
    let registry = "
import torch.nn as nn
MODELS = {}
def register(cls):
    MODELS[cls.__name__.lower()] = cls
@register
class Wide(nn.Linear):
    def __init__(self): super().__init__(10, 1000)";
    let script = "import torch\nfrom zoo.registry import MODELS\nMODELS['wide']()(torch.zeros(2, 10))";
    let listings = [listing("zoo/registry.py", registry), listing("train.py", script)];
    let peak = rehearse(&listings, 1, &Run::default()).unwrap().trace.peak();
    // The weight, the input, the output, and a scalar that stands in for the loss.
    assert_eq!(peak, 4.0 * (10.0 * 1000.0 + 2.0 * 10.0 + 2.0 * 1000.0 + 1.0));
}

#[test]
fn options_are_read_through_the_codes_own_containers() {
    for class in [
        "class Options(dict):\n    __getattr__ = dict.get",
        "class Options:\n    def __init__(self, d): self.d = d\n    def __getattr__(self, key): return self.d[key]",
        "class Options:\n    def __init__(self, d):\n        for key, value in d.items(): setattr(self, key, value)",
    ] {
        let code = format!("{class}\nc = Options({{'rows': 5}})\nnn.Linear(8, 8)(torch.zeros(c.rows, 8))");
        assert_eq!(rehearsed(&code).unwrap().inputs, [[5.0, 8.0]], "{class}");
    }
}

#[test]
fn a_maximum_over_an_axis_has_its_values() {
    let rehearsal = rehearsed("nn.Linear(8, 8)(torch.zeros(5, 3, 8).max(dim=1).values)");
    assert_eq!(rehearsal.unwrap().inputs, [[5.0, 8.0]]);
}

#[test]
fn gives_up_on_a_model_with_an_unknown_part() {
    let model = |forward: &str| {
        rehearsed(&format!(
            "
class Net(nn.Module):
    def __init__(self): self.a, self.b = nn.Linear(8, 8), load_encoder()
    def forward(self, x):
        x = self.a(x)
        {forward}
        return x
Net()(torch.zeros(2, 8).cuda())"
        ))
    };
    assert!(model("pass").is_some_and(|it| !it.is_rough));
    assert!(model("if unknown: x = self.a(x)").is_some_and(|it| it.is_rough));
    for forward in ["x = self.b(x)", "x = self.a(mystery(x))", "for _ in unknown: x = self.a(x)"] {
        assert!(model(forward).is_none(), "{forward}");
    }
}

#[test]
fn a_model_has_the_format_that_it_was_given_last() {
    let peak =
        |calls: &str| rehearsed(&format!("nn.Linear(8, 8){calls}(torch.zeros(2, 8))")).unwrap().trace.peak();
    assert!(peak(".half()") < peak(""));
    assert_eq!(peak(".half().float()"), peak(""));
}

#[test]
fn axes_do_not_multiply_without_end() {
    assert!(rehearsed("x = torch.zeros(1, 1)\nfor _ in range(60): x = F.embedding(x, x)").is_none());
}

#[test]
fn stops_at_its_limits() {
    let after = |code: &str| rehearsed(&format!("{code}\nnn.Linear(8, 8)(torch.zeros(2, 8))"));
    assert!(after("while True: pass\nitems = [0] * 10**12\nfor i in range(10**12): pass").is_some());
    for code in [
        "def f(): f()\nf()",
        "def f(n):\n    if n > 0: f(n - 1), f(n - 1)\nf(30)",
        "for a in range(60):\n for b in range(60):\n  for c in range(60):\n   for d in range(60): pass",
        "class A:\n    def __init__(self): self.me = self\nimport copy\ncopy.deepcopy(A())",
        "x = nn.Parameter(torch.zeros(1))\nfor a in range(60):\n for b in range(60): x = x * 2\n\
         for a in range(60):\n for b in range(60): x.backward()",
    ] {
        assert!(after(code).is_none(), "{code}");
    }
}

/// What a changed word of a script may become.
const WORDS: [&str; 14] =
    ["0", "1", "(-1)", "3", "1e300", "0.5", "None", "x", "self", "[]", "()", "''", "True", "unknown"];

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: proptest::test_runner::RngSeed::Fixed(15), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_script_gives_a_possible_trace_or_none(
        network: prop::sample::Index,
        changes in prop::collection::vec((any::<prop::sample::Index>(), 0..WORDS.len()), 1..5),
    ) {
        let networks = networks();
        let mut code = network.get(&networks).1.clone();
        let value = regex::Regex::new(r"\b([0-9]+|x)\b").unwrap();
        for (place, word) in changes {
            let values = value.find_iter(&code).map(|it| it.range()).collect::<Vec<_>>();
            code.replace_range(place.get(&values).clone(), WORDS[word]);
        }
        if let Some(rehearsal) = rehearsed(&code) {
            prop_assert!(rehearsal.trace.blocks.iter().all(|block| block.bytes >= 0.0 && block.bytes.is_finite()), "{}", code);
        }
    }
}
