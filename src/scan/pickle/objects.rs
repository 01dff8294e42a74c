//! Turns a snapshot's dicts and lists into compact records as soon as each is complete.
//!
//! A dict is known by its keys, since the layout changes from release to release. Unknown keys are passed over.

use std::ops::Range;

use indexmap::IndexSet;
use memchr::memmem;
use rustc_hash::FxBuildHasher;

use super::dump::{Action, Block, Dump, Event, Frame, Segment, Stack};

/// What an entry of a hash table takes, besides its contents.
const ENTRY_WEIGHT: usize = 64;
/// One frame may be named millions of times, so what it costs to read is bounded.
const MAX_FRAME_BYTES: usize = 1024;
/// Of one stack, the innermost. Python appends so many at a time.
const MAX_FRAMES: usize = 1000;
/// No device has a pebibyte.
const MAX_SIZE: u64 = 1 << 50;

/// What may be referred to twice. Records may not, so the work stays in proportion to the file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shared {
    Other,
    Text(u32),
    Frame(u32),
    NativeFrame {
        in_backward: bool,
    },
    Stack(u32),
    /// A pool id other than `(0, 0)`.
    PrivatePool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value {
    Shared(Shared),
    Int(u64),
    EmptyDict,
    EmptyList,
    /// By its index among those of its kind.
    Record(Kind, u32),
    /// A list of records, which were made one after another.
    Records(Kind, u32, u32),
    /// Before PyTorch 2.1, what holds a block's stack.
    History {
        stack: u32,
        requested: u64,
    },
    Root,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Block,
    Segment,
    Event,
    Trace,
}

impl Value {
    pub const OTHER: Self = Self::Shared(Shared::Other);

    pub fn shared(self) -> Shared {
        if let Self::Shared(shared) = self { shared } else { Shared::Other }
    }

    fn int(self) -> Option<u64> {
        if let Self::Int(number) = self { Some(number) } else { None }
    }

    fn size(self) -> Option<u64> {
        self.int().filter(|&size| size <= MAX_SIZE)
    }

    fn text(self) -> Option<u32> {
        if let Shared::Text(text) = self.shared() { Some(text) } else { None }
    }

    fn stack(self) -> u32 {
        match self {
            Self::Shared(Shared::Stack(stack)) | Self::History { stack, .. } => stack,
            _ => 0,
        }
    }

    fn records(self, wanted: Kind) -> Option<Range<usize>> {
        match self {
            Self::Records(kind, start, end) if kind == wanted => Some(start as usize..end as usize),
            Self::EmptyList => Some(0..0),
            _ => None,
        }
    }
}

/// Declares the keys that are read. They are the first texts, so a key's index is its field's.
macro_rules! keys {
    ($($key:ident)*) => {
        const KEYS: &[&str] = &[$(stringify!($key)),*];

        /// A dict's values.
        struct Fields { $($key: Value),* }

        impl Fields {
            fn of(pairs: &[Value]) -> Self {
                let mut values = [Value::OTHER; KEYS.len()];
                for &[key, value] in pairs.as_chunks().0 {
                    if let Some(field) = key.text().and_then(|key| values.get_mut(key as usize)) {
                        *field = value;
                    }
                }
                let [$($key),*] = values;
                Self { $($key),* }
            }
        }
    };
}

keys! {
    filename name line action addr size stream device_free frames state requested_size history real_size
    blocks device address total_size segment_type segment_pool_id is_expandable segments device_traces
}

type Interned<T> = IndexSet<T, FxBuildHasher>;

pub struct Objects {
    dump: Dump,
    texts: Interned<Box<[u8]>>,
    frames: Interned<Frame>,
    stacks: Interned<Stack>,
    streams: Interned<u64>,
    /// Reused, since nearly every stack has been seen before.
    scratch: Stack,
    interned_weight: usize,
    /// The segments and the traces of the last dict that had segments.
    root: (Range<usize>, Range<usize>),
}

impl Default for Objects {
    fn default() -> Self {
        Self {
            dump: Dump::default(),
            texts: KEYS.iter().map(|key| key.as_bytes().into()).collect(),
            frames: Interned::default(),
            stacks: Interned::from_iter([Stack::default()]),
            streams: Interned::default(),
            scratch: Stack::default(),
            interned_weight: 0,
            root: Default::default(),
        }
    }
}

pub fn tuple(items: &[Value]) -> Value {
    let is_private = items.iter().any(|item| item.int().is_some_and(|id| id != 0));
    if is_private { Value::Shared(Shared::PrivatePool) } else { Value::OTHER }
}

impl Objects {
    pub fn has_records(&self) -> bool {
        !(self.dump.blocks.is_empty() && self.dump.events.is_empty())
    }

    /// About how many bytes are held.
    pub fn weight(&self) -> usize {
        let Dump { segments, blocks, events, traces, .. } = &self.dump;
        let records = size_of_val(&**segments)
            + size_of_val(&**blocks)
            + size_of_val(&**events)
            + size_of_val(&**traces);
        records + self.interned_weight + (self.frames.len() + self.streams.len()) * ENTRY_WEIGHT
    }

    pub fn text(&mut self, bytes: &[u8]) -> Value {
        let index = self.texts.get_index_of(bytes).unwrap_or_else(|| {
            self.interned_weight += bytes.len() + ENTRY_WEIGHT;
            self.texts.insert_full(bytes.into()).0
        });
        Value::Shared(Shared::Text(index as u32))
    }

    fn bytes(&self, value: Value) -> Option<&[u8]> {
        Some(&self.texts[value.text()? as usize])
    }

    pub fn dict(&mut self, pairs: &[Value]) -> Value {
        let fields = Fields::of(pairs);
        let history =
            || Some(Value::History { stack: fields.frames.stack(), requested: fields.real_size.size()? });
        (self.event(&fields))
            .or_else(|| self.frame(&fields))
            .or_else(|| self.block(&fields))
            .or_else(|| self.segment(&fields))
            .or_else(history)
            .or_else(|| self.root(&fields))
            .unwrap_or(Value::OTHER)
    }

    fn frame(&mut self, fields: &Fields) -> Option<Value> {
        let (path, name) = (self.bytes(fields.filename)?, self.bytes(fields.name)?);
        let is_python = path.ends_with(b".py") || path.ends_with(b".ipynb") || path.starts_with(b"<");
        let shared = if is_python && path.len() + name.len() <= MAX_FRAME_BYTES {
            let line = fields.line.int().and_then(|line| line.try_into().ok()).unwrap_or_default();
            let frame = Frame { file: fields.filename.text()?, function: fields.name.text()?, line };
            Shared::Frame(self.frames.insert_full(frame).0 as u32)
        } else {
            let in_backward =
                memmem::find(&name[..name.len().min(MAX_FRAME_BYTES)], b"autograd::Engine::").is_some();
            self.dump.has_native_frames = true;
            Shared::NativeFrame { in_backward }
        };
        Some(Value::Shared(shared))
    }

    fn event(&mut self, fields: &Fields) -> Option<Value> {
        let action = match self.bytes(fields.action)? {
            b"alloc" => Action::Alloc,
            b"free_requested" => Action::Free,
            b"segment_alloc" => Action::Reserve { expands: false },
            b"segment_map" => Action::Reserve { expands: true },
            b"segment_free" => Action::Release { expands: false },
            b"segment_unmap" => Action::Release { expands: true },
            b"oom" => Action::Oom,
            _ => Action::Other,
        };
        let event = Event {
            address: fields.device_free.size().or(fields.addr.int()).unwrap_or_default(),
            size: fields.size.size().unwrap_or_default(),
            stack: fields.frames.stack(),
            stream: self.stream(fields.stream),
            action,
        };
        Some(add(&mut self.dump.events, event, Kind::Event))
    }

    fn block(&mut self, fields: &Fields) -> Option<Value> {
        let (is_live, size) = (self.bytes(fields.state)? == b"active_allocated", fields.size.size()?);
        let recorded = if let Value::History { requested, .. } = fields.history { requested } else { size };
        let requested = fields.requested_size.size().unwrap_or(recorded);
        let stack = fields.frames.stack().max(fields.history.stack());
        Some(add(&mut self.dump.blocks, Block { size, requested, stack, is_live }, Kind::Block))
    }

    fn segment(&mut self, fields: &Fields) -> Option<Value> {
        let segment = Segment {
            blocks: fields.blocks.records(Kind::Block)?,
            size: fields.total_size.size()?,
            device: fields.device.int().and_then(|device| device.try_into().ok()).unwrap_or_default(),
            address: fields.address.int().unwrap_or_default(),
            stream: self.stream(fields.stream),
            is_small: self.bytes(fields.segment_type) == Some(b"small"),
            is_private: fields.segment_pool_id.shared() == Shared::PrivatePool,
            is_expandable: fields.is_expandable.int() == Some(1),
        };
        Some(add(&mut self.dump.segments, segment, Kind::Segment))
    }

    fn root(&mut self, fields: &Fields) -> Option<Value> {
        let traces = fields.device_traces.records(Kind::Trace);
        let segments =
            fields.segments.records(Kind::Segment).filter(|it| !it.is_empty() || traces.is_some())?;
        self.root = (segments, traces.unwrap_or_default());
        Some(Value::Root)
    }

    fn stream(&mut self, handle: Value) -> u16 {
        self.streams.insert_full(handle.int().unwrap_or_default()).0.try_into().unwrap_or(u16::MAX)
    }

    /// What `list` becomes with `items` appended.
    pub fn list(&mut self, list: Value, items: &[Value]) -> Value {
        match (list, items.first()) {
            (Value::EmptyList, Some(Value::Shared(Shared::Frame(_) | Shared::NativeFrame { .. }))) => {
                self.stack(items)
            }
            (Value::EmptyList, Some(&latest @ Value::History { .. })) => latest,
            (Value::EmptyList | Value::Records(..), _) => {
                items.iter().try_fold(list, |list, &item| self.append(list, item)).unwrap_or(Value::OTHER)
            }
            _ => list,
        }
    }

    fn append(&mut self, list: Value, item: Value) -> Option<Value> {
        let item =
            item.records(Kind::Event).map_or(item, |trace| add(&mut self.dump.traces, trace, Kind::Trace));
        match (list, item) {
            (Value::EmptyList, Value::Record(kind, index)) => Some(Value::Records(kind, index, index + 1)),
            (Value::Records(kind, start, end), _) if item == Value::Record(kind, end) => {
                Some(Value::Records(kind, start, end + 1))
            }
            _ => None,
        }
    }

    fn stack(&mut self, items: &[Value]) -> Value {
        let stack = &mut self.scratch;
        stack.frames.clear();
        stack.in_backward = false;
        for item in items.iter().take(MAX_FRAMES) {
            match item.shared() {
                Shared::Frame(frame) => stack.frames.push(frame),
                Shared::NativeFrame { in_backward } => stack.in_backward |= in_backward,
                _ => {}
            }
        }
        let index = self.stacks.get_index_of(stack).unwrap_or_else(|| {
            self.interned_weight += size_of_val(&*stack.frames) + ENTRY_WEIGHT;
            self.stacks.insert_full(stack.clone()).0
        });
        Value::Shared(Shared::Stack(index as u32))
    }

    /// `None` unless `root` is a snapshot, or the bare list that `torch.cuda.memory_snapshot()` gives.
    pub fn finish(self, root: Value) -> Option<Dump> {
        let (segments, traces) = match root {
            Value::Root => self.root,
            _ => (root.records(Kind::Segment).filter(|segments| !segments.is_empty())?, 0..0),
        };
        Some(Dump {
            segments: self.dump.segments[segments].to_vec(),
            traces: self.dump.traces[traces].to_vec(),
            stacks: self.stacks.into_iter().collect(),
            frames: self.frames.into_iter().collect(),
            texts: self.texts.iter().map(|text| String::from_utf8_lossy(text).into_owned()).collect(),
            ..self.dump
        })
    }
}

fn add<T>(records: &mut Vec<T>, record: T, kind: Kind) -> Value {
    records.push(record);
    Value::Record(kind, records.len() as u32 - 1)
}
