//! Times single ops on the shapes that `peers/shapes_torch.py` sends, a line of JSON for each.

use std::io::stdin;

use serde::Deserialize;
use serde_json::json;
use tl_benches::timing::median_micros;
use tl_nn::prelude::*;

#[derive(Deserialize)]
struct Case {
    op: String,
    shapes: Vec<Vec<usize>>,
    /// The op's settings.
    numbers: Vec<usize>,
    channels_last: bool,
    threads: usize,
    seconds: f64,
}

/// Answers each case with the µs of its forward pass, and of both passes if it has a gradient.
pub fn serve() -> anyhow::Result<()> {
    for line in stdin().lines() {
        let case: Case = serde_json::from_str(&line?)?;
        set_num_threads(case.threads);
        let (plain, seconds) = (
            case.inputs()?,
            std::time::Duration::try_from_secs_f64(case.seconds)?,
        );
        let forward = median_micros(seconds, || case.run(&plain))?;
        let track = |x: &Tensor| match x.dtype() {
            DType::F32 => x.clone().requires_grad(),
            _ => Ok(x.clone()),
        };
        let tracked = plain.iter().map(track).collect::<Result<Vec<_>>>()?;
        let output = case.run(&tracked)?;
        let mut times = vec![forward];
        if output.tracks_grad() {
            // Of the output's own layout, as a next layer would give it.
            let upstream = output.detach().sin()?;
            times.push(median_micros(seconds, || {
                case.run(&tracked)?.backward_with(&upstream)
            })?);
        }
        println!("{}", json!(times));
    }
    Ok(())
}

impl Case {
    fn inputs(&self) -> Result<Vec<Tensor>> {
        let rng = &mut Rng::new(0);
        let input = |(index, shape): (usize, &Vec<usize>)| match (&*self.op, index, &shape[..]) {
            ("embedding" | "cross_entropy", 1, _) => {
                Tensor::randint(shape, 0, self.numbers[0] as i64, DType::I64, rng)
            }
            ("transpose_bytes", ..) => Tensor::randint(shape, 0, 256, DType::U8, rng),
            ("sin", ..) => Tensor::randn(shape, DType::F32, rng)?.try_add(self.numbers[0] as f64),
            (_, _, &[n, c, h, w]) if self.channels_last => {
                Tensor::randn([n, h, w, c], DType::F32, rng)?.permute([0, 3, 1, 2])
            }
            _ => Tensor::randn(shape, DType::F32, rng),
        };
        self.shapes.iter().enumerate().map(input).collect()
    }

    fn run(&self, inputs: &[Tensor]) -> Result<Tensor> {
        let mode = &mut Mode::eval();
        match (&*self.op, inputs, &self.numbers[..]) {
            ("conv2d", [x, w, b], &[stride, padding, dilation, groups]) => {
                let options = Conv2dOptions::new().stride(stride).padding(padding);
                conv2d(x, w, Some(b), options.dilation(dilation).groups(groups))
            }
            ("conv1d", [x, w, b], &[stride, padding, dilation, groups]) => {
                let options = Conv1dOptions::new().stride(stride).padding(padding);
                conv1d(x, w, Some(b), options.dilation(dilation).groups(groups))
            }
            ("conv_transpose2d", [x, w], &[stride, padding]) => conv_transpose2d(
                x,
                w,
                None,
                ConvTranspose2dOptions::new()
                    .stride(stride)
                    .padding(padding),
            ),
            ("linear", [x, w, b], _) => linear(x, w, Some(b)),
            ("matmul", [x, y], _) => x.matmul(y),
            ("batch_norm", [x, w, b], _) => batch_norm(x, None, Some(w), Some(b), 1e-5),
            ("group_norm", [x, w, b], &[groups]) => group_norm(x, groups, Some(w), Some(b), 1e-5),
            ("layer_norm", [x, w, b], _) => layer_norm(x, w.shape(), Some(w), Some(b), 1e-5),
            ("max_pool2d", [x], &[size, stride]) => {
                MaxPool2d::new(size).stride(stride).forward(x, mode)
            }
            ("avg_pool2d", [x], &[size, stride]) => {
                AvgPool2d::new(size).stride(stride).forward(x, mode)
            }
            ("max_pool1d", [x], &[size]) => MaxPool1d::new(size).forward(x, mode),
            ("adaptive_avg_pool2d", [x], &[size]) => AdaptiveAvgPool2d::new(size).forward(x, mode),
            ("nearest", [x], &[scale]) => Upsample::scale_factor(scale as f64).forward(x, mode),
            ("bilinear", [x], &[scale]) => Upsample::scale_factor(scale as f64)
                .mode(InterpolateMode::Bilinear)
                .forward(x, mode),
            ("attention", [q, k, v], &[is_causal]) => scaled_dot_product_attention(
                q,
                k,
                v,
                AttentionOptions::new().is_causal(is_causal == 1),
                mode,
            ),
            ("lstm", [x, ih, hh], _) => Ok(lstm(x, None, ih, hh, RecurrentOptions::new())?.0),
            ("gru", [x, ih, hh], _) => Ok(gru(x, None, ih, hh, RecurrentOptions::new())?.0),
            ("embedding", [table, indices], _) => embedding(indices, table, None),
            ("cross_entropy", [x, labels], _) => cross_entropy(x, labels),
            ("sum", [x], &[dim]) => x.sum(dim),
            ("var", [x], &[dim]) => x.var(dim),
            ("amax", [x], &[dim]) => x.amax(dim),
            ("argmax", [x], &[dim]) => x.argmax(dim),
            ("softmax", [x], &[dim]) => x.softmax(dim),
            ("cumsum", [x], &[dim]) => x.cumsum(dim),
            ("sort", [x], &[dim]) => Ok(x.sort(dim)?.0),
            ("cat", [x, y], &[dim]) => Tensor::cat(&[x, y], dim),
            ("mul", [x, y], _) => x.try_mul(y),
            ("permute", [x], order) => x.permute(order)?.contiguous(),
            ("transpose_bytes", [x], _) => x.transpose(0, 1)?.contiguous(),
            ("sin", [x], _) => x.sin(),
            (op, ..) => Err(Error::new(
                ErrorKind::InvalidArgument,
                format_args!("{op} isn't known in this form"),
            )),
        }
    }
}
