//! Tells a whole data set in a fragment by where it comes from and goes to, whatever it is called.

use crate::source::Span;
use crate::source::names::{self, among, has_word, mentions};
use crate::source::python::{Call, Value};
use crate::source::record::{Sign, Split};
use crate::source::trace::Tracer;

const READERS: &str = "np.load numpy.load np.loadtxt np.genfromtxt pd.read_csv pd.read_parquet pd.read_excel";
const JOINERS: &str = "stack cat array tensor Tensor FloatTensor from_numpy as_tensor";
const NO_SAMPLES: &str =
    "y label labels target targets weight weights mean std vectors glove embedding embeddings";

impl Tracer<'_> {
    /// Marks what a call returns if that has a row for every sample. Without a telling name it is for training.
    pub(super) fn note_set(&mut self, call: &Call, result: &mut Value) {
        let is_per_sample = self.loops.current().is_some()
            || self.current_function().is_some_and(|it| !has_word(&it.name, "init main setup prepare"));
        if self.paste().is_none() || is_per_sample {
            return;
        }
        if call.name() == "TensorDataset" {
            return call.positional().for_each(|column| self.name_set(column.span));
        }
        let text = call.positional().next().map_or("", |first| self.text(first.span));
        let has =
            |text: &str, words: &'static str| names::in_text(text).take(40).any(|name| has_word(name, words));
        let is_table =
            has(text, "df dataframe") && mentions(text, ".values .to_numpy(") && !text.contains("loc[");
        let is_listing =
            text.rsplit_once(" in ").is_some_and(|(_, all)| has(all, "glob listdir dataset files paths"));
        if among(&call.path, READERS) || among(call.name(), JOINERS) && (is_table || is_listing) {
            result.marks.whole.get_or_insert(Split::Training);
        }
        if call.keyword("device").is_some() {
            self.note_moved(result, call.span);
        }
    }

    /// The set whose texts a tokenizer is given, of which it makes one tensor.
    pub(super) fn tokenized_set(&self, call: &Call) -> Option<Split> {
        let is_pasted = self.paste().is_some();
        call.keyword("return_tensors").or(call.keyword("padding").filter(|_| is_pasted))?;
        let texts = call.argument(0, "text")?;
        let text = self.text(texts.span);
        let named = names::in_text(text).take(8).find_map(names::split).filter(|_| is_pasted);
        let is_column = (text.contains("df") || named.is_some())
            && mentions(text, "list( .values")
            && !text.contains(':')
            && self.loops.current().is_none();
        texts.value.marks.whole.or(is_column.then(|| named.unwrap_or(Split::Evaluation)))
    }

    /// Notes that the variable at `span` holds a set.
    fn name_set(&mut self, span: Span) {
        let name = self.text(span);
        let mut set = self.lookup(name);
        if names::in_text(name).count() == 1 && set.marks.whole.is_none() {
            set.marks.whole = names::split(name).or(Some(Split::Training));
            self.note_moved(&set, span);
            self.set(self.frame.scope, name, set);
        }
    }

    /// Sees a set come to lie on the GPU.
    pub(super) fn note_moved(&mut self, moved: &Value, span: Span) {
        let is_set = moved.marks.whole.is_some() && moved.marks.pass.is_none() && !moved.traits.varies;
        // Class weights and word vectors are read from files too.
        let is_batched = |paste: &str| {
            let mut statement = names::in_text(self.text(self.frame.statement)).take(40);
            mentions(paste, "Dataset Loader dataset train")
                && !statement.any(|name| has_word(name, NO_SAMPLES))
        };
        if is_set && moved.marks.on_gpu == Some(true) && self.paste().is_some_and(is_batched) {
            self.see(Sign::SetOnGpu, span);
        }
    }
}
