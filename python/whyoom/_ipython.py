"""`%load_ext whyoom` and `%whyoom`."""

from __future__ import annotations

import os
import shlex
import sys
from typing import TYPE_CHECKING, Sequence

from whyoom import _exception, _notebook, _probe
from whyoom._analysis import Report

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionResult, InteractiveShell


class _Extension:
    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell
        self.probe = _probe.start(prints=False)

    def before_cell(self, _cell: object) -> None:
        self.probe.restart()

    def after_cell(self, result: ExecutionResult | None) -> None:
        if result is not None and isinstance(result.error_in_exec, Exception):
            report = self.diagnose(result.error_in_exec, "", is_past=False)
            if report is not None and report.data["incidents"]:
                _exception.show(f"\n{report}", sys.stdout)

    def whyoom(self, line: str) -> None:
        """Explain the last exception.

        Usage: %whyoom [NAME=VALUE]...

        Each NAME=VALUE supplies a fact that the error and the cells lack, such as batch=8.
        """
        error = getattr(sys, "last_value", None)
        if error is None:
            print("whyoom: no exception has been raised in this session.")
            return
        report = self.diagnose(error, line, is_past=True)
        if report is not None:
            _exception.show(report.text, sys.stdout)

    def diagnose(self, error: BaseException, facts: str, *, is_past: bool) -> Report | None:
        # Raising would replace the user's error as the one that %whyoom and %debug look at.
        try:
            notebook, files = _notebook.describe(error, self.history(), is_past=is_past)
            return _exception.diagnose(notebook, files, color=self.wants_color(), facts=shlex.split(facts))
        except Exception as problem:
            print(f"whyoom could not look at this error: {problem}", file=sys.stderr)
            return None

    def history(self) -> Sequence[str]:
        manager = self.shell.history_manager
        return manager.input_hist_parsed if manager else ()

    def wants_color(self) -> bool:
        # A kernel's output is no terminal, but notebooks show its colours.
        in_kernel = getattr(self.shell, "kernel", None) is not None
        return (in_kernel and not os.environ.get("NO_COLOR")) or _exception.wants_color(sys.stdout)


def load_ipython_extension(shell: InteractiveShell) -> None:
    """Called by `%load_ext whyoom`."""
    extension = _Extension(shell)
    shell.events.register("pre_run_cell", extension.before_cell)
    shell.events.register("post_run_cell", extension.after_cell)
    shell.register_magic_function(extension.whyoom, "line", "whyoom")


def unload_ipython_extension(shell: InteractiveShell) -> None:
    """Called by `%unload_ext whyoom`."""
    for event in ("pre_run_cell", "post_run_cell"):
        for callback in list(shell.events.callbacks[event]):
            if isinstance(getattr(callback, "__self__", None), _Extension):
                shell.events.unregister(event, callback)
    shell.magics_manager.magics["line"].pop("whyoom", None)
