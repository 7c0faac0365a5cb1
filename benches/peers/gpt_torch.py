"""nanoGPT's CPU recipe in PyTorch, with the weights and batches of `--example gpt -- FILE --full`."""

import argparse
import math
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LAYERS, HEADS, WIDTH, CONTEXT = 4, 4, 128, 64
BATCH, STEPS, WARMUP, LR = 12, 2000, 100, 1e-3


def embedding(rows: int) -> nn.Embedding:
    layer = nn.Embedding(rows, WIDTH)
    nn.init.normal_(layer.weight, std=0.02)
    return layer


def linear(inputs: int, outputs: int, std: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=std)
    return layer


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        residual_std = 0.02 / math.sqrt(2 * LAYERS)
        self.norm1 = nn.LayerNorm(WIDTH, bias=False)
        self.qkv = linear(WIDTH, 3 * WIDTH, 0.02)
        self.out = linear(WIDTH, WIDTH, residual_std)
        self.norm2 = nn.LayerNorm(WIDTH, bias=False)
        self.up = linear(WIDTH, 4 * WIDTH, 0.02)
        self.down = linear(4 * WIDTH, WIDTH, residual_std)

    def forward(self, x: Tensor) -> Tensor:
        heads = self.qkv(self.norm1(x)).unflatten(-1, (3 * HEADS, -1)).transpose(1, 2)
        query, key, value = heads.chunk(3, 1)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        x = x + self.down(F.gelu(self.up(self.norm2(x))))
        return x


class Gpt(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.tokens = embedding(vocabulary)
        self.positions = embedding(CONTEXT)
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.norm = nn.LayerNorm(WIDTH, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.tokens(tokens) + self.positions.weight[: tokens.shape[1]]
        return F.linear(self.norm(self.blocks(x)), self.tokens.weight)


def loss_at(model: Gpt, tokens: Tensor, starts: Tensor) -> Tensor:
    rows = tokens[starts[:, None] + torch.arange(CONTEXT + 1)]
    return F.cross_entropy(model(rows[:, :-1]).flatten(0, 1), rows[:, 1:].flatten())


def rate(step: int) -> float:
    if step < WARMUP:
        return LR * (step + 1) / (WARMUP + 1)
    return LR * (0.1 + 0.45 * (1 + math.cos(math.pi * (step - WARMUP) / (STEPS - WARMUP))))


def train(model: Gpt, tokens: Tensor) -> None:
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.ndim < 2], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    for step in range(STEPS):
        loss = loss_at(model, tokens, torch.randint(len(tokens) - CONTEXT, (BATCH,)))
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for group in optimizer.param_groups:
            group["lr"] = rate(step)
        optimizer.step()
        if (step + 1) % 200 == 0:
            print(f"step {step + 1:>4}: training loss {loss.item():.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    text = args.file.read_bytes().decode()
    alphabet = {character: token for token, character in enumerate(sorted(set(text)))}
    tokens = torch.tensor([alphabet[character] for character in text])
    seen, held_out = tokens.tensor_split([len(tokens) * 9 // 10])

    torch.manual_seed(1337)
    model = Gpt(len(alphabet))
    train(model, seen)
    starts = torch.arange(0, len(held_out) - CONTEXT, CONTEXT)
    with torch.no_grad():
        total = sum(
            loss_at(model, held_out, part).item() * len(part) for part in starts.split(BATCH)
        )
    print(f"held-out loss: {total / len(starts):.4f} nats per character")


if __name__ == "__main__":
    main()
