//! Checking that the ranks of a job are about to take the same steps.

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::Session;
use crate::format::checksum::hex;

/// Enough digits of a checksum to tell files apart in a message.
const DIGITS: usize = 16;

impl Session<'_> {
    /// Compares settings, then data, then weights, so that the error names the root cause.
    pub(super) fn agree(&mut self) -> Result<()> {
        let (Some(run), Some(_)) = (&self.run, self.ranks.count()) else {
            return Ok(());
        };
        let ranks = &mut *self.ranks;
        ranks.expect_same(concat!("tl-mnist ", env!("CARGO_PKG_VERSION")))?;
        let (epochs, settings): (Vec<_>, Vec<_>) = (self.args.settings().into_iter())
            // Each machine may keep its files elsewhere. The scaling is compared by its effect, below.
            .filter(|setting| !["data", "test-data", "load", "standardise"].contains(&setting.name))
            // The default for `--epochs` depends on the data, so it is compared after that.
            .partition(|setting| setting.name == "epochs");
        for setting in settings {
            ranks.expect_same(setting)?;
        }
        for (part, data) in [("training", &run.train), ("test", &run.test)] {
            let (images, sum) = (data.images, &data.sha256[..DIGITS]);
            ranks.expect_same(format_args!(
                "{part} data of {images} images with checksum {sum}"
            ))?;
        }
        for setting in epochs {
            ranks.expect_same(setting)?;
        }
        let state = self.trainer.state_dict()?.to_bytes()?;
        let (step, sum) = (self.trainer.step, hex(Sha256::new_with_prefix(state)));
        ranks.expect_same(format_args!(
            "weights at step {step} with checksum {}",
            &sum[..DIGITS]
        ))?;
        ranks.expect_same(format_args!("the input {}", self.card.scaling))
    }
}
