//! The core's source text, for the rules that the compiler cannot check.

use std::fs;
use std::path::Path;

/// The text of every file under `folder` in `core/src`.
pub fn core_source(folder: &str) -> String {
    read_all(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../core/src").join(folder))
}

fn read_all(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| read_all(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}
