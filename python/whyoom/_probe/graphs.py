"""Walks autograd graphs, and tells those of earlier steps from the one under way."""

from __future__ import annotations

import bisect
import statistics
from collections import Counter
from typing import Any

from . import peek
from .history import Marks
from .ledger import ACTIVATIONS, GRAPH, TENSORS, Holder, Ledger
from .paths import IN_MODULE, INNER, STALE, Path
from .storage import Storages

LAST_SHARE = 0.8
"""The rest of a census's time is for adding up."""

_NOW = 1 << 64
# A graph that reaches back fewer passes may be a part of this step, as a GAN's generator's is.
_CHAIN = 3


class _Holding:
    """What the graphs below one name keep, before it is decided what to call that."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.is_stale = path is not None and bool(path.flags & STALE)
        self.is_inner = path is None or (path.flags & (INNER | IN_MODULE | STALE)) == INNER
        self.roots: list[Any] = []
        self.own, self.old, self.new = (Holder(kind, path) for kind in (TENSORS, GRAPH, ACTIVATIONS))
        self.uses: Counter[int] = Counter()
        """How often each leaf, such as a weight, went in."""
        self.updates: set[int] = set()
        self.batches: set[int] = set()

    def repeats(self) -> int:
        return statistics.median_low(self.uses.values()) if self.uses else 0


class Graphs:
    def __init__(self, storages: Storages, ledger: Ledger, marks: Marks, clock: peek.Clock) -> None:
        self.storages, self.ledger, self.clock = storages, ledger, clock
        self.updates, self.batches, self.step_began = list(marks.updates), list(marks.batches), marks.latest()
        self.seen: dict[int, Any] = {}
        self.is_recording = False
        """The step under way has a graph."""
        self.nameless = self.nameless_size = 0
        """How many tensors without a name hold anything that no other does, and how much."""
        self.savers: dict[int, str] = {}
        """For each storage of the step under way, the kind of node that saved it."""

    def book(
        self, roots: list[tuple[Any, Path | None]], fed: set[int], is_replica: bool, trains: bool
    ) -> None:
        """`roots` are the tensors that have a graph; `fed` holds the ids of those that the step works on."""
        holdings: dict[tuple[str, ...] | None, _Holding] = {}
        for tensor, path in roots:
            holdings.setdefault(path.steps if path else None, _Holding(path)).roots.append(tensor)

        def precedence(holding: _Holding) -> tuple[int, bool, int]:
            # A state that is carried along holds the earlier steps; the loss only follows from it.
            path, first = holding.path, holding.roots[0]
            rank = (
                4
                if path is None
                else 3
                if holding.is_stale
                else 2
                if holding.is_inner
                else len(path.steps) == 1
            )
            return rank, id(first) not in fed, _age(self.storages.node(first))

        for holding in sorted(holdings.values(), key=precedence):
            # A replica's thread counts its nodes from zero.
            age = -1 if holding.is_stale else _NOW if is_replica and holding.is_inner else None
            for tensor in holding.roots:
                if self.clock.is_past(LAST_SHARE):
                    break
                booked = len(self.ledger.booked)
                self.walk(holding, tensor, age)
                self.nameless += holding.path is None and len(self.ledger.booked) > booked
            if holding.path is None:
                self.nameless_size = holding.own.size() + holding.old.size() + holding.new.size()
            self.settle(holding, trains)

    def walk(self, holding: _Holding, root: Any, age: int | None) -> None:
        self.ledger.book(holding.own, self.storages.of(root))
        pending = [(self.storages.node(root), age)]
        while pending:
            if self.clock.is_past(LAST_SHARE):
                return
            node, inherited = pending.pop()
            kind = peek.class_name(node)
            if kind == "AccumulateGrad":
                self.seen[id(node)] = node
                holding.uses[id(node)] += 1
            if id(node) in self.seen:
                continue
            self.seen[id(node)] = node
            # DataParallel's replicas lie between these nodes, and are as old as the one that gathers them.
            inherited = None if kind in ("ScatterBackward", "BroadcastBackward") and age != -1 else inherited
            made = _age(node) if inherited is None else inherited
            is_old = made < self.step_began
            self.is_recording |= not is_old
            for saved in map(self.storages.of, self.storages.saved_by(node)):
                self.ledger.book(holding.old if is_old else holding.new, saved)
                if saved and not is_old:
                    self.savers.setdefault(saved.key, kind)
            if is_old:
                holding.updates.add(bisect.bisect(self.updates, made))
                holding.batches.add(bisect.bisect(self.batches, made))
            passed = (
                made if kind == "GatherBackward" and peek.is_a(node, self.storages.custom_node) else inherited
            )
            pending += [(child, passed) for child, _ in node.next_functions if child is not None]

    def settle(self, holding: _Holding, trains: bool) -> None:
        path, ledger = holding.path, self.ledger
        is_old = holding.is_stale or all(
            _age(self.storages.node(it)) < self.step_began for it in holding.roots
        )
        # Work after an update belongs to the step before it, so updates divide one step in two.
        passes = max(len(holding.batches), len(holding.updates) - 1, 1)
        repeats = 0 if holding.is_inner else holding.repeats()
        # A loop with no loader and no optimizer leaves no marks, but its weights go in again and again.
        if not trains and repeats >= 2:
            is_old, passes = True, max(passes, repeats)
            holding.old.absorb(holding.new)
        if passes >= _CHAIN or (is_old and not holding.is_inner):
            # After a backward pass the graph is empty, and it is the tensors themselves that pile up.
            kept = ledger.holder(GRAPH if holding.old.size() >= holding.own.size() else TENSORS, path)
            kept.absorb(holding.old)
            kept.passes = max(kept.passes, passes)
            if is_old or len(holding.roots) > 1:
                kept.absorb(holding.own)
        step = ledger.holder(ACTIVATIONS, None if holding.is_inner else path)
        step.absorb(holding.own)
        # In training, many passes without an update may be one long step, or a loss that is summed up.
        if repeats >= _CHAIN and not holding.updates:
            step.passes = repeats
        rest = step if step.passes else ledger.holder(ACTIVATIONS)
        rest.absorb(holding.old)
        rest.absorb(holding.new)


def _age(node: Any) -> int:
    """A node's place among all that its thread has made."""
    return int(node._sequence_nr()) if hasattr(type(node), "_sequence_nr") else _NOW
