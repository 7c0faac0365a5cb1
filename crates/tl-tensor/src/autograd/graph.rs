//! The recorded graph: its nodes, what they save, and its edges.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{PoisonError, RwLock};

use allocator_api2::boxed::Box;
use tl_kernels::internal::Op;
use tl_mem::internal::{InPool, PoolArc, PoolVec};

use super::context::Backward;
use crate::dtype::DType;
use crate::error::Result;
use crate::shape::Shape;
use crate::tensor::Tensor;

/// The first of `count` ids that nothing else has.
#[inline]
pub(super) fn next_ids(count: usize) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(count as u64, Ordering::Relaxed)
}

/// The identity of a leaf, under which its gradient is filed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LeafId(pub(super) u64);

impl LeafId {
    /// An identity that no other leaf has.
    pub fn unique() -> Self {
        Self(next_ids(1))
    }

    /// The tensor's identity, if it is a leaf.
    #[inline]
    pub fn of(tensor: &Tensor) -> Option<Self> {
        match tensor.link {
            Link::Leaf(id) => Some(id),
            _ => None,
        }
    }

    /// The values of `tensor` as this leaf. The caller has checked that they are floating-point.
    #[inline]
    pub fn attach(self, mut tensor: Tensor) -> Tensor {
        tensor.link = Link::Leaf(self);
        tensor
    }
}

/// Where a tensor's gradient goes.
#[derive(Clone, Default)]
pub(crate) enum Link {
    #[default]
    None,
    Leaf(LeafId),
    /// The node that made the tensor, and which of its outputs that is.
    Output(PoolArc<Node>, u32),
}

impl Link {
    /// What the tensor's gradient is filed under.
    #[inline]
    pub fn id(&self) -> Option<u64> {
        match self {
            Self::None => None,
            Self::Leaf(leaf) => Some(leaf.0),
            Self::Output(node, index) => Some(node.id + u64::from(*index)),
        }
    }

    #[inline]
    pub fn producer_name(&self) -> Option<&'static str> {
        match self {
            Self::Output(node, _) => Some(node.op.name()),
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

/// An input of a node: where its gradient goes, if anywhere, and its shape and dtype.
#[derive(Clone)]
pub(super) struct Edge {
    pub link: Link,
    pub shape: Shape,
    pub dtype: DType,
}

impl Edge {
    /// That of an absent input.
    const NONE: Self = Self {
        link: Link::None,
        shape: Shape::SCALAR,
        dtype: DType::F32,
    };

    #[inline]
    pub fn to(tensor: Option<&Tensor>) -> Self {
        tensor.map_or(Self::NONE, |tensor| Self {
            link: tensor.link.clone(),
            shape: Shape::of(tensor.shape()),
            dtype: tensor.dtype(),
        })
    }

    #[inline]
    pub fn needs_grad(&self) -> bool {
        !matches!(self.link, Link::None)
    }
}

/// Enough for an input, a weight and a bias.
const INLINE_EDGES: usize = 3;

#[allow(
    clippy::large_enum_variant,
    reason = "most nodes need no second block for their edges"
)]
pub(super) enum Edges {
    Inline([Edge; INLINE_EDGES], usize),
    Spilled(PoolVec<Edge>),
}

impl Edges {
    #[inline]
    pub fn set(&mut self, edges: impl ExactSizeIterator<Item = Edge>) -> Result<()> {
        if edges.len() > INLINE_EDGES {
            *self = Self::Spilled(PoolVec::collect(edges)?);
            return Ok(());
        }
        // Written one at a time where they will stay, since they are slow to move.
        *self = Self::Inline([Edge::NONE; INLINE_EDGES], edges.len());
        self.as_mut_slice()
            .iter_mut()
            .zip(edges)
            .for_each(|(slot, edge)| *slot = edge);
        Ok(())
    }

    #[inline]
    pub fn as_slice(&self) -> &[Edge] {
        match self {
            Self::Inline(edges, len) => &edges[..*len],
            Self::Spilled(edges) => edges,
        }
    }

    fn as_mut_slice(&mut self) -> &mut [Edge] {
        match self {
            Self::Inline(edges, len) => &mut edges[..*len],
            Self::Spilled(edges) => edges,
        }
    }
}

/// What a saved tensor is to its node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Input(usize),
    Output(usize),
    /// Something else that the forward pass computed, such as an argmax.
    Extra,
}

/// A user's op, after its forward pass.
pub(super) trait CustomBackward: Send + Sync {
    fn backward(&self, ctx: Backward<'_>) -> Result<()>;
}

/// What a node keeps for its backward pass. The tensors are detached.
#[derive(Default)]
pub(super) struct Saved {
    pub tensors: PoolVec<(Role, Tensor)>,
    pub custom: Option<Box<dyn CustomBackward, InPool>>,
}

/// Sets the gradient of every input of an op that needs one.
pub type Derivative = fn(&Op, &mut Backward<'_>) -> Result<()>;

/// An op's `backward` and `recorded_backward`.
#[derive(Clone, Copy)]
pub(super) struct Derivatives {
    pub fused: Derivative,
    pub recorded: Derivative,
}

/// One recorded op.
pub(crate) struct Node {
    /// The id of its first output. The others follow.
    pub(super) id: u64,
    pub(super) op: Op,
    pub(super) derivatives: Derivatives,
    pub(super) inputs: Edges,
    pub(super) outputs: usize,
    /// The ids of the results that no gradient passes through, since their nodes merged with this one.
    pub(super) bypassed: [Option<u64>; 2],
    /// `None` once backward has released it.
    pub(super) saved: RwLock<Option<Saved>>,
    /// Chains the nodes that wait to be dropped, so that dropping needs neither stack nor memory.
    pub(super) next_to_drop: Option<PoolArc<Node>>,
}

impl Node {
    #[inline]
    pub(super) fn saved_mut(&mut self) -> &mut Option<Saved> {
        self.saved.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// Cuts this node's edges, and adds the nodes that only it kept alive to `waiting`.
    fn unlink(&mut self, waiting: &mut Option<PoolArc<Node>>) {
        // This goes first: a custom op may hold clones of its inputs.
        *self.saved_mut() = None;
        for input in self.inputs.as_mut_slice() {
            if let Link::Output(mut node, _) = std::mem::take(&mut input.link)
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
