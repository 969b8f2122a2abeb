//! The part of a server's settings that scripts vary. Unlike `ServerSettings`, it is `Copy`, as steps are.

use std::time::Duration;

use mcploop_core::{ServerSettings, Share};

/// Each field is that of [`ServerSettings`].
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub share: Share,
    pub stateful: bool,
    pub on_demand: bool,
    pub waits_for_client: bool,
    pub idle_stop: Duration,
    pub call_timeout: Duration,
    pub hang_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self::from(&ServerSettings::default())
    }
}

impl From<&ServerSettings> for Settings {
    fn from(from: &ServerSettings) -> Self {
        Self {
            share: from.share,
            stateful: from.stateful,
            on_demand: from.on_demand,
            waits_for_client: from.waits_for_client,
            idle_stop: from.idle_stop,
            call_timeout: from.call_timeout,
            hang_timeout: from.hang_timeout,
        }
    }
}

impl From<Settings> for ServerSettings {
    fn from(from: Settings) -> Self {
        let mut settings = Self::default();
        settings.share = from.share;
        settings.stateful = from.stateful;
        settings.on_demand = from.on_demand;
        settings.waits_for_client = from.waits_for_client;
        settings.idle_stop = from.idle_stop;
        settings.call_timeout = from.call_timeout;
        settings.hang_timeout = from.hang_timeout;
        settings
    }
}
