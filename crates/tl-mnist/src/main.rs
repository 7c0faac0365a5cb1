//! Trains and evaluates MNIST classifiers with torch-lite.

#![forbid(unsafe_code)]

mod args;
mod card;
mod checkpoint;
mod console;
mod data;
mod eval;
mod export;
mod fetch;
mod format;
mod history;
mod interrupt;
mod litter;
mod memory;
mod models;
mod output;
mod predict;
mod progress;
mod ranks;
mod report;
mod scaling;
mod text;
mod train;
mod weights;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use tl_nn::prelude::{Pool, set_num_threads};

use args::{Cli, Command, RunArgs, TrainArgs};
use console::{Console, note};
use ranks::Ranks;

fn main() -> ExitCode {
    if !memory::can_start() {
        return ExitCode::FAILURE;
    }
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        // Under MPI, wait for rank 0 to print the same usage error and end the job.
        if error.use_stderr() && ranks::launched_rank() > 0 {
            std::thread::sleep(std::time::Duration::from_secs(5));
        }
        error.exit()
    });
    interrupt::install();
    let result = match cli.command.unwrap_or(Command::Train(Box::new(cli.train))) {
        Command::Train(args) => return train(&args),
        Command::Eval(args) => with_settings(&args.run, |console| eval::run(&args, console)),
        Command::Predict(args) => with_settings(&args.run, |console| predict::run(&args, console)),
        Command::Export(args) => {
            with_settings(&RunArgs::default(), |console| export::run(&args, console))
        }
        Command::Fetch(args) => fetch::run(&args).map_err(|error| memory::explain(error, &[])),
    };
    let status = conclude(&result);
    interrupt::die_if_requested();
    status
}

fn train(args: &TrainArgs) -> ExitCode {
    let mut ranks = Ranks::default();
    let result = Ranks::join(args).and_then(|joined| {
        ranks = joined;
        with_settings(&args.run, |console| train::run(args, &mut ranks, console))
    });
    // Printed while the other ranks still wait, since the first one to exit ends them all.
    let status = conclude(&result);
    let is_first = ranks.is_first();
    match &result {
        Ok(()) => ranks.disband(),
        Err(error) => ranks.fail(error),
    }
    // If another rank died of a signal, the launcher would kill the first while it writes files.
    if is_first {
        interrupt::die_if_requested();
    }
    status
}

fn conclude(result: &Result<()>) -> ExitCode {
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<interrupt::Interrupted>() => {
            note(error);
            ExitCode::from(interrupt::EXIT_STATUS)
        }
        Err(error) => {
            note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Runs `command` with the threads, memory and output that `args` ask for.
fn with_settings(args: &RunArgs, command: impl FnOnce(&mut Console) -> Result<()>) -> Result<()> {
    if let Some(threads) = args.threads {
        set_num_threads(threads);
    }
    let pool = args
        .memory_limit
        .map_or_else(Pool::global, Pool::with_limit);
    let mut console = Console::new(args.json);
    let result = pool.scope(|| command(&mut console));
    result.map_err(|error| memory::explain(error, &[]))?;
    console.finish()
}
