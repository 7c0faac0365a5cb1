"""Tuned PyTorch's step time on one of the nets in `../nets.json`.

Weights and inputs are channels-last from the start, the optimizer is fused, ReLU works in place
and subnormals are flushed.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import protocol
import torch
import torch.nn.functional as F
from torch import nn


def make_layer(width: int, op: str, **options: Any) -> nn.Module:
    """The layer for an entry of `layers`, given the size of its input's dimension 1."""
    match op:
        case "conv":
            return nn.Conv2d(width, options.pop("out"), options.pop("kernel"), **options)
        case "pool":
            return nn.MaxPool2d(options.pop("kernel"), **options)
        case "linear":
            return nn.Linear(width, options["out"])
        case "relu":
            return nn.ReLU(inplace=True)
        case "tanh":
            return nn.Tanh()
        case "flatten":
            return nn.Flatten()
    raise ValueError(f"unknown op {op}")


def build(net: dict[str, Any]) -> tuple[nn.Sequential, int]:
    """The model and its number of classes."""
    model, sample = nn.Sequential(), torch.zeros(1, *net["input"])
    for entry in net["layers"]:
        layer = make_layer(sample.shape[1], **entry)
        model.append(layer)
        sample = layer(sample)
    return model, sample.shape[1]


def main() -> None:
    listed = json.loads((Path(__file__).parents[1] / "nets.json").read_text())
    nets = {net["name"]: net for net in listed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--net", dest="workload", choices=nets, required=True)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1.0)
    args = parser.parse_args()
    torch.set_flush_denormal(True)
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)

    net = nets[args.workload]
    model, classes = build(net)
    inputs = [torch.rand(net["batch"], *net["input"]) for _ in range(protocol.BATCHES)]
    labels = [torch.randint(classes, (net["batch"],)) for _ in inputs]
    if inputs[0].ndim == 4:
        model.to(memory_format=torch.channels_last)
        inputs = [x.to(memory_format=torch.channels_last) for x in inputs]
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, fused=True)

    def step(index: int) -> float:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(inputs[index]), labels[index])
        loss.backward()
        optimizer.step()
        return loss.item()

    parameters = sum(p.numel() for p in model.parameters())
    protocol.report("torch-tuned", torch.__version__, args, step, parameters=parameters)


if __name__ == "__main__":
    main()
