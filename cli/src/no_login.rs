//! What stands for `login/` in a build without OAuth.

use lexopt::Parser;
use mcploop_mio::{Outgoing, ServerEntry};

use crate::Failure;
use crate::remote::Remote;

const REFUSAL: &str = "logging in needs OAuth, and this mcploop was built without it: \
    build it without --no-default-features";

pub fn check(remote: &Remote) -> Result<(), String> {
    if remote.may_log_in() && remote.login.is_given() { Err(REFUSAL.into()) } else { Ok(()) }
}

pub fn unattended(entry: ServerEntry, _: &Remote, _: &Outgoing) -> ServerEntry {
    entry
}

pub fn finish() {}

pub fn log_in(_: Parser) -> Result<(), Failure> {
    Err(REFUSAL.into())
}

pub use self::{log_in as log_out, unattended as attended};
