//! A `Runner` makes no allocation, takes no lock and makes no system call.

use tl_nn::Runner;
use tl_nn::prelude::*;

use crate::taken;

/// A net of most kinds of step, large enough that `Program::run` would use the threads.
fn runner() -> Result<Runner> {
    let rng = &mut Rng::new(0);
    let front = Sequential::new()
        .then(Conv2d::builder(1, 16, 3).padding(1).build(rng)?)
        .then(Relu)
        .then(Conv2d::builder(16, 16, 3).padding(1).build(rng)?)
        .then(MaxPool2d::new(2))
        .then(Flatten::new())
        .then(Linear::new(16 * 12 * 12, 40, rng)?)
        .then(LayerNorm::new([40])?);
    let gru = Gru::new(40, 40, rng)?;
    let examples = [
        Tensor::randn([5, 1, 24, 24], DType::F32, rng)?,
        Tensor::zeros([1, 1, 40], DType::F32)?,
    ];
    let program = Program::compile(&examples.each_ref(), |x| {
        let (y, state) = gru.forward_with_state(
            &front.predict(&x[0])?.unsqueeze(1)?,
            Some(&x[1]),
            &mut Mode::eval(),
        )?;
        let y = y.transpose(0, 1)?;
        Ok([
            y.matmul(&y.transpose(1, 2)?)?.softmax(-1)?.topk(2, -1)?.0,
            state,
        ])
    })?;
    let mut runner = program.runner()?;
    runner.carry(1, 1).map(|()| runner)
}

fn step(runner: &mut Runner) -> Result<f32> {
    runner
        .input_mut::<f32>(0)?
        .iter_mut()
        .for_each(|x| *x = (*x - 0.5).max(0.0));
    runner.run()?;
    Ok(runner.output::<f32>(0)?[0])
}

pub fn check() -> Result<()> {
    set_num_threads(3);
    let (mut runner, empty) = (runner()?, Pool::with_limit(0));
    // The only locks are the pools' and the workers'. This pool would refuse any request, and
    // `num_threads` has to be 1 for the arena's record of blocks to hold.
    let stream =
        |runner: &mut Runner| empty.scope(|| (0..3).try_for_each(|_| step(runner).map(drop)));
    set_num_threads(2);
    let before = taken();
    stream(&mut runner)?;
    assert_eq!(taken(), before);

    // The child may make no system call but `read`, `write` and `exit`.
    #[cfg(target_os = "linux")]
    // SAFETY: the child runs only the runner, which needs none of the parent's threads or locks.
    unsafe {
        const UNSUPPORTED: i32 = 2;
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            let is_confined = libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_STRICT) == 0;
            let code = if is_confined {
                stream(&mut runner).is_err().into()
            } else {
                UNSUPPORTED
            };
            libc::syscall(
                if is_confined {
                    libc::SYS_exit
                } else {
                    libc::SYS_exit_group
                },
                code,
            );
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        match (libc::WIFEXITED(status), libc::WEXITSTATUS(status)) {
            (true, 0) => {}
            (true, UNSUPPORTED) => eprintln!(
                "system calls weren't checked: this process can't enter seccomp's strict mode"
            ),
            _ => panic!("the runner made a system call or failed: status {status}"),
        }
    }
    Ok(())
}
