//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use tl_nn::prelude::{DType, Rng};

use crate::models::Model;

const MAX_THREADS: usize = 256;

/// Train and evaluate MNIST classifiers on the CPU
///
/// With no command it trains, and with no data it uses a bundled sample of the digits.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub train: TrainArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train a model (the default command)
    Train(TrainArgs),
    /// Score saved weights on the test images
    Eval(EvalArgs),
    /// Download a full data set
    Fetch(FetchArgs),
}

#[derive(Args)]
pub struct TrainArgs {
    /// The network [default: fast, or the one that --load holds]
    #[arg(long, value_name = "NAME")]
    pub model: Option<Model>,
    /// A folder of IDX files [default: the fetched MNIST, else the bundled sample]
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// Take the test images from this folder instead
    #[arg(long, value_name = "PATH")]
    pub test_data: Option<PathBuf>,
    /// Passes over the training images [default: 1; for fast, more on a small set]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    pub epochs: Option<usize>,
    /// Stop after this many steps
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    pub max_steps: Option<usize>,
    /// The learning rate [default: 0.05; for fast, a peak of 0.008]
    #[arg(long, value_name = "X", value_parser = learning_rate, allow_negative_numbers = true)]
    pub lr: Option<f64>,
    /// SGD's momentum [default: 0.9; for fast, AdamW's first beta, 0.8]
    #[arg(long, value_name = "X", value_parser = momentum, allow_negative_numbers = true)]
    pub momentum: Option<f64>,
    /// The seed of the initial weights and the shuffling
    #[arg(
        long,
        value_name = "N",
        default_value_t = 0,
        allow_negative_numbers = true
    )]
    pub seed: u64,
    /// The random number generator; torch draws what PyTorch does
    #[arg(long, value_name = "NAME", default_value = "pcg")]
    pub rng: Generator,
    /// Start from these weights
    #[arg(long, value_name = "WEIGHTS")]
    pub load: Option<PathBuf>,
    /// Write the trained weights here, as safetensors
    #[arg(long, value_name = "WEIGHTS")]
    pub save: Option<PathBuf>,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Args)]
pub struct EvalArgs {
    /// The safetensors file to score
    #[arg(long, value_name = "WEIGHTS")]
    pub load: PathBuf,
    /// The network; needed only for weights that another program wrote
    #[arg(long, value_name = "NAME")]
    pub model: Option<Model>,
    /// A folder of IDX files [default: the fetched MNIST, else the bundled sample]
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    #[command(flatten)]
    pub run: RunArgs,
}

/// The options of every command that runs a network.
#[derive(Args)]
pub struct RunArgs {
    /// Images per step
    #[arg(long, value_name = "N", default_value_t = 64)]
    #[arg(value_parser = positive, allow_negative_numbers = true)]
    pub batch_size: usize,
    /// The float type [default: f32, or f64 if --load holds that]
    #[arg(long, value_name = "TYPE")]
    pub dtype: Option<Precision>,
    /// Threads to compute on; results don't depend on it [default: one per core]
    #[arg(long, value_name = "N", value_parser = threads, allow_negative_numbers = true)]
    pub threads: Option<usize>,
    /// Fail rather than use more memory than this for tensors, such as 256MiB
    #[arg(long, value_name = "SIZE", value_parser = byte_size)]
    pub memory_limit: Option<usize>,
    /// Print one JSON object per line, and nothing else, on standard output
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct FetchArgs {
    /// The data set
    #[arg(long, value_name = "NAME", default_value = "mnist")]
    pub dataset: KnownSet,
    /// The folder for its files [default: NAME under $TL_DATA_DIR, else in the user's cache]
    #[arg(long)]
    pub dir: Option<PathBuf>,
    /// Use this address instead of the default mirrors; repeat it to try several in turn
    #[arg(long, value_name = "URL", value_parser = mirror)]
    pub mirror: Vec<String>,
    /// Give up on a mirror that stalls or trickles for this long [default: 15]
    #[arg(long, value_name = "SECONDS", value_parser = positive, allow_negative_numbers = true)]
    pub timeout: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum KnownSet {
    Mnist,
    Fashion,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Precision {
    F32,
    F64,
}

impl From<Precision> for DType {
    fn from(precision: Precision) -> Self {
        match precision {
            Precision::F32 => Self::F32,
            Precision::F64 => Self::F64,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Generator {
    Pcg,
    Torch,
}

impl Generator {
    pub fn seeded(self, seed: u64) -> Rng {
        match self {
            Self::Pcg => Rng::new(seed),
            Self::Torch => Rng::torch(seed),
        }
    }
}

/// How a choice is written on the command line.
pub fn spelling(choice: &impl ValueEnum) -> String {
    let value = choice.to_possible_value().expect("no choice is hidden");
    value.get_name().to_owned()
}

fn number<T: std::str::FromStr>(
    text: &str,
    allowed: fn(&T) -> bool,
    what: &str,
) -> Result<T, String> {
    text.parse()
        .ok()
        .filter(allowed)
        .ok_or_else(|| format!("expected {what}"))
}

fn count(text: &str) -> Result<usize, String> {
    number(text, |_| true, "a whole number, 0 or more")
}

fn positive(text: &str) -> Result<usize, String> {
    number(text, |&n| n > 0, "a whole number, 1 or more")
}

fn threads(text: &str) -> Result<usize, String> {
    let what = format!("a whole number from 1 to {MAX_THREADS}");
    number(text, |n| (1..=MAX_THREADS).contains(n), &what)
}

fn learning_rate(text: &str) -> Result<f64, String> {
    number(
        text,
        |x| (0.0..f64::INFINITY).contains(x),
        "a finite number, 0 or more",
    )
}

fn momentum(text: &str) -> Result<f64, String> {
    number(
        text,
        |x| (0.0..1.0).contains(x),
        "a number that is at least 0 and below 1",
    )
}

fn mirror(text: &str) -> Result<String, &'static str> {
    match text.split_once("://") {
        Some(("http" | "https", rest)) if !rest.is_empty() => Ok(text.to_owned()),
        _ => Err("expected an address that starts with http:// or https://"),
    }
}

fn byte_size(text: &str) -> Result<usize, &'static str> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = match text[digits.len()..].to_ascii_lowercase().as_str() {
        "" | "b" => Some(1u64),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "k" | "kib" => Some(1 << 10),
        "m" | "mib" => Some(1 << 20),
        "g" | "gib" => Some(1 << 30),
        _ => None,
    };
    let bytes = unit
        .zip(digits.trim().parse::<f64>().ok())
        .map(|(unit, n)| n * unit as f64);
    let bytes = bytes.filter(|bytes| (1.0..usize::MAX as f64).contains(bytes));
    bytes
        .map(|bytes| bytes as usize)
        .ok_or("expected a size such as 256MiB, 1.5GiB or 500MB")
}

#[cfg(test)]
mod tests {
    use super::byte_size;

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        for (text, bytes) in [
            ("77", 77),
            ("2kB", 2000),
            ("256MiB", 256 << 20),
            ("1.5 g", 3 << 29),
        ] {
            assert_eq!(byte_size(text), Ok(bytes));
        }
        for text in [
            "",
            "0",
            "-1MiB",
            "MiB",
            "12 parsecs",
            "nan",
            "1e30GiB",
            "5é",
        ] {
            assert!(byte_size(text).is_err(), "{text}");
        }
    }
}
