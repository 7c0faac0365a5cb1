//! What an op's derivative works with.

use tl_kernels::internal::Op;
use tl_mem::internal::PoolVec;

use super::grad::gradients_of;
use super::graph::{CustomBackward, Node, Role};
use super::pass::{Graph, Pass};
use crate::dtype::DType;
use crate::error::{Result, bail};
use crate::ops::TENSOR_OPS;
use crate::ops::reduce::summed_to;
use crate::shape::Shape;
use crate::tensor::Tensor;

/// What an op's derivative reads its outputs' gradients and saved tensors from, and gives its inputs'
/// gradients to.
pub struct Backward<'a> {
    pub(super) node: &'a Node,
    pub(super) tensors: &'a [(Role, Tensor)],
    pub(super) custom: Option<&'a dyn CustomBackward>,
    pub(super) pass: &'a mut Pass,
}

impl<'a> Backward<'a> {
    /// Whether the gradients will be differentiated in turn. Saved inputs and outputs then track
    /// gradients as they did in the forward pass, and extras are constants.
    #[inline]
    pub fn is_recorded(&self) -> bool {
        self.pass.graph == Graph::Extend
    }

    /// Takes the gradient of an op's only differentiable output. It may be any view.
    #[inline]
    pub fn grad(&mut self) -> Tensor {
        self.grad_of(0).expect("a queued node has a gradient")
    }

    /// Takes the gradient of output `index`, unless the result doesn't depend on that.
    #[inline]
    pub fn grad_of(&mut self, index: usize) -> Option<Tensor> {
        self.pass.grads.remove(self.node.id + index as u64)
    }

    /// Whether input `index` exists and needs a gradient.
    #[inline]
    pub fn needs_grad(&self, index: usize) -> bool {
        self.node
            .inputs
            .as_slice()
            .get(index)
            .is_some_and(|input| self.pass.wants(input))
    }

    /// The shape of an input, saved or not.
    #[inline]
    pub fn input_shape(&self, index: usize) -> &'a [usize] {
        &self.node.inputs.as_slice()[index].shape
    }

    /// The dtype of an input, saved or not.
    pub fn input_dtype(&self, index: usize) -> DType {
        self.node.inputs.as_slice()[index].dtype
    }

    /// The number of inputs, absent ones included.
    pub fn input_count(&self) -> usize {
        self.node.inputs.as_slice().len()
    }

    /// A saved input.
    #[inline]
    pub fn input(&self, index: usize) -> &'a Tensor {
        self.optional(index).expect("forward saved this input")
    }

    /// A saved input that may be absent.
    #[inline]
    pub fn optional(&self, index: usize) -> Option<&'a Tensor> {
        self.with_role(Role::Input(index)).next()
    }

    /// Gives `values`, which equal those of input `index`, that input's place in the graph.
    pub fn as_input(&self, index: usize, mut values: Tensor) -> Tensor {
        values.link = self.node.inputs.as_slice()[index].link.clone();
        values
    }

    /// A saved output.
    #[inline]
    pub fn output(&self, index: usize) -> &'a Tensor {
        self.with_role(Role::Output(index))
            .next()
            .expect("forward saved this output")
    }

    /// One of the other saved tensors.
    #[inline]
    pub fn extra(&self, index: usize) -> &'a Tensor {
        self.with_role(Role::Extra)
            .nth(index)
            .expect("forward saved this tensor")
    }

    /// Whether any [`extra`](Self::extra) was saved.
    pub fn has_extras(&self) -> bool {
        self.with_role(Role::Extra).next().is_some()
    }

    /// Gives input `index` its gradient. See [`BackwardContext::set_grad`](crate::BackwardContext::set_grad).
    pub fn set_grad(&mut self, index: usize, grad: Tensor) -> Result<()> {
        let Some(input) = self.node.inputs.as_slice().get(index) else {
            bail!(
                InvalidArgument,
                "got a gradient for input {index}, but the op has {} inputs",
                self.input_count()
            );
        };
        if self.pass.wants(input) {
            self.pass
                .send(input, grad)
                .map_err(|error| error.within(format_args!("input {index}")))?;
            self.pass.given[index] = true;
        }
        Ok(())
    }

    /// Computes and sets the gradient of an input, if it needs one. It is summed over the dimensions
    /// along which the input was broadcast.
    #[inline]
    pub fn set_grad_with(
        &mut self,
        index: usize,
        grad: impl FnOnce() -> Result<Tensor>,
    ) -> Result<()> {
        if !self.needs_grad(index) {
            return Ok(());
        }
        self.set_grad(index, summed_to(grad()?, self.input_shape(index))?)
    }

    /// Sets all gradients by differentiating `decomposed`, which computes the op's differentiable outputs
    /// from its inputs with recorded ops. The forward pass must have saved every input.
    pub fn differentiate<const INPUTS: usize, const OUTPUTS: usize>(
        &mut self,
        decomposed: impl FnOnce([Option<&Tensor>; INPUTS]) -> Result<[Tensor; OUTPUTS]>,
    ) -> Result<()> {
        // A node of its own for each input, so that the inner pass can tell them apart and stops there.
        let mut inputs = [const { None }; INPUTS];
        for (index, input) in inputs.iter_mut().enumerate() {
            *input = match self.needs_grad(index) {
                true => Some(TENSOR_OPS.apply(
                    Op::Reshape(Shape::of(self.input_shape(index))),
                    [Some(self.input(index))],
                )?),
                false => self.optional(index).cloned(),
            };
        }
        let outputs = decomposed(inputs.each_ref().map(Option::as_ref))?;
        self.set_grads_through(&inputs, &outputs)
    }

    fn set_grads_through(&mut self, inputs: &[Option<Tensor>], outputs: &[Tensor]) -> Result<()> {
        let (mut seeds, mut needed, mut targets) = (PoolVec::new(), PoolVec::new(), PoolVec::new());
        for (index, output) in outputs.iter().enumerate() {
            self.grad_of(index)
                .map_or(Ok(()), |grad| seeds.push((output, grad)))?;
        }
        for (index, input) in inputs.iter().enumerate() {
            if let Some(input) = input.as_ref().filter(|_| self.needs_grad(index)) {
                needed.push(index)?;
                targets.push(input)?;
            }
        }
        let grads = gradients_of(&seeds, &targets)?;
        for ((&index, input), grad) in needed.iter().zip(&*targets).zip(&*grads) {
            self.set_grad(index, grad.clone().map_or_else(|| input.zeros_like(), Ok)?)?;
        }
        Ok(())
    }

    /// For an op that read part of its first input: `add` adds to the gradient which that has had so
    /// far, or to zeros. Many such ops on one tensor then cost no more than their parts.
    pub(crate) fn add_to_grad(&mut self, add: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<()> {
        let input = &self.node.inputs.as_slice()[0];
        self.pass.given[0] = true;
        self.pass.update(input, |sum| match sum {
            Some(sum) => add(sum),
            None => add(Tensor::zeros(input.shape, input.dtype)?),
        })
    }

    pub(super) fn reborrow(&mut self) -> Backward<'_> {
        Backward {
            node: self.node,
            tensors: self.tensors,
            custom: self.custom,
            pass: self.pass,
        }
    }

    #[inline]
    fn with_role(&self, role: Role) -> impl Iterator<Item = &'a Tensor> + use<'a> {
        let tensors = self.tensors.iter();
        tensors.filter_map(move |(other, tensor)| (*other == role).then_some(tensor))
    }
}
