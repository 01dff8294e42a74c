"""`--fix` with real PyTorch: the patched job finishes on a simulated card, and computes what it did."""

import json
import re
import sys
import textwrap
from pathlib import Path

import pytest

from support import run

CARD = Path(__file__).with_name("simulated_card.py")
SIMULATED = f'exec "{sys.executable}" "{CARD}" --card t4 --figures figures.json "$@"'

NETWORK = """\
import argparse
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

class Pictures(Dataset):
    def __len__(self):
        return 1024
    def __getitem__(self, index):
        return torch.randn(3, 256, 256), index % 10

def block(before, after):
    return nn.Sequential(nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU())

model = nn.Sequential(
    block(3, 64), block(64, 64), nn.MaxPool2d(2), block(64, 128), block(128, 128),
    nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10),
).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=8)
args = parser.parse_args()
"""
TRAINING = """\
train_loader = DataLoader(Pictures(), batch_size=args.batch_size)
scores = 0
for images, labels in train_loader:
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(images.cuda()), labels.cuda())
    loss.backward()
    optimizer.step()
"""
# Each job, with the batch that its script asks for.
JOBS = {
    "batch": (TRAINING, 512),
    "evaluation batch": (
        TRAINING
        + "val_loader = DataLoader(Pictures(), batch_size=1024)\nmodel.eval()\nwith torch.no_grad():\n"
        "    for images, labels in val_loader:\n        scores += model(images.cuda()).sum().item()\n",
        64,
    ),
    "kept graph": (TRAINING + "    scores += model(images.cuda()).mean()\n", 16),
    "evaluation with autograd": (
        "model.eval()\nval_loader = DataLoader(Pictures(), batch_size=args.batch_size)\nfound = []\n"
        "for images, labels in val_loader:\n    found.append(model(images.cuda()))\n"
        "print(torch.cat(found).shape)\n",
        16,
    ),
}


@pytest.fixture(autouse=True)
def _one_thread(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.mark.parametrize("job", JOBS)
def test_one_fix_makes_the_next_run_finish(job: str) -> None:
    code, batch = JOBS[job]
    Path("train.py").write_text(NETWORK + code)
    Path("run.sh").write_text(f"#!/bin/bash\npython train.py --batch-size {batch}\n")
    start = ("bash", "-c", f"python() {{ {SIMULATED}; }}; source run.sh")
    crashed = run(*start)
    assert "CUDA out of memory" in crashed.stderr, crashed.stderr
    Path("crash.log").write_text(crashed.stderr)

    fixed = run("whyoom", "crash.log", "--source", ".", "--fix")
    assert "whyoom: edited" in fixed.stderr, fixed.stdout + fixed.stderr
    again = run(*start)
    assert again.returncode == 0, fixed.stderr + again.stderr
    if "batch" in job:
        card = json.loads(Path("figures.json").read_text())["cards"][0]
        assert card["peak"] > 0.4 * card["usable"], fixed.stderr


SMALL = """\
import math
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
device = "cuda" if torch.cuda.is_available() else "cpu"
data = TensorDataset(torch.randn(72, 6, 8), torch.randn(72, 6, 8))
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8)).to(device)
optimizer = torch.optim.Adam(model.parameters())
train_loader = DataLoader(data, batch_size=24)
val_loader = DataLoader(data, batch_size=36)
result = 0
"""
STEP = """\
for x, y in train_loader:
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(x.to(device)), y.to(device))
    loss.backward()
    optimizer.step()
"""
EVALUATION = """\
model.eval()
outputs, targets = [], []
for x, y in val_loader:
    output = model(
        x.to(device)
    )
    outputs.append(output)
    targets.append(y.to(device))
result = (torch.cat(outputs) - torch.cat(targets)).abs().mean()
"""
ATTENTION = """\
class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads, self.qkv = 2, nn.Linear(8, 24)
        self.drop = nn.Dropout(0.0)
    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, 4)).permute(2, 0, 3, 1, 4)
        scores = torch.matmul(q, k.transpose(-2, -1)) / math.sqrt(3 + 4)
        weights = torch.softmax(scores, dim=-1)
        weights = self.drop(weights)
        return (weights @ v).transpose(1, 2).flatten(2)
model = Attention().to(device)
optimizer = torch.optim.Adam(model.parameters())
"""
PRINT = "print(f'{float(result):.9f}', [f'{float(p.sum()):.9f}' for p in model.parameters()])\n"
# Each kind of edit that keeps the result or the effective batch, with code that needs it.
EDITS = {
    "evaluation batch": ('"eval_batch = 5"', EVALUATION),
    "accumulation": ('"batch = 8", "accumulation = 3"', STEP),
    "accumulation, clearing last": (
        '"batch = 12", "accumulation = 2"',
        "for epoch in range(2):\n"
        + textwrap.indent(STEP.replace("    optimizer.zero_grad()\n", ""), "    ").replace(
            "optimizer.step()\n",
            "nn.utils.clip_grad_norm_(model.parameters(), 0.1)\n"
            "        optimizer.step()\n        model.zero_grad()\n",
        ),
    ),
    "accumulation, drawing batches": (
        '"batch = 8", "accumulation = 3"',
        "batches = iter(train_loader)\n"
        + STEP.replace("for x, y in train_loader:", "for step in range(3):\n    x, y = next(batches)"),
    ),
    "summed loss": (
        '"code.keeps_loss_after_backward"',
        STEP + "    result += loss\nresult = result.item()\n",
    ),
    "listed loss": (
        '"code.keeps_loss_after_backward"',
        "losses = []\n" + STEP + "    losses.append(loss)\nresult = torch.stack(losses).mean()\n",
    ),
    "summed metric": (
        '"code.keeps_unvisited_graph"',
        STEP + "    result += model(x.to(device)).mean() * 2\n",
    ),
    "running mean": (
        '"code.carries_state"',
        STEP + "    result = 0.9 * result + 0.1 * model(x.to(device)).mean()\n",
    ),
    "no_grad": ('"code.eval_without_no_grad"', EVALUATION),
    "collected outputs": (
        '"code.collects_predictions"',
        "with torch.no_grad():\n" + textwrap.indent(EVALUATION, "    "),
    ),
    "map_location": (
        '"code.load_without_map_location"',
        "torch.save(model.state_dict(), 'last.pt')\nmodel.load_state_dict(torch.load('last.pt'))\n" + STEP,
    ),
    "whole set": (
        '"eval_batch = 5"',
        STEP + "X_test = torch.randn(33, 8)\nmodel.eval()\nwith torch.no_grad():\n"
        "    output = model(X_test.to(device))\nresult = output.softmax(1).std()\n",
    ),
    "fused attention, softmax inline": (
        '"attention = sdpa"',
        re.sub(r" +weights = .*\n", "", ATTENTION).replace("(weights", "(scores.softmax(-1)") + STEP,
    ),
    "fused attention": ('"attention = sdpa"', ATTENTION + STEP),
}
RULE = """\
format = 1
id = "wanted"
title = "this edit is wanted"
verdict = "fix"
risk = [{{ when = "code.present", confidence = "high", weight = 100, say = "there is code" }}]
fix = [{{ say = "Edit it", edit = [{}] }}]
"""


@pytest.mark.parametrize("kind", EDITS)
def test_an_edit_leaves_the_result_as_it_was(kind: str) -> None:
    edit, code = EDITS[kind]
    Path("train.py").write_text(SMALL + code + PRINT)
    Path("wanted.toml").write_text(RULE.format(edit))
    Path("healthy.log").write_text("done\n")
    before = run(sys.executable, "train.py")
    assert before.returncode == 0, before.stderr

    fixed = run("whyoom", "--rules", "wanted.toml", "--source", "train.py", "--fix", "healthy.log")
    assert "whyoom: edited" in fixed.stderr, fixed.stdout + fixed.stderr
    assert "by hand" not in fixed.stderr
    assert run(sys.executable, "train.py").stdout == before.stdout
    # The processor has one device, so only a card shows whether two tensors were left on different ones.
    if ".cpu()" in Path("train.py").read_text():
        on_card = run(sys.executable, str(CARD), "train.py")
        assert on_card.returncode == 0, on_card.stderr
