"""The probe in real CPU PyTorch: what it finds, and that it leaves the job alone."""

import json
import sys
import textwrap
from pathlib import Path
from typing import Any

import pytest

import support
from support import ipython, run

Json = dict[str, Any]
MARKER = "whyoom-probe/1 "
MIB = 1 << 20

# A pass saves 1 MiB of input and twice 4 MiB of hidden values.
MODEL = """\
import gc, sys, weakref, torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 1))
optimizer = torch.optim.Adam(model.parameters())
def batch():
    return torch.rand(4096, 64)
def update():
    optimizer.zero_grad()
    model(batch()).mean().backward()
    optimizer.step()
def fail(*_):
    torch.empty(1 << 25, 1 << 25)
"""
# The allocator then fails by itself, once a leak has used up this much address space.
LIMIT = """\
import mmap, resource
update()
used = int(open("/proc/self/statm").read().split()[0]) * mmap.PAGESIZE
resource.setrlimit(resource.RLIMIT_AS, (used + (1200 << 20), resource.RLIM_INFINITY))
"""
LEAK = "scores = []\nfor _ in range(1000):\n    update()\n    scores.append(model(batch()).mean())\n"
# A CPU build has no observer to attach to, so this stands in for the allocator's side of it.
OBSERVER = """\
observers = []
torch._C._cuda_attach_out_of_memory_observer = observers.append
assert not torch.cuda.is_initialized()
for call, _ in torch.cuda._queued_calls:
    if not call.__module__.startswith("torch"):
        call()
def refuse(*_):
    observers[0](0, 1 << 30, 8 << 30, 1 << 20)
"""


@pytest.fixture(autouse=True)
def _one_thread(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def censuses(printed: str) -> list[Json]:
    found: dict[str, Json] = {}
    for line in printed.splitlines():
        if MARKER in line:
            assert len(line.encode()) < 4096
            keys = json.loads(line.partition(MARKER)[2])
            found.setdefault(keys["id"], {}).update(keys)
    return list(found.values())


class Job:
    def __init__(self, script: str, *launch: str, arguments: tuple[str, ...] = (), **variables: str) -> None:
        Path("train.py").write_text(MODEL + textwrap.dedent(script))
        command = [*(launch or [sys.executable]), "train.py", *arguments]
        done = run("whyoom", "run", "--probe", "--output=json=report.json", "--", *command, **variables)
        self.status, self.stdout, self.stderr = done.returncode, done.stdout, done.stderr
        self.incidents: list[Json] = json.loads(Path("report.json").read_bytes())["incidents"]
        self.censuses = censuses(done.stderr)

    def holders(self, census: int = -1) -> dict[tuple[str, str], Json]:
        assert self.censuses, self.stderr
        return {(it.get("name", ""), it["kind"]): it for it in self.censuses[census]["holders"]}


def test_a_leak_that_truly_exhausts_memory_is_named() -> None:
    job = Job(LIMIT + LEAK)
    (incident,) = job.incidents
    largest = next(holder for holder in incident["holders"] if holder["kind"] != "unknown")
    assert (largest["name"], largest["kind"]) == ("scores[*]", "graph")
    assert (incident["causes"][0]["id"], incident["causes"][0]["confidence"]) == ("retained-graph", "high")
    assert incident["trend"]["kind"] == "growth"
    report = job.stderr.rpartition("DefaultCPUAllocator")[2]
    assert "scores[*]: graphs of earlier steps" in report
    assert MARKER not in report


def test_each_storage_counts_once_for_the_right_holder() -> None:
    job = Job("""
        class Meter:
            __slots__ = ("total",)
        class Registry:
            seen = {}
        class Node:
            def __init__(self):
                self.me, self.payload = self, torch.zeros(8 << 20)
        def recorder():
            trail = []
            return lambda value: trail.append({"row": value})
        gc.disable()
        meter, note = Meter(), recorder()
        meter.total = 0
        for step in range(6):
            update()
            meter.total = meter.total + model(batch()).mean()
            note(torch.zeros(2, 1 << 18)[0])
            Registry.seen[f"a private prompt {step}"] = torch.zeros(1 << 18)
            Node()
        aliases = [model[0].weight.detach(), model[2].weight.data[:5]]
        update()
        model[3].register_forward_pre_hook(fail)
        update()
    """)
    held = {key: (it["bytes"] // MIB, it.get("count")) for key, it in job.holders().items()}
    assert held["meter.total", "graph"][0] == 6 * 9
    assert job.holders()["meter.total", "graph"]["passes"] == 5  # a lower bound
    assert held["trail[*]['row']", "tensors"] == (12, 6)
    assert held["Registry.seen[*]", "tensors"] == (6, 6)
    assert held["uncollected Node.payload", "tensors"] == (6 * 32, 6)
    assert held["", "activations"] == (9, 3)
    assert not any(name.startswith("aliases") for name, _ in held)
    weights = job.holders()["model", "weights"]["bytes"]
    assert weights == 4 * (65 * 256 + 257 * 256 + 257)
    assert job.holders()["optimizer", "optimizer_state"]["bytes"] == 2 * weights + 6 * 4
    assert "private" not in job.stderr.partition("Traceback")[0]
    assert job.censuses[0]["steps"] == 7
    module = job.incidents[0]["module"]
    assert (module["name"], module["class"], module["layer"], module["layers"]) == ("3", "ReLU", 4, 5)
    assert module["inputs"] == [{"shape": [4096, 256], "dtype": "float32"}]


def test_a_carried_state_is_blamed_and_not_the_loss_that_follows_from_it() -> None:
    job = Job("""
        def train():
            hidden = torch.zeros(4096, 1)
            for step in range(9):
                hidden = model(batch() + hidden)
                loss = hidden.mean()
                if step == 8:
                    loss.register_hook(fail)
                torch.autograd.grad(loss, [model[4].bias], retain_graph=True)
                optimizer.step()
        train()
    """)
    assert [name for name, kind in job.holders() if kind == "graph"] == ["hidden"]


def test_a_loop_without_optimizer_or_loader_is_told_from_one_pass() -> None:
    script = "del optimizer\nmodel.eval()\nkept = [model(batch()).mean() for _ in range({})]\nfail()"
    assert Job(script.format(5)).holders()["kept[*]", "graph"]["passes"] == 5
    assert not any(kind == "graph" for _, kind in Job(script.format(1)).holders())


def test_none_of_the_jobs_code_runs_and_nothing_is_kept() -> None:
    job = Job("""
        import traceback
        from torch.utils.checkpoint import checkpoint
        armed = False
        def trap(*_, **__):
            if armed:
                print("ran", traceback.format_stack()[-2])
            raise AttributeError
        class Hostile(dict):
            __class__ = __dict__ = value = property(trap)
            __getattr__ = __iter__ = __len__ = __repr__ = __eq__ = __bool__ = items = values = trap
        class Watched(torch.Tensor):
            @classmethod
            def __torch_function__(cls, *arguments, **keywords):
                if armed:
                    print("ran", arguments[0])
                return super().__torch_function__(*arguments, **keywords)
        def noisy(value):
            if armed:
                print("ran a hook")
            return value
        hostile = Hostile(inside=torch.zeros(1 << 20))
        watched = torch.zeros(1 << 20).as_subclass(Watched)
        odd = [torch.eye(9).to_sparse(), torch.empty(1 << 40, device="meta")]
        recomputed = checkpoint(lambda x: model(noisy(x)), batch(), use_reentrant=False)
        with torch.autograd.graph.saved_tensors_hooks(lambda it: it, noisy):
            offloaded = model(batch())
        gc.disable()
        def work():
            global armed
            big = torch.zeros(9)
            weakref.finalize(big, print, "freed")
            try:
                armed = True
                fail()
            except RuntimeError:
                traceback.format_exc()
            armed = False
            del big
            print("after", gc.isenabled())
        work()
    """)
    assert job.stdout == "freed\nafter False\n"
    assert job.holders()["hostile['inside']", "tensors"]["bytes"] == 4 * MIB
    assert job.holders()["watched", "tensors"]["bytes"] == 4 * MIB


def test_neither_values_nor_secrets_are_printed() -> None:
    arguments = (
        "--batch-size",
        "8",
        "--hub-token",
        "hunter2",
        "db.password=hunter2",
        "a" * 40,
        "u:hunter2@db",
    )
    job = Job("value = torch.full((9,), 987654.0)\nfail()", arguments=arguments, WANDB_NAME="hunter2")
    assert job.censuses[0]["arguments"] == [
        *("train.py", "--batch-size", "8", "--hub-token", "***", "db.password=***", "***", "***")
    ]
    assert "hunter2" not in job.stderr
    assert "987654" not in job.stderr


def test_a_census_that_runs_out_of_time_says_so() -> None:
    job = Job("""
        import itertools, time
        ticks = itertools.count(time.monotonic(), 0.01)
        chain = torch.zeros(1, requires_grad=True)
        for _ in range(5000):
            chain = chain.sin()
        time.monotonic = lambda: next(ticks)
        fail()
    """)
    assert job.censuses[0]["complete"] is False
    assert sum(it.get("count", 0) for it in job.holders().values()) < 200


def test_a_storm_of_caught_errors_gets_a_few_and_the_fatal_one_its_own() -> None:
    job = Job("""
        import logging
        for _ in range(50):
            update()
            try:
                fail()
            except RuntimeError:
                logging.exception("skipping a batch")
        fail()
    """)
    assert [census["steps"] for census in job.censuses] == [1, 2, 3, 50]


def test_errors_that_look_alike_each_get_their_own_census() -> None:
    job = Job("""
        import traceback
        kept = []
        for _ in range(3):
            kept.append(torch.zeros(9))
            try:
                fail()
            except RuntimeError:
                traceback.format_exc(), traceback.format_exc()
    """)
    assert [job.holders(at)["kept[*]", "tensors"]["count"] for at in range(len(job.censuses))] == [1, 2, 3]


def test_the_observer_sees_an_error_that_is_caught_in_silence() -> None:
    job = Job(f"{OBSERVER}model[2].register_forward_pre_hook(refuse)\nfor _ in range(20):\n    update()")
    assert (job.status, len(job.censuses)) == (0, 3)
    assert (job.censuses[0]["step"]["grad"], job.censuses[0]["step"]["training"]) == (True, True)
    (incident,) = job.incidents
    assert (incident["outcome"], incident["events"][0]["tried"]) == ("survived", 1 << 30)


def test_the_observer_finds_the_loop_from_the_thread_of_a_backward_pass() -> None:
    # On a GPU the engine calls it in a thread that has no Python frames.
    script = """
        import _thread, time
        def in_engine(_):
            _thread.start_new_thread(observers[0], (0, 1 << 30, 8 << 30, 1 << 20))
            while not sys.modules["_whyoom_probe"].start(prints=True).probe.awaited:
                time.sleep(0.01)
        loss = model(batch()).mean()
        loss.register_hook(in_engine)
        loss.backward()
    """
    job = Job(OBSERVER + textwrap.dedent(script))
    assert job.censuses[0]["step"]["pass"] == "backward"


def test_each_rank_under_torchrun_takes_its_own_census() -> None:
    job = Job(
        """
        import signal
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        torch.distributed.init_process_group("gloo")
        kept = torch.zeros((1 + torch.distributed.get_rank()) << 20)
        fail()
        """,
        *("torchrun", "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"),
    )
    sizes = {it["rank"]: job.holders(at)["kept", "tensors"]["bytes"] for at, it in enumerate(job.censuses)}
    assert (len(job.censuses), sizes) == (2, {0: 4 * MIB, 1: 8 * MIB})
    (incident,) = job.incidents
    rank = incident["events"][incident["primary_event"]]["rank"]
    assert [it["bytes"] for it in incident["holders"] if it["name"] == "kept"] == [sizes[rank]]


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_loaders_worker_is_measured_and_not_its_parent(start: str) -> None:
    job = Job(f"""
        class Cached(torch.utils.data.Dataset):
            def __init__(self):
                self.cache = []
            def __len__(self):
                return 6
            def __getitem__(self, index):
                self.cache.append(torch.zeros(1 << 18))
                return fail() if index == 5 else index
        if __name__ == "__main__":
            list(DataLoader(Cached(), num_workers=1, multiprocessing_context="{start}"))
    """)
    assert len(job.censuses) == 1
    assert [it["count"] for it in job.incidents[0]["holders"] if ".cache[*]" in (it["name"] or "")] == [6]


def test_a_healthy_job_prints_and_computes_the_same() -> None:
    job = Job("""
        import logging, pickle, random, traceback, warnings
        logging.disable(logging.WARNING)  # torch.compile logs one with the time
        warnings.simplefilter("default")
        random.seed(0)
        data = TensorDataset(torch.rand(64, 64), torch.rand(64, 1))
        def step(inputs, targets):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(inputs), targets).backward()
            optimizer.step()
        for workers, work in [(0, step), (2, step), (0, torch.compile(step, backend="eager"))]:
            for inputs, targets in DataLoader(data, batch_size=8, shuffle=True, num_workers=workers):
                work(inputs, targets)
        print(model[0].weight.sum().item(), torch.rand(1), random.random(), sys.path)
        print(b"whyoom" in pickle.dumps((model, optimizer)), dict(torch._dynamo.utils.counters["stats"]))
        try:
            next(iter(DataLoader([1], collate_fn=lambda _: 1 / 0)))
        except ZeroDivisionError:
            traceback.print_exc()
        raise KeyError("label")
    """)
    plain = run(sys.executable, "train.py")
    assert "KeyError: 'label'" in plain.stderr
    assert (job.status, job.stdout, job.stderr) == (plain.returncode, plain.stdout, plain.stderr)


def test_it_imports_no_torch_and_the_sites_own_start_up_still_runs() -> None:
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("print('the site')\nown = True\n")
    script = "import sys, sitecustomize; print(sitecustomize.own, {'torch', 'json'} & set(sys.modules))"
    done = run("whyoom", "run", "--probe", "--", sys.executable, "-c", script, PYTHONPATH="site")
    assert (done.stdout, done.stderr) == ("the site\nTrue set()\n", "")


@pytest.mark.parametrize("launch", [(), ("whyoom", "run", "--probe", "--")], ids=["alone", "under run"])
def test_install_starts_one_probe(launch: tuple[str, ...]) -> None:
    Path("train.py").write_text(f"import whyoom\nwhyoom.install()\n{MODEL}{LIMIT}{LEAK}")
    done = run(*launch, sys.executable, "train.py")
    assert len(censuses(done.stderr)) == 1
    assert "`scores[*]` holds" in done.stderr


def test_ipython_names_a_cells_result_and_prints_no_lines() -> None:
    cells = ("%load_ext whyoom", MODEL, "torch.zeros(1 << 26)", "1", "2", "3", "fail()", "%whyoom")
    *_, failed, again = ipython(*cells)
    assert "Out[3]: 1 tensor" in failed
    assert MARKER not in failed
    assert failed.endswith(again)


def test_ipython_measures_an_error_from_before_it_was_loaded() -> None:
    cells = (f"{MODEL}kept = torch.zeros(1 << 26)", "fail()", "%load_ext whyoom", "%whyoom")
    assert "kept: 1 tensor" in ipython(*cells)[-1]


def test_pytest_names_a_tests_variable() -> None:
    tests = f"{MODEL}def test_one():\n    big = torch.zeros(1 << 26)\n    fail()\n"
    done = support.pytest(tests, "--whyoom")
    assert "big: 1 tensor" in done.stdout
    assert MARKER not in done.stdout + done.stderr
