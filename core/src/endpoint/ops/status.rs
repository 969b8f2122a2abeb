//! The page at `/status`.

use crate::endpoint::Endpoint;
use crate::util::prelude::*;
use crate::wire::{Object, json};

/// What follows this in a cause is the server's own text, which may quote its environment.
const BEFORE_QUOTE: &str = "refused to start: ";

impl Endpoint {
    pub(super) fn render_status(&self) -> String {
        let servers = self.mounts.iter().filter(|mount| !mount.is_retired).map(|mount| {
            let report = &mount.report;
            let last_error = report.last_error.as_deref().map(|cause| {
                if cause.starts_with(BEFORE_QUOTE) {
                    "refused to start. The log has its answer"
                } else {
                    cause
                }
            });
            Object::new()
                .text("name", &mount.name)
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
