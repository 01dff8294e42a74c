//! What is asked of the whole program for each pass or kept value. Looking it up once keeps the time linear.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use crate::literal::{Stems, finder};
use crate::parse::words::contains_any;
use crate::source::record::{Sign, Split};
use crate::source::{Listing, Program, Span, names_in, resets_state, set_named};

static LSTM: Stems = Stems::new(&["LSTM(", "LSTMCell("]);
static SINGLE_STATE: Stems = Stems::new(&["GRU(", "GRUCell(", ".RNN(", "RNNCell("]);
static ENVIRONMENT: Stems = Stems::new(&["env.step(", "envs.step("]);
static NO_GRAD: Stems = Stems::new(&["no_grad", "inference_mode", "set_grad_enabled(False"]);

pub struct Hints {
    /// One for each listing.
    pub listings: Vec<Words>,
    pub has_lstm: bool,
    /// It has a recurrent layer whose state is one tensor.
    pub has_single_state: bool,
    pub trains: bool,
    /// It is reinforcement learning.
    pub steps_environment: bool,
    pub trains_on_whole_set: bool,
    names_training_set: OnceCell<bool>,
    loops_around: OnceCell<HashMap<Span, Vec<usize>>>,
    /// The words of the names that imported modules assign or append a detached tensor to.
    pub detached_by_imports: HashSet<String>,
}

/// What one listing's text mentions.
pub struct Words {
    /// The offset of the last call that reads a result.
    pub last_reading: Option<usize>,
    pub training: bool,
    /// It sets a model up, and has nothing at all to do with training.
    pub only_infers: bool,
    pub no_grad: bool,
    /// It defines a function such as `init_hidden`, with which a caller can start a module's state afresh.
    pub offers_reset: bool,
    pub has_one_function: bool,
    blanks: OnceCell<Blanks>,
}

/// The offsets at which the names end that may hold `None`, or a plain zero.
pub struct Blanks {
    pub none: Vec<usize>,
    pub zero: Vec<usize>,
}

impl Hints {
    pub fn of(program: &Program) -> Self {
        let (listings, record) = (&program.listings, &program.record);
        let mut visited = record.passes.iter().filter(|pass| pass.is_visited);
        let mention = |words: &Stems| listings.iter().any(|listing| words.occur_in(&listing.text));
        let sees = |sign: Sign| record.sightings.iter().any(|sighting| sighting.sign == sign);
        let imported = listings.iter().filter(|listing| listing.is_imported).flat_map(|it| it.text.lines());
        let targets = imported
            .filter(|line| line.contains(".detach()"))
            .filter_map(|line| Some(line.split_once('=').or(line.split_once(".append("))?.0));
        Self {
            detached_by_imports: targets
                .flat_map(|target| target.split(|c: char| !c.is_alphanumeric()))
                .map(str::to_owned)
                .collect(),
            listings: listings.iter().map(Words::of).collect(),
            has_lstm: mention(&LSTM),
            has_single_state: mention(&SINGLE_STATE),
            steps_environment: mention(&ENVIRONMENT),
            trains: sees(Sign::Trains),
            names_training_set: OnceCell::new(),
            loops_around: OnceCell::new(),
            trains_on_whole_set: sees(Sign::WholeTrainingLoader)
                || visited.any(|pass| pass.whole == Some(Split::Training)),
        }
    }

    /// The innermost loop at each visit to a statement.
    pub fn loops_around(&self, program: &Program, statement: Span) -> &[usize] {
        let all = self.loops_around.get_or_init(|| {
            let mut all: HashMap<_, Vec<_>> = HashMap::new();
            program
                .record
                .visits
                .iter()
                .for_each(|visit| all.entry(visit.span).or_default().extend(visit.in_loop));
            all
        });
        all.get(&statement).map_or(&[], Vec::as_slice)
    }

    /// Whether a script has a name such as `x_train`, so that its `x_test` is a set too.
    pub fn names_training_set(&self, program: &Program) -> bool {
        let scripts = program.listings.iter().filter(|listing| !listing.is_imported);
        let mut names = scripts.flat_map(|listing| names_in(&listing.text));
        *self.names_training_set.get_or_init(|| names.any(|name| set_named(name) == Some(Split::Training)))
    }
}

impl Words {
    fn of(listing: &Listing) -> Self {
        let text = &listing.text;
        let readings = [".item()", ".cpu()", ".numpy()", ".data", "argmax", ".append("];
        let functions = || finder!("def ").find_iter(text.as_bytes());
        Self {
            last_reading: readings
                .iter()
                .filter_map(|sign| memchr::memmem::find_iter(text.as_bytes(), sign).last())
                .max(),
            training: text.contains("optim") || text.contains("epoch"),
            only_infers: contains_any(text, &["cuda", "device", ".to(", ".eval()", "pretrained"])
                && !contains_any(
                    &text.replace("pretrained", "").replace("no_grad", ""),
                    &["optim", "epoch", "train", "grad", "backward"],
                )
                && (text.contains(".item()") || !contains_any(text, &["oss", "crit"])),
            no_grad: NO_GRAD.occur_in(text),
            offers_reset: functions()
                .filter_map(|at| names_in(&text[at + "def ".len()..]).next())
                .any(resets_state),
            has_one_function: functions().take(2).count() == 1,
            blanks: OnceCell::new(),
        }
    }

    pub fn blanks(&self, listing: &Listing) -> &Blanks {
        let find = |signs: [&str; 3]| {
            signs.iter().flat_map(|sign| memchr::memmem::find_iter(listing.text.as_bytes(), sign)).collect()
        };
        self.blanks.get_or_init(|| Blanks {
            none: find([" = None\n", "=None", " is None"]),
            zero: find([" = 0\n", " = 0.\n", " = 0.0\n"]),
        })
    }
}
