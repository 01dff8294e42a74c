"""Looks into the job's objects without running any of its code, and without keeping them.

`isinstance`, `getattr` and iteration can each reach a user's property or method, so none is used on them.
"""

from __future__ import annotations

import functools
import gc
import inspect
import os
import sys
import time
from collections import UserDict
from itertools import islice
from types import FrameType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any, Iterable, Mapping

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_OWN_FOLDER = os.path.dirname(__file__) + os.sep
_MOST_NESTED = 3


class Clock:
    """The time that a census has, of which each stage may use a share."""

    def __init__(self, seconds: float) -> None:
        self.start, self.seconds = time.monotonic(), seconds

    def is_past(self, share: float) -> bool:
        return time.monotonic() - self.start > share * self.seconds


def is_own(file: str) -> bool:
    return file.startswith(_OWN_FOLDER)


@functools.lru_cache(maxsize=1 << 14)
def is_library(file: str) -> bool:
    in_python = file.startswith((_STANDARD_LIBRARY, "<frozen"))
    return in_python or is_own(file) or not _LIBRARY_FOLDERS.isdisjoint(file.split(os.sep))


def is_a(item: object, kind: type | tuple[type, ...]) -> bool:
    return issubclass(type(item), kind)


def class_name(item: object) -> str:
    return str(vars(type)["__name__"].__get__(type(item)))


def namespace(kind: type) -> Mapping[str, Any]:
    names: Mapping[str, Any] = vars(type)["__dict__"].__get__(kind)
    return names


def lineage(kind: type) -> list[Mapping[str, Any]]:
    """The namespaces of a class and of its bases, in the order of look-up."""
    return [namespace(base) for base in vars(type)["__mro__"].__get__(kind)]


def dict_getter(kind: type) -> Any:
    """The interpreter's own way to an instance's `__dict__`, if it has one."""
    getters = (names.get("__dict__") for names in lineage(kind))
    return next((it for it in getters if type(it) in (GetSetDescriptorType, MemberDescriptorType)), None)


def attributes(item: object) -> dict[str, Any]:
    if type(item) is ModuleType:
        return vars(item)
    getter = dict_getter(type(item))
    found = getter.__get__(item) if getter else None
    return found if type(found) is dict else {}


def attribute(item: object, name: str, kind: type) -> Any:
    """An instance's own attribute, if it is of exactly that type."""
    value = attributes(item).get(name)
    return value if type(value) is kind else None


def variables(frame: FrameType) -> dict[str, Any]:
    """A copy of the variables of a running or finished frame."""
    live = frame.f_locals
    code = frame.f_code
    if not code.co_flags & inspect.CO_OPTIMIZED:
        return dict.copy(live) if isinstance(live, dict) else {}
    found = dict(live)
    # Before Python 3.13, `live` is a copy that stays on the frame, and would keep every tensor alive for as
    # long as the function runs. It is emptied again, unless a debugger or the program's locals() uses it.
    if type(live) is dict and frame.f_trace is None and sys.getrefcount(live) <= 3:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            live.pop(name, None)
    return found


def members(item: Any, kind: type, most: int, depth: int = 0) -> list[Any]:
    """The instances of `kind` in a batch or in a call's arguments, looking at `most` of each container."""
    if issubclass(type(item), kind):
        return [item]
    found = []
    for member in islice(_contents(item), most) if depth < _MOST_NESTED else ():
        if issubclass(type(member), kind):
            found.append(member)
        elif gc.is_tracked(member):
            found += members(member, kind, most, depth + 1)
    return found


def _contents(item: Any) -> Iterable[Any]:
    kind = type(item)
    if issubclass(kind, list):
        return list.__iter__(item)
    if issubclass(kind, tuple):
        return tuple.__iter__(item)
    if issubclass(kind, dict):
        return dict.values(item)
    # A tokenizer's batch is a UserDict, whose own test for subclasses would run their hooks.
    return _contents(attributes(item).get("data")) if type.__subclasscheck__(UserDict, kind) else ()
