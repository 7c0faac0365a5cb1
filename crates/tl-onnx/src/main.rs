//! The program `tl-onnx`, which describes, runs and times a model.

use std::error::Error;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use tl_nn::{StateDict, Tensor, num_threads, set_num_threads};
use tl_onnx::Model;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Describes and runs ONNX models
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Show a model's inputs, outputs and operators, or all that it needs and is unsupported
    Info {
        /// A .onnx file
        model: PathBuf,
    },
    /// Run a model, and show or save its outputs
    Run(Run),
}

#[derive(clap::Args)]
struct Run {
    /// A .onnx file
    model: PathBuf,
    /// The input tensors, named as in the graph
    #[arg(long, value_name = "IN.safetensors")]
    inputs: PathBuf,
    /// Save the output tensors here, instead of showing them
    #[arg(long, value_name = "OUT.safetensors")]
    outputs: Option<PathBuf>,
    /// How many threads to use [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Time calls for this long, and print the median as a line of JSON
    #[arg(long, value_name = "S", value_parser = duration)]
    seconds: Option<Duration>,
}

fn duration(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

fn main() -> ExitCode {
    let report = match Command::parse() {
        Command::Info { model } => info(&model),
        Command::Run(options) => run(&options),
    };
    match report.and_then(|report| print(&report)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn print(report: &str) -> Result<()> {
    match io::stdout().write_all(report.as_bytes()) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

fn info(model: &Path) -> Result<String> {
    Ok(format!("{}\n", Model::load(model)?))
}

fn run(options: &Run) -> Result<String> {
    if let Some(threads) = options.threads {
        set_num_threads(threads.get());
    }
    let model = Model::load(&options.model)?;
    let inputs = StateDict::load(&options.inputs)?;
    let inputs: Vec<_> = inputs.iter().collect();
    let mut outputs = StateDict::new();
    for (info, output) in model.outputs().iter().zip(model.run(&inputs)?) {
        outputs.insert(info.name(), output);
    }
    if let Some(path) = &options.outputs {
        outputs.save(path)?;
    }
    let Some(duration) = options.seconds else {
        let line = |(name, output): (&str, &Tensor)| match options.outputs {
            Some(_) => format!(
                "{}: {} {:?}\n",
                name.escape_debug(),
                output.dtype(),
                output.shape()
            ),
            None => format!("{}: {output}\n", name.escape_debug()),
        };
        return Ok(outputs.iter().map(line).collect());
    };
    time_calls(&model, &inputs, Duration::from_millis(300), 3)?;
    let mut times = time_calls(&model, &inputs, duration, 5)?;
    times.sort();
    let median = (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2;
    let line = serde_json::json!({
        "peer": "torch-lite",
        "version": env!("CARGO_PKG_VERSION"),
        "workload": options.model.file_stem().unwrap_or_default().to_string_lossy(),
        "threads": num_threads(),
        "median_us": (median.as_secs_f64() * 1e8).round() / 100.0,
        "steps": times.len(),
        // The line is that of the training benchmarks, and inference has no loss.
        "first_loss": 0.0,
        "last_loss": 0.0,
    });
    Ok(format!("{line}\n"))
}

fn time_calls(
    model: &Model,
    inputs: &[(&str, &Tensor)],
    duration: Duration,
    at_least: usize,
) -> Result<Vec<Duration>> {
    let (begin, mut times) = (Instant::now(), Vec::new());
    while times.len() < at_least || begin.elapsed() < duration {
        let start = Instant::now();
        model.run(inputs)?;
        times.push(start.elapsed());
    }
    Ok(times)
}
