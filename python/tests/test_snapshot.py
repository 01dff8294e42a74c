"""Snapshots as Python itself pickles them, held against the allocator that made them."""

import collections
import importlib.util
import os
import pickle
import pickletools
import random
import sys
from pathlib import Path
from typing import Any

import pytest

import whyoom

FIXTURES = Path(__file__).parents[2] / "fixtures" / "snapshots"
MIB = 1 << 20


def load_composer() -> Any:  # noqa: ANN401 (a module outside the package)
    spec = importlib.util.spec_from_file_location("compose", FIXTURES / "compose.py")
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules["compose"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


compose = load_composer()


def churn(gpu: Any, chance: random.Random, rounds: int, frees: float) -> None:  # noqa: ANN401
    for _ in range(rounds):
        if gpu.live() and chance.random() < frees:
            gpu.free(chance.choice(gpu.live()))
        else:
            size = chance.randint(1, chance.choice([MIB, 9 * MIB, 300 * MIB]))
            gpu.allocate(size, compose.stack(f"/job/main.py:{chance.randint(1, 8)} work"))


@pytest.mark.parametrize("seed", range(24))
def test_the_replay_finds_the_device_as_it_was_at_the_failure(seed: int) -> None:
    chance, gpu = random.Random(seed), compose.Device(4096 * MIB)
    with pytest.raises(compose.OutOfMemoryError):
        churn(gpu, chance, 100_000, frees=0.4)
    reserved, lines = gpu.reserved(), collections.Counter[int]()
    for block in gpu.live():
        lines[block.frames[-1]["line"]] += block.requested
    # The job goes on, and takes and returns segments.
    gpu.free(*chance.sample(gpu.live(), len(gpu.live()) * 3 // 4))
    churn(gpu, chance, 200, frees=0.6)

    data = pickle.dumps(gpu.snapshot(), protocol=2 + seed % 4)
    (found,) = whyoom.analyze(pickletools.optimize(data) if seed % 3 == 0 else data).data["snapshots"]
    assert (found["reserved"], found["allocated"]) == (gpu.reserved(), sum(it.size for it in gpu.live()))
    assert (found["failure"]["reserved"], found["failure"]["allocated"]) == (reserved, lines.total())
    assert {holder["line"]: holder["bytes"] for holder in found["holders"]} == lines


def test_a_trace_that_lost_its_start_keeps_the_true_totals() -> None:
    gpu = compose.Device(7936 * MIB)
    with pytest.raises(compose.OutOfMemoryError):
        compose.train(gpu, 50, 60 * MIB, keeps_graph=True)
    whole = whyoom.analyze(pickle.dumps(gpu.snapshot())).data
    del gpu.trace[: len(gpu.trace) // 3]
    wrapped = whyoom.analyze(pickle.dumps(gpu.snapshot())).data
    assert wrapped["snapshots"][0]["holders"] == whole["snapshots"][0]["holders"]
    assert wrapped["risks"][0]["id"] == "retained-graph"


def test_a_failure_that_the_job_survived_is_no_risk() -> None:
    gpu = compose.Device(7936 * MIB)
    with pytest.raises(compose.OutOfMemoryError):
        gpu.allocate(9000 * MIB, compose.forward(["/job/train.py:32 train"])[0])
    compose.train(gpu, 6, 40 * MIB)
    report = whyoom.analyze(pickle.dumps(gpu.snapshot())).data
    assert (report["snapshots"][0]["failure"]["survived"], report["risks"]) == (True, [])


def test_a_model_that_training_unrolls_is_no_leak() -> None:
    gpu = compose.Device(7936 * MIB)
    for _ in range(12):
        gpu.allocate(12 * MIB, compose.stack("/job/train.py:31 train"))
        for frames in compose.forward(["/job/train.py:32 train"]):
            gpu.allocate(20 * MIB, frames)
    assert whyoom.analyze(pickle.dumps(gpu.snapshot())).data["risks"] == []


def test_a_pipeline_with_several_steps_in_flight_is_no_leak() -> None:
    gpu, passes = compose.Device(7936 * MIB), compose.forward(["/job/train.py:32 train"])
    in_flight = []
    for _ in range(20):
        in_flight.append([gpu.allocate(40 * MIB, frames) for frames in passes])
        if len(in_flight) == 6:
            gpu.free(gpu.allocate(40 * MIB, compose.BACKWARD), *in_flight.pop(0))
    report = whyoom.analyze(pickle.dumps(gpu.snapshot())).data
    assert "graph" not in [holder["kind"] for holder in report["snapshots"][0]["holders"]]
    assert report["risks"] == []


def test_snapshots_are_named_alone_or_beside_the_log() -> None:
    path, log = FIXTURES / "kept_graphs.pickle", (FIXTURES / "kept_graphs.txt").read_text()
    assert whyoom.analyze(log).cause is None
    assert whyoom.analyze(log, files=path).cause == "retained-graph"
    alone = whyoom.analyze(files=[path, FIXTURES / "steady_training.pickle"])
    assert (len(alone.data["snapshots"]), alone.failed) == (2, False)


def test_a_pickle_of_objects_is_refused_and_never_run() -> None:
    class Payload:
        def __reduce__(self) -> tuple[Any, ...]:
            return os.mkdir, ("ran",)

    with pytest.raises(whyoom.WhyoomError, match="never unpickles"):
        whyoom.analyze(pickle.dumps({"segments": [Payload()]}))
    assert not Path("ran").exists()
