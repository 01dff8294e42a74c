"""The exception hook."""

from __future__ import annotations

import contextlib
import os
import shlex
import sys
import threading
from types import TracebackType

from whyoom import _exception, _probe

_MAX_CONFIG_BYTES = 2 << 20
_installed = False


def install() -> None:
    """Starts the probe, and prints a diagnosis under any uncaught memory error, in any thread.

    The hooks that were set before still run first. In IPython this is `%load_ext whyoom`.
    """
    global _installed
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    if shell is not None:
        shell.extension_manager.load_extension("whyoom")
        return
    if _installed:
        return
    _installed = True
    _probe.start(prints=True)
    main_hook, thread_hook = sys.excepthook, threading.excepthook

    def in_main(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        main_hook(kind, error, trace)
        _explain(error)

    def in_thread(arguments: threading.ExceptHookArgs) -> None:
        thread_hook(arguments)
        _explain(arguments.exc_value)

    sys.excepthook, threading.excepthook = in_main, in_thread


def _configs() -> list[str]:
    """The files that the script's arguments name, and that may be its configuration."""
    values = (argument.rpartition("=")[2] for argument in sys.argv[1:])
    named = (path for path in values if path.endswith((".yaml", ".yml", ".json", ".toml")))
    return [path for path in named if os.access(path, os.R_OK) and os.path.getsize(path) <= _MAX_CONFIG_BYTES]


def _explain(error: BaseException | None) -> None:
    if not isinstance(error, Exception):
        return
    # Nothing may escape: Python would print it, and it would bury the user's own error.
    with contextlib.suppress(Exception, KeyboardInterrupt):
        try:
            # The options on the command line are evidence too.
            text = f"$ python {shlex.join(sys.argv)}\n{_exception.as_text(error)}"
            color = _exception.wants_color(sys.stderr)
            report = _exception.diagnose(text, _exception.frame_files(error), color=color, configs=_configs())
            message = f"\n{report}" if report.data["incidents"] else ""
        except Exception as problem:
            message = f"\nwhyoom could not look at this error: {problem}\n"
        _exception.show(message, sys.stderr)
