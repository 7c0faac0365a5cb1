//! Every op's values and gradients against PyTorch's.
//!
//! For each line of the table and each set of sizes, our f64 results must be the committed answers.
//! They are then the reference for the other float types, layouts, vector widths and thread counts.

mod answers;
mod compiled;
mod higher;
#[allow(dead_code)]
mod inputs;
mod run;
mod table;

use answers::Answers;
use inputs::{Cases, Op, Sizes, UPSTREAM, reals};
use run::{Layout, Outcome, Verdict, close, forward, outcome, same_bits, values};
use table::{OPS, Run};
use tl_nn::prelude::*;

/// One test, since it sets the number of threads. `TL_OPS=conv` checks only the ops with that in their names.
#[test]
fn every_op_gives_pytorchs_numbers() -> Result<()> {
    let (cases, all_answers, mut failures) =
        (Cases::committed(), Answers::committed()?, Vec::new());
    assert_eq!(cases.ops.len(), OPS.len(), "the two tables differ");
    tl_par::internal::assume_cores(3);
    let wanted = std::env::var("TL_OPS").unwrap_or_default();
    for op in cases.ops.iter().filter(|op| op.name.contains(&wanted)) {
        let Some(&(_, run)) = OPS.iter().find(|(name, _)| *name == op.name) else {
            panic!("`table.rs` has no line for {:?}", op.name);
        };
        let mut answers = Answers::of(&op.name, &all_answers)?;
        for sizes in cases.tested.iter().filter(|sizes| !op.skips(sizes)) {
            set_num_threads(1);
            let inputs = op.inputs(sizes, DType::F64)?;
            let exact = outcome(run, &inputs, sizes.coarse, Layout::AsMade);
            let verdict = answers
                .check(sizes, &inputs, &exact)
                .and_then(|()| match &exact {
                    Ok(exact) => Case {
                        op,
                        run,
                        sizes,
                        exact,
                    }
                    .check_variants(),
                    Err(_) => Ok(()),
                });
            failures.extend(
                verdict
                    .err()
                    .map(|why| format!("{}, {}: {why}", op.name, sizes.name)),
            );
        }
        if let Some(sizes) = cases.tested.first().filter(|sizes| !op.skips(sizes)) {
            let verdict = higher::check(op, run, sizes, &mut answers)?;
            failures.extend(
                verdict
                    .err()
                    .map(|why| format!("{}, higher derivatives: {why}", op.name)),
            );
        }
        assert!(answers.is_finished(), "{}", op.name);
    }
    assert!(
        failures.is_empty(),
        "{} cases failed:\n{}",
        failures.len(),
        failures.join("\n")
    );
    Ok(())
}

struct Case<'a> {
    op: &'a Op,
    run: Run,
    sizes: &'a Sizes,
    exact: &'a Outcome,
}

impl Case<'_> {
    fn check_variants(&self) -> Verdict {
        let single = self.check(DType::F32, Layout::AsMade)?;
        if self.sizes.name == "large" {
            set_num_threads(3);
            let shared = self.check(DType::F32, Layout::AsMade)?;
            if !single
                .results
                .iter()
                .zip(&shared.results)
                .all(|(a, b)| same_bits(a, b))
            {
                return Err("the bits depend on the number of threads".into());
            }
            return [Layout::ChannelsLast, Layout::Window]
                .into_iter()
                .try_for_each(|layout| self.check(DType::F32, layout).map(drop));
        }
        let mut verdict = Ok(());
        for dtype in [DType::F32, DType::F64] {
            for layout in Layout::VIEWS {
                self.check(dtype, layout)?;
            }
            tl_simd::internal::each_isa(|| {
                let on_this = self.check(dtype, Layout::AsMade).map(drop);
                verdict = verdict
                    .clone()
                    .and(on_this.map_err(|why| format!("on another vector width, {why}")));
            });
        }
        if self.sizes.coarse {
            self.check(DType::F16, Layout::Transposed)?;
            compiled::check(self.op, self.run, self.sizes)?;
            self.check(DType::BF16, Layout::AsMade)?;
            self.check_finite_differences()
                .map_err(|error| error.to_string())??;
        }
        verdict
    }

    fn check(&self, dtype: DType, layout: Layout) -> Result<Outcome, String> {
        let tolerance = match dtype {
            DType::F64 => 1e-10,
            DType::F32 => 3e-5,
            DType::F16 => 2e-3,
            _ => 2e-2,
        };
        let inputs = self.op.inputs(self.sizes, dtype);
        let ours = inputs.and_then(|inputs| outcome(self.run, &inputs, self.sizes.coarse, layout));
        let checked = ours.map_err(|error| error.to_string()).and_then(|ours| {
            ours.matches(self.exact, tolerance)?;
            let keeps_dtype = self.exact.dtype == DType::F64 && self.op.name != "to f64";
            match ours.dtype == if keeps_dtype { dtype } else { self.exact.dtype } {
                true => Ok(ours),
                false => Err(format!("the result is {}", ours.dtype)),
            }
        });
        checked.map_err(|why| format!("{dtype} {layout:?}: {why}"))
    }

    fn check_finite_differences(&self) -> Result<Verdict> {
        const STEP: f64 = 1e-6;
        // Its padding row changes the output, but is given no gradient.
        if self.op.name == "embedding padding" {
            return Ok(Ok(()));
        }
        let inputs = self.op.inputs(self.sizes, DType::F64)?;
        let upstream = values(&reals(UPSTREAM, &self.exact.shape, true)?)?;
        let leaves = (0..inputs.len()).filter(|&index| inputs[index].tracks_grad());
        for (index, grad) in leaves.zip(&self.exact.results[1..]) {
            let moved = |element: usize, by: f64| {
                let mut inputs = inputs.clone();
                inputs[index].as_mut_slice::<f64>()?[element] += by;
                values(&forward(self.run, &inputs)?)
            };
            let mut slopes = Vec::new();
            for (element, &slope) in grad.iter().enumerate() {
                let (above, below) = (moved(element, STEP)?, moved(element, -STEP)?);
                let changes = above
                    .iter()
                    .zip(&below)
                    .zip(&upstream)
                    .map(|((a, b), weight)| (a - b) * weight);
                // Outside an op's domain there is nothing to compare.
                let change: f64 = changes.filter(|change| !change.is_nan()).sum();
                slopes.push(
                    if slope.is_nan()
                        || self.exact.results[0]
                            .get(element)
                            .is_some_and(|y| y.is_nan())
                    {
                        slope
                    } else {
                        change / (2.0 * STEP)
                    },
                );
            }
            if let Err(why) = close(grad, &slopes, 1e-6) {
                return Ok(Err(format!("finite differences of input {index}: {why}")));
            }
        }
        Ok(Ok(()))
    }
}
