//! The programs that a model has compiled, one for each set of input shapes.

use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tl_nn::{DType, Program, Result, Tensor, TensorList, WeightCache, strict_numerics};
use tl_tensor::internal::{collect_tensors, is_traced};

use crate::ops::InputSet;

/// Beyond this, the one that has been idle longest is dropped.
const MAX_PROGRAMS: usize = 16;
/// A program may be specialised on a list of integers this short, such as a sampling rate or a shape.
const MAX_FIXED_LEN: usize = 8;

/// Runs the graph node by node, and notes which inputs steered it.
pub(crate) type Interpreter<'a> = &'a dyn Fn(&[&Tensor], &Cell<InputSet>) -> Result<Vec<Tensor>>;

#[derive(Default)]
pub(crate) struct Programs {
    /// The most recently used is first.
    entries: Mutex<Vec<Arc<Entry>>>,
    weights: WeightCache,
}

struct Entry {
    inputs: Vec<Signature>,
    /// Whether it was compiled with strict numerics.
    is_strict: bool,
    /// None if the inputs' values steer the graph, so that it must be interpreted.
    program: Option<Program>,
}

/// What an input must be like. Its dtype has been checked already.
struct Signature {
    shape: Vec<usize>,
    /// If the program is specialised on them.
    values: Option<Vec<i64>>,
}

impl Programs {
    pub fn run(&self, inputs: &[&Tensor], interpreter: Interpreter) -> Result<TensorList> {
        let interpret = || collect_tensors(interpreter(inputs, &Cell::default())?);
        // The caller is compiling or exporting something that contains the model.
        if inputs.iter().any(|input| is_traced(input)) {
            return interpret();
        }
        let known = promote(&mut self.lock(), inputs);
        let is_new = known.is_none();
        let entry = known.map_or_else(|| self.compile(inputs, interpreter), Ok)?;
        // After an error too, since only the interpreter can name the node.
        let outputs = match entry.program.as_ref().map(|program| program.run(inputs)) {
            Some(Ok(outputs)) => outputs,
            _ => interpret()?,
        };
        if is_new {
            self.insert(entry, inputs);
        }
        Ok(outputs)
    }

    pub fn count(&self) -> usize {
        self.lock()
            .iter()
            .filter(|entry| entry.program.is_some())
            .count()
    }

    /// Each attempt that fails by reading an input makes that one a constant in the next.
    fn compile(&self, inputs: &[&Tensor], interpreter: Interpreter) -> Result<Arc<Entry>> {
        let mut fixed = InputSet::default();
        let program = loop {
            let steering = Cell::new(fixed);
            let program = Program::compile_with(&self.weights, inputs, |traced| {
                let input = |i| {
                    if fixed.contains(i) {
                        inputs[i]
                    } else {
                        &traced[i]
                    }
                };
                interpreter(&(0..inputs.len()).map(input).collect::<Vec<_>>(), &steering)
            });
            let steering = steering.get();
            let can_fix = |(i, input): (usize, &&Tensor)| {
                !steering.contains(i)
                    || input.numel() <= MAX_FIXED_LEN && !input.dtype().is_floating_point()
            };
            if program.is_ok() || steering == fixed || !inputs.iter().enumerate().all(can_fix) {
                break program.ok();
            }
            fixed = steering;
        };
        let signature = |(i, input): (usize, &&Tensor)| {
            let values = fixed.contains(i).then(|| integers(input)).transpose()?;
            Ok(Signature {
                shape: input.shape().to_vec(),
                values,
            })
        };
        let inputs = inputs
            .iter()
            .enumerate()
            .map(signature)
            .collect::<Result<_>>()?;
        Ok(Arc::new(Entry {
            inputs,
            is_strict: strict_numerics(),
            program,
        }))
    }

    fn insert(&self, entry: Arc<Entry>, inputs: &[&Tensor]) {
        let mut entries = self.lock();
        // Another thread may have compiled the same meanwhile.
        if promote(&mut entries, inputs).is_none() {
            entries.insert(0, entry);
            entries.truncate(MAX_PROGRAMS);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Arc<Entry>>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A clone of a model has weights of its own, so it starts anew.
impl Clone for Programs {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// Finds the entry for `inputs`, and moves it to the front.
fn promote(entries: &mut [Arc<Entry>], inputs: &[&Tensor]) -> Option<Arc<Entry>> {
    let fits = |(signature, input): (&Signature, &&Tensor)| {
        let has_values = |values: &Vec<i64>| integers(input).is_ok_and(|found| found == *values);
        signature.shape == input.shape() && signature.values.as_ref().is_none_or(has_values)
    };
    let position = entries.iter().position(|entry| {
        entry.is_strict == strict_numerics() && entry.inputs.iter().zip(inputs).all(fits)
    })?;
    entries[..=position].rotate_right(1);
    Some(entries[0].clone())
}

fn integers(input: &Tensor) -> Result<Vec<i64>> {
    input.to_dtype(DType::I64)?.to_vec()
}
