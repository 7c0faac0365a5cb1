//! The reference workloads: their arithmetic and their targets.

pub struct Workload {
    pub name: &'static str,
    pub dtype: &'static str,
    /// The speed-up to reach over the fastest peer, on one thread and on two.
    pub targets: [f64; 2],
    /// The textbook count of one step, whatever shortcuts a kernel finds.
    pub flops: usize,
}

// Each layer's multiply-adds for one sample.
const TINY: &[usize] = &[8 * 64, 64 * 64, 64 * 4];
const MLP: &[usize] = &[784 * 128, 128 * 10];
const WIDE: &[usize] = &[784 * 1024, 1024 * 1024, 1024 * 10];
const LENET: &[usize] = &[
    28 * 28 * 6 * 25,
    10 * 10 * 16 * 6 * 25,
    400 * 120,
    120 * 84,
    84 * 10,
];
const CNN: &[usize] = &[
    26 * 26 * 32 * 9,
    24 * 24 * 64 * 32 * 9,
    9216 * 128,
    128 * 10,
];

pub const WORKLOADS: [Workload; 8] = [
    workload("tiny", "f32", [4.0, 4.0], training(TINY, 32)),
    workload("mlp", "f32", [1.4, 2.0], training(MLP, 64)),
    workload("mlp-f64", "f64", [1.4, 2.0], training(MLP, 64)),
    workload("wide", "f32", [1.1, 1.2], training(WIDE, 256)),
    workload("lenet", "f32", [3.0, 3.0], training(LENET, 64)),
    workload("cnn", "f32", [2.0, 2.0], training(CNN, 64)),
    workload("mlp-infer", "f32", [1.5, 1.5], forward(MLP)),
    workload("lenet-infer", "f32", [4.0, 4.0], forward(LENET)),
];

const fn workload(
    name: &'static str,
    dtype: &'static str,
    targets: [f64; 2],
    flops: usize,
) -> Workload {
    Workload {
        name,
        dtype,
        targets,
        flops,
    }
}

const fn forward(layers: &[usize]) -> usize {
    match layers {
        [] => 0,
        [first, rest @ ..] => 2 * *first + forward(rest),
    }
}

/// Backward is two more products per layer, but the first layer's input needs no gradient.
const fn training(layers: &[usize], batch: usize) -> usize {
    batch * (3 * forward(layers) - 2 * layers[0])
}
