//! What servers have said of themselves, from one process to the next.

use std::process::Command;

use mcploop_core::Json;

use super::Supervisor;
use crate::Runner;

impl Supervisor {
    /// Takes back what [`Runner::remembered`] gave, for a mount whose command is still the same.
    /// An `on_demand` server is then not started until a request needs it.
    #[must_use]
    pub fn remember(mut self, mount: usize, said: Json) -> Self {
        self.remembered.push((mount, said));
        self
    }
}

impl Runner<Supervisor> {
    /// The name and command of each `on_demand` server, with what it has said of itself. This can
    /// be asked after a stop too.
    pub fn remembered(&self) -> Vec<(&str, &Command, Json)> {
        self.application.running.as_ref().map_or(Vec::new(), |running| running.remembered())
    }
}
