//! Copying a model's tensors to and from a [`StateDict`].

use std::collections::BTreeSet;

use tl_tensor::{Error, ErrorKind, Result, StateDict, Tensor};

use super::{Buffer, Leaf, LeafMut, Module, Visitor, VisitorMut};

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
    VisitorMut::walk(model, &mut |_, leaf| match (leaf, converted.next()) {
        (LeafMut::Param(param), Some(value)) => param.replace(value),
        (LeafMut::Buffer(buffer), Some(value)) => *buffer = Buffer::new(value),
        (_, None) => {}
    });
    Ok(())
}

/// The tensor of `state` for each of the model's, or an error with everything that doesn't fit.
fn matching<'a>(model: &[(String, Tensor)], state: &'a StateDict) -> Result<Vec<&'a Tensor>> {
    let (mut found, mut names) = (Vec::new(), BTreeSet::new());
    let [mut missing, mut misshapen, mut mistyped] = [const { Vec::new() }; 3];
    for (name, old) in model {
        if !names.insert(name.as_str()) {
            let message = format_args!("load_state_dict: the model has two tensors named {name:?}");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let Some(new) = state.get(name) else {
            missing.push(format!("{name:?}"));
            continue;
        };
        let (got, expected) = (new.shape(), old.shape());
        if got != expected {
            misshapen.push(format!("{name:?} is {got:?}, expected {expected:?}"));
        }
        let (got, expected) = (new.dtype(), old.dtype());
        if got != expected && !(got.is_floating_point() && expected.is_floating_point()) {
            mistyped.push(format!("{name:?} is {got}, expected {expected}"));
        }
        found.push(new);
    }
    let unexpected = state.names().filter(|name| !names.contains(name));
    let unexpected = unexpected.map(|name| format!("{name:?}")).collect();

    let faults = [
        ("missing", missing, ErrorKind::InvalidArgument),
        ("unexpected", unexpected, ErrorKind::InvalidArgument),
        ("wrong shape", misshapen, ErrorKind::Shape),
        ("wrong dtype", mistyped, ErrorKind::DType),
    ];
    let faults = || faults.iter().filter(|(_, names, _)| !names.is_empty());
    let Some(&(_, _, kind)) = faults().next() else {
        return Ok(found);
    };
    let lines: String = faults()
        .map(|(fault, names, _)| format!("\n  {fault}: {}", names.join("; ")))
        .collect();
    Err(Error::new(
        kind,
        format_args!("load_state_dict: the tensors don't fit the model{lines}"),
    ))
}

impl Leaf<'_> {
    fn value(&self) -> Tensor {
        match self {
            Self::Param(param) => param.detach(),
            Self::Buffer(buffer) => buffer.get(),
        }
    }
}

impl LeafMut<'_> {
    fn as_leaf(&self) -> Leaf<'_> {
        match self {
            Self::Param(param) => Leaf::Param(param),
            Self::Buffer(buffer) => Leaf::Buffer(buffer),
        }
    }
}
