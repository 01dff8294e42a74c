//! Reads a pickled memory snapshot as it streams past. Nothing is unpickled: only the opcodes that write plain data
//! are followed, and any other is refused.

pub mod dump;
mod objects;
pub mod opcode;

use self::dump::Dump;
use self::objects::{Objects, Shared, Value};
use self::opcode::*;
use super::STEP;
use crate::error::InputError;
use crate::size::{GIB, MIB, show};

/// `docs/snapshots.md` states these limits for users.
const MAX_BYTES: u64 = 4 * GIB;
const MAX_KEPT: u64 = GIB;
/// A snapshot's first segment is complete well within this many bytes, and none of its strings is as long.
const FIRST_RECORD: u64 = 4 * MIB;

#[derive(Debug, Clone, Copy)]
pub enum Refusal {
    Opcode(u8),
    Damaged,
    OtherData,
    TooLarge,
    TooManyObjects,
}

impl Refusal {
    pub fn of_size(bytes: u64) -> Option<Self> {
        (bytes > MAX_BYTES).then_some(Self::TooLarge)
    }

    pub fn error(self, name: &str) -> InputError {
        let name = name.to_owned();
        let shorter = "record a shorter trace, with _record_memory_history(max_entries=100_000)";
        let reason = match self {
            // Every class and function is named with one of these.
            Self::Opcode(GLOBAL | STACK_GLOBAL) => {
                let kind = "a Python pickle of objects, such as a checkpoint; whyoom never unpickles, and reads only \
                            memory snapshots, which are plain data";
                return InputError::Binary { name, kind: kind.to_owned() };
            }
            Self::OtherData => {
                let kind =
                    "a Python pickle, such as a checkpoint or a data set, with no memory snapshot in it";
                return InputError::Binary { name, kind: kind.to_owned() };
            }
            Self::Opcode(opcode) => {
                format!(
                    "it is a damaged pickle, or no memory snapshot: those never hold the opcode {opcode:#04x}"
                )
            }
            Self::Damaged => "it is a pickle that is damaged or cut short; dump or copy it again".to_owned(),
            Self::TooLarge => {
                format!("it is a pickle of more than {}, the most for a snapshot; {shorter}", show(MAX_BYTES))
            }
            Self::TooManyObjects => {
                format!("this pickle would take more than {} to read; {shorter}", show(MAX_KEPT))
            }
        };
        InputError::Unreadable { name, reason }
    }
}

/// A pickle's stack machine.
#[derive(Default)]
pub struct Pickle {
    /// The start of an opcode whose argument has yet to arrive.
    pending: Vec<u8>,
    read: u64,
    stack: Vec<Value>,
    marks: Vec<usize>,
    /// A container is memoised empty and filled later. These are the open ones, as (depth in `stack`, slot in `memo`).
    open: Vec<(usize, usize)>,
    memo: Vec<Shared>,
    objects: Objects,
    has_stopped: bool,
}

impl Pickle {
    pub fn feed(&mut self, mut bytes: &[u8]) -> Result<(), Refusal> {
        while !bytes.is_empty() && !self.has_stopped {
            // The limits are tested at fixed offsets, so that the answer does not depend on the chunks.
            let (now, later) = bytes.split_at(bytes.len().min(STEP - (self.read % STEP as u64) as usize));
            (bytes, self.read) = (later, self.read + now.len() as u64);
            let mut pending = std::mem::take(&mut self.pending);
            pending.extend_from_slice(now);
            let mut rest = pending.as_slice();
            while !self.has_stopped
                && let Some((opcode, argument, after)) = split(rest)?
            {
                self.follow(opcode, argument)?;
                rest = after;
            }
            pending.drain(..pending.len() - rest.len());
            self.pending = pending;
            if self.read.is_multiple_of(STEP as u64) {
                self.check_limits()?;
            }
        }
        Ok(())
    }

    fn check_limits(&self) -> Result<(), Refusal> {
        let own = size_of_val(&*self.stack)
            + size_of_val(&*self.marks)
            + size_of_val(&*self.open)
            + size_of_val(&*self.memo);
        match () {
            () if self.read >= FIRST_RECORD && !self.objects.has_records() => Err(Refusal::OtherData),
            () if (own + self.objects.weight()) as u64 > MAX_KEPT => Err(Refusal::TooManyObjects),
            () => Refusal::of_size(self.read).map_or(Ok(()), Err),
        }
    }

    /// A dump that was cut short still gives its segments, which are written first.
    pub fn finish(self) -> Result<Dump, Refusal> {
        match (&self.stack[..], self.has_stopped) {
            (&[root], true) => self.objects.finish(root).ok_or(Refusal::OtherData),
            (&[Value::EmptyDict, key, segments, _, ..], false) => {
                let mut objects = self.objects;
                let root = objects.dict(&[key, segments]);
                objects.finish(root).map(|dump| Dump { is_cut: true, ..dump }).ok_or(Refusal::Damaged)
            }
            _ => Err(Refusal::Damaged),
        }
    }

    fn follow(&mut self, opcode: u8, argument: &[u8]) -> Result<(), Refusal> {
        let value = match opcode {
            BINGET | LONG_BINGET => {
                Value::Shared(*self.memo.get(unsigned(argument) as usize).ok_or(Refusal::Damaged)?)
            }
            BININT1 | BININT2 => Value::Int(unsigned(argument)),
            BININT | LONG1 => signed(argument),
            SHORT_BINUNICODE | BINUNICODE => self.objects.text(argument),
            EMPTY_DICT => Value::EmptyDict,
            EMPTY_LIST => Value::EmptyList,
            NEWTRUE => Value::Int(1),
            NEWFALSE => Value::Int(0),
            NONE | BINFLOAT | EMPTY_TUPLE => Value::OTHER,
            TUPLE | TUPLE1..=TUPLE3 => {
                let from =
                    if opcode == TUPLE { self.mark()? } else { self.top(usize::from(opcode - TUPLE1) + 1)? };
                let tuple = objects::tuple(&self.stack[from..]);
                self.cut(from);
                tuple
            }
            MEMOIZE => return self.remember(self.memo.len()),
            BINPUT | LONG_BINPUT => return self.remember(unsigned(argument) as usize),
            APPEND | APPENDS | SETITEM | SETITEMS => return self.fill(opcode),
            _ => {
                self.marks.extend((opcode == MARK).then_some(self.stack.len()));
                self.has_stopped = opcode == STOP;
                return Ok(());
            }
        };
        self.stack.push(value);
        Ok(())
    }

    fn mark(&mut self) -> Result<usize, Refusal> {
        self.marks.pop().filter(|&mark| mark <= self.stack.len()).ok_or(Refusal::Damaged)
    }

    /// The depth at which the top `count` values begin.
    fn top(&self, count: usize) -> Result<usize, Refusal> {
        self.stack.len().checked_sub(count).ok_or(Refusal::Damaged)
    }

    fn cut(&mut self, depth: usize) {
        self.stack.truncate(depth);
        while self.open.pop_if(|(open, _)| *open >= depth).is_some() {}
    }

    fn remember(&mut self, slot: usize) -> Result<(), Refusal> {
        let depth = self.top(1)?;
        let value = self.stack[depth];
        if slot == self.memo.len() {
            self.memo.push(Shared::Other);
        }
        *self.memo.get_mut(slot).ok_or(Refusal::Damaged)? = value.shared();
        self.open.extend(matches!(value, Value::EmptyDict | Value::EmptyList).then_some((depth, slot)));
        Ok(())
    }

    fn fill(&mut self, opcode: u8) -> Result<(), Refusal> {
        let from = match opcode {
            APPEND => self.top(1)?,
            SETITEM => self.top(2)?,
            _ => self.mark()?,
        };
        let depth = from.checked_sub(1).ok_or(Refusal::Damaged)?;
        let filled = match (opcode, self.stack[depth]) {
            (APPEND | APPENDS, list) => self.objects.list(list, &self.stack[from..]),
            (_, Value::EmptyDict) => self.objects.dict(&self.stack[from..]),
            // Only a dict of over 1,000 keys is filled twice, and a snapshot has none that matters.
            (_, dict) => dict,
        };
        self.stack[depth] = filled;
        self.cut(from);
        if let Some((_, slot)) = self.open.pop_if(|(open, _)| *open == depth) {
            self.memo[slot] = filled.shared();
        }
        Ok(())
    }
}

/// An opcode, its argument, and the bytes after it.
type Instruction<'a> = (u8, &'a [u8], &'a [u8]);

/// The first instruction, if all of it is there.
fn split(bytes: &[u8]) -> Result<Option<Instruction<'_>>, Refusal> {
    let Some((&opcode, rest)) = bytes.split_first() else { return Ok(None) };
    let (width, is_length) = match opcode {
        BINGET | BINPUT | BININT1 | PROTO => (1, false),
        BININT2 => (2, false),
        LONG_BINGET | LONG_BINPUT | BININT => (4, false),
        BINFLOAT | FRAME => (8, false),
        SHORT_BINUNICODE | LONG1 => (1, true),
        BINUNICODE => (4, true),
        MARK
        | STOP
        | NONE
        | NEWTRUE
        | NEWFALSE
        | MEMOIZE
        | EMPTY_LIST
        | APPEND
        | APPENDS
        | EMPTY_DICT
        | SETITEM
        | SETITEMS
        | EMPTY_TUPLE
        | TUPLE
        | TUPLE1..=TUPLE3 => (0, false),
        _ => return Err(Refusal::Opcode(opcode)),
    };
    let parts = match rest.split_at_checked(width) {
        Some((length, _)) if is_length && unsigned(length) > FIRST_RECORD => return Err(Refusal::OtherData),
        Some((length, rest)) if is_length => rest.split_at_checked(unsigned(length) as usize),
        parts => parts,
    };
    Ok(parts.map(|(argument, rest)| (opcode, argument, rest)))
}

fn unsigned(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// No figure that is read is negative, or wider than an address.
fn signed(bytes: &[u8]) -> Value {
    let is_negative = bytes.last().is_some_and(|&top| top >= 0x80);
    if is_negative || bytes.iter().skip(8).any(|&byte| byte != 0) {
        Value::OTHER
    } else {
        Value::Int(unsigned(bytes))
    }
}
