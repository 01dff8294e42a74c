"""Writes an IPython session as a notebook, the form in which the program reads cells and their errors."""

from __future__ import annotations

import json
import linecache
from typing import Any, Collection, Sequence

from whyoom import _exception

# Bounds the comparison of every cell with every later one.
_MAX_CELLS = 500
# Two cells that share this much of their lines are taken for two edits of one cell.
_SAME_CELL = 0.6


def describe(error: BaseException, history: Sequence[str], *, is_past: bool = False) -> tuple[str, list[str]]:
    """The notebook's JSON, and the traceback's files that are not cells. `history[n]` is cell `In[n]`."""
    number_of = {source.strip(): number for number, source in enumerate(history) if number}
    text, files, in_traceback = _exception.as_text(error, is_past=is_past), [], []
    for file in _exception.frame_files(error):
        # Each front end names a cell's file in its own way, but all of them put its text in linecache.
        number = number_of.get("".join(linecache.getlines(file)).strip())
        if number is None:
            files.append(file)
        else:
            in_traceback.append(number)
            text = text.replace(f'File "{file}"', f'File "<ipython-input-{number}-0>"')

    live = _live_cells(history, in_traceback)
    # Dropped cells stay as empty ones, so that the report's "cell 7" is the user's In[7].
    cells = [_cell(number, history[number] if number in live else "") for number in range(1, len(history))]
    cells = cells or [_cell(1, "")]
    output = {
        "output_type": "error",
        "ename": type(error).__name__,
        "evalue": "",
        "traceback": text.splitlines(),
    }
    cells[in_traceback[0] - 1 if in_traceback else -1]["outputs"].append(output)
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}, indent=1), files


def _live_cells(history: Sequence[str], in_traceback: Collection[int]) -> set[int]:
    """Leaves out cells that were edited and run again: a fault that is already mended must not be blamed."""
    live = set(in_traceback)
    later: list[set[str]] = []
    for number in range(len(history) - 1, 0, -1)[:_MAX_CELLS]:
        lines = {line.strip() for line in history[number].splitlines()} - {""}
        if not any(len(lines & other) >= _SAME_CELL * len(lines | other) for other in later):
            live.add(number)
        later.append(lines)
    return live


def _cell(number: int, source: str) -> dict[str, Any]:
    return {"cell_type": "code", "execution_count": number, "metadata": {}, "outputs": [], "source": source}
