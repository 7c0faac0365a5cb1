//! Agreement with PyTorch, without Python. `benches/peers/compare_training.py` checks much more.

use crate::{Sandbox, numbers};

/// What `benches/peers/train_torch.py` prints on the sample under PyTorch 2.16, given these options
/// and `--epochs 2 --max-steps 4`. Batches of 1,500 reach a short last batch and a second shuffle.
#[rustfmt::skip]
const LOSSES: [(&str, [f64; 4]); 8] = [
    ("--model mlp --dtype f32 --seed 0 --batch-size 1500", [2.3066080, 2.2925217, 2.2718782, 2.2410679]),
    ("--model mlp --dtype f64 --seed 0 --batch-size 1500", [2.314272126309, 2.299896693784, 2.288821859989, 2.257322604977]),
    ("--model wide --dtype f32 --seed 1 --batch-size 100", [2.3055756, 2.2992530, 2.2897036, 2.2824836]),
    ("--model wide --dtype f64 --seed 1 --batch-size 100", [2.297675716415, 2.305025824096, 2.298468223406, 2.283452737964]),
    ("--model lenet --dtype f32 --seed 2 --batch-size 64", [2.3062358, 2.3005397, 2.2967963, 2.3077958]),
    ("--model lenet --dtype f64 --seed 2 --batch-size 64", [2.311910445137, 2.306326789898, 2.315710297254, 2.285518909326]),
    ("--model cnn --dtype f32 --seed 3 --batch-size 7", [2.2934663, 2.3029981, 2.3101299, 2.3063252]),
    ("--model cnn --dtype f64 --seed 3 --batch-size 7", [2.315998786948, 2.318481088257, 2.304281027702, 2.297089005792]),
];

#[test]
fn the_first_losses_are_pytorchs() {
    let sandbox = Sandbox::new();
    sandbox.write_set("blank", 28, &[0]);
    for (options, expected) in LOSSES {
        let run = format!("{options} --epochs 2 --max-steps 4 --rng torch --test-data blank");
        let losses = numbers(&sandbox.events(&run), "step", "loss");
        let tolerance = if options.contains("f64") { 1e-9 } else { 1e-5 };
        assert_eq!(losses.len(), expected.len());
        for (loss, expected) in losses.iter().zip(expected) {
            assert!(
                (loss - expected).abs() < tolerance,
                "{options}: {loss} is not {expected}"
            );
        }
    }
}
