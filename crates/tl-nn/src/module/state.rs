//! Copying a model's tensors to and from a [`StateDict`].

use std::collections::BTreeSet;

use tl_tensor::{Error, ErrorKind, Result, StateDict, Tensor};

use super::{Misfits, Module, Visitor, VisitorMut};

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

pub(super) fn load(model: &mut (impl Module + ?Sized), state: &StateDict) -> Result<()> {
    let mut present = Vec::new();
    VisitorMut::walk(model, &mut |name, leaf| {
        present.push((name.to_string(), leaf.as_leaf().value()));
    });
    let converted = matching(&present, state)?
        .iter()
        .zip(&present)
        .map(|(new, (_, old))| new.detach().to_dtype(old.dtype())?.contiguous())
        .collect::<Result<Vec<_>>>()?;

    let mut converted = converted.into_iter();
    VisitorMut::walk(model, &mut |_, mut leaf| {
        if let Some(value) = converted.next() {
            leaf.replace(value);
        }
    });
    Ok(())
}

/// The tensor of `state` for each of the model's, or an error with everything that doesn't fit.
fn matching<'a>(model: &[(String, Tensor)], state: &'a StateDict) -> Result<Vec<&'a Tensor>> {
    let (mut found, mut names) = (Vec::new(), BTreeSet::new());
    let mut misfits = Misfits::default();
    for (name, old) in model {
        if !names.insert(name.as_str()) {
            let message = format_args!("load_state_dict: the model has two tensors named {name:?}");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        found.extend(misfits.find(state, name, old.shape(), old.dtype()));
    }
    misfits.unexpected(state.names().filter(|name| !names.contains(name)));
    misfits.into_result("load_state_dict")?;
    Ok(found)
}
