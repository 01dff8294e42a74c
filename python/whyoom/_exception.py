"""Turns a live exception into text. Only strings leave this module: a traceback keeps tensors alive."""

from __future__ import annotations

import os
import sys
import traceback
from typing import Iterator, Sequence, TextIO

from whyoom import _probe
from whyoom._analysis import Report, run_program
from whyoom._probe.peek import is_library

# A hook must not hold up a dying process, for instance on a stalled network file system.
_TIMEOUT_SECONDS = 20


def as_text(error: BaseException, *, is_past: bool = False) -> str:
    """What the probe measured, and the traceback as Python prints it, with the exceptions that led to it."""
    measured = _probe.start(prints=False).lines_for(error, is_past=is_past)
    return measured + "".join(traceback.format_exception(type(error), error, error.__traceback__))


def frame_files(error: BaseException) -> list[str]:
    """The file names of the frames of `error` and of the exceptions behind it, each once."""
    frames = (frame for link in _chain(error) for frame, _ in traceback.walk_tb(link.__traceback__))
    return list(dict.fromkeys(frame.f_code.co_filename for frame in frames))


def _chain(error: BaseException) -> Iterator[BaseException]:
    pending: list[object] = [error]
    seen = set()
    while pending:
        link = pending.pop()
        if isinstance(link, BaseException) and id(link) not in seen:
            seen.add(id(link))
            yield link
            members = getattr(link, "exceptions", ())
            pending += [link.__cause__, link.__context__, *(members if isinstance(members, tuple) else ())]


def diagnose(
    text: str, files: Sequence[str], *, color: bool, facts: Sequence[str] = (), configs: Sequence[str] = ()
) -> Report:
    """Diagnoses `text`, reading `configs` and those of `files` that are the user's own code."""
    options = [f"--source={_shortest(file)}" for file in [*filter(_is_users_code, files), *configs]]
    options += [f"--fact={fact}" for fact in facts]
    return run_program(text, options, color=color, timeout=_TIMEOUT_SECONDS)


def _is_users_code(file: str) -> bool:
    return file.endswith(".py") and not is_library(file) and os.access(file, os.R_OK)


def _shortest(file: str) -> str:
    here = os.getcwd() + os.sep
    return file[len(here) :] if file.startswith(here) else file


def wants_color(stream: TextIO) -> bool:
    is_declined = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return stream.isatty() and not is_declined and sys.platform != "win32"


def show(text: str, stream: TextIO) -> None:
    """Writes `text` whatever the stream's encoding: a job's log may be ASCII or a Windows code page."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    stream.write(text.encode(encoding, "replace").decode(encoding))
    stream.flush()
