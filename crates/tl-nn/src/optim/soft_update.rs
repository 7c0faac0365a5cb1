//! Moving one model towards another.

use tl_kernels::internal::UpdateRule;
use tl_mem::internal::PoolVec;
use tl_tensor::{Error, ErrorKind, Result, Tensor};

use super::update::{prepare, update};
use crate::Module;
use crate::check::{self, Allowed};
use crate::module::{Leaf, LeafMut, Visitor, VisitorMut};

/// `target = (1 - tau) * target + tau * source`, in place: how a target network follows the one
/// that is trained, or a moving average follows the weights.
///
/// This goes for every parameter, frozen or not, and for floating-point buffers. Other buffers,
/// such as counters, are copied. A `tau` of 1 makes an exact copy.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let mut online = Param::new(Tensor::zeros([1], DType::F32)?)?;
/// let mut target = online.clone();
/// online.set(&Tensor::ones([1], DType::F32)?)?;
/// soft_update(&mut target, &online, 0.25)?;
/// assert_eq!(target.to_vec::<f32>()?, [0.25]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// A `tau` outside 0 to 1, a full pool, or models whose tensors differ in name, order, shape or
/// dtype. After an error `target` is unchanged.
pub fn soft_update(target: &mut dyn Module, source: &dyn Module, tau: f64) -> Result<()> {
    check::settings("soft_update", &[("tau", tau, Allowed::Fraction)])?;
    let mut sources = tensors(source)?;
    check_alike((target, &tensors(target)?), (source, &sources))?;
    let blends = |tensor: &Tensor| tensor.dtype().is_floating_point() && tau < 1.0;
    // First all that can fail, for every tensor; only then does any value change.
    for_each_pair(target, &mut sources, |target, source| {
        if blends(source) && tau > 0.0 {
            *source = prepare(target.tensor_mut(), source, Default::default())?;
        }
        Ok(())
    })?;
    for_each_pair(target, &mut sources, |target, source| {
        if !blends(source) {
            target.replace(source.clone());
        } else if tau > 0.0 {
            update(
                UpdateRule::Blend(tau),
                target.tensor_mut(),
                source,
                Default::default(),
            )?
            .run_alone();
        }
        Ok(())
    })
}

/// A parameter or buffer of a model.
struct Entry {
    /// A hash, since the name itself would take the heap.
    name: u64,
    is_param: bool,
    value: Tensor,
}

fn tensors(model: &dyn Module) -> Result<PoolVec<Entry>> {
    let (mut entries, mut outcome) = (PoolVec::new(), Ok(()));
    Visitor::walk(model, &mut |name, leaf| {
        if outcome.is_ok() {
            outcome = entries.push(Entry {
                name: name.fingerprint(),
                is_param: matches!(leaf, Leaf::Param(_)),
                value: leaf.value(),
            });
        }
    });
    outcome?;
    Ok(entries)
}

fn for_each_pair(
    target: &mut dyn Module,
    sources: &mut [Entry],
    f: impl Fn(&mut LeafMut<'_>, &mut Tensor) -> Result<()>,
) -> Result<()> {
    let (mut sources, mut outcome) = (sources.iter_mut(), Ok(()));
    VisitorMut::walk(target, &mut |_, mut leaf| {
        if let (Ok(()), Some(source)) = (&outcome, sources.next()) {
            outcome = f(&mut leaf, &mut source.value);
        }
    });
    outcome
}

/// Refuses two `(model, its tensors)` at the first place where they differ.
fn check_alike(target: (&dyn Module, &[Entry]), source: (&dyn Module, &[Entry])) -> Result<()> {
    for at in 0..target.1.len().max(source.1.len()) {
        let kind = match (target.1.get(at), source.1.get(at)) {
            (Some(a), Some(b)) if (a.name, a.is_param) == (b.name, b.is_param) => {
                if a.value.shape() != b.value.shape() {
                    ErrorKind::Shape
                } else if a.value.dtype() != b.value.dtype() {
                    ErrorKind::DType
                } else {
                    continue;
                }
            }
            _ => ErrorKind::InvalidArgument,
        };
        let (target, source) = (describe(target.0, at), describe(source.0, at));
        let message = format_args!(
            "soft_update: the target has {target} where the source has {source}; expected models that are built alike"
        );
        return Err(Error::new(kind, message));
    }
    Ok(())
}

fn describe(model: &dyn Module, at: usize) -> String {
    let mut all = Vec::new();
    Visitor::walk(model, &mut |name, leaf| {
        all.push(match leaf {
            Leaf::Param(param) => format!("{param:?} {name:?}"),
            Leaf::Buffer(buffer) => format!("{buffer:?} {name:?}"),
        });
    });
    all.into_iter().nth(at).unwrap_or("nothing more".into())
}
