"""What logs lack besides the holders: the failing module, the model, the loaders and the job's set-up."""

from __future__ import annotations

import os
import re
import statistics
import sys
from collections import Counter
from typing import Any

from . import models, peek
from .census import Census
from .history import Loader, gpu_use
from .ledger import OPTIMIZER_STATE

_MOST_INPUTS = 3
_MOST_ARGUMENTS = 60
_LONGEST_WORD = 60
_LIBRARIES = (
    "torch transformers accelerate lightning pytorch_lightning deepspeed peft trl diffusers vllm".split()
)
_SECRET_NAME = re.compile(r"(?i)(token|secret|passw(or)?d|key|auth|credentials?)$")
_SECRET_VALUE = re.compile(r"[A-Za-z0-9]{20}|@")
_HALVES = ("float16", "bfloat16")


def step(census: Census, is_unwound: bool) -> dict[str, Any]:
    """The state of the step that failed. Once the stack has unwound, modes have been switched back."""
    torch, work = census.torch, census.stack.work()
    knows_mode = not is_unwound and work != "backward"
    records = True if census.graphs.is_recording else torch.is_grad_enabled() if knows_mode else None
    found = {"pass": work, "grad": records, "precision": _precision(census)}
    if work == "backward" and not is_unwound:
        node = getattr(torch._C, "_current_autograd_node", lambda: None)()
        found["node"] = None if node is None else peek.class_name(node)
    for model, arguments in census.calls:
        parameters = models.Model(model).parameters
        # A loss is a module too, but it is not the model.
        if not parameters:
            continue
        inputs = peek.members(arguments, torch.Tensor, 16)
        named = arguments[1] if type(arguments[1]) is dict else {}
        tokens = peek.members(named.get("input_ids"), torch.Tensor, 1)
        found.update(
            training=peek.attribute(model, "training", bool),
            optimized=not models.optimized(*census.optimizers).isdisjoint(parameters),
            inputs=_described(census, tokens or inputs),
            takes_tokens=bool(tokens),
            input_needs_grad=any(torch.Tensor.requires_grad.__get__(tensor) for tensor in inputs),
        )
        break
    if census.calls:
        found["module"] = _module(census)
    return found


def _described(census: Census, tensors: list[Any]) -> list[dict[str, Any]]:
    storages = census.storages
    return [{"shape": storages.shape(it), "dtype": storages.dtype(it)} for it in tensors[:_MOST_INPUTS]]


def _module(census: Census) -> dict[str, Any]:
    """The innermost module, and where it stands among the layers of the outermost that it is a part of."""
    module, arguments = census.calls[-1]
    inputs = _described(census, peek.members(arguments, census.torch.Tensor, 16))
    found: dict[str, Any] = {"class": peek.class_name(module), "inputs": inputs}
    for outer, _ in census.calls:
        parts = list(models.parts(outer))
        at = next((at for at, (_, part) in enumerate(parts) if part is module), None)
        if at:
            is_layer = [not models.registered(part, "_modules") for _, part in parts]
            found.update(name=parts[at][0][-100:], layer=sum(is_layer[:at]) + 1, layers=sum(is_layer))
            break
    return found


def _precision(census: Census) -> str | None:
    """What the step computes in. Autocast is off inside its own operations, but their results show it."""
    sizes: Counter[str] = Counter()
    for storage in census.step_storages():
        sizes[storage.dtype] += storage.size
    half = max(_HALVES, key=sizes.__getitem__)
    if sizes[half] and 10 * sizes[half] >= sum(sizes.values()):
        return half
    return "float32" if sizes["float32"] and not sizes[half] and len(census.step_storages()) >= 8 else None


def model(census: Census) -> dict[str, Any]:
    """The models in use that are on the device, or on their way there, taken together."""
    storages, base = census.storages, census.torch.Tensor
    held = {
        id(value)
        for frame in census.stack.frames[census.stack.inner_from :]
        for value in frame.variables.values()
    }
    here = [
        it
        for it in census.models
        if id(it.module) in held or any(storages.of(parameter) for _, parameter in it.parameters.values())
    ]
    parameters = list({key: named for it in here for key, named in it.parameters.items()}.values())
    if not parameters:
        return {}
    parts = [part for it in here for _, part in it.parts]
    name, largest = max(parameters, key=lambda named: base.numel(named[1]))
    replicas = [
        peek.attribute(part, "device_ids", list)
        for part in parts
        if peek.is_a(part, census.torch.nn.DataParallel)
    ]
    return {
        "parameters": sum(base.numel(it) for _, it in parameters),
        "trainable": sum(base.numel(it) for _, it in parameters if base.requires_grad.__get__(it)),
        "bytes": sum(base.numel(it) * base.element_size(it) for _, it in parameters),
        "dtype": storages.dtype(largest),
        "largest": {"name": name[-100:], "parameters": base.numel(largest)},
        "vocabulary": max(peek.attribute(part, "num_embeddings", int) or 0 for part in parts) or None,
        "replicas": max((len(ids or ()) for ids in replicas), default=0),
    }


def optimizers(census: Census) -> list[dict[str, Any]]:
    def has_momentum(optimizer: Any) -> bool:
        return any(
            type(it.get("momentum")) is float and it["momentum"] > 0 for it in models.groups(optimizer)
        )

    largest = sorted(census.optimizers, key=lambda it: -len(models.optimized(it)))[:4]
    return [{"class": peek.class_name(it), "momentum": has_momentum(it)} for it in largest]


def progress(census: Census, device: str) -> dict[str, Any]:
    history = census.history
    # A state without a counted update: the optimizer is compiled, was restored, or ran before the probe did.
    has_state = bool(census.ledger.of(OPTIMIZER_STATE))
    is_updating = any(frame.module.startswith("torch.optim") for frame in census.stack.frames)
    is_counted = history.steps + history.earlier_steps > 0 or is_updating or not has_state
    return {
        "steps": history.steps if is_counted else None,
        "earlier_steps": history.earlier_steps,
        "loaders": [_loader(loader, loader is history.loader) for loader in history.loaders.values()],
        "by_step": history.by_step.of(device),
        "by_batch": history.by_batch.of(device),
    }


def _loader(loader: Loader, is_current: bool) -> dict[str, Any]:
    sizes = list(loader.sizes)
    found = {"batch": loader.batch, "workers": loader.workers, "trains": loader.trains, "current": is_current}
    found.update(drawn=loader.drawn, shape=loader.shape)  # type: ignore[call-overload]
    if len(sizes) >= 4:
        # A framework may have fetched one batch ahead of the one that it works on.
        found.update(values=max(sizes[-2:]), usual_values=statistics.median_low(sizes[:-2]))
    return found


def job(torch: Any) -> dict[str, Any]:
    versions = {name: peek.attributes(sys.modules.get(name)).get("__version__") for name in _LIBRARIES}
    return {
        "rank": rank(torch),
        "gpus": gpu_use(torch),
        "arguments": without_secrets([word for word in sys.argv[:_MOST_ARGUMENTS] if type(word) is str]),
        "versions": {
            name: str(version)[:30] for name, version in versions.items() if isinstance(version, str)
        },
    }


def rank(torch: Any) -> int | None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return int(torch.distributed.get_rank())
    stated = os.environ.get("RANK", "")
    return int(stated) if stated.isdecimal() else None


def without_secrets(words: list[str]) -> list[str]:
    """A job's log is often public, and its arguments were not."""
    masked = []
    for before, word in zip(["", *words], words):
        name, equals, value = word.partition("=")
        if before.startswith("-") and "=" not in before and _SECRET_NAME.search(before) and word[:2] != "--":
            word = "***"
        elif equals and (
            _SECRET_NAME.search(name) or _SECRET_VALUE.search(value) or len(value) > _LONGEST_WORD
        ):
            word = f"{name}=***"
        masked.append("***" if _SECRET_VALUE.search(word) or len(word) > 2 * _LONGEST_WORD else word)
    return masked
