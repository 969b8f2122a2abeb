//! The app layer and its driver, used as an author uses them.

mod any_value;
mod asking;
mod authenticator;
mod cancelling;
mod conformance;
mod consent;
mod errors;
mod forms;
mod grants;
mod handlers;
mod hooks;
mod lines;
mod lists;
mod mirrored;
mod order;
mod own_requests;
mod panics;
mod pool;
mod prompts;
mod resources;
mod restart;
mod revisions;
mod rights;
mod sampling;
mod sessions;
mod stdio;
mod stepped;
mod support;
mod tasks;
mod test_client;
mod tools;
#[cfg(unix)]
mod unix;
mod uris;
