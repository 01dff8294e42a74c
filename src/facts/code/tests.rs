//! Each kind of finding, with the look-alikes that must not give it.

mod devices;
mod evaluation;
mod failure;
mod reading;
mod retention;
mod settings;

use super::*;
use crate::place::Place;
use crate::text::Document;

const SETUP: &str = "import torch\nmodel = Net().cuda()\n";
const STEP: &str =
    "for x, y in train_loader:\n    out = model(x)\n    loss = criterion(out, y)\n    loss.backward()\n";
/// A model with a second way in, which shares its layers with `forward`.
const RANKER: &str = "class Ranker(nn.Module):\n    def __init__(self):\n        self.block = nn.Linear(8, 8)\n    \
    def embed(self, x):\n        for _ in range(depth):\n            x = self.block(x)\n        return x\n    \
    def forward(self, x):\n        return self.embed(x)\n    def rank(self, x):\n        return self.embed(x).argsort()\n\
    ranker = Ranker()\nfor x in train_loader:\n    ranker(x).sum().backward()\nranker.eval()\n";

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
