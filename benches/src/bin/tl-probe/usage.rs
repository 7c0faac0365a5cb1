//! CPU time and memory, as the operating system accounts for them.

use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde_json::{Value, json};
use tl_benches::data::{BATCHES, Target, batches};
use tl_benches::timing::Timing;
use tl_benches::{sgd, trainer, workloads};
use tl_nn::prelude::{DType, Rng, cross_entropy, set_num_threads};

/// The share of a core used from the end of a few threaded steps on, the workers' last spin included.
pub fn idle(timing: &Timing) -> Result<Value> {
    set_num_threads(timing.threads.get());
    let data = batches(&[64, 1, 28, 28], Target::Classes(10), DType::F32)?;
    let mut step = trainer(
        workloads::lenet(&mut Rng::new(0))?,
        sgd(),
        cross_entropy,
        data,
    );
    (0..BATCHES).try_for_each(|index| step(index).map(drop))?;
    let (start, used_before) = (Instant::now(), cpu_seconds()?);
    std::thread::sleep(timing.seconds);
    Ok(json!({ "core_share": (cpu_seconds()? - used_before) / start.elapsed().as_secs_f64() }))
}

fn cpu_seconds() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

pub fn resident(command: &[OsString]) -> Result<Value> {
    let program = command[0].display();
    let status = Command::new(&command[0])
        .args(&command[1..])
        .stdout(Stdio::null())
        .status();
    let status = status.with_context(|| format!("cannot start {program}"))?;
    ensure!(status.success(), "{program} failed with {status}");
    let unit = if cfg!(target_vendor = "apple") {
        1
    } else {
        1024
    };
    Ok(json!({ "resident_bytes": getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() * unit }))
}
