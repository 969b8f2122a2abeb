//! What servers have said of themselves, from one process to the next.

use mcploop_core::Json;

use super::{ServerEntry, Supervisor, SupervisorWithApp};
use crate::Runner;

impl Supervisor {
    /// Takes back what [`Runner::remembered`] gave, for the server at `path`, if its command or URL
    /// is the same. An `on_demand` server is then not started until a request needs it. With a
    /// [`gateway`](Self::gateway), no merged list has to wait for any other server either. A path
    /// that is no longer served is ignored.
    #[must_use]
    pub fn remember(mut self, path: impl Into<String>, said: Json) -> Self {
        self.remembered.push((path.into(), said));
        self
    }

    fn remembered(&self) -> Vec<(&ServerEntry, Json)> {
        self.running.as_ref().map_or(Vec::new(), |running| running.remembered())
    }
}

impl Runner<Supervisor> {
    /// Each server that was used on demand, as all are through a gateway,
    /// with what it has said of itself. This can be asked after a stop too.
    pub fn remembered(&self) -> Vec<(&ServerEntry, Json)> {
        self.application.remembered()
    }
}

impl<S> Runner<SupervisorWithApp<S>> {
    /// The same as for a supervisor that has no app.
    pub fn remembered(&self) -> Vec<(&ServerEntry, Json)> {
        self.application.supervisor.remembered()
    }
}
