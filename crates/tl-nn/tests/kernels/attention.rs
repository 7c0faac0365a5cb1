//! Fused attention against plain loops.

use tl_nn::prelude::*;

use crate::support::{
    Draw, assert_close, check_gradients, each_kernel, leaf, values, with_dirty_memory,
};

fn attend(inputs: &[Tensor], options: AttentionOptions) -> Result<Tensor> {
    let rng = &mut Rng::new(3);
    let mode = &mut Mode::train(rng);
    scaled_dot_product_attention(&inputs[0], &inputs[1], &inputs[2], options, mode)
}

/// The output, and the gradients of the query, key, value and additive mask, all of four dimensions.
fn reference(inputs: [&Tensor; 5], is_causal: bool, scale: f64) -> [Vec<f64>; 5] {
    let [query, key, value, mask, grad] = inputs.map(values);
    let (&[_, heads, queries, width], &[_, key_heads, keys, value_width]) =
        (inputs[0].shape(), inputs[2].shape())
    else {
        panic!("expected four dimensions")
    };
    let mut results = [&grad, &query, &key, &value, &mask].map(|like| vec![0.0; like.len()]);
    let [output, query_grad, key_grad, value_grad, mask_grad] = &mut results;
    let dot = |a: &[f64], b: &[f64], len| (0..len).map(|i| a[i] * b[i]).sum::<f64>();
    for row in 0..query.len() / width {
        let first = row / queries / (heads / key_heads) * keys;
        let seen = if is_causal {
            keys.min(row % queries + 1)
        } else {
            keys
        };
        let (q, g) = (row * width, row * value_width);
        let (k, v) = (|j| (first + j) * width, |j| (first + j) * value_width);
        let score = |j| scale * dot(&query[q..], &key[k(j)..], width) + mask[row * keys + j];
        let exps: Vec<f64> = (0..seen).map(|j| score(j).exp()).collect();
        let sum = exps.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let slopes: Vec<f64> = (0..seen)
            .map(|j| dot(&grad[g..], &value[v(j)..], value_width))
            .collect();
        let mean = dot(&exps, &slopes, seen) / sum;
        for j in 0..seen {
            let weight = exps[j] / sum;
            let score_grad = weight * (slopes[j] - mean);
            mask_grad[row * keys + j] = score_grad;
            for i in 0..value_width {
                output[g + i] += weight * value[v(j) + i];
                value_grad[v(j) + i] += weight * grad[g + i];
            }
            for i in 0..width {
                query_grad[q + i] += scale * score_grad * key[k(j) + i];
                key_grad[k(j) + i] += scale * score_grad * query[q + i];
            }
        }
    }
    results
}

fn check_random_case(draw: &mut Draw, [queries, keys]: [usize; 2]) -> Result<()> {
    let ([batch, key_heads], group) = (draw.pair(&[1, 2]), draw.pick(&[1, 1, 2]));
    let (width, value_width) = (draw.pick(&[1, 5, 18]), draw.pick(&[3, 16, 16, 19]));
    let (is_causal, heads) = (draw.pick(&[false, true]), group * key_heads);
    let shapes = [
        [batch, heads, queries, width],
        [batch, key_heads, keys, width],
        [batch, key_heads, keys, value_width],
    ];
    let inputs = shapes.map(|shape| match queries <= 2 {
        true => leaf(&draw.dense(&shape)),
        false => leaf(&draw.view(&shape)),
    });
    let scores = [batch, heads, queries, keys];
    let mask_shape = scores.map(|size| draw.pick(&[1, size, size]));
    let (terms, zeros) = (draw.view(&mask_shape), Tensor::zeros(scores, draw.dtype)?);
    let (mask, additive) = match draw.pick(&["none", "bool", "additive"]) {
        "none" => (None, zeros),
        "bool" => (
            Some(terms.gt(0)?),
            zeros.masked_fill(&terms.le(0)?, f64::NEG_INFINITY)?,
        ),
        _ => (Some(leaf(&terms.expand(scores)?)), terms.expand(scores)?),
    };
    let options = AttentionOptions::new().attn_mask(mask.as_ref());
    let options = options.is_causal(is_causal).scale(0.7).enable_gqa(true);
    let grad = draw.view(&[batch, heads, queries, value_width]);
    let [query, key, value] = &inputs;
    let expected = reference([query, key, value, &additive, &grad], is_causal, 0.7);

    let what = format!("{shapes:?}, {options:?}");
    assert_close(&no_grad(|| attend(&inputs, options))?, &expected[0], &what);
    let output = attend(&inputs, options)?;
    assert_close(&output, &expected[0], &what);
    let grads = output.backward_with(&grad)?;
    let leaves = inputs
        .iter()
        .chain(mask.iter().filter(|mask| mask.tracks_grad()));
    for (leaf, expected) in leaves.zip(&expected[1..]) {
        assert_close(grads.get(leaf).unwrap(), expected, &what);
    }
    Ok(())
}

#[test]
fn attention_matches_plain_loops() {
    each_kernel(|draw| {
        let few = [[1, 1], [1, 37], [1, 100], [2, 9], [2, 21], [5, 3], [17, 33]];
        let blocks = [[3, 200], [35, 35], [70, 9], [131, 110]];
        with_dirty_memory(|| {
            for lengths in few.iter().cycle().take(21).chain(&blocks) {
                check_random_case(draw, *lengths).unwrap();
            }
        });
    });
}

#[test]
fn a_query_that_sees_no_key_gets_zeros_and_huge_scores_stay_finite() -> Result<()> {
    let mut draw = Draw::new(DType::F32);
    let inputs = [[3, 16], [120, 16], [120, 16]].map(|shape| leaf(&draw.dense(&shape)));
    let mask = Tensor::from_slice(&[f32::NEG_INFINITY, f32::MIN, 1e30], [3, 1])?;
    let options = AttentionOptions::new().attn_mask(&mask);
    let mean = values(&inputs[2].mean(0)?);
    let expected = [vec![0.0; 16], mean.clone(), mean].concat();
    assert_close(
        &no_grad(|| attend(&inputs, options))?,
        &expected,
        "unrecorded",
    );
    let output = attend(&inputs, options)?;
    assert_close(&output, &expected, "recorded");
    let grads = output.sum_all()?.backward()?;
    assert_close(
        grads.get(&inputs[2]).unwrap(),
        &[2.0 / 120.0; 120 * 16],
        "value",
    );
    assert_eq!(
        values(&grads.get(&inputs[0]).unwrap().select(0, 0)?),
        [0.0; 16]
    );
    Ok(())
}

#[test]
fn nan_in_a_query_reaches_only_its_own_result() -> Result<()> {
    let mut draw = Draw::new(DType::F32);
    for queries in [2, 20] {
        let mut inputs = [queries, 200, 200].map(|len| draw.dense(&[len, 16]));
        inputs[0].set([1, 3], f32::NAN)?;
        let output = values(&attend(&inputs, AttentionOptions::new())?);
        assert!(
            output
                .iter()
                .enumerate()
                .all(|(i, y)| y.is_nan() == (i / 16 == 1))
        );
    }
    Ok(())
}

#[test]
fn dropout_drops_independently_and_backward_uses_the_same_mask() -> Result<()> {
    // With equal scores and the identity as values, the output is the mask over the number of keys.
    let (len, options) = (150, AttentionOptions::new().dropout_p(0.25));
    let zeros = Tensor::zeros([1, 2, len, 1], DType::F64)?;
    let inputs = [zeros.clone(), zeros, leaf(&Tensor::eye(len, DType::F64)?)];
    let output = attend(&inputs, options)?;
    let kept = output.detach().gt(0)?.to_dtype(DType::F64)?;
    assert_close(&output, &values(&(&kept / (0.75 * len as f64))), "kept");
    let mean = |x: Tensor| x.mean_all()?.item::<f64>();
    assert!((mean(kept.clone())? - 0.75).abs() < 0.01);
    for (dim, shift) in [(1, 1), (2, 1), (2, 64), (3, 1), (3, 84)] {
        let part = |start| kept.narrow(dim, start, kept.shape()[dim] - shift);
        assert!((mean(part(0)? * part(shift)?)? - 0.75 * 0.75).abs() < 0.015);
    }
    let grads = output.backward_with(&Tensor::eye(len, DType::F64)?.expand(output.shape())?)?;
    let expected = values(&output.sum([0, 1])?.transpose(0, 1)?);
    assert_close(grads.get(&inputs[2]).unwrap(), &expected, "value");

    let mut draw = Draw::new(DType::F64);
    let inputs = [5, 7, 7].map(|len| draw.dense(&[2, len, 3]));
    check_gradients(&inputs, |inputs| attend(inputs, options));
    let leaves = inputs.each_ref().map(leaf);
    let loss = attend(&leaves, options)?.square()?.sum_all()?;
    let (recorded, fused) = (
        grad_with(&loss, &leaves.each_ref(), None)?,
        loss.backward()?,
    );
    for (leaf, recorded) in leaves.iter().zip(&recorded) {
        assert_close(recorded, &values(fused.get(leaf).unwrap()), "recorded");
    }
    assert_eq!(values(&attend(&inputs, options.dropout_p(1.0))?), [0.0; 30]);
    let [query, key, value] = &inputs;
    let evaluated = scaled_dot_product_attention(query, key, value, options, &mut Mode::eval())?;
    assert_close(
        &evaluated,
        &values(&attend(&inputs, AttentionOptions::new())?),
        "eval",
    );
    Ok(())
}

#[test]
fn memory_grows_linearly_with_the_length() -> Result<()> {
    let mut draw = Draw::new(DType::F32);
    let mut peak = |len: usize| -> Result<usize> {
        let inputs = [(); 3].map(|()| leaf(&draw.dense(&[1, 2, len, 8])));
        let padding = draw.dense(&[len]).gt(-0.9)?;
        let options = AttentionOptions::new().attn_mask(&padding).is_causal(true);
        let pool = Pool::new();
        pool.scope(|| {
            attend(&inputs, options.dropout_p(0.1))?
                .sum_all()?
                .backward()
                .map(drop)
        })?;
        Ok(pool.stats().peak_bytes())
    };
    let (short, long) = (peak(512)?, peak(2048)?);
    // One head's scores alone would take 16 MiB.
    assert!(long <= 4 * short && long < 1 << 20, "{short}, {long}");
    Ok(())
}

#[test]
fn packed_inputs_and_joined_heads_are_not_copied() -> Result<()> {
    let (mut draw, pool) = (Draw::new(DType::F32), Pool::new());
    let packed = leaf(&draw.dense(&[8, 128, 3 * 64]));
    let upstream = draw.dense(&[8, 128, 64]);
    pool.scope(|| {
        let heads = |part: &Tensor| part.reshape([8, 128, 4, 16])?.transpose(1, 2);
        let parts = packed.chunk(3, -1)?;
        let inputs = parts.iter().map(heads).collect::<Result<Vec<_>>>()?;
        let output = attend(&inputs, AttentionOptions::new())?;
        let joined = output.transpose(1, 2)?.flatten(2)?;
        assert!(joined.shares_storage(&output) && joined.is_contiguous());
        let grads = joined.backward_with(&upstream)?;
        assert!(grads.get(&packed).unwrap().is_contiguous());
        // The output and one gradient of `packed` fit in less than two of those.
        assert!(pool.stats().peak_bytes() < 2 * 4 * packed.numel());
        Ok(())
    })
}
