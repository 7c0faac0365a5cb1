//! Compiled inference: a model is traced once, its ops are fused (`fusion`), its weights are packed
//! (`product`), and the resulting steps (`plan`) run in memory that is laid out beforehand (`workspace`).

mod fusion;
mod plan;
mod product;
mod report;
mod runner;
mod weight_cache;
mod workspace;

use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

use tl_mem::internal::PoolVec;
use tl_tensor::internal::{Trace, prefixed, tensor_list};
use tl_tensor::{Error, ErrorKind, Result, Tensor, TensorList, no_grad};

use self::plan::Plan;
pub use self::report::Profile;
pub use self::runner::Runner;
pub use self::weight_cache::WeightCache;
use self::workspace::Workspace;
use crate::{Layer, Mode};

/// With more threads than this inside one program at once, the others don't keep their memory.
const WORKSPACES: usize = 64;

/// A model compiled for inference on inputs of fixed shapes.
///
/// Compiling runs the model once and keeps the ops that it applied. What doesn't depend on the inputs
/// becomes a constant, batch norms are folded, activations and residuals are fused, and weights are
/// packed. Later changes to the model don't reach the program. It displays as a list of its steps.
///
/// Any number of threads may run it at once, sharing the weights. For audio and control loops, see [`Runner`].
///
/// ```
/// use tl_nn::prelude::*;
///
/// let rng = &mut Rng::new(0);
/// let model = Sequential::new().then(Linear::new(4, 8, rng)?).then(BatchNorm1d::new(8)?).then(Relu);
/// let x = Tensor::randn([2, 4], DType::F32, rng)?;
/// let program = Program::from_layer(&model, &x)?;
/// assert!(program.to_string().contains("linear + batch_norm + relu"));
/// let error = (program.predict(&x)? - model.predict(&x)?).abs()?.amax(..)?;
/// assert!(error.item::<f32>()? < 1e-6);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Program {
    plan: Arc<Plan>,
    /// A call takes the first that is free, so none waits for another.
    workspaces: Arc<[Mutex<Workspace>]>,
}

impl Program {
    /// Compiles `model` in evaluation mode, for inputs of the shape and dtype of `example`.
    ///
    /// # Errors
    ///
    /// As for [`compile`](Self::compile).
    pub fn from_layer(model: &(impl Layer + ?Sized), example: &Tensor) -> Result<Self> {
        Self::compile(&[example], |inputs| {
            no_grad(|| Ok([model.forward(&inputs[0], &mut Mode::eval())?]))
        })
    }

    /// Compiles a function of any number of tensors, for inputs of the shapes and dtypes of `examples`.
    ///
    /// It may branch and loop on shapes, and it may call [`grad`](crate::grad), except through a convolution,
    /// a pooling, a recurrent layer or an index op.
    ///
    /// # Errors
    ///
    /// If the function fails, or does what a trace can't repeat: if it reads the elements of a tensor
    /// that depends on the inputs (`item`, `as_slice`, `map`, printing), or keeps such a tensor.
    pub fn compile<Outputs: IntoIterator<Item = Tensor>>(
        examples: &[&Tensor],
        function: impl Fn(&[Tensor]) -> Result<Outputs>,
    ) -> Result<Self> {
        Self::compile_with(&WeightCache::new(), examples, function)
    }

    /// As [`compile`](Self::compile), sharing packed weights with the other programs of `cache`.
    pub fn compile_with<Outputs: IntoIterator<Item = Tensor>>(
        cache: &WeightCache,
        examples: &[&Tensor],
        function: impl Fn(&[Tensor]) -> Result<Outputs>,
    ) -> Result<Self> {
        Self::trace(cache, examples, &|inputs| {
            Ok(function(inputs)?.into_iter().collect())
        })
    }

    fn trace(
        cache: &WeightCache,
        examples: &[&Tensor],
        function: &dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Self> {
        let plan = Trace::of(examples, function)
            .and_then(|trace| no_grad(|| Plan::new(trace, examples, cache)));
        Ok(Self {
            plan: Arc::new(plan.map_err(|error| prefixed(error, "Program::compile"))?),
            workspaces: (0..WORKSPACES).map(|_| Mutex::default()).collect(),
        })
    }

    /// The contiguous outputs for these inputs. No graph is recorded.
    ///
    /// # Errors
    ///
    /// If the inputs differ from the examples in number, shape or dtype, or an index is out of range.
    pub fn run(&self, inputs: &[&Tensor]) -> Result<TensorList> {
        let inputs = self.plan.checked_inputs("Program::run", inputs)?;
        let mut outputs = PoolVec::with_capacity(self.plan.outputs.len())?;
        for output in &self.plan.outputs {
            outputs.push(output.allocate()?)?;
        }
        match self.workspaces.iter().find_map(claim) {
            Some(mut workspace) => workspace.run(&self.plan, &inputs, &mut outputs, None)?,
            None => Workspace::default().run(&self.plan, &inputs, &mut outputs, None)?,
        }
        Ok(tensor_list(outputs))
    }

    /// [`run`](Self::run), for a program with one input and one output.
    pub fn predict(&self, x: &Tensor) -> Result<Tensor> {
        if self.plan.outputs.len() != 1 {
            let message = format_args!(
                "Program::predict: the program has {} outputs; call `run`",
                self.plan.outputs.len()
            );
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(self.run(&[x])?[0].clone())
    }

    /// A runner with buffers of its own, whose inputs start as the examples.
    pub fn runner(&self) -> Result<Runner> {
        Runner::new(self.plan.clone())
    }

    /// Times each step on the examples, for about a fifth of a second.
    ///
    /// # Errors
    ///
    /// In a browser, which gives Rust no clock.
    pub fn profile(&self) -> Result<Profile> {
        Profile::measure(self.plan.clone())
    }
}

/// The workspace, unless another call has it. One that a panic interrupted starts afresh.
fn claim(slot: &Mutex<Workspace>) -> Option<MutexGuard<'_, Workspace>> {
    match slot.try_lock() {
        Ok(workspace) => Some(workspace),
        Err(TryLockError::WouldBlock) => None,
        Err(TryLockError::Poisoned(poisoned)) => {
            let mut workspace = poisoned.into_inner();
            *workspace = Workspace::default();
            slot.clear_poison();
            Some(workspace)
        }
    }
}
