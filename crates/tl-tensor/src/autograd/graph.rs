//! The recorded graph: its nodes and edges, and how ops add to it.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{PoisonError, RwLock};

use tl_mem::internal::{PoolArc, PoolBox, PoolVec, pool_box};

use super::{BackwardContext, RECORDING};
use crate::dtype::DType;
use crate::error::Result;
use crate::shape::Shape;
use crate::tensor::Tensor;

/// The derivative of a built-in op. It keeps what it needs in its own fields, detached.
pub trait Backward: Any + Send + Sync {
    /// The op's name, for error messages.
    fn name(&self) -> &'static str;

    /// Sets the gradient of every input that needs one. `grad` is the output's, and may be any view.
    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()>;
}

/// A [`Backward`] of a name and a closure, for ops that no other needs to recognise.
pub fn derivative(
    name: &'static str,
    backward: impl Fn(&mut BackwardContext, Tensor) -> Result<()> + Send + Sync + 'static,
) -> impl Backward {
    struct Closure<F>(&'static str, F);

    impl<F> Backward for Closure<F>
    where
        F: Fn(&mut BackwardContext, Tensor) -> Result<()> + Send + Sync + 'static,
    {
        fn name(&self) -> &'static str {
            self.0
        }

        fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
            self.1(ctx, grad)
        }
    }

    Closure(name, backward)
}

fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// The identity of a leaf, under which its gradient is filed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LeafId(pub(super) u64);

impl LeafId {
    /// An identity that no other leaf has.
    pub fn unique() -> Self {
        Self(next_id())
    }
}

/// The tensor's identity, if it is a leaf.
#[inline]
pub fn leaf_id(tensor: &Tensor) -> Option<LeafId> {
    match tensor.link {
        Link::Leaf(id) => Some(id),
        _ => None,
    }
}

/// The values of `tensor` as the leaf `id`. The caller has checked that they are floating-point.
pub fn as_leaf(mut tensor: Tensor, id: LeafId) -> Tensor {
    tensor.link = Link::Leaf(id);
    tensor
}

/// A leaf with an identity of its own over the same storage. Allocates nothing.
pub fn new_leaf(tensor: &Tensor) -> Tensor {
    as_leaf(tensor.detach(), LeafId::unique())
}

/// Where a tensor's gradient goes.
#[derive(Clone, Default)]
pub(crate) enum Link {
    #[default]
    None,
    Leaf(LeafId),
    Node(PoolArc<Node>),
}

impl Link {
    #[inline]
    pub fn producer_name(&self) -> Option<&'static str> {
        match self {
            Self::Node(node) => Some(node.name),
            _ => None,
        }
    }

    /// Separates a leaf from its clones and from the graphs that used it.
    pub fn renew_leaf(&mut self) {
        if let Self::Leaf(id) = self {
            *id = LeafId::unique();
        }
    }
}

/// An edge of the graph: where an input's gradient goes, and its shape and dtype. May lead nowhere.
#[derive(Clone)]
pub struct Source {
    pub(super) link: Link,
    pub(super) shape: Shape,
    pub(super) dtype: DType,
}

impl Source {
    /// The edge that leads nowhere.
    #[inline]
    pub fn none() -> Self {
        Self {
            link: Link::None,
            shape: Shape::default(),
            dtype: DType::F32,
        }
    }

    /// The edge to `tensor`. It leads nowhere if that is untracked, and under `no_grad`.
    #[inline]
    pub fn of(tensor: &Tensor) -> Self {
        if is_recording(&[tensor]) {
            Self::always(tensor)
        } else {
            Self::none()
        }
    }

    #[inline]
    pub(super) fn always(tensor: &Tensor) -> Self {
        Self {
            link: tensor.link.clone(),
            shape: Shape::of(tensor.shape()),
            dtype: tensor.dtype(),
        }
    }

    /// Whether a gradient is wanted along this edge.
    #[inline]
    pub fn is_some(&self) -> bool {
        !matches!(self.link, Link::None)
    }

    /// The op at the end of this edge, if it is an `O` and backward hasn't released it.
    pub fn producer<O: Backward + Clone>(&self) -> Option<O> {
        let Link::Node(node) = &self.link else {
            return None;
        };
        let op = node.op.read().unwrap_or_else(PoisonError::into_inner);
        let op: &dyn Any = &**op.as_ref()?;
        op.downcast_ref().cloned()
    }

    /// The edge to input `index` of the op at the end of this one.
    pub fn input(&self, index: usize) -> Source {
        match &self.link {
            Link::Node(node) => node
                .inputs
                .as_slice()
                .get(index)
                .cloned()
                .unwrap_or_else(Self::none),
            _ => Self::none(),
        }
    }
}

/// Enough for an input, a weight and a bias.
const INLINE_INPUTS: usize = 3;

pub(super) enum Inputs {
    Inline([Source; INLINE_INPUTS], usize),
    Spilled(PoolVec<Source>),
}

impl Inputs {
    fn new(mut sources: impl ExactSizeIterator<Item = Source>) -> Result<Self> {
        let len = sources.len();
        if len <= INLINE_INPUTS {
            return Ok(Self::Inline(
                std::array::from_fn(|_| sources.next().unwrap_or_else(Source::none)),
                len,
            ));
        }
        let mut list = PoolVec::with_capacity(len)?;
        sources.try_for_each(|source| list.push(source))?;
        Ok(Self::Spilled(list))
    }

    pub fn as_slice(&self) -> &[Source] {
        match self {
            Self::Inline(sources, len) => &sources[..*len],
            Self::Spilled(sources) => sources,
        }
    }

    fn as_mut_slice(&mut self) -> &mut [Source] {
        match self {
            Self::Inline(sources, len) => &mut sources[..*len],
            Self::Spilled(sources) => sources,
        }
    }
}

/// One recorded op.
pub(crate) struct Node {
    pub(super) id: u64,
    pub(super) name: &'static str,
    /// `None` once backward has released it.
    pub(super) op: RwLock<Option<PoolBox<dyn Backward>>>,
    pub(super) inputs: Inputs,
    /// Chains the nodes that wait to be dropped, so that dropping needs neither stack nor memory.
    next_to_drop: Option<PoolArc<Node>>,
}

impl Node {
    /// Cuts this node's edges, and adds the nodes that only it kept alive to `waiting`.
    fn unlink(&mut self, waiting: &mut Option<PoolArc<Node>>) {
        // The op goes first: a custom one may hold clones of its inputs.
        *self.op.get_mut().unwrap_or_else(PoisonError::into_inner) = None;
        for input in self.inputs.as_mut_slice() {
            if let Link::Node(mut node) = std::mem::take(&mut input.link)
                && let Some(orphan) = PoolArc::get_mut(&mut node)
            {
                orphan.next_to_drop = waiting.take();
                *waiting = Some(node);
            }
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let mut waiting = None;
        self.unlink(&mut waiting);
        while let Some(mut node) = waiting.take() {
            let node = PoolArc::get_mut(&mut node).expect("a waiting node has no other owner");
            waiting = node.next_to_drop.take();
            node.unlink(&mut waiting);
        }
    }
}

/// Whether an op on `inputs` would be recorded.
#[inline]
pub fn is_recording(inputs: &[&Tensor]) -> bool {
    inputs.iter().any(|input| input.tracks_grad()) && RECORDING.get()
}

/// Marks `output` as computed by `op` from `inputs`, if any of them tracks gradients.
pub fn record(op: impl Backward, inputs: &[&Tensor], mut output: Tensor) -> Result<Tensor> {
    output.link = Link::None;
    if !is_recording(inputs) {
        return Ok(output);
    }
    let inputs = Inputs::new(inputs.iter().map(|input| Source::always(input)))?;
    attach(pool_box!(op, dyn Backward)?, inputs, output)
}

/// As [`record`], for edges taken earlier or from further up the graph.
pub fn record_from(op: impl Backward, sources: &[Source], mut output: Tensor) -> Result<Tensor> {
    output.link = Link::None;
    if !(sources.iter().any(Source::is_some) && RECORDING.get()) {
        return Ok(output);
    }
    attach(
        pool_box!(op, dyn Backward)?,
        Inputs::new(sources.iter().cloned())?,
        output,
    )
}

fn attach(op: PoolBox<dyn Backward>, inputs: Inputs, mut output: Tensor) -> Result<Tensor> {
    // Integers are piecewise constant, so there is no gradient to lose.
    if output.dtype().is_floating_point() {
        let node = Node {
            id: next_id(),
            name: op.name(),
            op: RwLock::new(Some(op)),
            inputs,
            next_to_drop: None,
        };
        output.link = Link::Node(PoolArc::new(node)?);
    }
    Ok(output)
}
