//! The published ResNet-18 on one image, against plain PyTorch.

use anyhow::{Context, Result};

use super::Options;
use super::program::Timings;
use super::setup::{Peer, Programs};
use super::table::{self, amount};

pub fn run(options: &Options, programs: &Programs) -> Result<()> {
    if !options.uses(Peer::Torch) {
        println!("\nResNet-18 was not measured: PyTorch's program fetches the weights.");
        return Ok(());
    }
    let torch = |threads| {
        programs
            .python_peer("resnet_torch.py")
            .option("--threads", threads)
    };
    let fetched = torch(1).option("--seconds", 0).last_line()?;
    let weights = fetched["weights"]
        .as_str()
        .context("no path to the weights")?;
    let ours = |threads| {
        programs
            .probe("resnet")
            .arg(weights)
            .option("--threads", threads)
    };
    let runs: Vec<_> = options
        .threads()
        .flat_map(|threads| [ours(threads), torch(threads)])
        .collect();
    let timings = Timings::measure(options, &runs)?;

    let row = |threads| {
        let [ours, theirs] = [ours(threads), torch(threads)].map(|run| timings.micros(&run) / 1e3);
        vec![
            threads.to_string(),
            amount(ours),
            amount(theirs),
            table::at_least(theirs / ours, 1.0),
        ]
    };
    table::heading(
        "ResNet-18",
        "Median ms for one 224×224 image of noise, with the weights of `timm/resnet18.a1_in1k`. The target is PyTorch's speed.",
    );
    table::print(
        &["Threads", "torch-lite", "PyTorch", "Speed-up"],
        &options.threads().map(row).collect::<Vec<_>>(),
    );
    Ok(())
}
