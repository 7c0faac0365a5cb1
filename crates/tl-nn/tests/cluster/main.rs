//! `Cluster`, in jobs of Open MPI on loopback. Each test starts itself again under `mpirun`.

mod averaging;
#[path = "../allocations/counting.rs"]
mod counting;
mod faults;

use std::process::Command;
use std::{env, thread};

use tl_nn::Cluster;
use tl_nn::prelude::*;

/// Runs `program` on each of `ranks` processes. Gives whether the job succeeded, and all it printed.
fn job(ranks: usize, program: impl FnOnce(Cluster) -> Result<()>) -> (bool, String) {
    if env::var_os("OMPI_COMM_WORLD_RANK").is_some() {
        set_num_threads(1);
        program(Cluster::join().unwrap()).unwrap();
        std::process::exit(0);
    }
    // Jobs that start together race to make and remove a shared folder.
    let own_folder = tempfile::tempdir().unwrap();
    let output = Command::new("mpirun")
        .env("TMPDIR", own_folder.path())
        .args("--allow-run-as-root --oversubscribe --timeout 120 --mca btl self,tcp".split(' '))
        .args("--mca btl_tcp_if_include lo --mca oob_tcp_if_include lo --mca pml ob1".split(' '))
        .args([
            "--mca",
            "mpi_yield_when_idle",
            "1",
            "-n",
            &ranks.to_string(),
        ])
        .arg(env::current_exe().unwrap())
        .args(["--nocapture", "--exact", thread::current().name().unwrap()])
        .output()
        .expect("these tests need Open MPI's mpirun");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(text.matches("running 1 test").count(), ranks, "{text}");
    assert!(!text.contains("time limit"), "{text}");
    (output.status.success(), text)
}

fn succeeds(ranks: usize, program: impl FnOnce(Cluster) -> Result<()>) {
    let (success, text) = job(ranks, program);
    assert!(success, "{text}");
}

fn net(dtype: DType, seed: u64) -> Result<Sequential> {
    let rng = &mut Rng::new(seed);
    Ok(Sequential::new()
        .then(Conv2d::builder(2, 5, 3).dtype(dtype).build(rng)?)
        .then(Tanh)
        .then(Flatten::new())
        .then(Linear::builder(20, 3).dtype(dtype).build(rng)?))
}

/// The gradients of `net`'s mean loss on some `rows` of a batch that `seed` decides.
fn gradients(
    net: &Sequential,
    dtype: DType,
    seed: u64,
    rows: std::ops::Range<usize>,
) -> Result<Gradients> {
    let batch = Tensor::randn([16, 2, 4, 4], dtype, &mut Rng::new(seed))?;
    let output = net.forward(&batch.narrow(0, rows.start, rows.len())?, &mut Mode::eval())?;
    mse_loss(&output, &output.ones_like()?)?.backward()
}
