//! Listing everything in a [`StateDict`] that doesn't fit.

use tl_tensor::{DType, Error, ErrorKind, Result, StateDict, Tensor};

#[derive(Default)]
pub(crate) struct Misfits {
    missing: Vec<String>,
    unexpected: Vec<String>,
    misshapen: Vec<String>,
    mistyped: Vec<String>,
}

impl Misfits {
    /// The tensor `name`, if it has this shape and this dtype. Any float will do for another.
    pub fn find<'a>(
        &mut self,
        state: &'a StateDict,
        name: &str,
        shape: &[usize],
        dtype: DType,
    ) -> Option<&'a Tensor> {
        let tensor = state.get(name);
        self.check(name, tensor, shape, dtype).then_some(tensor?)
    }

    /// Whether [`find`](Self::find) would accept `tensor`.
    pub fn check(
        &mut self,
        name: &str,
        tensor: Option<&Tensor>,
        shape: &[usize],
        dtype: DType,
    ) -> bool {
        let Some(tensor) = tensor else {
            self.missing.push(format!("{name:?}"));
            return false;
        };
        let (got, mut fits) = (tensor.shape(), true);
        if got != shape {
            self.misshapen
                .push(format!("{name:?} is {got:?}, expected {shape:?}"));
            fits = false;
        }
        let got = tensor.dtype();
        if got != dtype && !(got.is_floating_point() && dtype.is_floating_point()) {
            self.mistyped
                .push(format!("{name:?} is {got}, expected {dtype}"));
            fits = false;
        }
        fits
    }

    pub fn unexpected<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        self.unexpected
            .extend(names.map(|name| format!("{name:?}")));
    }

    /// An error of `op` with all that was noted, if anything was.
    pub fn into_result(self, op: &str) -> Result<()> {
        let faults = [
            ("missing", self.missing, ErrorKind::InvalidArgument),
            ("unexpected", self.unexpected, ErrorKind::InvalidArgument),
            ("wrong shape", self.misshapen, ErrorKind::Shape),
            ("wrong dtype", self.mistyped, ErrorKind::DType),
        ];
        let faults = || faults.iter().filter(|(_, names, _)| !names.is_empty());
        let Some(&(_, _, kind)) = faults().next() else {
            return Ok(());
        };
        let lines: String = faults()
            .map(|(fault, names, _)| format!("\n  {fault}: {}", names.join("; ")))
            .collect();
        Err(Error::new(
            kind,
            format_args!("{op}: the tensors don't fit the model{lines}"),
        ))
    }
}
