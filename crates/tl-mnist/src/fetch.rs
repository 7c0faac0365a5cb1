//! The `fetch` command.

use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use tl_data::{Download, DownloadEvent};

use crate::args::{FetchArgs, KnownSet};
use crate::console::{Console, note, progress_bar};
use crate::{data, memory};

/// For the HTTP library's buffers, and the thread that it panics without.
const DOWNLOAD_BYTES: usize = 8 << 20;

pub fn run(args: &FetchArgs) -> Result<()> {
    let dir = args.dir.clone().or_else(|| data::default_dir(args.dataset));
    let dir = dir.context("this user has no cache folder; give --dir or set TL_DATA_DIR")?;
    let (title, mut download) = match args.dataset {
        KnownSet::Mnist => ("MNIST", Download::mnist()),
        KnownSet::Fashion => ("Fashion-MNIST", Download::fashion_mnist()),
    };
    if !args.mirror.is_empty() {
        download = download.mirrors(&args.mirror);
    }
    if let Some(seconds) = args.timeout {
        download = download.timeout(Duration::from_secs(seconds as u64));
    }
    memory::check_room(DOWNLOAD_BYTES)?;
    let mut bar = ProgressBar::hidden();
    download.run_with_progress(&dir, |event| show(&event, &mut bar))?;

    let mut console = Console::new(false);
    let dir = dir.display();
    console.summary(match (args.dataset, &args.dir) {
        (KnownSet::Mnist, None) => {
            format!("{title} is in {dir}, where training finds it by default")
        }
        _ => format!("{title} is ready; train on it with --data {dir}"),
    });
    console.finish()
}

fn show(event: &DownloadEvent, bar: &mut ProgressBar) {
    match *event {
        DownloadEvent::Started { url, .. } => {
            note(format_args!("Downloading {url}"));
            *bar = progress_bar(String::new(), "{bytes}/{total_bytes}  {bytes_per_sec}");
        }
        DownloadEvent::Received { bytes, total, .. } => {
            if let Some(total) = total {
                bar.set_length(total);
            }
            bar.set_position(bytes);
        }
        DownloadEvent::Failed { reason, .. } => {
            bar.finish_and_clear();
            note(format_args!("  failed: {reason}"));
        }
        DownloadEvent::Verified {
            downloaded: true, ..
        } => bar.finish_and_clear(),
        DownloadEvent::Verified { path, .. } => {
            note(format_args!("Already there: {}", path.display()))
        }
        _ => {}
    }
}
