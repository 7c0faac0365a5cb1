//! Whether a second thread ever hurts, and what idle workers cost.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::Result;

use super::Options;
use super::program::{Program, Timings, number};
use super::setup::{self, Programs};
use super::table;

/// Leaves room for noise: two runs of one program differ by about this much.
const SLOWDOWN_LIMIT: f64 = 1.05;
const IDLE_LIMIT: f64 = 0.01;

struct Condition {
    label: &'static str,
    /// Threads that spin alongside.
    spinners: usize,
    /// The command that the program runs under.
    launcher: Option<Program>,
}

pub fn run(options: &Options, programs: &Programs) -> Result<()> {
    let cores = setup::cores();
    let condition = |label, spinners, launcher| Condition {
        label,
        spinners,
        launcher,
    };
    let mut conditions = vec![
        condition("Quiet", 0, None),
        condition("One core free", cores - 1, None),
        condition("All cores busy", cores, None),
    ];
    conditions.extend(
        pin_to_one_core().map(|launcher| condition("Pinned to one core", 0, Some(launcher))),
    );

    let mut rows: Vec<_> = options
        .workloads()
        .map(|workload| vec![workload.to_owned()])
        .collect();
    for Condition {
        label,
        spinners,
        launcher,
    } in &conditions
    {
        eprintln!("{label}:");
        let launch = |step| match launcher {
            Some(launcher) => launcher.clone().running(step),
            None => step,
        };
        let steps = options
            .workloads()
            .flat_map(|workload| [1, 2].map(|threads| programs.step(workload, threads)));
        let runs: Vec<Program> = steps.map(launch).collect();
        let timings = while_busy(*spinners, || Timings::measure_by("mean_us", options, &runs))?;
        for (row, pair) in rows.iter_mut().zip(runs.chunks(2)) {
            row.push(table::at_most(
                timings.micros(&pair[1]) / timings.micros(&pair[0]),
                SLOWDOWN_LIMIT,
            ));
        }
    }
    let explanation = format!(
        "The time on two threads relative to that on one (at most {SLOWDOWN_LIMIT}×). These are means, \
         since a median would hide stalls."
    );
    table::heading("A second thread", &explanation);
    let mut header = vec!["Workload"];
    header.extend(conditions.iter().map(|condition| condition.label));
    table::print(&header, &rows);

    if cfg!(unix) {
        let share = number(
            &programs.probe("idle").option("--threads", 2).last_line()?,
            "core_share",
        )?;
        let figure = table::judged(format!("{:.2}%", 100.0 * share), share < IDLE_LIMIT);
        println!(
            "\nIn the second after its last step, a process with a worker used {figure} of a core."
        );
    }
    Ok(())
}

/// Linux only.
fn pin_to_one_core() -> Option<Program> {
    let allowed = setup::proc_field("/proc/self/status", "Cpus_allowed_list")?;
    Some(Program::new("taskset").option("--cpu-list", allowed.split([',', '-']).next()?))
}

fn while_busy<R>(spinners: usize, f: impl FnOnce() -> R) -> R {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let stop = AtomicBool::new(false);
    thread::scope(|threads| {
        let _stop = StopOnDrop(&stop);
        for _ in 0..spinners {
            // No pause instruction: a hypervisor would take it as a cue to run something else.
            #[allow(clippy::missing_spin_loop)]
            threads.spawn(|| while !stop.load(Ordering::Relaxed) {});
        }
        f()
    })
}
