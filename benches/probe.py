"""What the probe costs a healthy job, and how long a census takes. Needs PyTorch.

python benches/probe.py
"""

import statistics
import sys
import time
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
from whyoom import _probe

ROUNDS = 60
HOOKS = sys.modules["torch.optim.optimizer"]._global_optimizer_post_hooks
ITERATOR = torch.utils.data.dataloader._BaseDataLoaderIter


def seconds_a_step(model: nn.Module, optimizer: torch.optim.Optimizer, loader: DataLoader) -> float:
    began = time.thread_time()
    for inputs, targets in loader:
        optimizer.zero_grad()
        nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
    return (time.thread_time() - began) / len(loader)


def compare(name: str, width: int, batch: int, steps: int) -> None:
    """Runs with and without the hooks in turns, so that the machine's moods strike both alike."""
    model = nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(width, width), nn.Tanh())))
    data = TensorDataset(torch.rand(batch * steps, width), torch.rand(batch * steps, width))
    job = model, torch.optim.SGD(model.parameters(), lr=0.01), DataLoader(data, batch_size=batch)
    hooks, counter = dict(HOOKS), vars(ITERATOR)["_num_yielded"]
    pairs = []
    for _ in range(ROUNDS):
        HOOKS.clear()
        del ITERATOR._num_yielded
        plain = seconds_a_step(*job)
        HOOKS.update(hooks)
        ITERATOR._num_yielded = counter
        pairs.append((plain, seconds_a_step(*job)))
    step = statistics.median(plain for plain, _ in pairs)
    added = statistics.median(probed - plain for plain, probed in pairs)
    print(f"{name}: {step * 1e3:.2f} ms a step; the probe adds {added * 1e6:.0f} µs, or {added / step:.2%}")


def census(session: _probe.Session, graphs: int) -> None:
    model = nn.Sequential(*(layer for _ in range(20) for layer in (nn.Linear(8, 8), nn.Tanh()))).eval()
    kept = [model(torch.rand(4, 8)).sum() for _ in range(graphs)]
    try:
        torch.empty(1 << 25, 1 << 25)
    except RuntimeError as error:
        session.restart()
        began = time.monotonic()
        ending = "complete" if '"complete":true' in session.lines_for(error) else "cut short"
        print(f"census of {len(kept):,} kept graphs of 40 layers: {time.monotonic() - began:.2f} s, {ending}")


def main() -> None:
    torch.set_num_threads(1)
    session = _probe.start(prints=False)
    compare("a step with next to no arithmetic", width=4, batch=2, steps=200)
    compare("a small model", width=512, batch=128, steps=20)
    for graphs in (10, 500, 10_000):
        census(session, graphs)


if __name__ == "__main__":
    main()
