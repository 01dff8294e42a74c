//! What people mean by the names that they choose. Used only where the code does not show what a value is.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::record::Split;
use crate::{literal, shape};

const LONGEST_NAME: usize = 80;

// Each list is one string of words between spaces.
const TRAINING: &str = "train training trn fit";
const EVALUATION: &str = "val valid validation validate validating test testing tst eval evaluate evaluation evaluating dev holdout";
const INFERENCE: &str = "predict inference infer extract embed accuracy";
/// Words that are often run together with the one before, as in `testloader`.
const GLUED: &[&str] = &["dataloader", "loader", "dataset", "set", "data", "x", "iter", "gen", "batch"];
const MODELS: &str = "encoder decoder generator discriminator classifier backbone network transformer teacher \
    student policy actor critic vae autoencoder bert roberta gpt llm lstm gru rnn cnn gnn gcn mlp vgg vit detector";
const VERBS: &str = "get build create load make init save train test eval evaluate run is unwrap prepare setup \
    update validate wrap data reset";
const LOSSES: &str = "loss criterion crit criteria mse mae ce bce xent nll objective entropy";
const SETS: &str =
    "x xs set data dataset features feats images imgs inputs seq seqs sequences encodings tokens ids ds";
/// With one of these, a name is that of a part of a set, or of something about it.
const NOT_SETS: &str = "batch b loader chunk sample mini i dummy example len length lengths size shape mask";
const PICTURES: &str = "fmap maps restored denoised image images img imgs mask masks seg segmentation heatmap \
    heatmaps frames sr attentions";
/// As often a vector or a row of tokens as a picture.
const MAYBE_BULKY: &str =
    "hidden hiddens activation activations recon reconstruction reconstructed fake generated";

/// Whether `word` is in a list of words between spaces.
pub fn among(word: &str, list: &'static str) -> bool {
    thread_local!(static LISTS: RefCell<FxHashMap<*const str, FxHashSet<&'static str>>> = RefCell::default());
    LISTS.with_borrow_mut(|lists| {
        lists.entry(list).or_insert_with(|| list.split_ascii_whitespace().collect()).contains(word)
    })
}

/// Whether `text` holds any of the pieces in a list.
pub fn mentions(text: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|piece| literal::contains(text, piece))
}

/// The lower-case words of the last part of a dotted name: `self.valLoader2` gives `val` and `loader`.
struct Words(Rc<str>);

fn words(name: &str) -> Words {
    thread_local!(static KNOWN: RefCell<FxHashMap<String, Rc<str>>> = RefCell::default());
    let name = last(name);
    let name = &name[..name.floor_char_boundary(LONGEST_NAME)];
    // Each question about a name asks for its words, and a loop asks again.
    Words(KNOWN.with_borrow_mut(|known| {
        known.get(name).cloned().unwrap_or_else(|| {
            let words = Rc::<str>::from(spaced(name));
            shape::remember(known, name.to_owned(), words.clone());
            words
        })
    }))
}

fn spaced(name: &str) -> String {
    let (mut text, mut start, mut previous) = (String::new(), 0, '_');
    for letter in name.chars().chain(['_']) {
        let ends_word = !letter.is_alphabetic() || previous.is_lowercase() && letter.is_uppercase();
        if ends_word && start < text.len() {
            if let Some(seam) = seam(&text[start..]) {
                text.insert(start + seam, ' ');
            }
            text.push(' ');
            start = text.len();
        }
        text.extend(letter.is_alphabetic().then(|| letter.to_ascii_lowercase()));
        previous = letter;
    }
    text
}

impl Words {
    fn iter(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split_ascii_whitespace()
    }
}

/// Where a word such as `testloader` or `xtrain` falls in two.
fn seam(word: &str) -> Option<usize> {
    let is_split = |stem: &str| stem.len() > 2 && (among(stem, TRAINING) || among(stem, EVALUATION));
    let before_part = || GLUED.iter().filter_map(|part| word.strip_suffix(part)).find(|stem| is_split(stem));
    match word.strip_prefix('x') {
        Some(stem) if is_split(stem) => Some(1),
        _ if word.starts_with(['t', 'v', 'e', 'f', 'd', 'h']) => before_part().map(str::len),
        _ => None,
    }
}

/// The names in a piece of code.
pub fn in_text(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}

pub fn last(name: &str) -> &str {
    &name[name.bytes().rposition(|byte| byte == b'.').map_or(0, |dot| dot + 1)..]
}

fn any_of(words: &Words, list: &'static str) -> bool {
    words.iter().any(|word| among(word, list))
}

pub fn has_word(name: &str, list: &'static str) -> bool {
    any_of(&words(name), list)
}

fn split_of(words: &Words) -> Option<Split> {
    match (any_of(words, TRAINING), any_of(words, EVALUATION)) {
        (true, false) => Some(Split::Training),
        (false, true) => Some(Split::Evaluation),
        _ => None,
    }
}

/// The part of the data that a variable belongs to.
pub fn split(name: &str) -> Option<Split> {
    split_of(&words(name))
}

/// The kind of work that a function does.
pub fn work(function: &str) -> Option<Split> {
    let words = words(function);
    let infers = any_of(&words, INFERENCE) && !any_of(&words, TRAINING);
    split_of(&words).or(infers.then_some(Split::Evaluation))
}

fn names_model(word: &str) -> bool {
    word.ends_with("net") || word.ends_with("model") || among(word, MODELS)
}

pub fn is_action(name: &str) -> bool {
    words(name).iter().next().is_some_and(|word| among(word, VERBS))
}

/// Whether the name of a loss is that of the loss function itself, and not of a helper around one.
pub fn is_criterion(name: &str) -> bool {
    !has_word(name, VERBS)
        && !has_word(name, "compute calc calculate losses step batch epoch stats metrics dict")
}

pub fn is_model(name: &str) -> bool {
    let words = words(name);
    let head = words.iter().rfind(|word| word.len() > 2 && !among(word, "ema conv ddp"));
    let is_class = last(name).starts_with(char::is_uppercase);

    among(last(name), "G D netg netd") || !is_class && !is_action(name) && head.is_some_and(names_model)
}

/// Whether calling this gives a model, as `resnet50` or `build_model` does.
pub fn builds_model(path: &str) -> bool {
    let words = words(path);
    let is_class = last(path).starts_with(char::is_uppercase);
    let is_builder = words.iter().next().is_some_and(|word| among(word, "get build create load make"));
    let is_model = words
        .iter()
        .next_back()
        .is_some_and(|word| names_model(word) && !among(word, "generator encoder decoder"));
    !is_class && (path.starts_with("torchvision.models.") || path.starts_with("models."))
        || (is_class || is_builder) && is_model
        || is_class && any_of(&words, "for") && !any_of(&words, "collator config")
}

pub fn is_loss(name: &str) -> bool {
    let words = words(name);
    let is_loss = any_of(&words, LOSSES)
        || words.iter().any(|word| word.ends_with("loss") || word.starts_with("lossf"));
    is_loss && !any_of(&words, "scaler meter log plot print reduce history update")
}

pub fn is_loader(name: &str) -> bool {
    let words = words(name);
    let is_stream = any_of(&words, "iter iterator gen generator data set ds");
    words.iter().any(|word| word.ends_with("loader") || word.ends_with("loaders"))
        || any_of(&words, "dl batches dataset")
        || is_stream
            && words.iter().count() > 1
            && (split_of(&words).is_some() || any_of(&words, "data epoch batch"))
}

/// The split that a name such as `X_test` holds all of.
pub fn whole_set(name: &str) -> Option<Split> {
    match name.strip_prefix(['x', 'X']).map(|rest| rest.trim_start_matches('_')) {
        Some("tr") => return Some(Split::Training),
        Some("va" | "te" | "ts") => return Some(Split::Evaluation),
        _ => {}
    }
    // Every name that is bound comes here, and few pass this cheaper test.
    let stems: [&[u8]; 8] = [b"tra", b"trn", b"fit", b"val", b"tes", b"tst", b"dev", b"hol"];
    if !name.as_bytes().windows(3).any(|letters| stems.iter().any(|stem| letters.eq_ignore_ascii_case(stem)))
    {
        return None;
    }
    let words = words(name);
    split_of(&words).filter(|_| any_of(&words, SETS) && !any_of(&words, NOT_SETS))
}

/// Whether a function of this name starts a module's state afresh, or cuts it from its graph.
pub fn resets_state(name: &str) -> bool {
    name == "reset"
        || has_word(name, "init reset detach repackage clear")
            && has_word(name, "hidden state states memory cache")
}

pub fn is_bulky(name: &str) -> bool {
    let words = words(name);
    let is_vector =
        words.iter().next_back().is_some_and(|last| last.starts_with("feat") || last.starts_with("emb"));
    (any_of(&words, PICTURES) || any_of(&words, MAYBE_BULKY))
        && !is_vector
        && !any_of(&words, "loss score scores pred logits label validity d out output")
}

/// Whether a name leaves no doubt that there are values for every pixel or position.
pub fn is_plainly_bulky(name: &str) -> bool {
    is_bulky(name) && (has_word(name, PICTURES) || name.contains("hidden_states"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_splits_in_any_spelling() {
        for name in ["testloader", "self.valLoader", "X_valid", "Xtest", "dev_set", "VAL_BS"] {
            assert_eq!(split(name), Some(Split::Evaluation), "{name}");
        }
        for (name, split) in
            [("Xva", Some(Split::Evaluation)), ("x_tr", Some(Split::Training)), ("x_tst_lengths", None)]
        {
            assert_eq!(whole_set(name), split, "{name}");
        }
        for name in ["train_test_split", "latest", "values", "interval", "device"] {
            assert_eq!(split(name), None, "{name}");
        }
    }

    #[test]
    fn tells_models_from_what_handles_them() {
        for name in ["model", "self.netG", "model_ft", "text_encoder", "unet"] {
            assert!(is_model(name), "{name}");
        }
        for name in ["build_model", "model_name", "train_model", "ResNet", "data_generator"] {
            assert!(!is_model(name), "{name}");
        }
    }
}
