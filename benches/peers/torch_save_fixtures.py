"""Writes the `torch.save` files that tl-tensor's tests read, and their tensors as safetensors."""

import argparse
import os
import zipfile
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

FOLDER = Path(__file__).parents[2] / "crates/tl-tensor/tests/fixtures/torch-save"


class Hostile:
    """Unpickling this would make a folder."""

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return os.mkdir, ("executed",)


def model() -> nn.Module:
    """Has channels-last weights, a tied weight and buffers."""
    tokens, head = nn.Embedding(3, 2), nn.Linear(2, 3, bias=False)
    head.weight = tokens.weight
    conv = nn.Conv2d(2, 2, 2)
    conv.weight = nn.Parameter(conv.weight.contiguous(memory_format=torch.channels_last))
    return nn.ModuleDict({"conv": conv, "norm": nn.BatchNorm1d(2), "tokens": tokens, "head": head})


def extras() -> dict[str, torch.Tensor]:
    """Other dtypes, and views."""
    grid = torch.arange(-5.0, 7.0).view(3, 4)
    dtypes = ["float16", "bfloat16", "float64", "int8", "int16", "int32", "bool"]
    return {name: grid[0].to(getattr(torch, name)) for name in dtypes} | {
        "uint16": grid[2].to(torch.uint16),
        "part": grid.t()[1:, ::2],
        "expanded": grid[1].expand(2, 4),
        "empty": torch.zeros(0, 2),
    }


def main() -> None:
    torch.manual_seed(0)
    FOLDER.mkdir(exist_ok=True)
    net = model()
    state = net.state_dict()
    settings = {"epoch": 3, "args": argparse.Namespace(lr=0.1), "hook": Hostile()}
    nested = {"model": state, "extras": [extras()], **settings}
    torch.save(state, FOLDER / "plain.pt")
    torch.save(net, FOLDER / "module.pt")
    torch.save(nested, FOLDER / "nested.pt")
    torch.save(nested, FOLDER / "legacy.pt", _use_new_zipfile_serialization=False)
    flat = {f"model.{name}": tensor for name, tensor in state.items()}
    flat |= {f"extras.0.{name}": tensor for name, tensor in extras().items()}
    dense = {name: tensor.contiguous().clone() for name, tensor in flat.items()}
    save_file(dense, FOLDER / "expected.safetensors")

    torch.save({"w": torch.ones(1).expand(2**15, 2**15)}, FOLDER / "expanded.pt")
    torch.save({"w": torch.eye(2).to_sparse()}, FOLDER / "sparse.pt")
    # PyTorch no longer has a public way to write TorchScript. This entry is what marks its archives.
    with zipfile.ZipFile(FOLDER / "script.pt", "w") as archive:
        archive.writestr("archive/constants.pkl", b"\x80\x02).")
    with zipfile.ZipFile(FOLDER / "inflating.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data.pkl", b"N" * 2**21)


if __name__ == "__main__":
    main()
