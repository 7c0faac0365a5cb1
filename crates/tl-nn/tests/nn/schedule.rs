use tl_nn::prelude::*;

use crate::support::assert_within;

fn rates(schedule: Result<OneCycle>, steps: usize) -> Vec<f64> {
    let schedule = schedule.unwrap();
    (0..steps).map(|step| schedule.lr(step)).collect()
}

#[test]
fn rates_are_pytorchs() {
    let cosine = OneCycle::builder(0.1, 6).pct_start(0.6);
    let expected = [
        0.004,
        0.0349789654219583,
        0.08792851591221287,
        0.09330129698414116,
        0.03705929950868298,
        4e-7,
    ];
    assert_within(&rates(cosine.build(), 6), &expected, 1e-16);

    let linear = OneCycle::builder(0.1, 6)
        .anneal(Anneal::Linear)
        .pct_start(0.45);
    let linear = linear.div_factor(10.0).final_div_factor(100.0);
    let expected = [
        0.01,
        0.06294117647058824,
        0.09091818181818183,
        0.06064545454545455,
        0.030372727272727287,
        1e-4,
    ];
    assert_within(&rates(linear.build(), 6), &expected, 1e-16);

    assert_within(
        &rates(OneCycle::new(0.1, 2), 2),
        &[0.0811745653949763, 4e-7],
        1e-16,
    );
    assert_within(&rates(OneCycle::new(0.1, 1), 1), &[4e-7], 1e-16);
}

#[test]
fn momentum_mirrors_the_rate() {
    let schedule = OneCycle::builder(0.1, 10)
        .base_momentum(0.5)
        .max_momentum(0.75)
        .build()
        .unwrap();
    assert_eq!(
        [0, 2, 9].map(|step| schedule.momentum(step)),
        [0.75, 0.5, 0.75]
    );
}

#[test]
fn any_length_gives_usable_rates_even_past_its_end() {
    for total in 0..12 {
        for pct_start in [0.0, 0.1, 0.25, 0.3, 0.5, 1.0] {
            for anneal in [Anneal::Cosine, Anneal::Linear] {
                let builder = OneCycle::builder(0.1, total)
                    .pct_start(pct_start)
                    .anneal(anneal);
                let rates = rates(builder.build(), total + 3);
                assert!(
                    rates.iter().all(|&lr| lr > 0.0 && lr < 0.1 + 1e-12),
                    "{rates:?}"
                );
                assert_eq!(rates[total + 2], rates[total.saturating_sub(1)]);
            }
        }
    }
}

#[test]
fn step_and_cosine_rates_are_pytorchs() -> Result<()> {
    let step = StepLr::new(0.1, 3, 0.3)?;
    let rates: Vec<_> = (0..8).map(|i| step.lr(i)).collect();
    assert_within(
        &rates,
        &[0.1, 0.1, 0.1, 0.03, 0.03, 0.03, 0.009, 0.009],
        1e-15,
    );
    assert_eq!(step.lr(usize::MAX), 0.0);

    let cosine = CosineAnnealing::new(0.1, 3, 0.02)?;
    let rates: Vec<_> = (0..11).map(|i| cosine.lr(i)).collect();
    assert_within(
        &rates,
        &[
            0.1, 0.08, 0.04, 0.02, 0.04, 0.08, 0.1, 0.08, 0.04, 0.02, 0.04,
        ],
        1e-15,
    );

    assert!(StepLr::new(0.1, 0, 0.5).is_err() && StepLr::new(0.1, 1, f64::NAN).is_err());
    assert!(
        CosineAnnealing::new(0.1, 0, 0.0).is_err() && CosineAnnealing::new(-0.1, 1, 0.0).is_err()
    );
    Ok(())
}
