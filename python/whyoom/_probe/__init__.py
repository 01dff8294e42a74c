"""Measures who holds the memory when it runs out, from inside the job.

This package stands alone: `whyoom run --probe` carries a copy, and loads it into every Python process of a
job as `_whyoom_probe`. Until the job imports torch, it imports nothing and only waits.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Sequence

    from .probe import Probe

_NAME = "_whyoom_probe"


class Session:
    """The process's one probe, from before there is a torch to attach it to."""

    def __init__(self) -> None:
        self.probe: Probe | None = None
        self.prints = False
        self.is_finding = False

    def lines_for(self, error: BaseException, *, is_past: bool = False) -> str:
        """The census of the memory error that `error` is or follows from; empty for any other error.

        With `is_past`, other work has run since, so the steps that were counted are not its own.
        """
        return self.probe.lines_for(error, is_past=is_past) if self.probe else ""

    def restart(self) -> None:
        """Another piece of work begins in the same process, such as a notebook's cell or a test."""
        if self.probe:
            self.probe.restart()

    def attach(self) -> None:
        try:
            from .probe import Probe

            self.probe = Probe(sys.modules["torch"], lambda: self.prints)
        except Exception:
            # A torch that is too old, or only a stand-in for it. The job goes on unmeasured.
            self.probe = None

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """As the first of `sys.meta_path`: lets the others find torch, and attaches once it has loaded."""
        if name != "torch" or self.is_finding or self.probe:
            return None
        from importlib.util import find_spec

        self.is_finding = True
        try:
            spec = None if name in sys.modules else find_spec(name)
        finally:
            self.is_finding = False
        loader = spec.loader if spec else None
        # Only a loader that was made for this one module is ours to change.
        if loader is None or getattr(loader, "name", None) != name:
            return spec

        def load(module: ModuleType) -> None:
            del vars(loader)["exec_module"]
            loader.exec_module(module)
            self.attach()

        vars(loader)["exec_module"] = load
        return spec


_session: Session | None = None


def start(*, prints: bool) -> Session:
    """Starts the probe, unless this or another copy has. If anyone says `prints`, it writes to stderr."""
    global _session
    first = sys.modules.setdefault(_NAME, sys.modules[__name__])
    if first.start is not start:
        session: Session = first.start(prints=prints)
        return session
    if _session is None:
        _session = Session()
        if "torch" in sys.modules:
            _session.attach()
        else:
            sys.meta_path.insert(0, _session)
    _session.prints |= prints
    return _session
