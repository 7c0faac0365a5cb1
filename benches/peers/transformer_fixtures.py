"""Writes PyTorch's answers for `crates/tl-nn/tests/nn/transformer.rs`, which has the same cases.

`--check` compares them with the committed ones instead.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

FILE = Path(__file__).resolve().parents[2] / "crates/tl-nn/tests/fixtures/transformer.safetensors"
LATER = torch.ones(3, 3, dtype=torch.bool).triu(1)
PADDING = torch.tensor([[False] * 5, [False, False, False, True, True]])


def record(
    name: str, build: Callable[[], nn.Module], run: Callable[[Any], Tensor]
) -> dict[str, Tensor]:
    torch.manual_seed(0)
    model = build()
    names, params = zip(*model.named_parameters(), strict=True)
    initial = torch.cat([param.detach().flatten() for param in params])
    # Biases of zero and equal layers would hide mistakes.
    for param in params:
        param.data += torch.rand(param.shape) - 0.5
    output = run(model)
    grads = torch.autograd.grad(output, params, torch.rand(output.shape))
    return {
        f"{name}.names": torch.tensor(list(" ".join(names).encode()), dtype=torch.uint8),
        f"{name}.initial": initial,
        f"{name}.output": output.detach().contiguous(),
        f"{name}.grads": torch.cat([grad.flatten() for grad in grads]),
    }


def self_attention(model: nn.MultiheadAttention) -> Tensor:
    x = torch.rand(3, 2, 4)
    return model(x, x, x, attn_mask=LATER)[0]


def cross_attention(model: nn.MultiheadAttention) -> Tensor:
    inputs = torch.rand(2, 3, 4), torch.rand(2, 5, 3), torch.rand(2, 5, 6)
    mask = torch.rand(4, 3, 5) < 0.2
    return model(*inputs, key_padding_mask=PADDING, attn_mask=mask)[0]


def unbatched_weights(model: nn.MultiheadAttention) -> Tensor:
    x, memory, mask, padding = (
        torch.rand(3, 4),
        torch.rand(5, 4),
        torch.rand(2, 3, 5),
        torch.rand(5),
    )
    output, weights = model(x, memory, memory, padding, True, mask, average_attn_weights=False)
    return torch.cat([output.flatten(), weights.flatten()])


def encoder() -> nn.Module:
    layer = nn.TransformerEncoderLayer(4, 2, 6, 0.0, "gelu", 0.1, True, True, False)
    return nn.TransformerEncoder(layer, 2, nn.LayerNorm(4), enable_nested_tensor=False)


def decode(model: nn.TransformerDecoder) -> Tensor:
    x, memory = torch.rand(3, 2, 4), torch.rand(5, 2, 4)
    output: Tensor = model(x, memory, LATER, memory_key_padding_mask=PADDING)
    return output


def answers() -> dict[str, Tensor]:
    return {
        **record("self", lambda: nn.MultiheadAttention(4, 2), self_attention),
        **record(
            "cross",
            lambda: nn.MultiheadAttention(4, 2, kdim=3, vdim=6, batch_first=True),
            cross_attention,
        ),
        **record(
            "weights", lambda: nn.MultiheadAttention(4, 2, 0.25, bias=False), unbatched_weights
        ),
        **record(
            "layer",
            lambda: nn.TransformerEncoderLayer(4, 2, 6),
            lambda model: model(torch.rand(3, 2, 4)),
        ),
        **record("encoder", encoder, lambda model: model(torch.rand(2, 5, 4), None, PADDING)),
        **record(
            "decoder", lambda: nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 6), 2), decode
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    if parser.parse_args().check:
        torch.testing.assert_close(load_file(FILE), answers(), rtol=1e-4, atol=1e-5)
    else:
        save_file(answers(), FILE, {"torch": str(torch.__version__)})


if __name__ == "__main__":
    main()
