//! Random cases, views and comparisons.

use tl_nn::prelude::*;

/// Runs `test` in both float types on every instruction set, with the same random numbers.
pub fn each_kernel(mut test: impl FnMut(&mut Draw)) {
    // Only this thread's instruction set is switched, so no other may take part.
    set_num_threads(1);
    tl_simd::internal::each_isa(|| {
        for dtype in [DType::F32, DType::F64] {
            test(&mut Draw::new(dtype));
        }
    });
}

pub struct Draw {
    rng: Rng,
    pub dtype: DType,
    /// Whether three quarters of the values are zero, which kernels may skip.
    pub zeros: bool,
}

impl Draw {
    pub fn new(dtype: DType) -> Self {
        set_num_threads(1);
        Self {
            rng: Rng::new(7),
            dtype,
            zeros: false,
        }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        let unit = Tensor::rand([1], DType::F64, &mut self.rng).unwrap();
        choices[(unit.item::<f64>().unwrap() * choices.len() as f64) as usize]
    }

    pub fn pair(&mut self, choices: &[usize]) -> [usize; 2] {
        [self.pick(choices), self.pick(choices)]
    }

    pub fn dense(&mut self, shape: &[usize]) -> Tensor {
        let values = Tensor::uniform(shape, -1.0, 1.0, self.dtype, &mut self.rng).unwrap();
        match self.zeros {
            true => (&values - 0.75).relu().unwrap() - (-values - 0.75).relu().unwrap(),
            false => values,
        }
    }

    /// Values in [-1, 1), laid out plainly, reversed, with dimension 1 innermost, as the middle of
    /// a larger tensor, or repeated along the first dimension.
    pub fn view(&mut self, shape: &[usize]) -> Tensor {
        let last = shape.len() - 1;
        let mut order: Vec<usize> = (0..=last).collect();
        match self.pick(&[0, 1, 2, 3, 4]) {
            1 => order.reverse(),
            2 if last > 1 => order[1..].rotate_left(1),
            3 => {
                let larger: Vec<usize> = shape.iter().map(|size| size + 2).collect();
                let narrow =
                    |tensor: Tensor, dim: usize| tensor.narrow(dim, 1, shape[dim]).unwrap();
                return order.into_iter().fold(self.dense(&larger), narrow);
            }
            4 => return self.dense(&shape[1..]).expand(shape).unwrap(),
            _ => {}
        }
        let stored: Vec<usize> = order.iter().map(|&dim| shape[dim]).collect();
        let back: Vec<usize> = (0..=last)
            .map(|dim| order.iter().position(|&at| at == dim).unwrap())
            .collect();
        self.dense(&stored).permute(back).unwrap()
    }
}

pub fn values(tensor: &Tensor) -> Vec<f64> {
    tensor
        .detach()
        .to_dtype(DType::F64)
        .unwrap()
        .to_vec()
        .unwrap()
}

/// 0, 1, 2, .. in f32.
pub fn counting(shape: &[usize]) -> Tensor {
    let len: usize = shape.iter().product();
    Tensor::from_vec((0..len).map(|i| i as f32).collect(), shape).unwrap()
}

pub fn leaf(tensor: &Tensor) -> Tensor {
    tensor.detach().requires_grad().unwrap()
}

#[track_caller]
pub fn assert_close(actual: &Tensor, expected: &[f64], what: &str) {
    let tolerance = if actual.dtype() == DType::F32 {
        2e-5
    } else {
        1e-13
    };
    let scale = expected
        .iter()
        .fold(1.0, |most: f64, value| most.max(value.abs()));
    let actual = values(actual);
    assert_eq!(actual.len(), expected.len(), "{what}");
    for (index, (a, e)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (a - e).abs() <= tolerance * scale,
            "{what}: element {index} is {a}, expected {e}"
        );
    }
}

/// Compares the gradients of `function`, in f64, with central differences.
pub fn check_gradients(inputs: &[Tensor], function: impl Fn(&[Tensor]) -> Result<Tensor>) {
    const STEP: f64 = 1e-6;
    let leaves: Vec<Tensor> = inputs.iter().map(leaf).collect();
    let output = function(&leaves).unwrap();
    let upstream = Draw::new(DType::F64).dense(output.shape());
    let grads = output.backward_with(&upstream).unwrap();
    for (which, input) in inputs.iter().enumerate() {
        for (index, grad) in values(grads.get(&leaves[which]).unwrap())
            .into_iter()
            .enumerate()
        {
            let at = |step: f64| {
                let mut moved = inputs.to_vec();
                moved[which].as_mut_slice::<f64>().unwrap()[index] += step;
                (function(&moved).unwrap() * &upstream)
                    .sum_all()
                    .unwrap()
                    .item::<f64>()
                    .unwrap()
            };
            let slope = (at(STEP) - at(-STEP)) / (2.0 * STEP);
            assert!(
                (slope - grad).abs() < 1e-6,
                "element {index} of {:?}: {grad}, not {slope}",
                input.shape()
            );
        }
    }
}

/// Runs `body` in a pool whose free memory is full of NaN.
pub fn with_dirty_memory<R>(body: impl FnOnce() -> R) -> R {
    Pool::new().scope(|| {
        let sizes = (4..18).flat_map(|power| [1usize << power; 4]);
        let dirt: Vec<_> = sizes
            .map(|len| Tensor::full([len], f64::NAN, DType::F32).unwrap())
            .collect();
        drop(dirt);
        body()
    })
}
