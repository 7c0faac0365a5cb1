//! Copying a model's tensors to and from a [`StateDict`].

use std::collections::BTreeSet;

use tl_tensor::{DType, Error, ErrorKind, Result, StateDict, Tensor};

use super::{Leaf, Misfits, Module, Visitor, VisitorMut};

/// The names that [`Module::load_partial_state_dict`] couldn't match.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use = "if no name matched, nothing was loaded"]
#[non_exhaustive]
pub struct IncompatibleKeys {
    /// Those that only the model has, in its order.
    pub missing_keys: Vec<String>,
    /// Those that only the state has, in its order.
    pub unexpected_keys: Vec<String>,
}

pub(super) fn snapshot(model: &(impl Module + ?Sized)) -> StateDict {
    let mut state = StateDict::new();
    Visitor::walk(model, &mut |name, leaf| {
        let mut key = name.to_string();
        let mut uses = 1;
        while state.get(&key).is_some() {
            uses += 1;
            key = format!("{name}#{uses}");
        }
        state.insert(key, leaf.value());
    });
    state
}

pub(super) fn load(
    model: &mut (impl Module + ?Sized),
    state: &StateDict,
    strict: bool,
) -> Result<IncompatibleKeys> {
    let mut slots = Vec::new();
    VisitorMut::walk(model, &mut |name, leaf| {
        let leaf = leaf.as_leaf();
        slots.push(Slot {
            name: name.to_string(),
            value: leaf.value(),
            is_optional: matches!(leaf, Leaf::Buffer(buffer) if buffer.is_optional),
        });
    });
    let (values, keys) = matching(&slots, state, strict)?;
    let converted = values
        .iter()
        .zip(&slots)
        .map(|(new, slot)| new.to_dtype(slot.value.dtype())?.contiguous())
        .collect::<Result<Vec<_>>>()?;

    let mut converted = converted.into_iter();
    VisitorMut::walk(model, &mut |_, mut leaf| {
        if let Some(value) = converted.next() {
            leaf.replace(value);
        }
    });
    Ok(keys)
}

/// One of the model's tensors.
struct Slot {
    name: String,
    value: Tensor,
    is_optional: bool,
}

/// The new value of each slot and the names that were let pass, or an error with everything that doesn't fit.
fn matching(
    slots: &[Slot],
    state: &StateDict,
    strict: bool,
) -> Result<(Vec<Tensor>, IncompatibleKeys)> {
    let (mut found, mut names) = (Vec::new(), BTreeSet::new());
    let (mut misfits, mut keys) = (Misfits::default(), IncompatibleKeys::default());
    for slot @ Slot { name, value, .. } in slots {
        if !names.insert(name.as_str()) {
            let message = format_args!("load_state_dict: the model has two tensors named {name:?}");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let new = match state.get(name) {
            Some(new) => Some(adapted(new.detach(), value)?),
            None if slot.is_optional => Some(value.clone()),
            None if strict => None,
            None => {
                keys.missing_keys.push(name.clone());
                Some(value.clone())
            }
        };
        if misfits.check(name, new.as_ref(), value.shape(), value.dtype()) {
            found.extend(new);
        }
    }
    let unexpected = state.names().filter(|name| !names.contains(name));
    if strict {
        misfits.unexpected(unexpected);
    } else {
        keys.unexpected_keys.extend(unexpected.map(String::from));
    }
    misfits.into_result("load_state_dict")?;
    Ok((found, keys))
}

/// `new` as PyTorch would fit it to `old`, as far as that changes no value.
fn adapted(mut new: Tensor, old: &Tensor) -> Result<Tensor> {
    if old.ndim() == 0 && new.shape() == [1] {
        new = new.squeeze(0)?;
    }
    let are_floats = new.dtype().is_floating_point() && old.dtype().is_floating_point();
    if are_floats || new.dtype() == old.dtype() {
        return Ok(new);
    }
    let converted = new.to_dtype(old.dtype())?;
    // The first finds what an integer wraps to, and the second what f64 is too coarse for.
    let wrapped = (converted.to_dtype(DType::F64)?).ne(new.to_dtype(DType::F64)?)?;
    let rounded = converted.to_dtype(new.dtype())?.ne(&new)?;
    let changed = wrapped.logical_or(&rounded)?.sum_all()?.item::<i64>()?;
    Ok(if changed == 0 { converted } else { new })
}
