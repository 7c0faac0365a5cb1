//! Files that must be removed even when the program ends without running destructors.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Removes its file when dropped, unless [`remove_all`] has.
pub struct Litter(PathBuf);

impl Litter {
    pub fn new(path: PathBuf) -> Self {
        if let Ok(mut paths) = PATHS.lock() {
            paths.push(path.clone());
        }
        Self(path)
    }
}

impl Drop for Litter {
    fn drop(&mut self) {
        if let Ok(mut paths) = PATHS.lock() {
            paths
                .extract_if(.., |path| *path == self.0)
                .for_each(remove);
        }
    }
}

pub fn remove_all() {
    if let Ok(mut paths) = PATHS.lock() {
        paths.drain(..).for_each(remove);
    }
}

fn remove(path: PathBuf) {
    let _ = fs::remove_file(path);
}
