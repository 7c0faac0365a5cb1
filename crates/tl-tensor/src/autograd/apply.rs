//! Applying an op: the one place where ops are run, recorded and traced.

use std::borrow::Cow;
use std::mem::discriminant;
use std::sync::{PoisonError, RwLock};

use tl_kernels::internal::{Op, fuse};
use tl_mem::internal::{PoolArc, PoolVec};

use super::RECORDING;
use super::context::Backward;
use super::graph::{Derivative, Derivatives, Edge, Edges, Link, Node, Role, Saved, next_ids};
use crate::error::Result;
use crate::tensor::Tensor;
use crate::trace::Tracer;

/// An op's input, unless that is optional and absent. An owned one may give its storage to the result.
pub type Input<'a> = Option<Cow<'a, Tensor>>;

/// Computes an op's first output, from arguments that the public function has checked.
pub type Kernel = fn(&Op, &mut Forward<'_, '_>) -> Result<Tensor>;

/// How a crate runs and differentiates its ops.
pub struct OpTable {
    /// The only code that may read the inputs' elements, so that the op can be traced.
    pub forward: Kernel,
    /// Sets the gradient of every input that needs one.
    pub backward: fn(&Op, &mut Backward<'_>) -> Result<()>,
    /// The same with recorded ops only, for higher derivatives. See [`Backward::differentiate`] and [`adjoint`].
    pub recorded_backward: fn(&Op, &mut Backward<'_>) -> Result<()>,
}

impl OpTable {
    /// Runs `op`, and records it if an input tracks gradients.
    #[inline]
    pub fn apply<const N: usize>(&self, op: Op, inputs: [Option<&Tensor>; N]) -> Result<Tensor> {
        self.apply_to(&op, &mut inputs.map(|input| input.map(Cow::Borrowed)))
    }

    /// As [`apply`](Self::apply). An owned input may give its storage to the result.
    #[inline]
    pub fn apply_owned<const N: usize>(
        &self,
        op: Op,
        inputs: [Cow<'_, Tensor>; N],
    ) -> Result<Tensor> {
        self.apply_to(&op, &mut inputs.map(Some))
    }

    /// As [`apply`](Self::apply), for an op with several outputs.
    pub fn apply_many<const N: usize>(
        &self,
        op: Op,
        inputs: [Option<&Tensor>; N],
    ) -> Result<PoolVec<Tensor>> {
        let (inputs, mut rest) = (
            &mut inputs.map(|input| input.map(Cow::Borrowed)),
            PoolVec::new(),
        );
        let first = self.run(&op, inputs, &mut rest)?;
        rest.push(first)?;
        rest.rotate_right(1);
        Ok(rest)
    }

    pub(crate) fn apply_to(&self, op: &Op, inputs: &mut [Input<'_>]) -> Result<Tensor> {
        self.run(op, inputs, &mut PoolVec::new())
    }

    #[inline]
    fn run(&self, op: &Op, inputs: &mut [Input<'_>], rest: &mut PoolVec<Tensor>) -> Result<Tensor> {
        let derivatives = Derivatives {
            fused: self.backward,
            recorded: self.recorded_backward,
        };
        apply(
            op,
            inputs,
            rest,
            derivatives,
            &mut |ctx| match Tracer::of(ctx.inputs) {
                None => (self.forward)(op, ctx),
                Some(tracer) => tracer.forward(op, self.forward, ctx),
            },
        )
    }
}

/// Runs `forward`, and returns the first output. Any others go to `rest`.
///
/// Nothing can fail after `forward`, so that may change an owned input in place.
#[inline]
pub(super) fn apply(
    op: &Op,
    inputs: &mut [Input<'_>],
    rest: &mut PoolVec<Tensor>,
    derivatives: Derivatives,
    forward: &mut dyn FnMut(&mut Forward<'_, '_>) -> Result<Tensor>,
) -> Result<Tensor> {
    let is_recorded = inputs.iter().flatten().any(|input| input.tracks_grad()) && RECORDING.get();
    let mut node = is_recorded
        .then(|| new_node(op, inputs, derivatives))
        .transpose()?;
    let mut output = forward(&mut Forward {
        node: node.as_mut().and_then(PoolArc::get_mut),
        inputs,
        rest,
    })?;
    output.link = Link::None;
    // Integers are piecewise constant, so there is no gradient to lose.
    if let Some(mut node) = node.filter(|_| output.dtype().is_floating_point()) {
        let new = PoolArc::get_mut(&mut node).expect("the node is new");
        (new.id, new.outputs) = (next_ids(1 + rest.len()), 1 + rest.len());
        if op.differentiates_every_output() {
            for (other, index) in rest.iter_mut().zip(1..) {
                other.link = Link::Output(node.clone(), index);
            }
        }
        output.link = Link::Output(node, 0);
    }
    Ok(output)
}

fn new_node(op: &Op, inputs: &[Input<'_>], derivatives: Derivatives) -> Result<PoolArc<Node>> {
    let mut node = PoolArc::new_with(|| Node {
        id: 0,
        op: *op,
        derivatives,
        outputs: 1,
        bypassed: [None; 2],
        inputs: Edges::Spilled(PoolVec::new()),
        saved: RwLock::new(Some(Saved::default())),
        next_to_drop: None,
    })?;
    let edges = inputs.iter().map(|input| Edge::to(input.as_deref()));
    PoolArc::get_mut(&mut node)
        .expect("the node is new")
        .inputs
        .set(edges)?;
    Ok(node)
}

/// What an op's forward pass reads its inputs from, and saves tensors to.
///
/// Saving does nothing unless the op is recorded.
pub struct Forward<'a, 't> {
    pub(super) node: Option<&'a mut Node>,
    pub(crate) inputs: &'a mut [Input<'t>],
    pub(crate) rest: &'a mut PoolVec<Tensor>,
}

impl<'a, 't> Forward<'a, 't> {
    #[inline]
    pub(crate) fn unrecorded(inputs: &'a mut [Input<'t>], rest: &'a mut PoolVec<Tensor>) -> Self {
        Self {
            node: None,
            inputs,
            rest,
        }
    }

    /// The same pass, on inputs that stand for these.
    pub(crate) fn with_inputs<'b, 'u>(
        &'b mut self,
        inputs: &'b mut [Input<'u>],
    ) -> Forward<'b, 'u> {
        Forward {
            node: self.node.as_deref_mut(),
            inputs,
            rest: self.rest,
        }
    }

    pub(crate) fn saved_mut(&mut self) -> impl Iterator<Item = &mut (Role, Tensor)> {
        let saved = self
            .node
            .as_deref_mut()
            .and_then(|node| node.saved_mut().as_mut());
        saved.into_iter().flat_map(|saved| saved.tensors.iter_mut())
    }

    /// An input that the op always has.
    #[inline]
    pub fn input(&self, index: usize) -> &Tensor {
        self.optional(index).expect("the op has this input")
    }

    /// An input that may be absent.
    #[inline]
    pub fn optional(&self, index: usize) -> Option<&Tensor> {
        self.inputs.get(index)?.as_deref()
    }

    /// An input whose storage may become the result's. Save it first, if it is to be saved.
    #[inline]
    pub(crate) fn take(&mut self, index: usize) -> Cow<'t, Tensor> {
        self.inputs[index].take().expect("the op has this input")
    }

    /// Whether the op is being recorded.
    #[inline]
    pub fn is_recorded(&self) -> bool {
        self.node.is_some()
    }

    /// Whether input `index` exists and will need a gradient.
    #[inline]
    pub fn needs_grad(&self, index: usize) -> bool {
        let edge = self
            .node
            .as_ref()
            .and_then(|node| node.inputs.as_slice().get(index));
        edge.is_some_and(Edge::needs_grad)
    }

    /// Saves those of these inputs that are present.
    #[inline]
    pub fn save_inputs(&mut self, indices: impl IntoIterator<Item = usize>) -> Result<()> {
        if let Some(node) = &mut self.node {
            for index in indices {
                if let Some(input) = &self.inputs[index] {
                    save(node, Role::Input(index), input)?;
                }
            }
        }
        Ok(())
    }

    /// Saves the first output, and returns it.
    #[inline]
    pub fn save_output(&mut self, output: Tensor) -> Result<Tensor> {
        self.node
            .as_mut()
            .map_or(Ok(()), |node| save(node, Role::Output(0), &output))?;
        Ok(output)
    }

    /// Saves a tensor that is neither an input nor an output. They are numbered from 0.
    #[inline]
    pub fn save_extra(&mut self, tensor: &Tensor) -> Result<()> {
        self.node
            .as_mut()
            .map_or(Ok(()), |node| save(node, Role::Extra, tensor))
    }

    /// Adds an output after the first, and with `keep` saves it.
    pub fn push_output(&mut self, output: Tensor, keep: bool) -> Result<()> {
        if let Some(node) = self.node.as_mut().filter(|_| keep) {
            save(node, Role::Output(1 + self.rest.len()), &output)?;
        }
        Ok(self.rest.push(output.detach())?)
    }

    /// Merges this op's node with the one that made its input, if there is a fusion rule for their ops.
    ///
    /// The node then has that op, and the producer's inputs and all it saved but its output. The
    /// producer stays, for any other use of its result. Call this before saving anything.
    pub fn fuse_with_producer(&mut self) -> Result<Option<Op>> {
        let Some(node) = &mut self.node else {
            return Ok(None);
        };
        let Link::Output(producer, 0) = node.inputs.as_slice()[0].link.clone() else {
            return Ok(None);
        };
        let saved = producer
            .saved
            .read()
            .unwrap_or_else(PoisonError::into_inner);
        let Some((fused, saved)) = fuse(&producer.op, &node.op).zip(saved.as_ref()) else {
            return Ok(None);
        };
        for (role, tensor) in saved
            .tensors
            .iter()
            .filter(|(role, _)| !matches!(role, Role::Output(_)))
        {
            save(node, *role, tensor)?;
        }
        if discriminant(&fused) == discriminant(&producer.op) {
            node.derivatives = producer.derivatives;
        }
        node.bypassed = [Some(producer.id), node.bypassed[0]];
        node.inputs
            .set(producer.inputs.as_slice().iter().cloned())?;
        node.op = fused;
        Ok(Some(fused))
    }
}

fn save(node: &mut Node, role: Role, tensor: &Tensor) -> Result<()> {
    let saved = node.saved_mut().get_or_insert_default();
    Ok(saved.tensors.push((role, tensor.detach()))?)
}

/// Records that a kernel has computed `result` from `inputs` as a gradient of `op`, and saves them.
///
/// This suits an op that is linear in each input, where `derivative` needs only the op and its gradients.
pub fn adjoint<const N: usize>(
    op: &Op,
    inputs: [&Tensor; N],
    result: Tensor,
    derivative: Derivative,
) -> Result<Tensor> {
    let derivatives = Derivatives {
        fused: derivative,
        recorded: derivative,
    };
    let inputs = &mut inputs.map(|input| Some(Cow::Borrowed(input)));
    apply(op, inputs, &mut PoolVec::new(), derivatives, &mut |ctx| {
        ctx.save_inputs(0..N).map(|()| result.clone())
    })
}

/// Whether an op on `inputs` would be recorded.
#[inline]
pub fn is_recording(inputs: &[&Tensor]) -> bool {
    inputs.iter().any(|input| input.tracks_grad()) && RECORDING.get()
}
