//! Tracing: running a function once, and keeping the ops that it applied to its inputs.
//!
//! An input is wrapped in a placeholder, and so is the result of any op on one. All else is computed as
//! usual and enters the trace as a constant. Only an op can see behind a placeholder: any other read
//! fails the trace, since the value would be frozen into it.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{iter, mem};

use tl_kernels::internal::{Layout, Op, Shape};
use tl_mem::internal::PoolVec;

use crate::autograd::{Forward, Input, Kernel, Role};
use crate::dtype::DType;
use crate::error::{Error, Result, bail, error};
use crate::tensor::Tensor;

/// The ops of a function, in the order in which they ran.
#[derive(Clone, Default)]
pub struct Trace {
    /// The function's inputs come first, and then any watched tensors.
    pub values: Vec<TracedValue>,
    /// The ops.
    pub nodes: Vec<TracedOp>,
    /// The values that it returned.
    pub outputs: Vec<usize>,
}

/// A tensor in a [`Trace`].
#[derive(Clone)]
pub struct TracedValue {
    /// Its shape.
    pub shape: Shape,
    /// Its dtype.
    pub dtype: DType,
    /// Its elements, if they don't depend on the inputs.
    pub constant: Option<Tensor>,
}

/// An op in a [`Trace`], with the indices of its values.
#[derive(Clone)]
pub struct TracedOp {
    /// What it computes.
    pub op: Op,
    /// What runs it.
    kernel: Kernel,
    /// An optional input may be absent.
    pub inputs: Vec<Option<usize>>,
    /// There is at least one.
    pub outputs: Vec<usize>,
}

impl Trace {
    /// Runs `function` on placeholders for `inputs`. Ops that no output depends on are left out.
    pub fn of(
        inputs: &[&Tensor],
        function: &dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Self> {
        Self::watching(&[], inputs, function)
    }

    /// As [`of`](Self::of), but this thread's ops on the `watched` constants are kept too, and not folded.
    pub fn watching(
        watched: &[&Tensor],
        inputs: &[&Tensor],
        function: &dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Self> {
        if inputs.iter().any(|input| is_traced(input)) {
            bail!(InvalidArgument, "an example input belongs to another trace");
        }
        let open = Closing(Tracer::default());
        let tracer = &open.0;
        let outputs = tracer.run(watched, inputs, function);
        let Recording {
            mut trace, fault, ..
        } = tracer.close();
        trace.outputs = outputs?;
        if let Some(fault) = fault {
            return Err(fault);
        }
        if Arc::strong_count(&tracer.0) > 1 {
            bail!(
                InvalidArgument,
                "the model kept a tensor that depends on the inputs, as a cache or a running statistic does, \
                 and a trace can't repeat that; take such state as an input and return it as an output"
            );
        }
        trace.prune();
        Ok(trace)
    }

    /// Adds a value that doesn't depend on the inputs, and returns its index.
    pub fn constant(&mut self, tensor: &Tensor) -> usize {
        self.add(tensor, Some(tensor.detach()))
    }

    fn add(&mut self, like: &Tensor, constant: Option<Tensor>) -> usize {
        self.values.push(TracedValue {
            shape: Shape::of(like.shape()),
            dtype: like.dtype(),
            constant,
        });
        self.values.len() - 1
    }

    fn prune(&mut self) {
        let mut is_used = vec![false; self.values.len()];
        self.outputs.iter().for_each(|&value| is_used[value] = true);
        self.nodes.reverse();
        self.nodes.retain(|node| {
            let is_needed = node.outputs.iter().any(|&value| is_used[value]);
            node.inputs
                .iter()
                .flatten()
                .for_each(|&value| is_used[value] |= is_needed);
            is_needed
        });
        self.nodes.reverse();
    }
}

impl TracedOp {
    /// Runs the op on other inputs of the same shapes, and returns the first output. Any others go to `rest`.
    #[inline]
    pub fn run(&self, inputs: &mut [Input<'_>], rest: &mut PoolVec<Tensor>) -> Result<Tensor> {
        (self.kernel)(&self.op, &mut Forward::unrecorded(inputs, rest))
    }
}

/// Whether the tensor depends on the inputs of a trace, so that its elements can't be read.
#[inline]
pub fn is_traced(tensor: &Tensor) -> bool {
    open_placeholder(tensor).is_some()
}

/// Placeholders that outlive their trace act as plain tensors.
#[inline]
fn open_placeholder(tensor: &Tensor) -> Option<&Placeholder> {
    let (_, placeholder) = tensor.storage.as_traced()?;
    (!placeholder.tracer.lock().is_closed).then_some(placeholder)
}

/// Closes a trace even if its function panics.
struct Closing(Tracer);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// What stands for a value while it is traced.
pub(crate) struct Placeholder {
    tracer: Tracer,
    /// The value's index and layout. `None` for an op's by-product, which the trace lacks.
    value: Option<(usize, Layout)>,
}

impl Placeholder {
    /// Fails the trace, unless that has ended.
    #[cold]
    pub fn refuse_read(&self, op: &str) -> Result<()> {
        self.tracer.fail(error!(
            InvalidArgument,
            "{op}: can't read the elements of a tensor that depends on the inputs of a trace, since later \
             inputs will have others; compute with tensor ops, such as `where_cond` in place of `if`"
        ))
    }

    /// As [`refuse_read`](Self::refuse_read), where no error can be returned until the trace ends.
    #[cold]
    pub fn note_read(&self) {
        let _ = self.refuse_read("a function that isn't made of traceable ops");
    }
}

#[derive(Default)]
struct Recording {
    trace: Trace,
    /// Each with the index of its value.
    watched: Vec<(Tensor, usize)>,
    /// The first thing that couldn't be traced.
    fault: Option<Error>,
    is_closed: bool,
}

impl Recording {
    fn find_watched(&self, tensor: &Tensor) -> Option<usize> {
        let equals = self
            .watched
            .iter()
            .filter(|(own, _)| own.is_same_view(tensor));
        // The clones of a parameter share its storage, but are other leaves.
        let best = equals.min_by_key(|(own, _)| own.link.id() != tensor.link.id());
        best.map(|&(_, index)| index)
    }
}

thread_local! {
    /// Whether there is a `WATCHER`. Every op reads this, so it has no destructor.
    static IS_WATCHING: Cell<bool> = const { Cell::new(false) };
    static WATCHER: RefCell<Option<Tracer>> = const { RefCell::new(None) };
}

/// Puts back the thread's earlier watcher when it is dropped.
struct Watch(Option<Tracer>);

impl Watch {
    fn by(tracer: Option<Tracer>) -> Self {
        IS_WATCHING.set(tracer.is_some());
        Self(WATCHER.replace(tracer))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        IS_WATCHING.set(self.0.is_some());
        WATCHER.set(self.0.take());
    }
}

/// An open trace, which its placeholders share.
#[derive(Clone, Default)]
pub(crate) struct Tracer(Arc<Mutex<Recording>>);

impl Tracer {
    /// The trace that any of these inputs belongs to.
    #[inline]
    pub fn of(inputs: &[Input<'_>]) -> Option<Self> {
        let placeholder = inputs
            .iter()
            .flatten()
            .find_map(|input| open_placeholder(input));
        match placeholder {
            Some(placeholder) => Some(placeholder.tracer.clone()),
            None if IS_WATCHING.get() => Self::watcher_of(inputs),
            None => None,
        }
    }

    #[cold]
    fn watcher_of(inputs: &[Input<'_>]) -> Option<Self> {
        WATCHER.with_borrow(Clone::clone).filter(|tracer| {
            let recording = tracer.lock();
            inputs
                .iter()
                .flatten()
                .any(|input| recording.find_watched(input).is_some())
        })
    }

    /// Runs `kernel` on the values behind the placeholders, and appends the op to the trace.
    #[cold]
    pub fn forward(&self, op: &Op, kernel: Kernel, ctx: &mut Forward<'_, '_>) -> Result<Tensor> {
        // The kernel's own ops are no part of the trace.
        let _pause = Watch::by(None);
        let given: Vec<_> = ctx
            .inputs
            .iter()
            .map(|input| input.as_deref().cloned())
            .collect();
        let plain: Vec<_> = given
            .iter()
            .map(|input| input.as_ref().map(behind))
            .collect();
        let mut borrowed: Vec<_> = plain
            .iter()
            .map(|input| input.as_ref().map(Cow::Borrowed))
            .collect();
        let mut first = kernel(op, &mut ctx.with_inputs(&mut borrowed))?;
        let inputs = given
            .iter()
            .map(|input| input.as_ref().map(|input| self.index_of(input)).transpose());
        let mut node = TracedOp {
            op: *op,
            kernel,
            inputs: inputs.collect::<Result<_>>()?,
            outputs: Vec::new(),
        };
        let mut outputs = Vec::new();
        for output in iter::once(&mut first).chain(ctx.rest.iter_mut()) {
            node.outputs.push(self.wrap_value(output)?);
            outputs.push(output.detach());
        }
        self.lock().trace.nodes.push(node);
        // A derivative that is traced in turn must find placeholders among what the op saved.
        for (role, saved) in ctx.saved_mut().filter(|(_, saved)| !is_traced(saved)) {
            let is_it = |tensor: &&Tensor| behind(tensor).is_same_view(saved);
            let known = match *role {
                Role::Input(index) => given.get(index).and_then(Option::as_ref).filter(is_it),
                Role::Output(index) => outputs.get(index).filter(is_it),
                Role::Extra => None,
            };
            match known {
                Some(tensor) => *saved = tensor.detach(),
                None => self.wrap(saved, None)?,
            }
        }
        Ok(first)
    }

    fn run(
        &self,
        watched: &[&Tensor],
        inputs: &[&Tensor],
        function: &dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Vec<usize>> {
        let mut placeholders = Vec::new();
        for input in inputs {
            let mut input = behind(input).row_major()?;
            self.wrap_value(&mut input)?;
            placeholders.push(input);
        }
        for &tensor in watched {
            let mut recording = self.lock();
            let index = recording.trace.constant(tensor);
            recording.watched.push((tensor.clone(), index));
        }
        let _watch = Watch::by((!watched.is_empty()).then(|| self.clone()));
        function(&placeholders)?
            .iter()
            .map(|output| self.index_of(output))
            .collect()
    }

    fn index_of(&self, tensor: &Tensor) -> Result<usize> {
        let Some(placeholder) = open_placeholder(tensor) else {
            let constant = behind(tensor);
            let mut recording = self.lock();
            let watched = recording.find_watched(tensor);
            return Ok(watched.unwrap_or_else(|| recording.trace.constant(&constant)));
        };
        let fault = match placeholder.value {
            _ if !Arc::ptr_eq(&self.0, &placeholder.tracer.0) => {
                "the model mixes tensors of two traces"
            }
            Some((index, layout)) if layout == tensor.layout => return Ok(index),
            _ => "the derivative of one of the model's ops can't be traced",
        };
        let fault = error!(InvalidArgument, "{fault}");
        self.fail(fault.clone()).and(Err(fault))
    }

    fn wrap_value(&self, tensor: &mut Tensor) -> Result<usize> {
        let index = self.lock().trace.add(tensor, None);
        self.wrap(tensor, Some((index, tensor.layout)))
            .map(|()| index)
    }

    fn wrap(&self, tensor: &mut Tensor, value: Option<(usize, Layout)>) -> Result<()> {
        tensor.storage = tensor.storage.clone().traced(Placeholder {
            tracer: self.clone(),
            value,
        })?;
        Ok(())
    }

    fn close(&self) -> Recording {
        let closed = Recording {
            is_closed: true,
            ..Recording::default()
        };
        mem::replace(&mut *self.lock(), closed)
    }

    fn fail(&self, fault: Error) -> Result<()> {
        let mut recording = self.lock();
        match recording.is_closed {
            true => Ok(()),
            false => Err(recording.fault.get_or_insert(fault).clone()),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Recording> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The tensor with the values behind its placeholder, if it has one.
fn behind(tensor: &Tensor) -> Tensor {
    let mut tensor = tensor.clone();
    while let Some((values, _)) = tensor.storage.as_traced() {
        tensor.storage = values.clone();
    }
    tensor
}
