"""Books each storage to the first holder that claims it, and gives the holders their names."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, Iterable

from .paths import ANY, STALE, Path
from .storage import Storage

WEIGHTS, GRADIENTS, OPTIMIZER_STATE = "weights", "gradients", "optimizer_state"
ACTIVATIONS, GRAPH, TENSORS, UNKNOWN = "activations", "graph", "tensors", "unknown"

_MOST_NAMED = 10
_LONGEST_NAME = 100
# So many entries of one dict are a collection, and share a name.
_SIBLINGS = 4


class Holder:
    def __init__(self, kind: str, path: Path | None) -> None:
        self.kind, self.path = kind, path
        self.storages: list[Storage] = []
        self.passes = 0
        """From how many passes through the model its graphs are."""

    def size(self) -> int:
        return sum(storage.size for storage in self.storages)

    def absorb(self, other: Holder) -> None:
        self.storages += other.storages
        self.passes = max(self.passes, other.passes)
        other.storages = []

    def is_stale(self) -> bool:
        return self.path is not None and bool(self.path.flags & STALE)


class Ledger:
    def __init__(self) -> None:
        self.holders: dict[tuple[str, tuple[str, ...]], Holder] = {}
        self.booked: set[int] = set()

    def holder(self, kind: str, path: Path | None = None) -> Holder:
        key = kind, path.steps if path else ()
        if key not in self.holders:
            self.holders[key] = Holder(kind, path)
        return self.holders[key]

    def book(self, holder: Holder, storage: Storage | None) -> bool:
        """Whether it was still unclaimed."""
        if storage is None or storage.key in self.booked or not storage.size:
            return False
        self.booked.add(storage.key)
        holder.storages.append(storage)
        return True

    def of(self, kind: str) -> list[Holder]:
        return [holder for holder in self.holders.values() if holder.kind == kind and holder.storages]

    def size(self) -> int:
        return sum(holder.size() for holder in self.holders.values())

    def join_siblings(self) -> None:
        """`cache['a']`, `cache['b']` and so on become `cache[*]`, unless one of them holds nearly all."""
        families = defaultdict(list)
        for (kind, steps), holder in self.holders.items():
            if holder.storages and steps:
                families[kind, tuple(ANY if step[0] == "[" else step for step in steps)].append(holder)
        for (kind, _), family in families.items():
            sizes = [holder.size() for holder in family]
            paths = [holder.path for holder in family if holder.path]
            if len(family) >= _SIBLINGS and 4 * max(sizes) <= 3 * sum(sizes):
                columns = zip(*(path.steps for path in paths))
                steps = tuple(column[0] if len(set(column)) == 1 else ANY for column in columns)
                joined = self.holder(kind, Path(steps, paths[0].flags))
                passes = sum(holder.passes for holder in family)
                for holder in family:
                    if holder is not joined:
                        joined.absorb(holder)
                joined.passes = passes

    def largest(self, weight_shapes: Iterable[tuple[int, ...]]) -> list[dict[str, Any]]:
        """The holders as they are printed. The small ones are joined, kind by kind."""
        named = sorted((it for it in self.holders.values() if it.path), key=Holder.size, reverse=True)
        for holder in named[_MOST_NAMED:]:
            self.holder(holder.kind).absorb(holder)
        shapes = set(weight_shapes)
        return [_entry(holder, shapes) for holder in self.holders.values() if holder.storages]


def _entry(holder: Holder, weight_shapes: set[tuple[int, ...]]) -> dict[str, Any]:
    entry: dict[str, Any] = {"kind": holder.kind, "bytes": holder.size(), "count": len(holder.storages)}
    if holder.path:
        entry["name"] = "".join(holder.path.steps)[:_LONGEST_NAME]
    if holder.passes:
        entry["passes"] = holder.passes
    if holder.is_stale():
        entry["stale"] = True
    like_weights = sum(storage.size for storage in holder.storages if storage.shape in weight_shapes)
    if holder.kind == TENSORS and 10 * like_weights >= 9 * holder.size():
        entry["like_weights"] = True
    return entry
