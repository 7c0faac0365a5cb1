//! Printing a program's steps, and timing them.

use std::fmt::{self, Debug, Display, Formatter};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tl_tensor::{Error, ErrorKind, Result};

use super::Program;
use super::plan::{Kernel, Output, Plan, Step};
use super::weight_cache::Form;
use super::workspace::Workspace;

const PROFILED: Duration = Duration::from_millis(200);

/// The time of each step of a [`Program`], at its quickest. It displays as a table.
#[derive(Clone)]
pub struct Profile {
    plan: Arc<Plan>,
    times: Vec<Duration>,
    arena_bytes: usize,
}

impl Profile {
    pub(super) fn measure(plan: Arc<Plan>) -> Result<Self> {
        if cfg!(all(target_family = "wasm", target_os = "unknown")) {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                "Program::profile: this target has no clock",
            ));
        }
        let mut outputs = plan
            .outputs
            .iter()
            .map(Output::allocate)
            .collect::<Result<Vec<_>>>()?;
        let (mut workspace, mut times) =
            (Workspace::default(), vec![Duration::MAX; plan.steps.len()]);
        let (start, mut runs) = (Instant::now(), 0);
        while runs < 3 || start.elapsed() < PROFILED {
            let mut last = Instant::now();
            let mut observe = |step: usize| {
                let now = Instant::now();
                (times[step], last) = (times[step].min(now - last), now);
            };
            workspace.run(&plan, &plan.examples, &mut outputs, Some(&mut observe))?;
            runs += 1;
        }
        Ok(Self {
            plan,
            times,
            arena_bytes: workspace.bytes(),
        })
    }

    /// The sum of the steps' times.
    pub fn total(&self) -> Duration {
        self.times.iter().sum()
    }
}

impl Display for Profile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let micros = |time: Duration| time.as_secs_f64() * 1e6;
        let total = micros(self.total());
        for (line, &time) in lines(&self.plan).zip(&self.times) {
            writeln!(
                f,
                "{:9.1} µs {:3.0}% {line}",
                micros(time),
                100.0 * micros(time) / total
            )?;
        }
        write!(
            f,
            "{total:9.1} µs in all, in an arena of {} KiB",
            self.arena_bytes.div_ceil(1024)
        )
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let inputs = self
            .plan
            .examples
            .iter()
            .map(|input| format!("{} {:?}", input.dtype(), input.shape()));
        let outputs = self
            .plan
            .outputs
            .iter()
            .map(|output| format!("{} {:?}", output.dtype, output.shape));
        write!(
            f,
            "({}) -> ({})",
            inputs.collect::<Vec<_>>().join(", "),
            outputs.collect::<Vec<_>>().join(", ")
        )?;
        lines(&self.plan).try_for_each(|line| write!(f, "\n{line}"))
    }
}

impl Debug for Profile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl Debug for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// For each step its number, its ops and the shape of its result, in columns.
fn lines(plan: &Plan) -> impl Iterator<Item = String> {
    let width = plan
        .steps
        .iter()
        .map(|step| title(step).len())
        .max()
        .unwrap_or(0);
    (1..)
        .zip(&plan.steps)
        .map(move |(number, step)| format!("{number:4}  {:width$}  {:?}", title(step), step.shape))
}

fn title(step: &Step) -> String {
    let names = step.names.join(" + ");
    match &step.kernel {
        Kernel::Product(product) => match product.form {
            Form::Conv(algorithm, _) => format!("{names} ({algorithm:?})"),
            _ => names,
        },
        Kernel::Op(_) => names,
    }
}
