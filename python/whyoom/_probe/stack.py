"""The frames that were running when memory ran out, and what they say of the work under way."""

from __future__ import annotations

import sys
import threading
import traceback
from types import FrameType
from typing import Any, NamedTuple

from . import peek

_BACKWARD = {"backward", "grad"}


class Frame(NamedTuple):
    function: str
    module: str
    is_users: bool
    variables: dict[str, Any]

    @staticmethod
    def of(frame: FrameType) -> Frame:
        code = frame.f_code
        is_users = not peek.is_library(code.co_filename)
        return Frame(code.co_name, _module(frame), is_users, peek.variables(frame))

    def calls_module(self) -> bool:
        return self.function == "_call_impl" and self.module == "torch.nn.modules.module"


class Stack:
    def __init__(self, frames: list[FrameType], thread: int) -> None:
        names = [frame.f_code.co_name for frame in frames]
        # A dispatch mode stands in for the operation itself, which otherwise has no frames.
        end = names.index("__torch_dispatch__") if "__torch_dispatch__" in names else len(frames)
        self.raw = frames
        self.frames = [Frame.of(frame) for frame in frames[:end]]
        """Outermost first."""
        self.thread = thread
        """The one that runs the job's loop."""
        self.is_in_replica = any(map(_is_replica, frames))
        calls = (at for at, frame in enumerate(self.frames) if frame.calls_module())
        below_users = max((at + 1 for at, frame in enumerate(self.frames) if frame.is_users), default=0)
        in_torch = (at for at in range(below_users, end) if self.frames[at].module.startswith("torch."))
        self.inner_from = min([*calls, *in_torch, end])
        """From this frame on, all belongs to the step under way."""

    @staticmethod
    def here() -> Stack:
        """Before it unwinds. A GPU's backward pass and DataParallel's replicas have threads of their own."""
        return Stack._with_waiting(_upwards(sys._getframe()))

    @staticmethod
    def of(error: BaseException) -> Stack:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        return Stack._with_waiting((_upwards(frames[0].f_back) if frames else []) + frames)

    @staticmethod
    def _with_waiting(frames: list[FrameType]) -> Stack:
        is_replica = any(map(_is_replica, frames))
        is_engine = threading.get_ident() != threading.main_thread().ident and not any(
            _module(frame) == "threading" for frame in frames[:1]
        )
        waits = _waits_for_replicas if is_replica else _is_backward if is_engine else None
        if waits and not any(map(waits, frames)):
            for thread, other in other_threads().items():
                if any(map(waits, other)):
                    return Stack(other + frames, thread)
        return Stack(frames, threading.get_ident())

    def is_within_operation(self, error: BaseException) -> bool:
        """Whether a dispatch mode caught it, which makes it a part of the failure itself."""
        trace = error.__traceback__
        return trace is not None and any(trace.tb_frame is it for it in self.raw[len(self.frames) :])

    def work(self) -> str | None:
        """The innermost kind of work, as whyoom's fact `pass` names it."""
        for raw, frame in reversed(list(zip(self.raw, self.frames))):
            if _is_backward(raw):
                return "backward"
            if frame.module == "torch.nn.modules.module" and frame.function == "_apply":
                return "load"
            if frame.calls_module():
                return "forward"
        return None

    def modules(self, module_type: type) -> list[tuple[Any, list[Any]]]:
        """The modules that were being called, outermost first, each with its arguments."""
        calls = (frame.variables for frame in self.frames if frame.calls_module())
        return [
            (call["self"], [call.get("args", call.get("input")), call.get("kwargs")])
            for call in calls
            if peek.is_a(call.get("self"), module_type)
        ]


def other_threads() -> dict[int, list[FrameType]]:
    own = threading.get_ident()
    return {thread: _upwards(frame) for thread, frame in sys._current_frames().items() if thread != own}


def _upwards(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame is not None:
        if not peek.is_own(frame.f_code.co_filename):
            frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def _module(frame: FrameType) -> str:
    name = dict.get(frame.f_globals, "__name__")
    return name if type(name) is str else ""


def _is_backward(frame: FrameType) -> bool:
    return frame.f_code.co_name in _BACKWARD and _module(frame) == "torch.autograd"


def _is_replica(frame: FrameType) -> bool:
    return frame.f_code.co_name == "_worker" and _module(frame) == "torch.nn.parallel.parallel_apply"


def _waits_for_replicas(frame: FrameType) -> bool:
    return frame.f_code.co_name == "parallel_apply" and _module(frame) == "torch.nn.parallel.parallel_apply"
