//! Criterion benchmarks of single kernels on one thread: `cargo bench -p tl-benches [FILTER]`.
//!
//! For products and convolutions an "element" is one floating-point operation.

use std::hint::black_box;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, Throughput};
use tl_nn::prelude::*;
use tl_nn::{
    Conv2dOptions, GradWrite, conv2d_backward_input, conv2d_backward_weight, conv2d_forward,
};

fn main() {
    set_num_threads(1);
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .sample_size(20)
        .configure_from_args();
    slices::<f32>(&mut criterion, "slice-f32");
    slices::<f64>(&mut criterion, "slice-f64");
    products(&mut criterion);
    convolutions(&mut criterion);
    criterion.final_summary();
}

fn random(shape: &[usize], dtype: DType) -> Tensor {
    Tensor::rand(shape, dtype, &mut Rng::new(0)).unwrap()
}

fn slices<T: tl_simd::Float>(criterion: &mut Criterion, name: &str) {
    let mut group = criterion.benchmark_group(name);
    // In the first-level cache, and well beyond the second.
    for len in [1000, 1_000_000] {
        let [a, b, c, mut out] = [0.5, 1.5, 2.5, 0.0].map(|value| vec![T::narrowed(value); len]);
        group.throughput(Throughput::Elements(len as u64));
        let mut bench = |op: &str, kernel: &mut dyn FnMut()| {
            group.bench_function(BenchmarkId::new(op, len), |bencher| {
                bencher.iter(&mut *kernel)
            });
        };
        bench("sum", &mut || _ = black_box(tl_simd::sum(black_box(&a))));
        bench("dot", &mut || {
            _ = black_box(tl_simd::dot(black_box(&a), &b).unwrap())
        });
        bench("add", &mut || {
            tl_simd::add(&a, &b, black_box(&mut out)).unwrap()
        });
        bench("maximum", &mut || {
            tl_simd::maximum(&a, &b, black_box(&mut out)).unwrap()
        });
        bench("mul_scalar", &mut || {
            tl_simd::mul_scalar(&a, b[0], black_box(&mut out)).unwrap()
        });
        bench("fma", &mut || {
            tl_simd::fma(&a, &b, &c, black_box(&mut out)).unwrap()
        });
    }
}

fn products(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("matmul");
    for dtype in [DType::F32, DType::F64] {
        for [m, k, n] in [
            [1, 784, 128],
            [32, 64, 64],
            [64, 784, 128],
            [100, 333, 51],
            [512, 512, 512],
        ] {
            let (a, b) = (random(&[m, k], dtype), random(&[k, n], dtype));
            group.throughput(Throughput::Elements(2 * (m * k * n) as u64));
            group.bench_function(format!("{dtype}/{m}x{k}x{n}"), |bencher| {
                bencher.iter(|| a.matmul(&b).unwrap());
            });
        }
    }
}

fn convolutions(criterion: &mut Criterion) {
    let plain = Conv2dOptions::new();
    let cases = [
        ("1to6-5x5", [64, 1, 28, 28], [6, 1, 5, 5], plain.padding(2)),
        ("6to16-5x5", [64, 6, 14, 14], [16, 6, 5, 5], plain),
        ("32to64-3x3", [16, 32, 26, 26], [64, 32, 3, 3], plain),
        (
            "4to32-8x8-stride4",
            [16, 4, 84, 84],
            [32, 4, 8, 8],
            plain.stride(4),
        ),
        ("64to256-1x1", [16, 64, 14, 14], [256, 64, 1, 1], plain),
        (
            "depthwise40-3x3",
            [16, 40, 32, 32],
            [40, 1, 3, 3],
            plain.padding(1).groups(40),
        ),
    ];
    let mut group = criterion.benchmark_group("conv2d");
    for (name, input_shape, weight_shape, options) in cases {
        let (x, weight) = (
            random(&input_shape, DType::F32),
            random(&weight_shape, DType::F32),
        );
        let forward = || conv2d_forward(&x, &weight, None, options).unwrap();
        // An output has the layout that a gradient has in training.
        let grad_out = forward();
        let mut grad_weight = random(&weight_shape, DType::F32);
        let taps: usize = weight_shape[1..].iter().product();
        group.throughput(Throughput::Elements(2 * (grad_out.numel() * taps) as u64));
        group.bench_function(BenchmarkId::new("forward", name), |bencher| {
            bencher.iter(forward)
        });
        group.bench_function(BenchmarkId::new("backward_input", name), |bencher| {
            bencher
                .iter(|| conv2d_backward_input(&input_shape, &weight, &grad_out, options).unwrap());
        });
        group.bench_function(BenchmarkId::new("backward_weight", name), |bencher| {
            let write = GradWrite::Overwrite;
            bencher.iter(|| {
                conv2d_backward_weight(&x, &grad_out, &mut grad_weight, None, options, write)
                    .unwrap()
            });
        });
    }
}
