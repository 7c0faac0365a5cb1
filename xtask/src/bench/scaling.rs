//! How the step time depends on the model's style, the batch size and the run's length.

use anyhow::Result;

use super::Options;
use super::program::{Timings, number};
use super::setup::Programs;
use super::table::{self, amount};

pub const HANDWRITTEN_LIMIT: f64 = 1.25;
const BATCH_SCALE: f64 = 10.0;
/// Leaves room for noise. Arithmetic on subnormals costs several times more on CPUs where it is slow.
const DRIFT_LIMIT: f64 = 1.1;

pub fn run(options: &Options, programs: &Programs) -> Result<()> {
    let variants = |name| {
        let step = || programs.step(name, 1);
        [
            step(),
            step().option("--style", "handwritten"),
            step().option("--batch-scale", BATCH_SCALE),
        ]
    };
    let runs: Vec<_> = options.workloads().flat_map(variants).collect();
    let timings = Timings::measure(options, &runs)?;
    let rows = options.workloads().map(|workload| {
        let [time, handwritten, larger] = variants(workload).map(|run| timings.micros(&run));
        vec![
            workload.to_owned(),
            amount(time),
            table::at_most(handwritten / time, HANDWRITTEN_LIMIT),
            table::at_most(larger / time, BATCH_SCALE),
        ]
    });
    let explanation = format!(
        "Median µs per step of a `Sequential` on one thread, and the time relative to that with a hand-written \
         `forward` (at most {HANDWRITTEN_LIMIT}×) and with {BATCH_SCALE} times the batch (at most {BATCH_SCALE}×)."
    );
    table::heading("Style and batch size", &explanation);
    table::print(
        &["Workload", "`Sequential`", "Hand-written", "Larger batch"],
        &rows.collect::<Vec<_>>(),
    );
    long_runs(programs)
}

fn long_runs(programs: &Programs) -> Result<()> {
    let mut rows = Vec::new();
    for optimizer in ["sgd", "adam"] {
        let line = programs
            .probe("drift")
            .option("--optimizer", optimizer)
            .last_line()?;
        let (early, late) = (number(&line, "early_us")?, number(&line, "late_us")?);
        let steps = amount(number(&line, "steps")?);
        rows.push(vec![
            optimizer.to_owned(),
            steps,
            amount(early),
            amount(late),
            table::at_most(late / early, DRIFT_LIMIT),
        ]);
    }
    let explanation = format!(
        "µs per step of a small net whose inputs are mostly zero, so that its optimizer's state decays. \
         The end of the run may take at most {DRIFT_LIMIT}× the time of its start."
    );
    table::heading("Long runs", &explanation);
    table::print(&["Optimizer", "Steps", "Start", "End", "Ratio"], &rows);
    Ok(())
}
