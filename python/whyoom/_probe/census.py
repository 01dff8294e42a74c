"""Counts the live tensors of one device, each storage once, and says who holds them."""

from __future__ import annotations

import gc
from collections import Counter, defaultdict
from itertools import islice
from typing import Any

from . import models, peek
from .graphs import LAST_SHARE, Graphs
from .history import History, Marks
from .ledger import ACTIVATIONS, GRADIENTS, OPTIMIZER_STATE, TENSORS, UNKNOWN, WEIGHTS, Holder, Ledger
from .paths import IN_MODULE, IN_OPTIMIZER, INNER, LISTED, STALE, UNTELLING, Path, Paths
from .stack import Stack
from .storage import Storage, Storages

SECONDS = 2.0
_SLICE = 20_000
_MOST_ARGUMENTS = 64
# More tensors than this without a name are not an operation's temporaries.
_MOST_TEMPORARIES = 16
# The share of everything that makes a long search for names worth its time.
_STRAY = 0.05
_MOST_NAMELESS = 10_000
_MOST_SHAPES = 6
# A variable of the step under way is named if it holds this much of everything.
_NOTABLE = 0.2


class Census:
    def __init__(self, torch: Any, history: History, stack: Stack, device: str) -> None:
        self.torch, self.history, self.stack = torch, history, stack
        self.clock = peek.Clock(SECONDS)
        self.storages, self.paths = Storages(torch, device), Paths(torch, self.clock)
        self.ledger, self.graphs = self.new_books()
        self.calls = stack.modules(torch.nn.Module)
        self.tensors: list[Any] = []
        self.all_optimizers: list[Any] = []
        self.optimizers: list[Any] = []
        self.models: list[models.Model] = []
        """Those in use, as against those that are only kept."""
        self.weight_shapes: set[tuple[int, ...]] = set()

    def take(self, handled: BaseException | None, allocated: int | None) -> dict[str, Any]:
        everything = gc.get_objects()
        self.tensors, modules, self.all_optimizers = self.sort(everything)
        self.paths.search(self.stack, handled)
        # What was cut off above may still have been reached by name.
        modules += self.unlisted(modules, self.torch.nn.Module)
        self.all_optimizers += self.unlisted(self.all_optimizers, self.torch.optim.Optimizer)
        found = models.outermost(modules, self.clock, 0.6)
        is_complete = self.paths.is_complete and not self.clock.is_past(0.4)
        strays, size = self.book(found, allocated)
        if size > _STRAY * (allocated or 0) and not self.clock.is_past(0.4):
            self.paths.search_further(everything)
            self.ledger, self.graphs = self.new_books()
            strays, _ = self.book(found, allocated)
        shapes = self.step_shapes()
        holders = self.ledger.largest(self.weight_shapes)
        missing = (allocated or 0) - self.ledger.size()
        holders += [{"kind": UNKNOWN, "bytes": missing}] * (missing > 0)
        is_complete &= not self.clock.is_past(LAST_SHARE) and strays <= _MOST_TEMPORARIES
        return {"holders": holders, "shapes": shapes, "complete": is_complete}

    def new_books(self) -> tuple[Ledger, Graphs]:
        ledger = Ledger()
        return ledger, Graphs(
            self.storages, ledger, self.history.marks.get(self.stack.thread, Marks()), self.clock
        )

    def book(self, found: list[models.Model], allocated: int | None) -> tuple[int, int]:
        """Returns how many tensors without a name hold memory of their own, and how much."""
        self.book_models(found)
        self.book_tensors()
        count, size = self.book_nameless(allocated)
        self.ledger.join_siblings()
        total = max(self.ledger.size(), allocated or 0)
        for holder in self.ledger.of(ACTIVATIONS):
            if holder.path and (holder.size() < _NOTABLE * total or holder.path.flags & UNTELLING):
                holder.passes = 0
                self.ledger.holder(ACTIVATIONS).absorb(holder)
        return count + self.graphs.nameless, size + self.graphs.nameless_size

    def release(self) -> None:
        """Lets go of the job's objects at once, where a cycle of ours would keep them until a collection."""
        for part in (self.paths, self.graphs, self.stack, self):
            vars(part).clear()

    def sort(self, everything: list[Any]) -> list[list[Any]]:
        """The tensors, the modules and the optimizers."""
        kinds = (self.torch.Tensor, self.torch.nn.Module, self.torch.optim.Optimizer)
        found: list[list[Any]] = [[] for _ in kinds]
        for at in range(0, len(everything), _SLICE):
            if self.clock.is_past(0.2):
                self.paths.is_complete = False
                break
            some = [item for item in everything[at : at + _SLICE] if issubclass(type(item), kinds)]
            for kind, sorted_out in zip(kinds, found):
                sorted_out += [item for item in some if issubclass(type(item), kind)]
        return found

    def unlisted(self, listed: list[Any], kind: type) -> list[Any]:
        known = set(map(id, listed))
        return [item for item in self.paths.alive if issubclass(type(item), kind) and id(item) not in known]

    def nameless(self) -> list[Any]:
        found = (tensor for tensor in self.tensors if id(tensor) not in self.paths.of)
        return list(islice(found, _MOST_NAMELESS))

    def is_kept(self, item: object) -> bool:
        """Whether a model or an optimizer is left over, or one of those collected from earlier rounds."""
        flags = self.paths.of.get(id(item), Path(())).flags
        return bool(flags & STALE or (flags & LISTED and self.history.steps + self.history.earlier_steps))

    def book_models(self, found: list[models.Model]) -> None:
        ledger, storages = self.ledger, self.storages
        running = {id(module) for module, _ in self.calls}
        working = [it for it in self.all_optimizers if id(it) in self.history.stepped or not self.is_kept(it)]
        updated = models.optimized(*working)

        def is_in_use(model: models.Model) -> bool:
            is_running = any(id(part) in running for _, part in model.parts)
            return is_running or not self.is_kept(model.module) or not updated.isdisjoint(model.parameters)

        self.optimizers, self.models = working, list(filter(is_in_use, found))
        for model in sorted(found, key=lambda model: (model not in self.models, -len(model.parameters))):
            path = self.paths.of.get(id(model.module), Path((peek.class_name(model.module),)))
            kinds = (WEIGHTS, GRADIENTS) if model in self.models else (TENSORS, TENSORS)
            weights, gradients = (ledger.holder(kind, path) for kind in kinds)
            for _, parameter in model.parameters.values():
                self.weight_shapes.add(storages.shape(parameter))
                ledger.book(weights, storages.of(parameter))
                gradient = self.gradient(parameter)
                if gradient is not None:
                    ledger.book(gradients, storages.of(gradient))
                    if storages.node(gradient) is not None:
                        self.paths.tensors.append((gradient, path.to(".grad")))
            for buffer in model.buffers:
                if storages.node(buffer) is None:
                    ledger.book(weights, storages.of(buffer))
        for optimizer in working:
            path = self.paths.of.get(id(optimizer), Path((peek.class_name(optimizer),)))
            state = peek.attributes(optimizer).get("state")
            for tensor in peek.members(state, self.torch.Tensor, 1 << 20):
                ledger.book(ledger.holder(OPTIMIZER_STATE, path), storages.of(tensor))

    def gradient(self, tensor: Any) -> Any:
        base = self.torch.Tensor
        return base.grad.__get__(tensor) if base.is_leaf.__get__(tensor) else None

    def book_tensors(self) -> None:
        ledger, storages = self.ledger, self.storages
        inner = [frame.variables for frame in self.stack.frames[self.stack.inner_from :]]
        fed = [
            it for variables in inner for it in peek.members(variables, self.torch.Tensor, _MOST_ARGUMENTS)
        ]
        in_use = {storage.key for storage in map(storages.of, fed) if storage and storage.is_whole}

        roots: list[tuple[Any, Path | None]] = []
        for tensor, path in self.paths.tensors:
            if self.clock.is_past(LAST_SHARE):
                break
            if storages.node(tensor) is not None:
                roots.append((tensor, path))
            elif (storage := storages.of(tensor)) and storage.key not in ledger.booked:
                holder = self.holder_of(tensor, path, storage.key in in_use)
                ledger.book(holder, storage)
                if (gradient := self.gradient(tensor)) is not None:
                    ledger.book(
                        ledger.holder(GRADIENTS) if holder.kind == WEIGHTS else holder, storages.of(gradient)
                    )
        roots += [(tensor, None) for tensor in self.nameless() if storages.node(tensor) is not None]
        is_training = all(peek.attribute(module, "training", bool) for module, _ in self.calls[:1])
        trains = bool(self.optimizers) and is_training
        # The loss goes into the backward pass, but that does not make it a state.
        states = set() if self.stack.work() == "backward" else set(map(id, fed))
        self.graphs.book(roots, states, self.stack.is_in_replica, trains)

    def holder_of(self, tensor: Any, path: Path, is_in_use: bool) -> Holder:
        """For a tensor that has no graph, and is no part of a model."""
        if path.flags & STALE:
            return self.ledger.holder(TENSORS, path)
        if peek.is_a(tensor, self.torch.nn.Parameter):
            return self.ledger.holder(WEIGHTS)
        if path.flags & IN_OPTIMIZER and not path.flags & LISTED:
            return self.ledger.holder(OPTIMIZER_STATE)
        is_temporary = path.flags & INNER and not path.flags & IN_MODULE
        return self.ledger.holder(ACTIVATIONS if is_in_use or is_temporary else TENSORS, path)

    def book_nameless(self, allocated: int | None) -> tuple[int, int]:
        """A few are the results of an unfinished expression. They count as far as the allocator has room."""
        ledger = self.ledger
        room = (allocated or 0) - ledger.size()
        found = (self.storages.of(tensor) for tensor in self.nameless() if not self.clock.is_past(LAST_SHARE))
        unclaimed = {it.key: it for it in found if it and it.size <= room and it.key not in ledger.booked}
        for storage in unclaimed.values() if len(unclaimed) <= _MOST_TEMPORARIES else ():
            if storage.size <= room and ledger.book(ledger.holder(ACTIVATIONS), storage):
                room -= storage.size
        return len(unclaimed), sum(storage.size for storage in unclaimed.values())

    def step_storages(self) -> list[Storage]:
        return [storage for holder in self.ledger.of(ACTIVATIONS) for storage in holder.storages]

    def step_shapes(self) -> list[dict[str, Any]]:
        """The shapes that take the most in the step under way. Views of one size count as one shape."""
        alike = defaultdict(list)
        for storage in self.step_storages():
            alike[storage.size, storage.dtype].append(storage)
        entries = []
        for (size, dtype), storages in sorted(alike.items(), key=lambda it: -it[0][0] * len(it[1]))[
            :_MOST_SHAPES
        ]:
            shape = max((it.shape for it in storages if it.is_whole), key=len, default=())
            savers = Counter(self.graphs.savers[it.key] for it in storages if it.key in self.graphs.savers)
            saved_by = [name for name, _ in savers.most_common(3)]
            entries.append(
                {"shape": shape, "dtype": dtype, "each": size, "count": len(storages), "by": saved_by}
            )
        return entries
