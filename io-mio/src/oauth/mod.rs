//! OAuth, on both sides. All that is here may block, so it runs on worker threads.

pub(crate) mod accept;
mod discovery;
pub(crate) mod login;
mod web;
