//! The ways to divide a recurrent layer among threads.

use tl_kernels::internal::{
    Algorithm, Cell, Layout, Recurrent, RecurrentGrads, RecurrentOutputs, RecurrentSaved, View,
};

use crate::{each_machine, numbers};

#[test]
fn the_bits_do_not_depend_on_the_threads() {
    // Several groups of samples, strips of tiles, and strips of single rows.
    for [steps, batch, features, units] in [[9, 50, 5, 40], [2, 5, 130, 130], [5, 1, 3, 130]] {
        let shapes: [&[usize]; 4] = [
            &[steps, batch, features],
            &[4 * units, features],
            &[4 * units, units],
            &[steps, batch, units],
        ];
        let layouts = shapes.map(Layout::contiguous);
        let values = [0, 1, 2, 3].map(|i| {
            numbers::<f32>(layouts[i].numel(), i)
                .iter()
                .map(|x| x / 37.0)
                .collect::<Vec<_>>()
        });
        let [input, weight_ih, weight_hh, upstream] = [0, 1, 2, 3].map(|i| View {
            data: &values[i],
            layout: &layouts[i],
        });
        let mut results = Vec::new();
        each_machine(Algorithm::Tiles, |machine| {
            let op = Recurrent {
                cell: Cell::Lstm,
                reverse: false,
                steps,
                batch,
                weights: [weight_ih, weight_hh],
                lengths: None,
                machine,
            };
            let [mut output, mut h, mut c, mut gates] =
                [steps, 1, 1, 5 * steps].map(|rows| vec![f32::NAN; rows * batch * units]);
            let outputs = RecurrentOutputs {
                output: &mut output,
                last: [&mut h, &mut c],
                gates: &mut gates,
            };
            op.forward(input, None, [None; 2], [None; 2], outputs)
                .unwrap();
            let mut grads = [0, 1, 2].map(|i| vec![f32::NAN; layouts[i].numel()]);
            let [for_input, for_ih, for_hh] = grads.each_mut().map(|grad| Some(&mut grad[..]));
            let wanted = RecurrentGrads {
                input: for_input,
                weights: [for_ih, for_hh],
                biases: [None, None],
                initial: [None, None],
            };
            let saved = RecurrentSaved {
                input,
                hidden: None,
                output: &output,
                gates: &gates,
            };
            op.backward(&saved, Some(upstream), [None; 2], wanted)
                .unwrap();
            results.push((output, grads));
        });
        // The first and the last machine have the same instruction set.
        assert!(
            results.first() == results.last(),
            "{steps} steps of {batch} samples"
        );
    }
}
