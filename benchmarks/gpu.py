"""Time the losses and `DeepMetric` beside pytorch-metric-learning on a device. It needs no data."""

import argparse
import tempfile
from pathlib import Path

import torch

from marginlearn.deep._devices import choose_device

import deep
from harness import Harness


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="by default, a GPU")
    asked = parser.parse_args().device
    if (device := choose_device(asked)).type == "cpu" and asked == "auto":
        parser.error("torch finds no GPU; to run without one, use make gpu DEVICE=cpu")
    with tempfile.TemporaryDirectory() as scratch:
        harness = Harness(Path(scratch), torch.get_num_threads(), str(device), patience=0.2)
        rows = [*deep.losses(harness, None), *deep.training(harness, None)]
    print("| Task | marginlearn | Peer | Ratio |\n|---|---|---|---|")
    print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n")
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device
    print(f"\nOn {name}, with torch {torch.__version__} and {harness.threads} threads.")


if __name__ == "__main__":
    main()
