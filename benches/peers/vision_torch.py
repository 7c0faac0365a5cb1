"""A training step of torchvision's nets: plain, channels-last, and under `torch_lite.accelerate`.

The three take turns, so a busy machine slows them alike. Prints a JSON line for each net.
"""

import argparse
import copy
import json
import time
from collections.abc import Callable

import torch
import torch_lite
import torchvision
from torch import Tensor, nn
from torch.nn import functional as F

NETS = [
    "resnet18",
    "resnet50",
    "regnet_y_400mf",
    "vgg11_bn",
    "squeezenet1_1",
    "googlenet",
    "densenet121",
    "mobilenet_v2",
    "mobilenet_v3_small",
    "mnasnet1_0",
    "shufflenet_v2_x1_0",
    "efficientnet_b0",
    "convnext_tiny",
]


def trainer(model: nn.Module, images: Tensor, labels: Tensor) -> Callable[[], float]:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, fused=True)

    def step() -> float:
        optimizer.zero_grad()
        outputs = model(images)
        # GoogLeNet and Inception have auxiliary heads.
        heads = outputs if isinstance(outputs, tuple) else (outputs,)
        loss = torch.stack([F.cross_entropy(logits, labels) for logits in heads]).sum()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def measure(net: str, args: argparse.Namespace) -> dict[str, float]:
    """The quickest step of each way, in milliseconds."""
    options = {"init_weights": False} if net in ("googlenet", "inception_v3") else {}
    model = torchvision.models.get_model(net, **options)
    images, labels = torch.randn(args.batch, 3, args.size, args.size), torch.arange(args.batch)
    last = {"memory_format": torch.channels_last}
    steps = {
        "accelerated": trainer(torch_lite.accelerate(copy.deepcopy(model)), images, labels),
        "channels_last": trainer(copy.deepcopy(model).to(**last), images.to(**last), labels),  # type: ignore[call-overload]
        "plain": trainer(model, images, labels),
    }
    losses = []
    for step in steps.values():
        torch.manual_seed(0)
        losses.append(step())
    torch.testing.assert_close(losses[0], losses[-1], rtol=1e-3, atol=0)

    clock = time.process_time if args.cpu_time else time.perf_counter
    best = dict.fromkeys(steps, float("inf"))
    for _ in range(args.rounds):
        for way, step in steps.items():
            start = clock()
            step()
            best[way] = min(best[way], 1e3 * (clock() - start))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nets", nargs="*", default=NETS, help="any of torchvision's classifiers")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--size", type=int, default=128, help="the pictures' height and width")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    for net in args.nets:
        torch.manual_seed(0)
        print(json.dumps({"net": net, **measure(net, args)}), flush=True)


if __name__ == "__main__":
    main()
