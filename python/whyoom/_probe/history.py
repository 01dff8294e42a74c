"""What is noted while the job is healthy: its steps, its batches, and memory over time.

This is all of the probe that runs in every step. It keeps numbers only, in bounded space.
"""

from __future__ import annotations

import contextlib
import mmap
import threading
import time
from collections import deque
from typing import Any, Callable

from . import peek

_MOST_READINGS = 48
_MOST_LOADERS = 8
_MOST_THREADS = 16
_MOST_MARKS = 256
_RECENT_BATCHES = 16
# Readings are skipped once they have taken this long, plus this share of the run.
_FREE_SECONDS = 0.02
_SHARE_OF_RUN = 0.002


def resident_bytes() -> int | None:
    with contextlib.suppress(OSError), open("/proc/self/statm", "rb") as figures:
        return int(figures.read().split()[1]) * mmap.PAGESIZE
    return None


def allocated_bytes(torch: Any, device: str) -> int | None:
    """What a device's allocator has handed out. Asking neither starts CUDA nor makes a context."""
    kind, _, index = device.partition(":")
    if kind == "cpu":
        return resident_bytes()
    backend = getattr(torch, kind, None)
    with contextlib.suppress(AttributeError, RuntimeError):
        if kind == "mps":
            return int(torch.mps.current_allocated_memory())
        if backend is not None and backend.is_initialized():
            return int(backend.memory_allocated(int(index or 0)))
    return None


class Timeline:
    """Evenly spaced readings. When it is full, every other one goes and the spacing doubles."""

    def __init__(self) -> None:
        self.stride = 1
        self.readings: list[tuple[int, dict[str, int | None]]] = []

    def add(self, step: int, reading: dict[str, int | None]) -> None:
        self.readings.append((step, reading))
        if len(self.readings) > _MOST_READINGS:
            self.stride *= 2
            self.readings = [entry for entry in self.readings if entry[0] % self.stride == 0]

    def of(self, device: str) -> list[list[Any]]:
        return [[step, reading[device]] for step, reading in self.readings if reading.get(device) is not None]


class Loader:
    """What one DataLoader has handed out."""

    def __init__(self, batch: int | None, workers: int | None) -> None:
        self.batch, self.workers = batch, workers
        self.trains = False
        self.drawn = 0
        self.shape: tuple[int, ...] = ()
        # The number of values in each batch.
        self.sizes: deque[int] = deque(maxlen=_RECENT_BATCHES)


class Marks:
    """How many autograd nodes a thread had made at its latest updates and batches, which dates any node."""

    def __init__(self) -> None:
        self.updates: deque[int] = deque(maxlen=_MOST_MARKS)
        self.batches: deque[int] = deque(maxlen=_MOST_MARKS)

    def latest(self) -> int:
        return max([0, *self.updates, *self.batches])


class History:
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.count_nodes: Callable[[], int] = getattr(torch.autograd, "_get_sequence_nr", int)
        self.marks: dict[int, Marks] = {}
        self.device: str | None = None
        self.started, self.spent = time.monotonic(), 0.0
        self.earlier_steps = self.steps = 0
        self.clear()

    def restart(self) -> None:
        self.earlier_steps += self.steps
        self.clear()
        self.own_marks().batches.append(self.count_nodes())

    def clear(self) -> None:
        self.steps = 0
        self.stepped: set[int] = set()
        self.by_step = Timeline()
        self.loaders: dict[tuple[int, int | None], Loader] = {}
        self.latest: tuple[int, Loader] | None = None
        # Since the latest update: the loader last drawn from, and how many batches were drawn.
        self.loader: Loader | None = None
        self.batches = 0
        self.by_batch = Timeline()

    def own_marks(self) -> Marks:
        thread = threading.get_ident()
        if thread not in self.marks:
            if len(self.marks) >= _MOST_THREADS:
                self.marks.clear()
            self.marks[thread] = Marks()
        return self.marks[thread]

    def after_update(self, optimizer: Any) -> None:
        # Several optimizers may share a step, which is over when one of them comes round again.
        if self.stepped and id(optimizer) not in self.stepped:
            self.stepped.add(id(optimizer))
            return
        self.stepped = {id(optimizer)}
        self.steps += 1
        self.own_marks().updates.append(self.count_nodes())
        if self.loader:
            self.loader.trains = True
        self.loader, self.batches = None, 0
        if self.by_batch.readings:
            self.by_batch = Timeline()
        if self.steps % self.by_step.stride == 0:
            self.read(self.by_step, self.steps, optimizer)

    def after_batch(self, iterator: dict[str, Any], drawn: int, batch: object) -> None:
        """`iterator` holds the attributes of a DataLoader's iterator."""
        if drawn == 1 or self.latest is None or self.latest[0] != id(iterator):
            self.latest = id(iterator), self.loader_of(iterator)
        loader = self.loader = self.latest[1]
        loader.drawn = drawn
        self.batches += 1
        self.own_marks().batches.append(self.count_nodes())
        tensor = self.torch.Tensor
        with self.torch._C.DisableTorchFunction():
            largest = max(peek.members(batch, tensor, 8), key=tensor.numel, default=None)
            if largest is not None and not tensor.is_nested.__get__(largest):
                loader.shape = tensor.size(largest)
                loader.sizes.append(tensor.numel(largest))
        done = self.batches - 1
        if not loader.trains and done and done % self.by_batch.stride == 0:
            self.read(self.by_batch, done, None)

    def loader_of(self, iterator: dict[str, Any]) -> Loader:
        size = peek.attribute(iterator.get("_index_sampler"), "batch_size", int)
        # A loader that is made anew for each epoch is still the same one.
        key = id(iterator.get("_dataset")), size
        if key not in self.loaders:
            if len(self.loaders) >= _MOST_LOADERS:
                del self.loaders[min(self.loaders, key=lambda key: self.loaders[key].trains)]
            self.loaders[key] = Loader(size, iterator.get("_num_workers"))
        return self.loaders[key]

    def read(self, timeline: Timeline, step: int, optimizer: Any) -> None:
        began = time.monotonic()
        if self.spent < _FREE_SECONDS + _SHARE_OF_RUN * (began - self.started):
            self.device = self.device_of(optimizer) or self.device or self.fullest_gpu()
            devices = {"cpu", self.device or "cpu"}
            timeline.add(step, {device: allocated_bytes(self.torch, device) for device in devices})
            self.spent += time.monotonic() - began

    def device_of(self, optimizer: Any) -> str | None:
        tensor = self.torch.Tensor
        groups = peek.attributes(optimizer).get("param_groups")
        with self.torch._C.DisableTorchFunction():
            first = next(iter(peek.members(groups, tensor, 32)), None)
            device = None if first is None else tensor.device.__get__(first)
        return None if device is None or device.type == "cpu" else f"{device.type}:{device.index or 0}"

    def fullest_gpu(self) -> str | None:
        used = gpu_use(self.torch)
        return f"cuda:{used.index(max(used))}" if any(used) else None


def gpu_use(torch: Any) -> list[int]:
    """What this process's tensors take on each GPU."""
    count = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    return [allocated_bytes(torch, f"cuda:{index}") or 0 for index in range(count)]
