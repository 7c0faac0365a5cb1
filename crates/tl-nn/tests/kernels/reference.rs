//! The textbook definitions, one element at a time in f64.

use std::cell::RefCell;
use std::collections::HashMap;

use tl_nn::prelude::*;

use crate::support::values;

/// An output, and the gradients that an upstream gradient gives.
#[derive(Clone)]
pub struct Expected {
    pub output: Vec<f64>,
    pub grad_input: Vec<f64>,
    pub grad_weight: Vec<f64>,
    pub grad_bias: Vec<f64>,
}

/// Calls `term(output, input, weight)` with flat indices for each product of a linear map.
type Terms<'a> = &'a dyn Fn(&mut dyn FnMut(usize, usize, usize));

/// Every instruction set is given the same numbers, and these loops are slow, so results are remembered.
fn bilinear(
    tensors: [&Tensor; 4],
    settings: &str,
    channel_of: impl Fn(usize) -> usize,
    terms: Terms<'_>,
) -> Expected {
    type Known = HashMap<String, ([Vec<f64>; 4], Expected)>;
    thread_local!(static KNOWN: RefCell<Known> = RefCell::default());
    let (inputs, shapes) = (tensors.map(values), tensors.map(Tensor::shape));
    let key = format!(
        "{settings} {shapes:?} {} {:?}",
        tensors[0].dtype(),
        inputs[3].first()
    );
    KNOWN.with_borrow_mut(|known| {
        if known.get(&key).is_none_or(|(seen, _)| *seen != inputs) {
            let expected = sum_terms(&inputs, channel_of, terms);
            known.insert(key.clone(), (inputs, expected));
        }
        known[&key].1.clone()
    })
}

fn sum_terms(
    [x, w, b, g]: &[Vec<f64>; 4],
    channel_of: impl Fn(usize) -> usize,
    terms: Terms<'_>,
) -> Expected {
    let mut expected = Expected {
        output: (0..g.len()).map(|at| b[channel_of(at)]).collect(),
        grad_input: vec![0.0; x.len()],
        grad_weight: vec![0.0; w.len()],
        grad_bias: vec![0.0; b.len()],
    };
    for (at, grad) in g.iter().enumerate() {
        expected.grad_bias[channel_of(at)] += grad;
    }
    // Indexing a slice takes no call, even unoptimised.
    let (x, w, g) = (&x[..], &w[..], &g[..]);
    let (y, dx, dw) = (
        &mut expected.output[..],
        &mut expected.grad_input[..],
        &mut expected.grad_weight[..],
    );
    terms(&mut |output, input, weight| {
        y[output] += x[input] * w[weight];
        dx[input] += g[output] * w[weight];
        dw[weight] += g[output] * x[input];
    });
    expected
}

/// From the input, weight, bias and upstream gradient.
pub fn linear(tensors: [&Tensor; 4]) -> Expected {
    let &[outputs, inputs] = tensors[1].shape() else {
        panic!("not a matrix")
    };
    bilinear(tensors, "", |at| at % outputs, &|term| {
        for at in 0..tensors[3].numel() {
            for k in 0..inputs {
                term(at, at / outputs * inputs + k, at % outputs * inputs + k);
            }
        }
    })
}

#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    pub dilation: [usize; 2],
}

impl Geometry {
    pub fn conv(&self, groups: usize) -> Conv2dOptions {
        Conv2dOptions::new()
            .stride(self.stride)
            .padding(self.padding)
            .dilation(self.dilation)
            .groups(groups)
    }

    pub fn pool(&self) -> MaxPool2dOptions {
        MaxPool2dOptions::new(self.kernel)
            .stride(self.stride)
            .padding(self.padding)
            .dilation(self.dilation)
    }

    /// The smallest image that holds one window, plus `extra`.
    pub fn image(&self, extra: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|i| {
            ((self.kernel[i] - 1) * self.dilation[i]).saturating_sub(2 * self.padding[i])
                + 1
                + extra[i]
        })
    }

    pub fn output(&self, image: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|i| {
            (image[i] + 2 * self.padding[i] - (self.kernel[i] - 1) * self.dilation[i] - 1)
                / self.stride[i]
                + 1
        })
    }

    /// The `(tap, pixel)` of each cell of a window that lies in the image.
    fn cells(&self, window: usize, output: &[usize], image: &[usize]) -> Vec<(usize, usize)> {
        let along = |i: usize, window: usize, tap: usize| {
            let at =
                (window * self.stride[i] + tap * self.dilation[i]).checked_sub(self.padding[i]);
            at.filter(|&at| at < image[i])
        };
        let cell = |tap: usize| {
            let y = along(0, window / output[1], tap / self.kernel[1])?;
            Some((
                tap,
                y * image[1] + along(1, window % output[1], tap % self.kernel[1])?,
            ))
        };
        (0..self.kernel[0] * self.kernel[1])
            .filter_map(cell)
            .collect()
    }
}

/// From the input, weight, bias and upstream gradient.
pub fn conv(tensors: [&Tensor; 4], geometry: &Geometry) -> Expected {
    let (x, w, g) = (tensors[0].shape(), tensors[1].shape(), tensors[3].shape());
    let (pixels, windows, taps, groups) = (x[2] * x[3], g[2] * g[3], w[2] * w[3], x[1] / w[1]);
    bilinear(
        tensors,
        &format!("{geometry:?}"),
        |at| at / windows % w[0],
        &|term| {
            for window in 0..windows {
                let cells = geometry.cells(window, &g[2..], &x[2..]);
                for plane in 0..g[0] * g[1] {
                    let (sample, out) = (plane / w[0], plane % w[0]);
                    let first_input = sample * x[1] + out / (w[0] / groups) * w[1];
                    for input in 0..w[1] {
                        for &(tap, pixel) in &cells {
                            let weight = (out * w[1] + input) * taps + tap;
                            term(
                                plane * windows + window,
                                (first_input + input) * pixels + pixel,
                                weight,
                            );
                        }
                    }
                }
            }
        },
    )
}

/// The maxima, their indices and the input's gradient.
pub fn max_pool(
    input: &Tensor,
    upstream: &Tensor,
    geometry: &Geometry,
) -> (Vec<f64>, Vec<i64>, Vec<f64>) {
    let (image, output) = (&input.shape()[2..], &upstream.shape()[2..]);
    let (x, pixels, windows) = (values(input), image[0] * image[1], output[0] * output[1]);
    let (mut maxima, mut indices, mut grad_input) = (vec![], vec![], vec![0.0; x.len()]);
    for (at, grad) in values(upstream).into_iter().enumerate() {
        let plane = at / windows * pixels;
        let cells = geometry
            .cells(at % windows, output, image)
            .into_iter()
            .map(|(_, pixel)| pixel);
        let winner = cells.reduce(|best, next| {
            if x[plane + next] > x[plane + best] {
                next
            } else {
                best
            }
        });
        maxima.push(winner.map_or(f64::NEG_INFINITY, |winner| x[plane + winner]));
        indices.push(winner.map_or(-1, |winner| winner as i64));
        if let Some(winner) = winner {
            grad_input[plane + winner] += grad;
        }
    }
    (maxima, indices, grad_input)
}

impl Expected {
    /// Compares with an output computed from `leaves`, and with its gradients.
    #[track_caller]
    pub fn check(&self, output: &Tensor, leaves: &[Tensor; 3], upstream: &Tensor, case: &str) {
        use crate::support::assert_close;
        assert_close(output, &self.output, &format!("output of {case}"));
        let grads = output.backward_with(upstream).unwrap();
        let expected = [
            ("input", &self.grad_input),
            ("weight", &self.grad_weight),
            ("bias", &self.grad_bias),
        ];
        for (leaf, (name, expected)) in leaves.iter().zip(expected) {
            assert_close(
                grads.get(leaf).unwrap(),
                expected,
                &format!("{name} gradient of {case}"),
            );
        }
    }
}
