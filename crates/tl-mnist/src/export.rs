//! The `export` command.

use std::fs;

use anyhow::{Context, Result};
use serde_json::json;
use tl_data::FeatureEncoder;
use tl_nn::prelude::*;
use tl_onnx::Exporter;

use crate::args::ExportArgs;
use crate::console::{Console, note};
use crate::output::{self, Output};
use crate::scaling::Scaling;
use crate::weights::Weights;

/// With a mean of this many deviations, f32 rounds a column by about a thousandth of one.
const MAX_MEAN: f64 = 16_384.0;

pub fn run(args: &ExportArgs, console: &mut Console) -> Result<()> {
    output::check_distinct(("--output", &args.output), ("--load", &args.load))?;
    let mut output = Output::claim(&args.output)?;
    let mut weights = Weights::read(&args.load, args.model)?;
    let card = weights.card.clone();
    let [channels, height, width] = card.image_shape();
    // The network's own scaling layer reads values, which a trace can't follow.
    weights.card.scaling = Scaling::identity(channels);
    // ONNX Runtime has no convolution in f64.
    let net = weights.into_net(DType::F32)?;
    let (name, shape, (key, description)) = match &card.encoder {
        Some(encoder) => (
            "columns",
            vec![1, encoder.columns().len()],
            ("columns", columns(encoder)),
        ),
        None => (
            "images",
            vec![1, channels, height, width],
            ("preparation", card.preparation.to_string()),
        ),
    };
    let probabilities = |input: &Tensor| {
        let input = match &card.encoder {
            Some(encoder) => encoder.encode(input)?,
            None => card.scaling.traceable(input)?,
        };
        net.forward(&input, &mut Mode::eval())?
            .try_div(card.temperature)?
            .softmax(-1)
    };
    let example = Tensor::zeros(shape, DType::F32)?;
    let answer = no_grad(|| probabilities(&example))?.to_vec::<f32>()?;
    let file = args.load.display();
    anyhow::ensure!(
        answer.iter().all(|p| p.is_finite()),
        "the weights in {file} give no finite answer"
    );
    let model = Exporter::new()
        .input(name, &example)
        .output_names(["probabilities"])
        .parameters(&net)
        .metadata("model", card.model.name())
        .metadata("class_names", json!(card.class_names).to_string())
        .metadata(key, description)
        .export(|inputs| no_grad(|| Ok([probabilities(&inputs[0])?])))
        .with_context(|| format!("cannot export {file}"))?;
    card.encoder.iter().try_for_each(warn_of_rounding)?;
    let bytes = model.to_bytes()?;
    output.replace(&|path| Ok(fs::write(path, &bytes)?))?;
    let (path, input, output) = (
        args.output.display(),
        &model.inputs()[0],
        &model.outputs()[0],
    );
    console.summary(format_args!(
        "Wrote {path}, which takes {input} and gives {output}"
    ));
    Ok(())
}

/// `predict` scales columns in f64, so it keeps differences that the file's input can't hold.
fn warn_of_rounding(encoder: &FeatureEncoder) -> Result<()> {
    let names = encoder.columns();
    // A zero is scaled to `-mean / deviation`, and a missing cell to 0 or 1.
    let is_any_rounded = |count: usize| -> Result<bool> {
        let mut row = vec![f64::NAN; names.len()];
        row[..count].fill(0.0);
        let inputs = encoder.encode(&Tensor::from_vec(row, [1, names.len()])?)?;
        Ok(inputs.to_vec::<f64>()?.iter().any(|x| x.abs() > MAX_MEAN))
    };
    if !is_any_rounded(names.len())? {
        return Ok(());
    }
    for (count, name) in (1..).zip(names) {
        if is_any_rounded(count)? {
            note(format_args!(
                "warning: column {name:?} varies too little for its size to survive the file's 32-bit input, so the answers can differ from predict's\n\
                 hint: subtract a constant from that column, and train again"
            ));
            break;
        }
    }
    Ok(())
}

/// What a caller needs to turn a table's cells into the input.
fn columns(encoder: &FeatureEncoder) -> String {
    let column = |(at, name)| json!({"name": name, "categories": encoder.categories(at)});
    json!(Vec::from_iter(
        encoder.columns().iter().enumerate().map(column)
    ))
    .to_string()
}
