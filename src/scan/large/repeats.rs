//! Counts a large input's failures by kind, and keeps the first few and the last of each.
//!
//! A kind is a message without its numbers, at one place in the code. Kinds are finer than incidents,
//! so an incident's count is the sum of its kinds' counts.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use memchr::memmem;

use super::excerpt::{Excerpt, Failure, Kept, View};
use crate::scan::FailureTest;
use crate::scan::limits::{self, Budget, Reach};

/// A JSON line can hold a whole traceback.
pub const LINE: Reach = Reach { before: 16 << 10, after: 16 << 10 };
/// How many letters from the trigger on, and before it, make a message's shape.
const SHAPE_LETTERS: (usize, usize) = (200, 12);
/// Messages this close, with no frame between them, come from ranks that failed together.
const ADJACENT: u64 = 256;
/// Asking the parser is slow, so it is asked about this many new shapes, and one more for every two pages.
const QUESTIONS: usize = 4096;
const FIRSTS_OF_A_KIND: u64 = 3;
const MAX_RANKS: usize = 1 << 14;

#[derive(Default)]
struct Kind {
    count: u64,
    /// The kept occurrence that stands for those that are not kept.
    example: Option<u64>,
    /// The latest occurrence, until it is copied into `last`.
    latest: Option<u64>,
    last: Option<Excerpt>,
}

pub struct Repeats {
    budget: Budget,
    ask_parser: FailureTest,
    frame: memmem::Finder<'static>,
    library: memmem::Finder<'static>,
    rank: memmem::Finder<'static>,
    /// Whether a shape is a failure's, and at how many places it was seen.
    shapes: HashMap<u64, (bool, usize)>,
    questions: usize,
    indexes: HashMap<u64, usize>,
    kinds: Vec<Kind>,
    ranks: HashSet<(usize, u32)>,
    /// The offset up to which lines have been looked at.
    read_to: u64,
    /// Where the latest failure ended, and its place.
    previous: (u64, u64),
}

impl Repeats {
    pub fn new(budget: Budget, ask_parser: FailureTest) -> Self {
        Self {
            budget,
            ask_parser,
            frame: memmem::Finder::new("\", line "),
            library: memmem::Finder::new("-packages"),
            rank: memmem::Finder::new("rank"),
            shapes: HashMap::new(),
            questions: QUESTIONS,
            indexes: HashMap::new(),
            kinds: Vec::new(),
            ranks: HashSet::new(),
            read_to: 0,
            previous: (0, 0),
        }
    }

    pub fn pass_pages(&mut self, pages: usize) {
        self.questions = QUESTIONS.min(self.questions + pages / 2);
    }

    /// Looks at a trigger, and adds the failure that it is in to the view, if that is new. False if it is in none.
    pub fn consider(&mut self, view: &mut View<'_>, position: usize, trigger: usize) -> bool {
        if view.offset(position) < self.read_to {
            return true;
        }
        let line = view.line(position, LINE);
        let (shape, shaped) =
            shape(&view.bytes[line.start..position], &view.bytes[position..line.end], trigger);
        if !self.is_failure(view, &line, shape) {
            self.read_to = view.offset(position + shaped);
            return false;
        }
        self.read_to = view.offset(line.end);
        let place = self.place(view, line.start..position);
        self.previous = (self.read_to, place);
        let kind = self.kind(shape, place, trigger);
        view.failures.push(Failure { at: view.offset(position), kind });
        true
    }

    fn is_failure(&mut self, view: &View<'_>, line: &Range<usize>, shape: u64) -> bool {
        if let Some(&(is_failure, _)) = self.shapes.get(&shape) {
            return is_failure;
        }
        let text = &view.bytes[line.clone()];
        if self.questions == 0 {
            let is_plain = |words: &str| memmem::find(text, words.as_bytes()).is_some();
            return ["Tried to allocate", "tried to allocate", "error: out of memory"]
                .into_iter()
                .any(is_plain);
        }
        self.questions = self.questions.saturating_sub(1 + line.len() / 512);
        if self.shapes.len() >= 4 * QUESTIONS {
            self.shapes.clear();
        }
        // A message may be wrapped, or have its figures on the lines below.
        let end = if text.ends_with(b"\n") {
            view.around(line.end - 1, Reach { before: 0, after: 768 }).end
        } else {
            0
        };
        let is_failure = (self.ask_parser)(&view.bytes[line.start..end.max(line.end)]);
        self.shapes.insert(shape, (is_failure, 0));
        is_failure
    }

    /// A hash of the innermost frame above a message, and of the innermost outside any library.
    fn place(&self, view: &View<'_>, lead: Range<usize>) -> u64 {
        let (previous_end, previous_place) = self.previous;
        let from = lead.end.saturating_sub(LINE.before).max(view.position(previous_end.max(view.start)));
        let frames: Vec<usize> =
            self.frame.find_iter(&view.bytes[from..lead.end]).map(|at| from + at).collect();
        if frames.is_empty() {
            return if view.offset(lead.start) <= previous_end + ADJACENT { previous_place } else { 0 };
        }
        let path = |&at: &usize| {
            let before = &view.bytes[at.saturating_sub(400)..at];
            &before[memchr::memrchr(b'"', before).unwrap_or(0)..]
        };
        let is_own = |at: &&usize| self.library.find(path(at)).is_none();
        let mut hasher = DefaultHasher::new();
        for at in frames.last().into_iter().chain(frames.iter().rfind(is_own)) {
            let number = &view.bytes[at + self.frame.needle().len()..];
            hasher.write(path(at));
            hasher.write(&number[..number.iter().take_while(|byte| byte.is_ascii_digit()).count()]);
        }
        hasher.finish()
    }

    /// Past the limits, a message's further places, and then further messages, are counted together.
    fn kind(&mut self, shape: u64, place: u64, trigger: usize) -> usize {
        let mut key = shape ^ place.rotate_left(1);
        if !self.indexes.contains_key(&key) {
            let places = self.shapes.get_mut(&shape).map_or(usize::MAX, |(_, places)| {
                *places = places.saturating_add(1);
                *places
            });
            key = if places > limits::PLACES { shape } else { key };
            if self.kinds.len() >= limits::KINDS && !self.indexes.contains_key(&key) {
                key = trigger as u64;
            }
        }
        *self.indexes.entry(key).or_insert_with(|| {
            self.kinds.push(Kind::default());
            self.kinds.len() - 1
        })
    }

    /// Counts a failure once the lines after it are in view. True if it is the first of its kind, and kept.
    pub fn count(&mut self, view: &View<'_>, failure: Failure, kept: &mut Kept) -> bool {
        let position = view.position(failure.at);
        let rank = self.rank_at(view, position);
        let is_new_rank =
            self.ranks.len() < MAX_RANKS && rank.is_some_and(|rank| self.ranks.insert((failure.kind, rank)));
        let is_first = self.kinds[failure.kind].count == 0;
        if let Some(traceback) =
            rank.filter(|_| is_first).and_then(|rank| self.traceback(view, position, rank))
        {
            self.keep_context(&traceback, kept);
        }
        let kind = &mut self.kinds[failure.kind];
        kind.count += 1;
        kind.latest = Some(failure.at);
        // Part of the budget is held back for kinds that are still to come.
        let has_plenty = self.budget.firsts > self.budget.reserve;
        if has_plenty && kind.count <= FIRSTS_OF_A_KIND || kind.count == 1 && self.budget.firsts > 0 {
            let scene = scene(view, position, if has_plenty { limits::FAILURE } else { limits::BRIEF });
            self.budget.firsts = self.budget.firsts.saturating_sub(kept.add(&scene));
            kind.example.get_or_insert(failure.at);
            return kind.count == 1;
        }
        if (is_new_rank || kind.count == 1) && self.budget.messages > 0 {
            let message = view.excerpt(view.line(position, limits::MESSAGE));
            self.budget.messages = self.budget.messages.saturating_sub(kept.add(&message));
        }
        false
    }

    /// Keeps something that explains a failure, if the budget for failures allows.
    pub fn keep_context(&mut self, excerpt: &Excerpt, kept: &mut Kept) {
        if self.budget.firsts > self.budget.reserve {
            self.budget.firsts = self.budget.firsts.saturating_sub(kept.add(excerpt));
        }
    }

    /// All from a rank's latest traceback on. Among the lines of many ranks, that reaches far above a failure's scene.
    fn traceback(&self, view: &View<'_>, position: usize, rank: u32) -> Option<Excerpt> {
        let from = view.around(position, limits::INTERLEAVED).start;
        let mut headers =
            memmem::rfind_iter(&view.bytes[from..position], "Traceback (most").map(|at| from + at);
        let header = headers.find(|&at| self.rank_at(view, at) == Some(rank))?;
        Some(view.excerpt(view.line(header, LINE).start..view.line(position, LINE).end))
    }

    /// The number in `[rank5]`, in srun's `5:` or in mpirun's `[1,5]`, on the line of `position`.
    fn rank_at(&self, view: &View<'_>, position: usize) -> Option<u32> {
        let lead = &view.bytes[view.line(position, Reach { before: 400, after: 0 }).start..position];
        let (number, ends): (_, &[u8]) = match self.rank.find(lead) {
            Some(at) => (&lead[at + "rank".len()..], b"]: "),
            None => (lead.strip_prefix(b"[1,").unwrap_or(lead.trim_ascii_start()), b":]"),
        };
        let (digits, rest) = number.split_at(number.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let [end, next, ..] = rest else { return None };
        str::from_utf8(digits).ok()?.parse().ok().filter(|_| ends.contains(end) && !next.is_ascii_digit())
    }

    /// Copies each kind's latest occurrence before it leaves the view. The latest kinds are served first.
    pub fn copy_lasts(&mut self, view: &View<'_>) {
        let mut kinds: Vec<&mut Kind> = self.kinds.iter_mut().collect();
        kinds.sort_by_key(|kind| std::cmp::Reverse((kind.latest, kind.last.as_ref().map(|last| last.start))));
        let mut room = self.budget.lasts;
        for kind in kinds {
            let latest = kind.latest.take().filter(|_| room > 0);
            kind.last = latest
                .map(|at| scene(view, view.position(at), limits::FAILURE))
                .or(kind.last.take())
                .filter(|_| room > 0);
            room = room.saturating_sub(kind.last.as_ref().map_or(0, |last| last.weight));
        }
    }

    /// How many failures each kept example stands for besides itself, and how many none stands for.
    pub fn finish(self, kept: &mut Kept) -> (BTreeMap<u64, u64>, u64) {
        self.kinds.iter().flat_map(|kind| &kind.last).for_each(|last| _ = kept.add(last));
        let mut omitted: Vec<_> = self.kinds.iter().map(|kind| (kind.example, kind.count)).collect();
        for (&at, &kind) in kept.failures.iter().rev() {
            let (example, count) = &mut omitted[kind];
            example.get_or_insert(at);
            *count -= 1;
        }
        let lost = omitted.iter().filter(|(example, _)| example.is_none()).map(|(_, count)| count).sum();
        (omitted.into_iter().filter_map(|(example, count)| Some((example?, count))).collect(), lost)
    }
}

fn scene(view: &View<'_>, position: usize, reach: Reach) -> Excerpt {
    view.excerpt(view.without_cut_failures(view.around(position, reach), position))
}

/// A hash of the letters around a trigger, and how many bytes from the trigger on it covers.
fn shape(before: &[u8], after: &[u8], trigger: usize) -> (u64, usize) {
    let mut letters = [0; SHAPE_LETTERS.0 + SHAPE_LETTERS.1 + 1];
    let (mut count, mut covered) = (0, 0);
    // Written without a branch on the byte, which a storm's changing figures would mispredict.
    for &byte in after {
        letters[count] = byte;
        count += usize::from(byte.is_ascii_alphabetic());
        covered += 1;
        if count == SHAPE_LETTERS.0 {
            break;
        }
    }
    for &byte in before.iter().rev().take(40).filter(|byte| byte.is_ascii_alphabetic()).take(SHAPE_LETTERS.1)
    {
        letters[count] = byte;
        count += 1;
    }
    let mut hasher = DefaultHasher::new();
    hasher.write_usize(trigger);
    hasher.write(&letters[..count]);
    (hasher.finish(), covered)
}
