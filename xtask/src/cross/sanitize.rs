//! `cargo xtask sanitize`: the tests of `unsafe` code under AddressSanitizer and ThreadSanitizer.

use anyhow::{Result, ensure};

use super::{Build, KERNEL_TESTS, rustc};

#[derive(clap::Args)]
pub struct Options {
    /// Run only this sanitizer
    sanitizer: Option<Sanitizer>,
    /// Test only `tl-mem` and `tl-par`; the kernels take minutes to build
    #[arg(long)]
    quick: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Sanitizer {
    Address,
    Thread,
}

pub fn run(options: &Options) -> Result<()> {
    let both = vec![Sanitizer::Address, Sanitizer::Thread];
    let host = rustc(&["--print", "host-tuple"])?;
    for sanitizer in options.sanitizer.map_or(both, |one| vec![one]) {
        match sanitizer {
            Sanitizer::Address => address(&host, options.quick)?,
            Sanitizer::Thread => thread(&host, options.quick)?,
        }
    }
    Ok(())
}

fn flags(sanitizer: &str) -> String {
    format!("-Zsanitizer={sanitizer} -Cdebuginfo=line-tables-only")
}

fn address(host: &str, quick: bool) -> Result<()> {
    let build = Build::new("address", host, &flags("address"))?;
    build.test("-p tl-mem -p tl-par --tests")?;
    for canary in [
        "use_after_free",
        "use_of_a_large_block_after_free",
        "one_byte_past_the_end",
    ] {
        expect_report(&build, canary, "AddressSanitizer: use-after-poison")?;
    }
    if !quick {
        let build = build
            .optimising(&["tl-simd"], 1)
            .optimising(&["tl-kernels", "tl-nn"], 2);
        // Those of `tl-nn` drive the kernels of convolution and pooling, inside the pool's blocks.
        build.test(&format!("{KERNEL_TESTS} --test stress"))?;
    }
    println!("AddressSanitizer found nothing but the planted faults.");
    Ok(())
}

fn thread(host: &str, quick: bool) -> Result<()> {
    // It can't see through the locks of a standard library that was built without it.
    let build = Build::new("thread", host, &flags("thread"))?.building_std("std")?;
    build.test("-p tl-mem -p tl-par --tests")?;
    expect_report(&build, "data_race", "ThreadSanitizer: data race")?;
    if !quick {
        build.test("-p tl-nn --test stress")?;
    }
    println!("ThreadSanitizer found nothing but the planted race.");
    Ok(())
}

/// Shows that the sanitizer is on, and sees inside the pool.
fn expect_report(build: &Build, canary: &str, report: &str) -> Result<()> {
    let mut command = build.cargo("test -p tl-mem -p tl-par --test pool");
    command.args(["--", "--ignored", "--exact", &format!("canaries::{canary}")]);
    let errors = String::from_utf8_lossy(&command.output()?.stderr).into_owned();
    ensure!(
        errors.contains(report),
        "the planted fault `{canary}` wasn't reported:\n{errors}"
    );
    Ok(())
}
