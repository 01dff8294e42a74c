"""Runs the program on a text."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterable, Mapping, Sequence, Union

from whyoom._binary import WhyoomError, find_binary

Paths = Union[str, "os.PathLike[str]", Iterable[Union[str, "os.PathLike[str]"]]]


@dataclass(frozen=True)
class Report:
    """A diagnosis. `print(report)` shows it as the command line does."""

    text: str = field(repr=False)
    """The text report."""

    data: dict[str, Any] = field(repr=False)
    """The JSON report."""

    @property
    def failed(self) -> bool:
        """Whether memory ended the job, or may have."""
        return any(incident["outcome"] != "survived" for incident in self.data["incidents"])

    @property
    def cause(self) -> str | None:
        """The id of the first incident's likely cause; None if there is none or the input cannot decide."""
        causes = self._first("causes")
        return str(causes[0]["id"]) if causes and causes[0]["confidence"] != "low" else None

    @property
    def verdict(self) -> str | None:
        """The first incident's verdict: `retry`, `fix`, `hardware` or `unknown`."""
        verdict: str | None = self._first("verdict")
        return verdict

    @property
    def fingerprint(self) -> str | None:
        """The first incident's fingerprint, which is the same when the same failure recurs."""
        fingerprint: str | None = self._first("fingerprint")
        return fingerprint

    def _first(self, key: str) -> Any:  # noqa: ANN401 (a JSON value)
        return next((incident[key] for incident in self.data["incidents"]), None)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<whyoom.Report failed={self.failed} cause={self.cause!r} verdict={self.verdict!r}>"


def analyze(
    text: str | bytes | None = None,
    *,
    files: Paths = (),
    source: Paths = (),
    good: Paths = (),
    facts: Mapping[str, object] | None = None,
) -> Report:
    """Diagnoses the text of a log, a traceback or a notebook, or a memory snapshot.

    `files` are more of the job's logs, its configurations and launch script, or its run's folder. `source` is
    its project, as files or folders. `good` is a run that worked. `facts` supplies what all these lack,
    such as `{"batch": 8}`. Raises `WhyoomError` if the text is empty or binary, or an argument is wrong.
    """
    named = _paths(files)
    if not isinstance(text, (str, bytes)) and (text is not None or not named):
        given = type(text).__name__
        raise TypeError(f"analyze() takes the log's content as str or bytes, not {given}; paths go in files=")
    options = [f"--source={path}" for path in _paths(source)] + [f"--good={path}" for path in _paths(good)]
    options += [f"--fact={name}={_fact_value(value)}" for name, value in (facts or {}).items()]
    return run_program(text or b"", options, files=named if text is None or not named else [*named, "-"])


def _paths(paths: Paths) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, (str, os.PathLike)) else paths)]


def _fact_value(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def run_program(
    text: str | bytes,
    options: Sequence[str],
    *,
    files: Sequence[str] = (),
    color: bool = False,
    timeout: float | None = None,
) -> Report:
    content = text.encode("utf-8", "replace") if isinstance(text, str) else text
    try:
        with tempfile.TemporaryDirectory(prefix="whyoom-") as folder:
            json_path, text_path = Path(folder, "report.json"), Path(folder, "report.txt")
            # Named in full, since a project's configuration may choose otherwise.
            fixed = [
                "--format=text",
                f"--color={'always' if color else 'never'}",
                f"--output=json={json_path}",
            ]
            inputs = [f"--output=text={text_path}", "--", *files] if files else []
            command = [find_binary(), *fixed, *options, *inputs]
            done = subprocess.run(command, input=content, capture_output=True, timeout=timeout, check=False)
            if done.returncode not in (0, 1):
                message = done.stderr.decode("utf-8", "replace").strip()
                raise WhyoomError(message or f"whyoom ended with status {done.returncode}")
            # With `tee` in the configuration, standard output only repeats the input.
            streamed = done.stderr if done.stdout == content else done.stdout
            printed = text_path.read_bytes() if files else streamed
            return Report(printed.decode("utf-8", "replace"), json.loads(json_path.read_bytes()))
    except (OSError, subprocess.TimeoutExpired) as error:
        raise WhyoomError(f"whyoom could not run: {error}") from error
