"""Peak resident memory early and late in a long run of `torch_lite.accelerate`, as one JSON line."""

import json
import resource
import sys

import torch
import torch_lite
from models import Lenet
from torch.nn import functional as F

STEPS = 10_000


def peak_mb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def main() -> None:
    model = torch_lite.accelerate(Lenet())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    peaks = []
    for _ in range(10):
        for _ in range(STEPS // 10):
            optimizer.zero_grad()
            F.cross_entropy(model(torch.rand(64, 1, 28, 28)), torch.randint(10, (64,))).backward()
            optimizer.step()
        peaks.append(peak_mb())
    print(json.dumps({"steps": STEPS, "early_mb": peaks[0], "late_mb": peaks[-1]}))


if __name__ == "__main__":
    main()
