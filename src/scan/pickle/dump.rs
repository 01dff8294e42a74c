//! What is kept of a memory snapshot: the allocator's state when it was dumped, and the events that led there.

use std::ops::Range;

#[derive(Debug, Default)]
pub struct Dump {
    pub segments: Vec<Segment>,
    pub blocks: Vec<Block>,
    pub events: Vec<Event>,
    /// For each device, its part of `events`, oldest first.
    pub traces: Vec<Range<usize>>,
    /// The first is the empty one.
    pub stacks: Vec<Stack>,
    pub frames: Vec<Frame>,
    pub texts: Vec<String>,
    /// C++ frames were recorded too.
    pub has_native_frames: bool,
    /// The file ends within its trace, which is therefore left out.
    pub is_cut: bool,
}

/// A stretch of memory that the allocator holds from the driver.
#[derive(Debug, Clone)]
pub struct Segment {
    pub device: u32,
    pub address: u64,
    pub size: u64,
    pub stream: u16,
    pub is_small: bool,
    /// It belongs to a CUDA graph or a `MemPool`.
    pub is_private: bool,
    pub is_expandable: bool,
    /// They tile it, in order.
    pub blocks: Range<usize>,
}

#[derive(Debug, Clone, Copy)]
pub struct Block {
    pub size: u64,
    pub requested: u64,
    pub stack: u32,
    pub is_live: bool,
}

/// A trace has millions of these, so they are kept small.
#[derive(Debug, Clone, Copy)]
pub struct Event {
    /// For `Oom`, the bytes that were free on the device.
    pub address: u64,
    pub size: u64,
    pub stack: u32,
    pub stream: u16,
    pub action: Action,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Alloc,
    /// The tensor died.
    Free,
    /// The allocator took a segment from the driver, or grew an expandable one.
    Reserve {
        expands: bool,
    },
    Release {
        expands: bool,
    },
    Oom,
    Other,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    /// Python's, innermost first, as indices of `frames`.
    pub frames: Vec<u32>,
    /// A C++ frame is the autograd engine's.
    pub in_backward: bool,
}

/// `file` and `function` are indices of `texts`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    pub file: u32,
    pub function: u32,
    pub line: u32,
}
