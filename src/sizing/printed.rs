//! A network that no code shows, written out as code: from its printed layers, or from its name.

use std::fmt::Write;

use crate::memory::backbones::Backbone;
use crate::parse::model::Module;
use crate::parse::words::contains_any;
use crate::place::Place;
use crate::source::{Listing, Origin};

const MAX_LAYERS: u64 = 1000;

/// The layers of the last print, taken to run in their printed order. `None` unless it is a plain convolutional network.
pub fn chain(modules: &[Module<'_>]) -> Option<String> {
    let members = &modules[modules.iter().rposition(|module| module.name.is_empty())? + 1..];
    let is_plain = |it: &Module<'_>| !contains_any(it.class, &["Attention", "LSTM", "GRU", "Embedding"]);
    members
        .iter()
        .find(|it| it.weight().is_some())
        .filter(|it| it.class.starts_with("Conv") && members.iter().all(is_plain))?;
    (members.iter().map(|it| it.copies.min(MAX_LAYERS)).sum::<u64>() < MAX_LAYERS).then_some(())?;
    let (mut layers, mut is_flat) = (String::new(), false);
    // A residual block's side branch does not lie on the way of its main one.
    for layer in members.iter().filter(|it| !it.arguments.is_empty() && !it.is_shortcut()) {
        if layer.class == "Linear" && !std::mem::replace(&mut is_flat, true) {
            layers += "nn.Flatten(), ";
        }
        let arguments = layer.arguments.replace("padding=same", "padding='same'");
        write!(layers, "*[nn.{}({arguments} for _ in range({})], ", layer.class, layer.copies).ok()?;
    }
    Some(format!("nn.Sequential({layers})"))
}

pub fn named(name: &str) -> Option<String> {
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c));
    Backbone::named(name).filter(|_| is_name).map(|_| format!("timm.create_model('{name}')"))
}

/// A script that trains or evaluates the network on inputs that it does not show.
pub fn script(network: &str, trains: bool) -> Listing {
    let work = match trains {
        true => {
            "for x in data:\n    optimizer.zero_grad()\n    model(x).sum().backward()\n    optimizer.step()"
        }
        false => "model.eval()\nwith torch.no_grad():\n    for x in data: model(x)",
    };
    listing(
        "printed",
        &format!("import timm, torch, torch.nn as nn\nmodel = {network}\ndata = optimizer = load()\n{work}"),
    )
}

pub fn listing(name: &str, text: &str) -> Listing {
    let mut listing = Listing::new(name.into(), Origin::Paste);
    let place = Place { file: listing.name.clone(), cell: None, line: 0 };
    text.lines().for_each(|line| listing.push(line, place.clone()));
    listing
}
