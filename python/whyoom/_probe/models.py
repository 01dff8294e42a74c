"""The process's models and optimizers."""

from __future__ import annotations

from typing import Any, Iterator

from . import peek


def registered(module: Any, registry: str) -> list[tuple[str, Any]]:
    """A module's own `_parameters`, `_buffers` or `_modules`."""
    entries = peek.attributes(module).get(registry)
    pairs = list(dict.items(entries)) if peek.is_a(entries, dict) else []  # type: ignore[arg-type]
    return [(name, entry) for name, entry in pairs if entry is not None]


def parts(module: Any) -> Iterator[tuple[str, Any]]:
    """A module and all inside it, each once and with its dotted name, in the order of their definition."""
    pending, seen = [("", module)], set()
    while pending:
        name, part = pending.pop()
        if id(part) not in seen:
            seen.add(id(part))
            yield name, part
            children = registered(part, "_modules")[::-1]
            pending += [(f"{name}.{key}".lstrip("."), child) for key, child in children]


class Model:
    """A module that is no part of another."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self.parts = list(parts(module))
        self.parameters = {
            id(parameter): (name, parameter)
            for name, part in self.parts
            for _, parameter in registered(part, "_parameters")
        }
        self.buffers = [buffer for _, part in self.parts for _, buffer in registered(part, "_buffers")]


def outermost(modules: list[Any], clock: peek.Clock, share: float) -> list[Model]:
    inner = {id(child) for module in modules for _, child in registered(module, "_modules")}
    return [Model(module) for module in modules if id(module) not in inner and not clock.is_past(share)]


def groups(optimizer: Any) -> list[dict[str, Any]]:
    return [group for group in peek.attribute(optimizer, "param_groups", list) or () if type(group) is dict]


def optimized(*optimizers: Any) -> set[int]:
    """The ids of the parameters that they update."""
    lists = (group.get("params") for optimizer in optimizers for group in groups(optimizer))
    return {id(parameter) for listed in lists if type(listed) is list for parameter in listed}
