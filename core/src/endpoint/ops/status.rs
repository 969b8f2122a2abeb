//! The page at `/status`.

use crate::endpoint::{Bearer, Endpoint};
use crate::util::prelude::*;
use crate::wire::{Object, json};

/// What follows this in a cause is the server's own text, which may quote its environment.
const BEFORE_QUOTE: &str = "refused to start: ";

impl Endpoint {
    pub(super) fn render_status(&self, who: Bearer) -> String {
        let mounts = (0..).zip(self.mounts.iter());
        let shown =
            mounts.filter(|&(at, _)| !self.mounts.is_merged(at) && self.mounts.is_shown(at, who));
        let servers = shown.map(|(at, named)| {
            let mount = self.mounts.get(self.mounts.for_principal(at, who.name)).unwrap_or(named);
            let report = &mount.report;
            let last_error = report.last_error.as_deref().map(|cause| {
                if cause.starts_with(BEFORE_QUOTE) {
                    "refused to start. The log has its answer"
                } else {
                    cause
                }
            });
            Object::new()
                .text("name", &named.name)
                .text("state", report.state.as_str())
                .text_or_null("era", report.era)
                .integer("children", report.children)
                .integer("sessions", mount.tally.open_sessions())
                .integer("restarts", report.restarts)
                .text_or_null("lastError", last_error)
                .finish()
        });
        format!("{{\"servers\":{}}}\n", json::array(servers))
    }
}
