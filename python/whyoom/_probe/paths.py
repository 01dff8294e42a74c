"""Finds the shortest path from a variable to each tensor, module and optimizer."""

from __future__ import annotations

import contextlib
import gc
import re
import sys
import weakref
from collections import deque
from itertools import chain, compress, islice, repeat
from types import (
    CodeType,
    FrameType,
    FunctionType,
    GeneratorType,
    MemberDescriptorType,
    ModuleType,
    TracebackType,
)
from typing import Any, Callable, Iterable, Iterator, NamedTuple, Tuple

from . import peek
from .stack import Frame, Stack, other_threads

INNER = 1
"""It starts in a frame of the step under way."""
IN_MODULE = 2
IN_OPTIMIZER = 4
LISTED = 8
"""It leads through a collection that is no part of a module."""
STALE = 16
"""It starts at something that the program has done with: an old exception, a cell's result, garbage."""
SEALED = 32
"""Its name takes no further steps."""
UNTELLING = 64
"""It starts at a library's temporary, such as `input`."""

ANY = "[*]"
_LONGEST_PATH = 8
_SLICE = 1000
_PLAIN_KEY = re.compile(r"[\w./-]{1,32}")
# Shells and test runners refer to everything, under names that mean nothing to the user.
_TOOLS = {"IPython", "ipykernel", "traitlets", "_pytest", "pluggy", "logging", __name__.partition(".")[0]}
# Large libraries, and parts of PyTorch, that keep none of a job's tensors.
_INERT = re.compile(r"sympy|mpmath|numpy|scipy|pandas|matplotlib|networkx|typing|torch(?!\.nn\.|\w)")
_OPAQUE = (ModuleType, CodeType, weakref.ref, property, MemberDescriptorType)
_REGISTRIES = ("_parameters", "_buffers", "_modules")
_CELL_RESULT = re.compile(r"_{1,3}|_\d+|_oh|Out")


class Path(NamedTuple):
    steps: tuple[str, ...]
    flags: int = 0

    def to(self, step: str | None, flags: int = 0) -> Path:
        # The links of a chain share one name.
        is_repeat = step is not None and step[0] == "." and step == self.steps[-1]
        if step is None or is_repeat or self.flags & SEALED or len(self.steps) >= _LONGEST_PATH:
            return Path(self.steps, self.flags | flags) if flags else self
        return Path((*self.steps, step), self.flags | flags)


Edge = Tuple[Any, Path]


class Paths:
    def __init__(self, torch: Any, clock: peek.Clock) -> None:
        self.torch, self.clock = torch, clock
        self.until = 0.4
        """The share of the time by which the search under way must end."""
        self.is_complete = True
        self.of: dict[int, Path] = {}
        """By the id of each object reached."""
        self.tensors: list[Edge] = []
        """In the order reached, which puts the best names first."""
        self.alive: list[object] = []
        self.readers: dict[int, Callable[[Any, Path], Iterator[Edge]]] = {}

    def search(self, stack: Stack, handled: BaseException | None) -> None:
        """Starts from the user's own variables, and only then from where a name says less."""
        self.of.update((id(frame), Path(("",))) for frame in stack.raw)
        outer, inner = stack.frames[: stack.inner_from], stack.frames[stack.inner_from :]
        users = {name: dict(names) for name, names in _namespaces(of_users=True)}
        main = users.pop("__main__", {})
        # IPython keeps each cell's result under several names, which are the last to look at.
        aliases = list(filter(_CELL_RESULT.fullmatch, main)) if "Out" in main else []
        results = {name: main.pop(name) for name in aliases}
        own = [frame for frame in outer if frame.is_users]
        self.spread([*_variables(main, ""), *_locals(own), *_globals(users)])
        self.spread(_locals(frame for frame in outer if not frame.is_users))
        self.spread(_locals((frame for frame in inner if frame.is_users), INNER))
        self.spread(_locals(inner, INNER | UNTELLING))
        for frames in other_threads().values():
            flags = INNER if stack.is_in_replica else 0
            self.spread(_locals(map(Frame.of, frames), flags))
        self.spread([(results.get("Out"), Path(("Out",), STALE))])
        self.spread(_variables(results, "", STALE))
        if handled is not None and stack.is_within_operation(handled):
            handled = handled.__context__
        self.spread([(handled, Path(("the exception being handled",), STALE | SEALED))])
        last = [getattr(sys, name, None) for name in ("last_traceback", "last_value")]
        self.spread(zip(last, repeat(Path(("sys.last_traceback",), STALE | SEALED))))

    def search_further(self, everything: list[Any]) -> None:
        """Goes on to what libraries keep, and to garbage. This takes far longer."""
        self.until = 0.45
        kept = _globals(
            {name: names for name, names in _namespaces(of_users=False) if not _INERT.match(name)}
        )
        self.spread((item, path) for item, path in kept if not peek.is_a(item, (FunctionType, type)))
        self.until = 0.65
        self.spread_from_strays(everything, {name for name, _ in _namespaces(of_users=True)})

    def is_late(self) -> bool:
        is_late = self.clock.is_past(self.until)
        self.is_complete &= not is_late
        return is_late

    def spread(self, roots: Iterable[Edge]) -> None:
        """Breadth first, but the rest of a large collection comes last, so that a data set costs no names."""
        near = deque([iter(roots)])
        far: deque[Iterator[Edge]] = deque()
        while (near or far) and not self.is_late():
            edges = (near or far).popleft()
            # Another thread may change a collection meanwhile.
            with contextlib.suppress(RuntimeError):
                some = list(islice(edges, _SLICE))
                if len(some) == _SLICE:
                    far.append(edges)
                for item, path in some:
                    if gc.is_tracked(item) and id(item) not in self.of:
                        self.of[id(item)] = path
                        self.alive.append(item)
                        near.append(self.reader(type(item))(item, path))

    def spread_from_strays(self, everything: list[Any], users: set[str]) -> None:
        """The user's objects that no variable leads to: garbage in a cycle, or else held from C++."""
        # These passes over every object run in C.
        keys = list(map(id, map(type, everything)))
        kinds = dict(zip(keys, map(type, everything)))
        not_objects = (type, self.torch._C._FunctionBase)
        wanted = {key for key, it in kinds.items() if _home(it) in users and not issubclass(it, not_objects)}

        def of_kinds(ids: set[int]) -> Iterator[Any]:
            return compress(everything, map(ids.__contains__, keys))

        frames = (it for it in of_kinds({id(FrameType)}) if not peek.is_library(it.f_code.co_filename))
        closures = (it for it in of_kinds({id(FunctionType)}) if it.__closure__ and it.__module__ in users)
        for item, name in chain(
            ((it, peek.class_name(it)) for it in of_kinds(wanted)),
            ((it, f"{it.f_code.co_name}()") for it in frames),
            ((it, f"{it.__name__}()") for it in closures),
        ):
            if self.is_late():
                return
            if id(item) not in self.of and _is_in_cycle(item, self.of):
                self.spread([(item, Path((f"uncollected {name}",), STALE))])

    def reader(self, kind: type) -> Callable[[Any, Path], Iterator[Edge]]:
        if id(kind) not in self.readers:
            self.readers[id(kind)] = self.new_reader(kind)
        return self.readers[id(kind)]

    def new_reader(self, kind: type) -> Callable[[Any, Path], Iterator[Edge]]:
        if issubclass(kind, _OPAQUE) or _home(kind).partition(".")[0] in _TOOLS:
            return lambda *_: iter(())
        for special, reader in _SPECIAL:
            if issubclass(kind, special):
                return reader
        getter = peek.dict_getter(kind)
        lineage = peek.lineage(kind)
        slots = [
            (name, member)
            for names in lineage
            if "__slots__" in names
            for name, member in names.items()
            if type(member) is MemberDescriptorType
        ]
        fields = next((names["_fields"] for names in lineage if type(names.get("_fields")) is tuple), None)
        base = next((it for it in (dict, list, tuple, deque, set, frozenset) if issubclass(kind, it)), None)
        is_tensor = issubclass(kind, self.torch.Tensor)
        is_module = issubclass(kind, self.torch.nn.Module)
        flags = (
            IN_MODULE if is_module else IN_OPTIMIZER if issubclass(kind, self.torch.optim.Optimizer) else 0
        )

        def read(item: Any, path: Path) -> Iterator[Edge]:
            if is_tensor:
                self.tensors.append((item, path))
            path = path.to(None, flags)
            if base is dict:
                yield from _entries(item, path)
            elif base is tuple and fields:
                yield from zip(tuple.__iter__(item), (path.to(f".{field}") for field in fields))
            elif base is not None:
                yield from zip(base.__iter__(item), repeat(path.to(ANY, _listed(path))))
            own = getter.__get__(item) if getter else None
            for name, value in list(own.items()) if type(own) is dict else ():
                if is_module and name in _REGISTRIES and peek.is_a(value, dict):
                    yield from ((it, path.to(_member(key))) for key, it in list(dict.items(value)))
                elif type(name) is str and gc.is_tracked(value):
                    yield value, path.to(f".{name}")
            for name, member in slots:
                with contextlib.suppress(AttributeError):
                    yield member.__get__(item), path.to(f".{name}")
            if base is None and not is_tensor:
                # What a C type refers to has no names, as in a partial, a bound method or a cache. A
                # class may have attributes too.
                yield from ((it, path) for it in gc.get_referents(item) if it is not own)

        return read


def _is_in_cycle(start: object, reached: dict[int, Path]) -> bool:
    level = [start]
    seen: set[int] = set()
    while level and len(seen) < _SLICE:
        level = [it for it in gc.get_referents(*level) if gc.is_tracked(it) and id(it) not in seen]
        if any(item is start for item in level):
            return True
        seen.update(map(id, level))
        level = [it for it in level if id(it) not in reached and not _is_shared(it)]
    return False


def _is_shared(item: Any) -> bool:
    return peek.is_a(item, (type, *_OPAQUE)) or (type(item) is dict and "__name__" in item)


def _home(kind: type) -> str:
    module = peek.namespace(kind).get("__module__")
    return module if type(module) is str else ""


def _is_users(name: str) -> bool:
    file = peek.attributes(sys.modules.get(name)).get("__file__")
    return name == "__main__" or (type(file) is str and not peek.is_library(file))


def _namespaces(*, of_users: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    """The globals of the user's modules, or of all others."""
    for name, module in list(sys.modules.items()):
        if _is_users(name) == of_users and name.partition(".")[0] not in _TOOLS:
            yield name, peek.attributes(module)


def _variables(names: dict[str, Any], prefix: str, flags: int = 0) -> Iterator[Edge]:
    for name, value in list(names.items()):
        if gc.is_tracked(value) and type(name) is str and not name.startswith("__"):
            # Every method has a `self`, so its class says more.
            yield value, Path((peek.class_name(value) if name == "self" else prefix + name,), flags)


def _locals(frames: Iterable[Frame], flags: int = 0) -> Iterator[Edge]:
    for frame in frames:
        # The variables of a frame outside any function are globals, which have their own turn.
        if frame.module.partition(".")[0] not in _TOOLS and frame.function != "<module>":
            yield from _variables(frame.variables, "", flags)


def _globals(modules: dict[str, dict[str, Any]]) -> Iterator[Edge]:
    for module, names in modules.items():
        yield from _variables(names, f"{module}.")


def _listed(path: Path) -> int:
    return 0 if path.flags & (IN_MODULE | IN_OPTIMIZER) else LISTED


def _member(name: object) -> str:
    return f".{name}" if type(name) is str and not name.isdigit() else ANY


def _entries(item: Any, path: Path) -> Iterator[Edge]:
    for key, value in dict.items(item):
        if not gc.is_tracked(value):
            yield None, path
        elif type(key) is int:
            yield value, path.to(f"[{key}]", _listed(path))
        # A key that reads like data, and not like a name, stays out of the log.
        elif type(key) is str and _PLAIN_KEY.fullmatch(key):
            yield value, path.to(f"[{key!r}]", 0 if key.isidentifier() else _listed(path))
        else:
            yield value, path.to(ANY, _listed(path))
        if gc.is_tracked(key):
            yield key, path.to(ANY)


def _function(function: Any, path: Path) -> Iterator[Edge]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        # A closure's variable is known by its own name, not by the way to the function.
        named = path if path.flags & (SEALED | STALE) else Path((name,), path.flags & ~INNER)
        yield from zip(gc.get_referents(cell), repeat(named))
    if not peek.is_library(function.__code__.co_filename):
        code, defaults = function.__code__, function.__defaults__ or ()
        named_defaults = zip(code.co_varnames[: code.co_argcount][::-1], defaults[::-1])
        for name, value in (
            *named_defaults,
            *(function.__kwdefaults__ or {}).items(),
            *vars(function).items(),
        ):
            yield value, path.to(f".{name}")


def _class(kind: Any, path: Path) -> Iterator[Edge]:
    if _is_users(_home(kind)):
        root = Path((vars(type)["__name__"].__get__(kind),))
        yield from ((value, root.to(f".{name}")) for name, value in list(peek.namespace(kind).items()))


def _frame(frame: Any, path: Path) -> Iterator[Edge]:
    if frame is not None and not peek.is_own(frame.f_code.co_filename):
        yield from ((value, path.to(f".{root.steps[0]}")) for value, root in _locals([Frame.of(frame)]))


def _traceback(trace: Any, path: Path) -> Iterator[Edge]:
    yield from zip((trace.tb_frame, trace.tb_next), repeat(path.to(None, STALE | SEALED)))


def _exception(error: Any, path: Path) -> Iterator[Edge]:
    yield from zip(gc.get_referents(error), repeat(path.to(None, STALE | SEALED)))


_SPECIAL: list[tuple[type, Callable[[Any, Path], Iterator[Edge]]]] = [
    (FunctionType, _function),
    (type, _class),
    (FrameType, _frame),
    (GeneratorType, lambda generator, path: _frame(generator.gi_frame, path)),
    (TracebackType, _traceback),
    (BaseException, _exception),
]
