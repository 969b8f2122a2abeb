//! `--state-dir`: what outlives the process.

mod folder;
pub mod sessions;

pub use self::folder::Folder;
