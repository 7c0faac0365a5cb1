//! Every op inside a `Program`.

use tl_nn::prelude::*;

use crate::inputs::{Op, Sizes};
use crate::run::{Verdict, close, forward, values};
use crate::table::Run;

/// These run the caller's own code on the elements, draw by them, or count the labels that they ignore.
const UNTRACEABLE: [&str; 4] = ["map", "multinomial", "nll_loss", "cross_entropy "];

/// Compiles the op with all its inputs open, and with all but the first constant. The examples have
/// other values than the inputs, so a value that was frozen into the trace shows.
pub fn check(op: &Op, run: Run, sizes: &Sizes) -> Verdict {
    let compare = |open: usize| -> Result<Verdict> {
        let inputs: Vec<_> = op
            .inputs(sizes, DType::F64)?
            .iter()
            .map(Tensor::detach)
            .collect();
        let (open, constants) = inputs.split_at(open.min(inputs.len()));
        let reversed = |x: &Tensor| x.flatten(0)?.flip([0])?.reshape(x.shape());
        let examples = open.iter().map(reversed).collect::<Result<Vec<_>>>()?;
        let program = Program::compile(&examples.iter().collect::<Vec<_>>(), |open| {
            Ok([forward(run, &[open, constants].concat())?])
        })?;
        let (open, expected): (Vec<_>, _) =
            (open.iter().collect(), values(&forward(run, &inputs)?)?);
        // The second run is the first in the arena.
        drop(program.run(&open)?);
        Ok(close(&values(&program.run(&open)?[0])?, &expected, 1e-12))
    };
    let is_untraceable = UNTRACEABLE.iter().any(|name| op.name.starts_with(name));
    [usize::MAX, 1]
        .into_iter()
        .try_for_each(|open| match compare(open) {
            Err(error)
                if is_untraceable && error.to_string().contains("can't read the elements") =>
            {
                Ok(())
            }
            Err(error) => Err(format!("compiled: {error}")),
            Ok(verdict) => verdict.map_err(|why| format!("compiled: {why}")),
        })
}
