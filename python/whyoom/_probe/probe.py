"""Attaches to PyTorch, and takes a census when memory runs out. Nothing here lets an exception out."""

from __future__ import annotations

import contextlib
import functools
import gc
import json
import os
import re
import sys
import threading
import time
import traceback
from typing import Any, Callable, Iterator

from . import context, peek
from .census import Census
from .history import History, allocated_bytes
from .stack import Stack

MARKER = "whyoom-probe/1 "
# A pipe takes up to 4 KiB in one piece, so the lines of several ranks do not mix.
_LONGEST_LINE = 4000
# An error carries its census under this attribute, so that it is measured once.
_KEPT = "_whyoom_census"
_FEW = 3
_SECONDS_TO_EARN_ONE = 600
_HOST_FAILURE = re.compile(r"DefaultCPUAllocator|std::bad_alloc|\[Errno 12\]")
_DEVICE_FAILURE = re.compile(r"(?i)out of memory|_ALLOC_FAILED|Invalid buffer size|Allocation on device")
_BACKEND = re.compile(r"\b(MPS|XPU|NPU)\b|^Invalid buffer size")
_INDEX = re.compile(r"\b[GN]PU (\d+)")


class _Allowance:
    """A storm of caught errors gets a few censuses, and then one now and again."""

    def __init__(self) -> None:
        self.left, self.since = float(_FEW), time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        self.left, self.since = min(_FEW, self.left + (now - self.since) / _SECONDS_TO_EARN_ONE), now
        is_granted = self.left >= 1
        self.left -= is_granted
        return is_granted


class _Counter:
    """Stands for a DataLoader's `_num_yielded`. With no `__get__`, reading that stays as it was.

    A wrapper around `__next__` would show in the traceback of every error in a data set.
    """

    def __init__(self, probe: Probe) -> None:
        self.probe = probe

    def __set__(self, iterator: object, drawn: int) -> None:
        fields = vars(iterator)
        fields["_num_yielded"] = drawn
        if drawn and not self.probe.is_compiling():
            try:
                caller = sys._getframe(1)
                batch = caller.f_locals.get("data") if caller.f_code.co_name == "__next__" else None
                self.probe.history.after_batch(fields, drawn, batch)
            except Exception:
                pass


class Probe:
    def __init__(self, torch: Any, prints: Callable[[], bool]) -> None:
        self.torch, self.prints = torch, prints
        # torch.compile must not trace the hooks. Where it can be asked has moved.
        homes = (getattr(torch, "compiler", torch._utils), torch._utils)
        self.is_compiling = next((it.is_compiling for it in homes if hasattr(it, "is_compiling")), bool)
        self.start_anew()
        # This fails before PyTorch 2.0, while nothing has been changed yet.
        sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(self.after_update)
        torch.utils.data.dataloader._BaseDataLoaderIter._num_yielded = _Counter(self)
        # Attaching the observer starts CUDA, so it waits until the job has.
        torch.cuda._lazy_call(self.attach_observer)
        self.watch_exceptions()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.start_anew)

    def start_anew(self) -> None:
        self.history = History(self.torch)
        self.busy = threading.Lock()
        self.awaited: tuple[str, str] | None = None
        """The device and the census of the allocator's latest failure, whose exception has not been seen."""
        self.restart()

    def restart(self) -> None:
        self.history.restart()
        self.observed, self.raised = _Allowance(), _Allowance()

    def after_update(self, optimizer: Any, _arguments: object, _keywords: object) -> None:
        if not self.is_compiling():
            try:  # noqa: SIM105 (this runs in every step, and is five times as quick)
                self.history.after_update(optimizer)
            except Exception:
                pass

    def attach_observer(self) -> None:
        # The cudaMallocAsync backend refuses. An exception here would fail CUDA's start.
        with contextlib.suppress(Exception):
            self.torch._C._cuda_attach_out_of_memory_observer(self.observe)

    def observe(self, index: int, tried: int, limit: int, free: int) -> None:
        """Called by the allocator, without its lock, before it raises. An exception would replace its own."""
        with contextlib.suppress(Exception):
            device, self.awaited = f"cuda:{index}", None
            if self.observed.take():
                reserved = self.torch.cuda.memory_reserved(index)
                figures = {"tried": tried, "limit": limit, "free": free, "reserved": reserved}
                lines = self.measure(device, Stack.here, sys.exc_info()[1], self.history, figures)
                self.awaited = (device, lines) if lines else None

    def watch_exceptions(self) -> None:
        """An error is seen when it ends a thread or the process, or when anyone formats it.

        The last covers loggers, and the workers of multiprocessing and of DataLoader, which catch everything.
        """
        main_hook, thread_hook = sys.excepthook, threading.excepthook
        is_default = main_hook is sys.__excepthook__
        describe = traceback.TracebackException.__init__

        def in_main(kind: type[BaseException], error: BaseException, trace: Any) -> None:
            self.lines_for(error)
            (sys.__excepthook__ if is_default else main_hook)(kind, error, trace)

        def in_thread(arguments: threading.ExceptHookArgs) -> None:
            self.lines_for(arguments.exc_value, self.raised)
            thread_hook(arguments)

        @functools.wraps(describe)
        def formatted(described: Any, *arguments: Any, **keywords: Any) -> None:
            # It calls itself, with `_seen`, for the exceptions behind this one.
            if len(arguments) > 1 and "_seen" not in keywords:
                self.lines_for(arguments[1], self.raised)
            describe(described, *arguments, **keywords)

        sys.excepthook, threading.excepthook = in_main, in_thread
        traceback.TracebackException.__init__ = formatted  # type: ignore[method-assign,assignment]

    def lines_for(
        self, error: BaseException | None, allowance: _Allowance | None = None, *, is_past: bool = False
    ) -> str:
        with contextlib.suppress(Exception):
            for link in _chain(error):
                device = self.device_of(link)
                if device is None:
                    continue
                kept = peek.attributes(link)
                if _KEPT not in kept:
                    awaited, self.awaited = self.awaited, None
                    if awaited and awaited[0] == device and "Tried to allocate" in _message(link):
                        kept[_KEPT] = awaited[1]
                    elif allowance is None or allowance.take():
                        stack, history = functools.partial(Stack.of, link), None if is_past else self.history
                        kept[_KEPT] = self.measure(device, stack, link.__context__, history, {})
                return str(kept.get(_KEPT, ""))
        return ""

    def device_of(self, error: BaseException) -> str | None:
        """Whose memory ran out, if any did, and in this process."""
        message = _message(error)
        # A DataLoader raises its worker's error again, and a launcher its child's.
        if "Traceback (most recent call last)" in message and " in replica " not in message:
            return None
        if peek.is_a(error, MemoryError) or _HOST_FAILURE.search(message):
            return "cpu"
        if not _DEVICE_FAILURE.search(message):
            return None
        backend, index = _BACKEND.search(message), _INDEX.search(message)
        if backend:
            return f"{(backend[1] or 'mps').lower()}:{index[1] if index else 0}"
        cuda = self.torch.cuda
        return f"cuda:{index[1] if index else cuda.current_device()}" if cuda.is_initialized() else None

    def measure(
        self,
        device: str,
        stack: Callable[[], Stack],
        handled: BaseException | None,
        history: History | None,
        figures: dict[str, Any],
    ) -> str:
        # DataParallel's replicas may all fail at once. One census is enough.
        if not self.busy.acquire(blocking=False):
            return ""
        # A collection would free the very cycles that are to be named.
        collects = gc.isenabled()
        gc.disable()
        try:
            with self.torch._C.DisableTorchFunction():
                census = Census(self.torch, history or History(self.torch), stack(), device)
                found = self.survey(census, device, handled, is_unwound=not figures)
            if history is None:
                found.pop("steps", None)
            lines = list(_lines({"device": device, **figures, **found}))
            for line in lines if self.prints() else ():
                os.write(2, line.encode())
            return "".join(lines)
        finally:
            if collects:
                gc.enable()
            self.busy.release()

    def survey(
        self, census: Census, device: str, handled: BaseException | None, is_unwound: bool
    ) -> dict[str, Any]:
        allocated = allocated_bytes(self.torch, device)
        found: dict[str, Any] = {"allocated": allocated}
        parts: list[Callable[[], dict[str, Any]]] = [
            lambda: census.take(handled, allocated),
            lambda: {"step": context.step(census, is_unwound)},
            lambda: {"model": context.model(census), "optimizers": context.optimizers(census)},
            lambda: context.progress(census, device),
            lambda: context.job(self.torch),
        ]
        try:
            for part in parts:
                # What one part cannot read must not cost the others.
                with contextlib.suppress(Exception):
                    found.update(part())
        finally:
            census.release()
        return found


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """An error and those that led to it. A chain can be a loop."""
    for _ in range(16):
        if error is None or not peek.is_a(error, BaseException):
            return
        yield error
        error = error.__cause__ or error.__context__


def _message(error: BaseException) -> str:
    return next((part for part in error.args if type(part) is str), "")


def _lines(census: dict[str, Any]) -> Iterator[str]:
    """JSON objects that share an `id`. Together they have the census's keys."""
    opening = f'{MARKER}{{"id":"{os.urandom(4).hex()}"'
    line = opening
    for key, value in census.items():
        entry = f',"{key}":{json.dumps(_known(value), separators=(",", ":"))}'
        if value is None or len(opening) + len(entry) > _LONGEST_LINE:
            continue
        if len(line) + len(entry) > _LONGEST_LINE:
            yield line + "}\n"
            line = opening
        line += entry
    yield line + "}\n"


def _known(value: Any) -> Any:
    if type(value) is dict:
        return {key: _known(item) for key, item in value.items() if item is not None}
    return [_known(item) for item in value] if type(value) is list else value
