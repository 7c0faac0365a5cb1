//! Square products against the multiply-add peak and the `gemm` crate.

use anyhow::Result;

use super::Options;
use super::program::{Program, Timings};
use super::setup::{Peer, Programs};
use super::table::{self, amount, percent};

const SIZES: [usize; 6] = [64, 128, 256, 512, 1024, 2048];
const DTYPES: [&str; 2] = ["f32", "f64"];
const TARGET_SHARE: f64 = 0.85;

pub fn run(options: &Options, programs: &Programs) -> Result<()> {
    let sized =
        |program: Program, dtype, size| program.option("--dtype", dtype).option("--size", size);
    let ours = |dtype, size| sized(programs.probe("gemm"), dtype, size);
    let peer = |dtype, size| {
        options
            .uses(Peer::Gemm)
            .then(|| sized(programs.rust_peer("gemm"), dtype, size))
    };
    let mut runs = Vec::new();
    for dtype in DTYPES {
        runs.push(programs.peak(dtype));
        runs.extend(
            SIZES
                .into_iter()
                .flat_map(|size| [Some(ours(dtype, size)), peer(dtype, size)])
                .flatten(),
        );
    }
    let timings = Timings::measure(options, &runs)?;

    let mut rows = Vec::new();
    for dtype in DTYPES {
        let peak = timings.gflops(&programs.peak(dtype))?;
        for size in SIZES {
            let gflops = |run: Program| 2.0 * (size as f64).powi(3) / timings.micros(&run) / 1e3;
            let (speed, theirs) = (gflops(ours(dtype, size)), peer(dtype, size).map(gflops));
            let met = speed >= TARGET_SHARE * peak || theirs.is_some_and(|theirs| speed >= theirs);
            rows.push(vec![
                format!("{dtype} {size}"),
                amount(speed),
                theirs.map_or("–".to_owned(), amount),
                amount(peak),
                theirs.map_or("–".to_owned(), |theirs| table::times(speed / theirs)),
                table::judged(percent(speed / peak), met),
            ]);
        }
    }
    let target = percent(TARGET_SHARE);
    let explanation = format!(
        "GFLOP/s on one thread. The target is {target} of the peak, or the `gemm` crate's speed."
    );
    table::heading("Square matrix products", &explanation);
    table::print(
        &[
            "Size",
            "torch-lite",
            "`gemm`",
            "Peak",
            "Speed-up",
            "Share of peak",
        ],
        &rows,
    );
    Ok(())
}
