"""The memory behind tensors and autograd nodes, read without touching the device."""

from __future__ import annotations

import contextlib
import sys
from types import FrameType
from typing import Any, Iterator, NamedTuple

from . import peek

_RAW = "_raw_saved_"
_MOST_PACKED = 64


class Storage(NamedTuple):
    """One allocation, as some tensor views it."""

    key: int
    size: int
    shape: tuple[int, ...]
    dtype: str
    is_whole: bool
    """The view takes up most of it, as a batch that is sliced from a data set does not."""


class Storages:
    def __init__(self, torch: Any, device: str) -> None:
        self.tensor, self.custom_node = torch.Tensor, torch._C._FunctionBase
        self.kind, _, index = device.partition(":")
        self.index = int(index or 0)
        self.saved_names: dict[type, list[str]] = {}
        self.is_plain: dict[int, bool] = {}

    def of(self, tensor: Any) -> Storage | None:
        """`None` unless the tensor has memory of its own on the device."""
        base, kind = self.tensor, type(tensor)
        if id(kind) not in self.is_plain:
            # A DTensor, a fake tensor and their like only claim a size. Any real one is their attribute.
            dispatchers = [names for names in peek.lineage(kind) if "__torch_dispatch__" in names]
            self.is_plain[id(kind)] = len(dispatchers) <= 1
        device = base.device.__get__(tensor)
        if not self.is_plain[id(kind)] or device.type != self.kind or (device.index or 0) != self.index:
            return None
        try:
            storage = base.untyped_storage(tensor)
            size, viewed = storage.nbytes(), base.numel(tensor) * base.element_size(tensor)
            return Storage(storage._cdata, size, self.shape(tensor), self.dtype(tensor), 2 * viewed > size)
        except RuntimeError:
            # Sparse and nested tensors have no one storage or shape.
            return None

    def shape(self, tensor: Any) -> tuple[int, ...]:
        return () if self.tensor.is_nested.__get__(tensor) else tuple(map(int, self.tensor.size(tensor)))

    def dtype(self, tensor: Any) -> str:
        return str(self.tensor.dtype.__get__(tensor)).rpartition(".")[2]

    def node(self, tensor: Any) -> Any:
        """The autograd node that made it, if any."""
        with contextlib.suppress(RuntimeError):
            return self.tensor.grad_fn.__get__(tensor)
        return None

    def saved_by(self, node: Any) -> Iterator[Any]:
        """The tensors that a node keeps for the backward pass."""
        kind = type(node)
        if kind not in self.saved_names:
            self.saved_names[kind] = [name for name in dir(kind) if name.startswith(_RAW)]
        for name in self.saved_names[kind]:
            # This raises once the backward pass has freed them.
            with contextlib.suppress(RuntimeError):
                yield from peek.members(_saved(node, name), self.tensor, _MOST_PACKED)
        # A custom function may keep more on its context.
        if peek.is_a(node, self.custom_node):
            yield from peek.members(peek.attributes(node), self.tensor, _MOST_PACKED)


def _saved(node: Any, name: str) -> Any:
    """Never unpacks through a hook: that of checkpointing recomputes, and that of offloading copies back."""
    raw = getattr(node, name)
    raws = raw if type(raw) is tuple else (raw,)
    if not raws or hasattr(type(raws[0]), "data"):
        return [one.data for one in raws]
    # An older PyTorch can only unpack, so a hook is stopped before its first line.
    if sys.getprofile() is not None:
        return None
    unpacked = (
        "saved_tensors" if name == _RAW + "tensors" and hasattr(type(node), "saved_tensors") else name[4:]
    )
    sys.setprofile(_refuse_calls)
    try:
        return getattr(node, unpacked)
    finally:
        sys.setprofile(None)


def _refuse_calls(_frame: FrameType, event: str, _argument: object) -> None:
    if event == "call":
        raise RuntimeError("a saved-tensor hook")
