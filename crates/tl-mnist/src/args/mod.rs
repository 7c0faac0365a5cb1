//! The command line.

mod data;
mod settings;
mod values;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use tl_nn::prelude::{DType, Rng};

use crate::models::Model;
use crate::train::Augment;
pub use data::DataArgs;
use settings::as_switch;
pub use settings::{Setting, command_line};
use values::{byte_size, count, header, learning_rate, mirror, momentum, positive, share, threads};

/// Train and evaluate classifiers of images and tables on the CPU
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
    /// Write saved weights as an ONNX model
    Export(ExportArgs),
    /// Download a full data set
    Fetch(FetchArgs),
}

// Defaults are left as `None`, so that `--resume` can tell what was given.
#[derive(Args, Clone)]
#[command(mut_args = as_switch)]
pub struct TrainArgs {
    /// The network [default: fast; for a table of features, tabular; with --load, its own]
    #[arg(long, value_name = "NAME")]
    pub model: Option<Model>,
    /// IDX files, a .npz, a CSV or TSV table, or folders of pictures [default: the fetched MNIST, else the bundled sample]
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// Take the test images from here instead
    #[arg(long, value_name = "PATH")]
    pub test_data: Option<PathBuf>,
    /// Test on this share of the training images; 0 trains on all [default: 0.2 if there is no test split]
    #[arg(long, value_name = "SHARE", value_parser = share, conflicts_with = "test_data")]
    pub hold_out: Option<f64>,
    /// Passes over the training images [default: the model's, with more on a small set]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    pub epochs: Option<usize>,
    /// Stop after this many steps
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    pub max_steps: Option<usize>,
    /// The learning rate or its schedule's peak [default: the model's]
    #[arg(long, value_name = "X", value_parser = learning_rate, allow_negative_numbers = true)]
    pub lr: Option<f64>,
    /// SGD's momentum, or AdamW's first beta [default: the model's]
    #[arg(long, value_name = "X", value_parser = momentum, allow_negative_numbers = true)]
    pub momentum: Option<f64>,
    /// Shift and scale the pixels to suit training [default: yes for fast and best; with --load, as the weights do]
    #[arg(long, alias = "standardize")]
    pub standardise: Option<bool>,
    /// Set a few training images aside, to make the probabilities match the accuracy [default: yes for fast and best]
    #[arg(long)]
    pub calibrate: Option<bool>,
    /// Change the training images at random [default: none; for best, what suits the images]
    #[arg(long, value_name = "KIND")]
    pub augment: Option<Augment>,
    /// The seed of the initial weights, the shuffling, the augmentation and the hold-out [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub seed: Option<u64>,
    /// The random number generator; torch draws what PyTorch does [default: pcg]
    #[arg(long, value_name = "NAME")]
    pub rng: Option<Generator>,
    /// Start from these weights
    #[arg(long, value_name = "WEIGHTS")]
    pub load: Option<PathBuf>,
    /// Give the loaded weights a last layer for the data's classes
    #[arg(long)]
    pub new_classes: Option<bool>,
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
        let changes_card = self.standardise.is_some() || self.replaces_classes();
        self.resume.is_some() || self.epochs == Some(0) && !changes_card
    }

    /// Whether the weights that are read get a new last layer. A checkpoint's have it already.
    pub fn replaces_classes(&self) -> bool {
        self.new_classes == Some(true) && self.resume.is_none()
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
    /// Print the precision and recall of each class
    #[arg(long)]
    pub per_class: bool,
    /// Print each mistake, with its file or row
    #[arg(long)]
    pub mistakes: bool,
    /// Write a web page here with the confusion matrix and the mistakes
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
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
    /// PNG or JPEG pictures, folders of them, tables, or arrays of pixels
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    /// Write the answers here, as a table of ids and classes
    #[arg(long, value_name = "FILE.csv")]
    pub output: Option<PathBuf>,
    /// Add the probability of each class to that table
    #[arg(long, requires = "output")]
    pub probabilities: bool,
    /// The names of its first two columns [default: those of the data]
    #[arg(long, value_name = "ID,CLASS", value_parser = header, requires = "output")]
    pub output_header: Option<[String; 2]>,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub reading: DataArgs,
}

#[derive(Args)]
pub struct ExportArgs {
    /// The safetensors file to export
    #[arg(long, value_name = "WEIGHTS")]
    pub load: PathBuf,
    /// The network; needed only for weights that another program wrote
    #[arg(long, value_name = "NAME")]
    pub model: Option<Model>,
    /// Write the model here
    #[arg(long, value_name = "FILE.onnx")]
    pub output: PathBuf,
}

/// The options of every command that runs a network.
#[derive(Args, Clone, Default)]
pub struct RunArgs {
    /// Images or rows per step [default: 64; to train best, 32 or 128]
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
