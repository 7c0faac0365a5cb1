//! Running a program where there is no time to wait for the allocator, a lock or the system.

use std::fmt;
use std::sync::Arc;

use tl_kernels::internal::serially;
use tl_tensor::internal::{copy_to, uninit};
use tl_tensor::{Element, Error, ErrorKind, Result, Tensor};

use super::plan::{Output, Plan};
use super::workspace::Workspace;
use crate::check;

/// A [`Program`](crate::Program) with its own inputs, outputs and working memory, for audio and control loops.
///
/// It computes on the calling thread alone. Unless they fail, its methods other than
/// [`carry`](Self::carry) make no allocation, take no lock and make no system call. Make it and drop it
/// outside the real-time thread, and after any call of `set_strict_numerics`.
///
/// ```
/// use tl_nn::prelude::*;
///
/// // A running sum: from a block and the total so far, to the new total.
/// let (block, total) = (Tensor::zeros([4], DType::F32)?, Tensor::zeros([], DType::F32)?);
/// let program = Program::compile(&[&block, &total], |inputs| Ok([inputs[0].sum_all()? + &inputs[1]]))?;
/// let mut runner = program.runner()?;
/// runner.carry(0, 1)?;
/// for _ in 0..3 {
///     runner.input_mut(0)?.copy_from_slice(&[1.0f32, 2.0, 3.0, 4.0]);
///     runner.run()?;
/// }
/// assert_eq!(runner.output::<f32>(0)?, [30.0]);
/// # Ok::<(), Error>(())
/// ```
pub struct Runner {
    plan: Arc<Plan>,
    workspace: Workspace,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
    /// For each input, the output that it takes after a run.
    carried: Vec<Option<usize>>,
}

impl Runner {
    pub(super) fn new(plan: Arc<Plan>) -> Result<Self> {
        let copy = |example: &Tensor| {
            let mut input = uninit(example.shape(), example.dtype())?;
            copy_to(example, &mut input);
            Ok(input)
        };
        let mut runner = Self {
            workspace: Workspace::default(),
            inputs: plan.examples.iter().map(copy).collect::<Result<_>>()?,
            outputs: plan
                .outputs
                .iter()
                .map(Output::allocate)
                .collect::<Result<_>>()?,
            carried: vec![None; plan.examples.len()],
            plan,
        };
        // The first run plans the arena, and the second has the system back its pages.
        runner.run()?;
        runner.run()?;
        Ok(runner)
    }

    /// The elements of an input, in row-major order. They stay until they are overwritten. `T` must be its dtype.
    pub fn input_mut<T: Element>(&mut self, index: usize) -> Result<&mut [T]> {
        check_index("input", index, self.inputs.len())?;
        self.inputs[index].as_mut_slice()
    }

    /// The elements of an output of the last run, in row-major order. `T` must be its dtype.
    pub fn output<T: Element>(&self, index: usize) -> Result<&[T]> {
        check_index("output", index, self.outputs.len())?;
        self.outputs[index].as_slice()
    }

    /// After each run, copies an output to an input of its shape and dtype: a recurrent net's state.
    pub fn carry(&mut self, output: usize, input: usize) -> Result<()> {
        check_index("output", output, self.outputs.len())?;
        check_index("input", input, self.inputs.len())?;
        check::alike(
            "Runner::carry",
            ("the input", &self.inputs[input]),
            ("the output", &self.outputs[output]),
        )?;
        self.carried[input] = Some(output);
        Ok(())
    }

    /// Computes the outputs from the inputs.
    ///
    /// # Errors
    ///
    /// If an input holds an index that is out of range. No state is carried then.
    pub fn run(&mut self) -> Result<()> {
        serially(|| {
            self.workspace
                .run(&self.plan, &self.inputs, &mut self.outputs, None)
        })?;
        for (input, &output) in self.inputs.iter_mut().zip(&self.carried) {
            output
                .into_iter()
                .for_each(|output| copy_to(&self.outputs[output], input));
        }
        Ok(())
    }
}

#[inline]
fn check_index(kind: &str, index: usize, count: usize) -> Result<()> {
    if index >= count {
        let message = format_args!(
            "Runner: there is no {kind} {index}; the program has {count}, counted from 0"
        );
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok(())
}

impl fmt::Debug for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runner")
            .field("carried", &self.carried)
            .finish_non_exhaustive()
    }
}
