//! How much of an input is kept. `docs/logs.md` states these for users.
//!
//! Amounts are weights: bytes, plus a charge for each line, since later stages pay by the line.

pub const LINE_WEIGHT: usize = 80;

/// The most that is read in full.
pub const FULL_BYTES: usize = 4 << 20;
pub const FULL_LINES: usize = 80_000;
/// Triggers of failures, of which one message holds about three. A storm is cheaper to count than to read.
pub const FULL_MENTIONS: usize = 8_000;
/// Nothing past this much unpacked text is read.
pub const UNPACKED_BYTES: u64 = 256 << 30;

/// What is kept before and after a line.
#[derive(Clone, Copy)]
pub struct Reach {
    pub before: usize,
    pub after: usize,
}

/// Enough for a traceback of 150 frames above, and for a memory summary and a launcher's report below.
pub const FAILURE: Reach = Reach { before: 64 << 10, after: 32 << 10 };
/// The same traceback of 25 frames from 100 ranks, line by line.
pub const INTERLEAVED: Reach = Reach { before: 1 << 20, after: 0 };
/// For a new kind of failure, once most of the budget is spent.
pub const BRIEF: Reach = Reach { before: 8 << 10, after: 3 << 10 };
/// A failure's own line.
pub const MESSAGE: Reach = Reach { before: 2 << 10, after: 6 << 10 };
/// Enough for a table, or for a dump of options with one to a line.
pub const TABLE: Reach = Reach { before: 2 << 10, after: 20 << 10 };
pub const SAMPLE: Reach = Reach { before: 512, after: 1536 };

/// How many kinds of failure are counted apart, and how many places for one message.
pub const KINDS: usize = 256;
pub const PLACES: usize = 16;

/// The weights that one input may keep. The files of one job share them.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    pub full_bytes: usize,
    pub full_lines: usize,
    /// For the start, and again for the end.
    pub edge: usize,
    /// For the first failures of each kind.
    pub firsts: usize,
    /// The part of that which only new kinds may use.
    pub reserve: usize,
    /// For the last failure of each kind.
    pub lasts: usize,
    /// For the messages of further ranks.
    pub messages: usize,
    /// For one series of samples, and for all of them.
    pub series: usize,
    pub samples: usize,
}

impl Budget {
    /// The budget of one of so many files.
    pub fn shared_by(files: usize) -> Self {
        let share = |whole: usize, least: usize| (whole / files.max(1)).max(least);
        Self {
            full_bytes: share(FULL_BYTES, 16 << 10),
            full_lines: share(FULL_LINES, 300),
            edge: share(192 << 10, 16 << 10),
            firsts: share(3 << 20, 1),
            reserve: share(1 << 20, 0),
            lasts: share(1 << 20, 1),
            messages: share(1 << 20, 1),
            series: share(256 << 10, 1),
            samples: share(1 << 20, 1),
        }
    }
}
