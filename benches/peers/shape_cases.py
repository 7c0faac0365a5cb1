"""Ops with random shapes, and with shapes of kinds that are hard on kernels."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field


@dataclass
class Case:
    op: str
    shapes: list[list[int]]
    numbers: list[int] = field(default_factory=list)
    channels_last: bool = False

    def __str__(self) -> str:
        layout = " channels-last" if self.channels_last else ""
        return f"{self.op} {' '.join(map(str, self.shapes[:2]))} {self.numbers or ''}{layout}"


HARD = [
    Case("batch_norm", [[256, 512, 2, 2], [512], [512]]),
    Case("batch_norm", [[20000, 8, 2], [8], [8]]),
    Case("matmul", [[50000, 4, 4], [50000, 4, 1]]),
    Case("matmul", [[100000, 3, 3], [100000, 3, 3]]),
    Case("matmul", [[4000000], [4000000]]),
    Case("conv2d", [[8, 16, 28, 28], [48, 1, 9, 9], [48]], [1, 4, 1, 16], True),
    Case("conv2d", [[32, 512, 1, 1], [512, 512, 3, 3], [512]], [1, 1, 1, 1], True),
    Case("sum", [[500000, 2]], [0]),
    Case("max_pool1d", [[32, 1, 48000]], [4]),
    Case("transpose_bytes", [[4096, 4096]]),
    Case("sin", [[500000]], [1000000]),
    *(
        Case("attention", [[1, 2, length, 64]] * 3, [causal])
        for length in (16, 256, 1024, 4096)
        for causal in (0, 1)
    ),
]


def size(largest: int) -> int:
    """Uniform in its logarithm, and half the time a power of two."""
    exponent = random.uniform(0, math.log2(largest))
    return round(2 ** (round(exponent) if random.random() < 0.5 else exponent))


def shape(rank: int) -> list[int]:
    while not 2e4 < math.prod(sizes := [size(10 ** (6 // rank + 1)) for _ in range(rank)]) < 2e6:
        pass
    return sizes


def images(least_side: int = 1) -> list[int]:
    while True:
        side = least_side - 1 + size(200)
        sizes = [size(128), size(512), side, side]
        if 2e4 < math.prod(sizes) < 2e6:
            return sizes


def coin() -> bool:
    return random.random() < 0.5


def convolution(op: str) -> Case | None:
    x = images() if op == "conv2d" else [size(64), size(256), size(20000)]
    kernel, stride = random.choice([1, 1, 3, 3, 3, 5, 7, 9]), random.choice([1, 1, 1, 2, 2, 4])
    dilation, groups = (
        random.choice([1, 1, 1, 2]),
        random.choice([1, 1, 1, math.gcd(x[1], 8), x[1]]),
    )
    outputs = groups * size(max(512 // groups if groups < x[1] or groups == 1 else 2, 2))
    weight = [outputs, x[1] // groups, *[kernel] * (len(x) - 2)]
    pixels = x[0] * math.prod(math.ceil(side / stride) for side in x[2:])
    numbers = [stride, kernel // 2 * dilation, dilation, groups]
    fits = 1e5 < pixels * math.prod(weight) < 5e8 and max(pixels * outputs, math.prod(x)) < 3e6
    return Case(op, [x, weight, [outputs]], numbers, coin()) if fits else None


def transposed(op: str) -> Case | None:
    x, outputs = images(), size(256)
    kernel, padding = random.choice([(2, 0), (3, 1), (4, 1)])
    fits = math.prod(x) * outputs * kernel**2 < 5e8 and math.prod(x) // x[1] * outputs < 1e6
    return Case(op, [x, [x[1], outputs, kernel, kernel]], [2, padding], coin()) if fits else None


def product(op: str) -> Case | None:
    rows, depth, cols = (size(20000 if op == "linear" else 256) for _ in range(3))
    batch = 1 if op == "linear" else size(20000)
    largest = batch * max(rows * depth, depth * cols, rows * cols)
    if not 1e5 < batch * rows * depth * cols < 5e8 or largest > 3e6:
        return None
    if op == "linear":
        return Case(op, [[rows, depth], [cols, depth], [cols]])
    return Case(op, [[batch, rows, depth], [batch, depth, cols]])


def norm(op: str) -> Case | None:
    x = shape(2) if op == "layer_norm" else random.choice([images(), images(), shape(2), shape(3)])
    numbers = [math.gcd(x[1], random.choice([1, 8, 32]))] if op == "group_norm" else []
    return Case(op, [x, [x[1]], [x[1]]], numbers, coin()) if math.prod(x) > x[1] else None


def on_images(op: str) -> Case | None:
    numbers = random.choice([[2, 2], [3, 2], [3, 1], [4, 4]])
    if op not in ("max_pool2d", "avg_pool2d"):
        numbers = [random.choice([1, 1, 3]) if op == "adaptive_avg_pool2d" else 2]
    return Case(op, [images(4)], numbers, coin())


def attention(op: str) -> Case | None:
    x = [size(32), size(12), size(1024), 4 * size(32)]
    return Case(op, [x] * 3, [int(coin())]) if 1e5 < math.prod(x) * x[2] < 3e8 else None


def recurrent(op: str) -> Case | None:
    steps, batch, inputs, hidden = size(200), size(128), size(256), size(512)
    gates = hidden * (4 if op == "lstm" else 3)
    fits = 1e5 < steps * batch * gates * (inputs + hidden) < 3e8
    return Case(op, [[steps, batch, inputs], [gates, inputs], [gates, hidden]]) if fits else None


def indexed(op: str) -> Case | None:
    rows, cols = shape(2)
    if op == "cross_entropy":
        return Case(op, [[rows, cols], [rows]], [cols])
    classes = size(max(2, 2000000 // cols))
    return Case(op, [[classes, cols], [rows]], [classes])


def along_a_dimension(op: str) -> Case | None:
    x = shape(random.choice([2, 3]))
    dim = random.randrange(len(x))
    return Case(op, [x, x] if op == "cat" else [x], [dim]) if x[dim] > 1 else None


def rearranged(op: str) -> Case | None:
    x = shape(random.choice([2, 3, 4]))
    if op == "mul":
        return Case(op, [x, [random.choice([1, side]) for side in x]])
    order = random.sample(range(len(x)), len(x))
    moved = [dim for dim in order if x[dim] > 1]
    return Case(op, [x], order) if moved != sorted(moved) else None


DRAWS: list[tuple[Callable[[str], Case | None], str]] = [
    (convolution, "conv2d conv2d conv2d conv2d conv2d conv1d conv1d"),
    (transposed, "conv_transpose2d"),
    (product, "linear linear matmul matmul"),
    (norm, "batch_norm group_norm layer_norm"),
    (on_images, "max_pool2d avg_pool2d adaptive_avg_pool2d nearest bilinear"),
    (attention, "attention"),
    (recurrent, "lstm gru"),
    (indexed, "embedding cross_entropy"),
    (along_a_dimension, "sum var amax argmax softmax cumsum sort cat"),
    (rearranged, "mul permute"),
]


def cases(seed: int, each: int) -> Iterator[Case]:
    """The hard cases, and then `each` random ones for every entry of `DRAWS`."""
    yield from HARD
    random.seed(seed)
    for draw, ops in DRAWS:
        for op in ops.split() * each:
            while not (case := draw(op)):
                pass
            yield case
