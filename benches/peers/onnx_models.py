"""Writes whole models with ONNX Runtime's outputs, laid out as ONNX's node tests are.

    python benches/peers/onnx_models.py FOLDER [PREFIX ...] [--workloads FOLDER] [--silero FOLDER]
    ONNX_MODELS=FOLDER cargo test -p tl-onnx --test onnx recorded_models -- --ignored

A model that is in FOLDER already is kept. With prefixes, only models named so are written.
Those in crates/tl-onnx/tests/fixtures are written the same way.
"""

import argparse
import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from skl2onnx import to_onnx
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn
from torchvision import models

Feed = dict[str, Any]
IMAGES = (2, 3, 64, 64)


class Segmenter(nn.Module):
    """LR-ASPP, which resizes twice, without its dictionary of outputs."""

    def __init__(self) -> None:
        super().__init__()
        self.net = models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)

    def forward(self, x: Tensor) -> Any:
        return self.net(x)["out"]


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(3, 4, num_layers=2, bidirectional=True, batch_first=True)
        self.gru = nn.GRU(8, 5, batch_first=True)

    def forward(self, x: Tensor) -> Any:
        return self.gru(self.lstm(x)[0])[0]


def generator() -> nn.Module:
    return nn.Sequential(
        *(nn.ReflectionPad2d(1), nn.Conv2d(3, 8, 3, 2), nn.InstanceNorm2d(8, affine=True)),
        *(nn.PReLU(8), nn.ConvTranspose2d(8, 16, 3, 2, 1, 1), nn.GroupNorm(4, 16), nn.Mish()),
        *(nn.PixelShuffle(2), nn.AvgPool2d(3, 2, 1, ceil_mode=True), nn.Upsample(scale_factor=2)),
        *(nn.GELU("tanh"), nn.Upsample(size=(9, 7), mode="bicubic", align_corners=True)),
    )


def encoder() -> nn.Module:
    return nn.Sequential(nn.TransformerEncoderLayer(8, 2, 12, activation="gelu", batch_first=True))


def convnext() -> Any:
    stage = models.convnext.CNBlockConfig
    return models.ConvNeXt([stage(16, 32, 1), stage(32, None, 2)], layer_scale=0.5)


NETS: dict[str, tuple[Callable[[], Any], tuple[int, ...]]] = {
    "squeezenet": (models.squeezenet1_1, IMAGES),
    "mobilenet_v3": (models.mobilenet_v3_small, IMAGES),
    "shufflenet": (models.shufflenet_v2_x0_5, IMAGES),
    "densenet": (partial(models.DenseNet, 8, (2, 2), 16), IMAGES),
    "resnext": (
        partial(models.ResNet, models.resnet.Bottleneck, [1] * 4, groups=8, width_per_group=4),
        IMAGES,
    ),
    "convnext": (convnext, IMAGES),
    "vit": (partial(models.VisionTransformer, 64, 16, 2, 2, 32, 64), IMAGES),
    "swin": (partial(models.SwinTransformer, [4, 4], 16, [2, 1], [2, 2], [7, 7]), IMAGES),
    "generator": (generator, (2, 3, 8, 6)),
    "recurrent": (Recurrent, (2, 5, 3)),
    "encoder": (encoder, (2, 5, 8)),
    "efficientnet": (models.efficientnet_b0, IMAGES),
    "lraspp": (Segmenter, IMAGES),
}


def record(folder: Path, feeds: Iterable[Feed]) -> None:
    """Runs `folder/model.onnx` on each feed, and writes the inputs and outputs beside it."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    for number, feed in enumerate(feeds):
        inputs = [feed[value.name] for value in session.get_inputs()]
        # ZipMap gives a dictionary of probabilities for each row.
        outputs = [
            np.array([list(row.values()) for row in value], "f") if type(value) is list else value
            for value in session.run(None, feed)
        ]
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for kind, values in ("input", inputs), ("output", outputs):
            for i, value in enumerate(values):
                onnx.save_tensor(onnx.numpy_helper.from_array(value), data / f"{kind}_{i}.pb")


def exported(name: str, dynamo: bool, path: Path) -> list[Feed]:
    make, shape = NETS[name]
    torch.manual_seed(0)
    net, x = make(), torch.randn(shape)
    with torch.no_grad():
        # Some heads start at zero, and unsettled batch norms let values vanish.
        for parameter in net.parameters():
            parameter += 0.02 * torch.randn_like(parameter)
        for layer in net.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = None
        net(torch.randn(8, *shape[1:]))
    if dynamo:
        torch.onnx.export(net.eval(), (x,), path, input_names=["x"], verbose=False)
        model = onnx.load(path, load_external_data=False)
        for node in model.graph.node:
            # Stack traces, with this computer's paths.
            node.ClearField("metadata_props")
        onnx.save(model, path)
        return [{"x": x.numpy()}]
    # Opset 14 has no GELU or layer norm, so they are spelled out.
    settings: Feed = {"opset_version": 14, "dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(net.eval(), (x,), path, input_names=["x"], dynamo=False, **settings)
    return [{"x": x.numpy()}, {"x": x[:1].numpy()}]


def fitted(kind: str, path: Path) -> list[Feed]:
    x, y = load_digits(return_X_y=True)
    x, y = x[:300].astype("f"), y[:300] > 4 if kind == "binary" else y[:300]
    net = (MLPRegressor if kind == "regressor" else MLPClassifier)(
        hidden_layer_sizes=(8,), max_iter=20, random_state=0
    )
    onnx.save(to_onnx(make_pipeline(StandardScaler(), net).fit(x, y.astype(int)), x), path)
    return [{"X": x[:1]}, {"X": x[:9]}]


def sensor(path: Path) -> list[Feed]:
    """The model of the example `finetune`, which has learned sin(3x)."""
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))
    x, optimizer = torch.linspace(-1, 1, 64)[:, None], torch.optim.Adam(net.parameters(), 0.01)
    for _ in range(500):
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.mse_loss(net(x), torch.sin(3 * x)))
        optimizer.step()
    settings: Feed = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(net.eval(), (x,), path, output_names=["y"], dynamo=False, **settings)
    return [{"x": x.numpy()}]


def minilm(path: Path) -> Iterator[Feed]:
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    random = np.random.default_rng(0)
    for shape in (1, 5), (3, 12), (1, 1), (2, 40), (3, 12):
        ids = random.integers(1000, 20000, shape)
        mask = np.arange(shape[1]) <= random.integers(0, shape[1], (shape[0], 1))
        yield {"input_ids": ids, "attention_mask": mask.astype("q"), "token_type_ids": 0 * ids}


def silero(source: Path, path: Path) -> Iterator[Feed]:
    """A hum that swells, at both sampling rates, with the state carried from block to block."""
    shutil.copy(source / "silero_vad.onnx", path)
    session = onnxruntime.InferenceSession(path)
    for rate, block in (16000, 576), (8000, 288):
        time = np.arange(12 * block, dtype="f").reshape(12, 1, block) / rate
        state = np.zeros((2, 1, 128), "f")
        for samples in time * np.sign(np.sin(900 * time)):
            feed = {"input": samples, "state": state, "sr": np.array(rate)}
            yield feed
            state = session.run(None, feed)[1]


def copied(source: Path, path: Path) -> list[Feed]:
    shutil.copy(source, path)
    return [load_file(source.with_suffix(".safetensors"))]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("prefixes", nargs="*")
    parser.add_argument("--workloads", type=Path, help="NAME.onnx files with NAME.safetensors")
    parser.add_argument("--silero", type=Path, help="silero_vad/data of the silero-vad wheel")
    args = parser.parse_args()

    cases: dict[str, Callable[[Path], Iterable[Feed]]] = {"minilm": minilm, "sensor": sensor}
    if args.silero:
        cases["silero"] = partial(silero, args.silero)
    if args.workloads:
        for source in sorted(args.workloads.glob("*.onnx")):
            cases[f"workload_{source.stem}"] = partial(copied, source)
    for kind in "classifier", "binary", "regressor":
        cases[f"sklearn_{kind}"] = partial(fitted, kind)
    for exporter in "torchscript", "dynamo":
        for name in NETS:
            cases[f"{exporter}_{name}"] = partial(exported, name, exporter == "dynamo")

    for name, write in cases.items():
        folder = args.folder / name
        if name.startswith(tuple(args.prefixes or [""])) and not any(folder.glob("test_data*")):
            folder.mkdir(parents=True, exist_ok=True)
            record(folder, list(write(folder / "model.onnx")))
            print(name, flush=True)


if __name__ == "__main__":
    main()
