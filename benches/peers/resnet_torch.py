"""ResNet-18 in plain PyTorch, with the weights of `timm/resnet18.a1_in1k` from Hugging Face.

Times one image, and prints one JSON line. With `--compare`, checks the built `resnet` example instead.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from op_torch import median_micros
from safetensors.torch import load_file
from torch.nn import functional as F

SHAPES = [(1, 3, 224, 224), (3, 3, 97, 161), (2, 3, 7, 1)]


def resnet18(weights: dict[str, torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    def unit(x: torch.Tensor, conv: str, norm: str, stride: int = 1) -> torch.Tensor:
        kernel = weights[f"{conv}.weight"]
        x = F.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        names = ["running_mean", "running_var", "weight", "bias"]
        mean, variance, scale, shift = (weights[f"{norm}.{name}"] for name in names)
        return F.batch_norm(x, mean, variance, scale, shift)

    x = F.max_pool2d(unit(x, "conv1", "bn1", 2).relu_(), 3, 2, 1)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = unit(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1).relu_()
        y = unit(y, f"{block}.conv2", f"{block}.bn2")
        y += unit(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = y.relu_()
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def compare(program: str, path: str, weights: dict[str, torch.Tensor]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        images, logits = Path(folder, "images.npy"), Path(folder, "logits.npy")
        for shape in SHAPES:
            x = torch.randn(shape)
            np.save(images, x.numpy())
            subprocess.run([program, path, str(images), str(logits)], check=True)
            ours, theirs = torch.from_numpy(np.load(logits)), resnet18(weights, x)
            torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-3)
            print(f"logits within {(ours - theirs).abs().max():.1e} of PyTorch's", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compare", metavar="PROGRAM")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1.0)
    args = parser.parse_args()
    path = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    # Copied, so that they lie in ordinary memory and not in the file's map.
    weights = {name: tensor.clone() for name, tensor in load_file(path).items()}
    torch.manual_seed(0)
    torch.set_num_threads(args.threads)
    with torch.inference_mode():
        if args.compare:
            return compare(args.compare, path, weights)
        image = torch.randn(SHAPES[0])
        median_micros(lambda: resnet18(weights, image), 0.3)
        micros = median_micros(lambda: resnet18(weights, image), args.seconds)
        print(json.dumps({"median_us": micros, "weights": path}))


if __name__ == "__main__":
    main()
