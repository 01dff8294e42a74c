"""Measure the peak of each network in tests/oracle/networks.txt, on meta tensors.

Usage: python benches/oracle/networks_table.py > tests/oracle/networks.tsv
"""

from pathlib import Path

import torch
from backbones_table import Meter
from transformers_table import AsOnCuda

NETWORKS = Path(__file__).parents[2] / "tests/oracle/networks.txt"


def peak(script: str) -> int:
    with AsOnCuda() as patches, torch.device("meta"), Meter() as meter:
        for owner in [torch.Tensor, torch.nn.Module]:
            patches.replace(owner, "cuda", lambda it: it)
        exec(script, {"torch": torch, "nn": torch.nn, "F": torch.nn.functional})
    return int(meter.peak)


def main() -> None:
    (_, loop), *networks = [section.split("\n", 1) for section in NETWORKS.read_text().split("\n## ")[1:]]
    print(f"# Simulated on meta tensors by benches/oracle/networks_table.py; torch {torch.__version__}")
    print("network", "peak", sep="\t")
    for name, code in networks:
        print(name, peak(f"{code}\n{loop}"), sep="\t", flush=True)


if __name__ == "__main__":
    main()
