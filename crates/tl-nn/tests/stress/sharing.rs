//! Models and tensors that many threads use at once.

use std::sync::{Barrier, mpsc};
use std::thread;

use tl_nn::prelude::*;

use crate::{batch, bits, gradients, model, with_threads};

const THREADS: usize = 8;

#[test]
fn many_threads_learn_from_one_model_and_leave_it_as_it_was() -> Result<()> {
    let _turn = with_threads();
    let (shared, batch) = (model()?, batch(0)?);
    // The clone shares the weights' storage until its optimizer writes.
    let learn = || {
        let (mut own, mut optimizer) = (shared.clone(), Adam::new(0.01));
        let of_shared = gradients(&shared, &batch)?;
        let grads = gradients(&own, &batch)?;
        optimizer.step(&mut own, &grads)?;
        let mut values = Vec::new();
        shared.for_each_param(&mut |_, param| {
            values.extend(of_shared.get(param).unwrap().to_vec::<f32>().unwrap());
        });
        Result::<_>::Ok((values, bits(&own, &optimizer)?))
    };
    let (before, alone) = (shared.state_dict().to_bytes()?, learn()?);
    let start = Barrier::new(THREADS);
    thread::scope(|threads| {
        for thread in 0..THREADS {
            let (learn, start, alone) = (&learn, &start, &alone);
            threads.spawn(move || {
                start.wait();
                for round in 0..2 {
                    set_num_threads(1 + (thread + round) % 4);
                    assert!(learn().unwrap() == *alone);
                }
            });
        }
    });
    assert!(shared.state_dict().to_bytes()? == before);
    Ok(())
}

#[test]
fn tensors_and_graphs_end_on_other_threads() {
    let _turn = with_threads();
    let watched = Pool::new();
    thread::scope(|threads| {
        let mut senders = Vec::new();
        for _ in 0..THREADS / 2 {
            let (sender, receiver) = mpsc::sync_channel::<(Tensor, Tensor, f32)>(4);
            senders.push(sender);
            threads.spawn(move || {
                for (leaf, sum, expected) in receiver {
                    assert_eq!(sum.detach().item::<f32>().unwrap(), expected);
                    // Several threads hold this graph, and at most one may use it up.
                    if let Ok(grads) = sum.backward() {
                        let grad = grads.get(&leaf).unwrap().to_vec::<f32>().unwrap();
                        assert!(grad.iter().all(|&value| value == 2.0));
                    }
                }
            });
        }
        for thread in 0..THREADS / 2 {
            let (senders, watched) = (senders.clone(), &watched);
            threads.spawn(move || {
                for round in 0..60 {
                    // A pool of its own is freed by whichever thread drops its last tensor.
                    let pool = [watched.clone(), Pool::new()][round % 2].clone();
                    let len = if round == 30 {
                        70_000
                    } else {
                        1 + thread * round
                    };
                    let made = pool.scope(|| {
                        let leaf = Tensor::ones([len], DType::F32)?.requires_grad()?;
                        Result::<_>::Ok(((&leaf * &leaf).sum_all()?, leaf))
                    });
                    drop(pool);
                    let (sum, leaf) = made.unwrap();
                    for sender in &senders[..1 + round % senders.len()] {
                        sender
                            .send((leaf.clone(), sum.clone(), len as f32))
                            .unwrap();
                    }
                }
            });
        }
    });
    assert!(watched.stats().peak_bytes() >= 4 * 70_000);
    assert_eq!(watched.stats().live_bytes(), 0);
    watched.trim();
    assert_eq!(watched.stats().reserved_bytes(), 0);
}
