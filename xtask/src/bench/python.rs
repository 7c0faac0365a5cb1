//! `torch_lite.accelerate` in an ordinary PyTorch loop, against the same loop without it.

use anyhow::Result;

use super::Options;
use super::program::{Timings, number};
use super::setup::{Peer, Programs};
use super::table::{self, amount};

/// No workload may take a tenth longer, and the convolutional ones have to gain.
fn target(workload: &str) -> f64 {
    match workload {
        "lenet" => 2.5,
        "cnn" => 1.5,
        _ => 1.0 / 1.1,
    }
}

pub fn run(options: &Options, programs: &Programs) -> Result<()> {
    if !options.uses(Peer::Torch) {
        println!("\nThe Python package was not measured: it needs PyTorch.");
        return Ok(());
    }
    let pair = |workload: &str, threads: usize| {
        ["accelerated", "eager"].map(|mode| {
            let program = programs.python_peer("peer_torch.py").option("--mode", mode);
            program
                .option("--workload", workload)
                .option("--threads", threads)
        })
    };
    let runs = options.workloads().flat_map(|workload| {
        options
            .threads()
            .flat_map(|threads| pair(workload, threads))
    });
    let timings = Timings::measure(options, &runs.collect::<Vec<_>>())?;

    table::heading(
        "Inside PyTorch",
        "Median µs per step of an ordinary PyTorch loop, with `torch_lite.accelerate` and without. The targets are 2.5× for `lenet`, 1.5× for `cnn` and 0.91× for the rest.",
    );
    let mut header = vec!["Workload".to_owned()];
    for threads in options.threads() {
        header.extend([
            table::count(threads, "thread"),
            "PyTorch".into(),
            "Speed-up".into(),
        ]);
    }
    let rows = options.workloads().map(|workload| {
        let mut row = vec![workload.to_owned()];
        for threads in options.threads() {
            let [ours, theirs] = pair(workload, threads).map(|run| timings.micros(&run));
            row.extend([
                amount(ours),
                amount(theirs),
                table::at_least(theirs / ours, target(workload)),
            ]);
        }
        row
    });
    table::print(
        &header.iter().map(String::as_str).collect::<Vec<_>>(),
        &rows.collect::<Vec<_>>(),
    );

    let memory = programs.python_peer("memory_torch.py").last_line()?;
    let [steps, early, late] = ["steps", "early_mb", "late_mb"].map(|field| number(&memory, field));
    println!(
        "\nTraining `lenet` so, the process peaks at {:.1} MB resident in the first tenth of {} steps, and at {:.1} MB in all.",
        early?,
        amount(steps?),
        late?
    );
    vision_nets(options, programs)
}

/// torchvision's nets, against the better of plain and channels-last PyTorch.
fn vision_nets(options: &Options, programs: &Programs) -> Result<()> {
    for threads in options.threads() {
        let program = programs
            .python_peer("vision_torch.py")
            .option("--threads", threads)
            .option("--rounds", options.rounds);
        let (mut rows, mut log_sum) = (Vec::new(), 0.0);
        for line in program.lines()? {
            let [ours, plain, last] =
                ["accelerated", "plain", "channels_last"].map(|way| number(&line, way));
            let (ours, plain, last) = (ours?, plain?, last?);
            let speed_up = plain.min(last) / ours;
            log_sum += speed_up.ln();
            let mut row = vec![line["net"].as_str().unwrap_or_default().to_owned()];
            row.extend([ours, plain, last].map(amount));
            row.push(table::at_least(speed_up, 1.1));
            rows.push(row);
        }
        table::heading(
            &format!("torchvision's nets, {}", table::count(threads, "thread")),
            "The quickest step of SGD on 16 pictures of 128×128, in ms. The targets are 1.1× the better of PyTorch's two on each net, and 1.4× as a geometric mean.",
        );
        let header = ["Net", "Accelerated", "Plain", "Channels-last", "Speed-up"];
        table::print(&header, &rows);
        let mean = (log_sum / rows.len() as f64).exp();
        println!("\nThe geometric mean is {}.", table::at_least(mean, 1.4));
    }
    Ok(())
}
