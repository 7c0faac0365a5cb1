//! The command line.

mod data;
mod settings;
mod values;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use tl_nn::prelude::{DType, Rng};

use crate::models::Model;
pub use data::DataArgs;
use settings::as_switch;
pub use settings::{Setting, command_line};
use values::{byte_size, count, learning_rate, mirror, momentum, positive, share, threads};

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
    Train(Box<TrainArgs>),
    /// Score saved weights on the test images
    Eval(EvalArgs),
    /// Label pictures, or the rows of a table
    Predict(PredictArgs),
    /// Download a full data set
    Fetch(FetchArgs),
}

// Defaults are left as `None`, so that `--resume` can tell what was given.
#[derive(Args, Clone)]
#[command(mut_args = as_switch)]
pub struct TrainArgs {
    /// The network [default: fast, or the one that --load holds]
    #[arg(long, value_name = "NAME")]
    pub model: Option<Model>,
    /// IDX files, a .npz, a CSV or TSV table, or folders of pictures [default: the fetched MNIST, else the bundled sample]
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// Take the test images from here instead
    #[arg(long, value_name = "PATH")]
    pub test_data: Option<PathBuf>,
    /// Test on this share of the training images [default: 0.2 if there is no test split]
    #[arg(long, value_name = "SHARE", value_parser = share, conflicts_with = "test_data")]
    pub hold_out: Option<f64>,
    /// Passes over the training images [default: 1; for fast, more on a small set]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    pub epochs: Option<usize>,
    /// Stop after this many steps
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    pub max_steps: Option<usize>,
    /// The learning rate [default: 0.05; for fast, a peak of 0.014]
    #[arg(long, value_name = "X", value_parser = learning_rate, allow_negative_numbers = true)]
    pub lr: Option<f64>,
    /// SGD's momentum [default: 0.9; for fast, AdamW's first beta, 0.8]
    #[arg(long, value_name = "X", value_parser = momentum, allow_negative_numbers = true)]
    pub momentum: Option<f64>,
    /// Shift and scale the pixels to suit training [default: yes for fast; with --load, as the weights do]
    #[arg(long, alias = "standardize")]
    pub standardise: Option<bool>,
    /// Set a few training images aside, to make the probabilities match the accuracy [default: yes for fast]
    #[arg(long)]
    pub calibrate: Option<bool>,
    /// The seed of the initial weights, the shuffling and the hold-out [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub seed: Option<u64>,
    /// The random number generator; torch draws what PyTorch does [default: pcg]
    #[arg(long, value_name = "NAME")]
    pub rng: Option<Generator>,
    /// Start from these weights
    #[arg(long, value_name = "WEIGHTS")]
    pub load: Option<PathBuf>,
    /// Write the trained weights here, as safetensors
    #[arg(long, value_name = "WEIGHTS")]
    pub save: Option<PathBuf>,
    /// Keep the whole run here, after each epoch and on Ctrl-C [default: the file of --resume]
    #[arg(long, value_name = "FILE")]
    pub checkpoint: Option<PathBuf>,
    /// Go on from this checkpoint, with its settings
    #[arg(long, value_name = "FILE")]
    pub resume: Option<PathBuf>,
    /// Write a web page here with curves, mistakes and filters
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Share each batch among the processes that mpirun started
    #[arg(long)]
    pub mpi: bool,
    /// End the job when a process keeps the others waiting this long [default: 300]
    #[arg(long, value_name = "SECONDS", requires = "mpi")]
    #[arg(value_parser = positive, allow_negative_numbers = true)]
    pub mpi_timeout: Option<usize>,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub reading: DataArgs,
}

impl TrainArgs {
    /// Whether the weights that are read keep their preparation, scaling and format, since the run
    /// is the one that made them, or trains nothing.
    pub fn keeps_card(&self) -> bool {
        self.resume.is_some() || self.epochs == Some(0) && self.standardise.is_none()
    }
}

#[derive(Args)]
pub struct EvalArgs {
    /// The safetensors file to score
    #[arg(long, value_name = "WEIGHTS")]
    pub load: PathBuf,
    /// The network; needed only for weights that another program wrote
    #[arg(long, value_name = "NAME")]
    pub model: Option<Model>,
    /// IDX files, a .npz, a CSV or TSV table, or folders of pictures [default: the fetched MNIST, else the bundled sample]
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub reading: DataArgs,
}

#[derive(Args)]
pub struct PredictArgs {
    /// The safetensors file to predict with
    #[arg(long, value_name = "WEIGHTS")]
    pub load: PathBuf,
    /// The network; needed only for weights that another program wrote
    #[arg(long, value_name = "NAME")]
    pub model: Option<Model>,
    /// PNG or JPEG pictures, folders of them, or tables and arrays of pixels
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub reading: DataArgs,
}

/// The options of every command that runs a network.
#[derive(Args, Clone)]
pub struct RunArgs {
    /// Images per step [default: 64]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = positive, allow_negative_numbers = true)]
    pub batch_size: Option<usize>,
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

impl RunArgs {
    pub fn batch_size(&self) -> usize {
        self.batch_size.unwrap_or(64)
    }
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
