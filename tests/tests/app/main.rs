//! The app layer and its driver, used as an author uses them.

mod asking;
mod authenticator;
mod conformance;
mod forms;
mod handlers;
#[cfg(unix)]
mod lines;
mod lists;
mod mirrored;
mod panics;
mod pool;
mod prompts;
mod resources;
mod sessions;
#[cfg(unix)]
mod stdio;
mod support;
mod tasks;
mod tools;
#[cfg(unix)]
mod unix;
