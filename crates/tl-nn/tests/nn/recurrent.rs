use tl_nn::prelude::*;

use crate::support::*;

const F64: DType = DType::F64;

fn counting(shape: &[usize]) -> Result<Tensor> {
    Tensor::arange(0, shape.iter().product::<usize>() as i64, 1, F64)?.reshape(shape)
}

fn input() -> Result<Tensor> {
    counting(&[4, 5, 3])?.sin()
}

/// A sum in which every value has another weight.
fn digest(values: &[f64]) -> f64 {
    let terms = values.iter().zip(1..);
    terms.map(|(value, i)| value * f64::from(i).sin()).sum()
}

/// `expected` has PyTorch's digest of each output, and then that of the parameters' gradients for the
/// sum of all squares.
#[track_caller]
fn check(model: &dyn Module, outputs: &[Tensor], expected: &[f64]) -> Result<()> {
    let mut loss = Tensor::zeros([], F64)?;
    for output in outputs {
        loss += output.square()?.sum_all()?;
    }
    let (grads, mut all) = (loss.backward()?, Vec::new());
    model.for_each_param(&mut |_, param| all.extend(values(grads.get(param).unwrap())));
    let results = outputs.iter().map(values).chain([all]);
    assert_within(
        &results.map(|values| digest(&values)).collect::<Vec<_>>(),
        expected,
        1e-11,
    );
    Ok(())
}

#[test]
fn parameters_have_pytorchs_names_and_initial_values() -> Result<()> {
    let names = |model: &dyn Module| {
        let mut names = Vec::new();
        model.for_each_param(&mut |name, _| names.push(name.to_string()));
        names.join(" ")
    };
    let rng = &mut Rng::torch(3);
    let lstm = Lstm::builder(3, 7)
        .num_layers(2)
        .bidirectional(true)
        .build(rng)?;
    let drawn: Vec<f64> = weights(&lstm).into_iter().map(f64::from_bits).collect();
    assert_within(&[digest(&drawn)], &[-0.36141899268010613], 1e-12);
    let suffixes = ["l0", "l0_reverse", "l1", "l1_reverse"];
    let expected = suffixes.map(|s| format!("weight_ih_{s} weight_hh_{s} bias_ih_{s} bias_hh_{s}"));
    assert_eq!(names(&lstm), expected.join(" "));
    let projected = Lstm::builder(3, 7).bias(false).proj_size(2).build(rng)?;
    assert_eq!(names(&projected), "weight_ih_l0 weight_hh_l0 weight_hr_l0");
    assert_eq!(
        names(&GruCell::new(3, 7, rng)?),
        "weight_ih weight_hh bias_ih bias_hh"
    );
    Ok(())
}

#[test]
fn a_stacked_lstm_with_dropout_is_pytorchs() -> Result<()> {
    let rng = &mut Rng::torch(3);
    let builder = Lstm::builder(3, 6).num_layers(2).bidirectional(true);
    let lstm = builder
        .batch_first(true)
        .dropout(0.25)
        .dtype(F64)
        .build(rng)?;
    let (output, (h, c)) = lstm.forward_with_state(&input()?, None, &mut Mode::train(rng))?;
    assert_eq!(
        (output.shape(), h.shape()),
        (&[4, 5, 12][..], &[4, 4, 6][..])
    );
    check(
        &lstm,
        &[output, h, c],
        &[
            -1.2883912976001959,
            -2.4876546813851723,
            -4.5903399639370965,
            66.80770470425601,
        ],
    )
}

#[test]
fn lengths_give_what_packed_sequences_do() -> Result<()> {
    let (lengths, mode) = ([2, 4, 1, 3, 4], &mut Mode::eval());
    let builder = Gru::builder(3, 6).num_layers(2).bidirectional(true);
    let gru = builder.dtype(F64).build(&mut Rng::torch(3))?;
    let state = counting(&[4, 5, 6])?.cos()?;
    let mut x = input()?;
    x.slice_assign((2.., 0), f64::NAN)?;
    let (output, h) = gru.forward_with_lengths(&x, &lengths, Some(&state), mode)?;
    check(
        &gru,
        &[output, h],
        &[-0.7627743338654114, 16.217597965494136, -48.13231933155354],
    )?;

    let builder = Lstm::builder(3, 6).num_layers(2).bidirectional(true);
    let lstm = builder.proj_size(2).dtype(F64).build(&mut Rng::torch(3))?;
    let (output, (h, c)) = lstm.forward_with_lengths(&x, &lengths, None, mode)?;
    check(
        &lstm,
        &[output, h, c],
        &[
            0.11901730756376916,
            -0.34716628899583646,
            -0.15452115272107592,
            -12.722613482933252,
        ],
    )
}

#[test]
fn an_rnn_without_a_batch_is_pytorchs() -> Result<()> {
    let builder = Rnn::builder(3, 6)
        .num_layers(3)
        .nonlinearity(Nonlinearity::Relu);
    let rnn = builder.bias(false).dtype(F64).build(&mut Rng::torch(3))?;
    let (output, h) = rnn.forward_with_state(&input()?.select(0, 0)?, None, &mut Mode::eval())?;
    assert_eq!((output.shape(), h.shape()), (&[5, 6][..], &[3, 6][..]));
    check(
        &rnn,
        &[output, h],
        &[
            -0.13907421603096132,
            0.020618755030439362,
            0.08995153281935245,
        ],
    )
}

#[test]
fn cells_are_pytorchs() -> Result<()> {
    let rng = &mut Rng::torch(3);
    let cells = (
        LstmCell::builder(3, 6).dtype(F64).build(rng)?,
        GruCell::builder(6, 4).dtype(F64).build(rng)?,
        RnnCell::builder(4, 2).dtype(F64).build(rng)?,
    );
    let (mut a, mut b, mut c) = (None, None, None);
    for x in &input()?.split(1, 0)? {
        let first = a.insert(cells.0.forward(&x.squeeze(0)?, a.clone().as_ref())?);
        let second = b.insert(cells.1.forward(&first.0, b.clone().as_ref())?);
        c = Some(cells.2.forward(second, c.as_ref())?);
    }
    let (hidden, cell) = a.unwrap();
    check(
        &cells,
        &[hidden, cell, b.unwrap(), c.unwrap()],
        &[
            0.8845890837217782,
            2.0259684586452003,
            0.3389407427892169,
            0.19711315103211463,
            -0.29806370193587295,
        ],
    )
}

#[test]
fn a_carried_state_continues_the_sequence_and_its_gradient() -> Result<()> {
    let lstm = Lstm::builder(3, 6)
        .num_layers(2)
        .dtype(F64)
        .build(&mut Rng::new(0))?;
    let (x, mode) = (input()?.requires_grad()?, &mut Mode::eval());
    let whole = lstm.forward(&x, mode)?.slice(3..)?;
    let (_, state) = lstm.forward_with_state(&x.slice(..3)?, None, mode)?;
    let (rest, _) = lstm.forward_with_state(&x.slice(3..)?, Some(&state), mode)?;
    assert_close(&rest, &values(&whole));
    let [from_rest, from_whole] = [rest.sum_all()?.backward()?, whole.sum_all()?.backward()?];
    assert_close(
        from_rest.get(&x).unwrap(),
        &values(from_whole.get(&x).unwrap()),
    );
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    let (rng, mode) = (&mut Rng::new(0), &mut Mode::eval());
    let gru = Gru::builder(3, 6).batch_first(true).dtype(F64).build(rng)?;
    let (x, state) = (input()?, counting(&[4, 1, 6])?);
    let messages = [
        gru.predict(&x.slice((.., .., 1..))?).err(),
        gru.predict(&x.slice((.., ..0))?).err(),
        gru.predict(&x.to_dtype(DType::F32)?).err(),
        gru.predict(&x.to_dtype(DType::I64)?).err(),
        gru.forward_with_state(&x, Some(&state), mode).err(),
        gru.forward_with_lengths(&x, &[1, 2], None, mode).err(),
        gru.forward_with_lengths(&x, &[1, 2, 6, 3], None, mode)
            .err(),
        gru.forward_with_lengths(&x, &counting(&[4])?, None, mode)
            .err(),
        GruCell::new(3, 6, rng)?.forward(&x, None).err(),
        lstm(
            &x,
            None,
            &counting(&[18, 3])?,
            &counting(&[18, 6])?,
            RecurrentOptions::new(),
        )
        .err(),
        Lstm::new(3, 0, rng).err(),
        Lstm::builder(3, 6).num_layers(0).build(rng).err(),
        Lstm::builder(3, 6).proj_size(6).build(rng).err(),
        Rnn::builder(3, 6).dropout(1.5).build(rng).err(),
    ];
    insta::assert_snapshot!(
        messages
            .map(|error| error.expect("an error").to_string())
            .join("\n")
    );
    Ok(())
}
