//! A server's settings, as flags give them for every server and an entry does for its own.

use std::time::Duration;

use mcploop_mio::{ServerSettings, Share};

use crate::units::show_duration;

/// As an entry spells them.
pub const KEYS: [&str; 6] =
    ["share", "stateful", "onDemand", "idleStop", "callTimeout", "hangTimeout"];

const SHARES: [(&str, Share); 3] =
    [("session", Share::Session), ("principal", Share::Principal), ("everyone", Share::Everyone)];

/// The settings that were given. `None` leaves one to the flags, or to its default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GivenSettings {
    pub share: Option<Share>,
    pub stateful: Option<bool>,
    pub on_demand: Option<bool>,
    pub idle_stop: Option<Duration>,
    pub call_timeout: Option<Duration>,
    pub hang_timeout: Option<Duration>,
}

/// What a stateful server's child is not, though a setting asks for it.
pub enum Contradiction {
    Shared,
    Stopped,
}

impl GivenSettings {
    pub fn contradiction(&self) -> Option<Contradiction> {
        if self.stateful != Some(true) {
            None
        } else if self.share.is_some_and(|share| share != Share::Session) {
            Some(Contradiction::Shared)
        } else if self.idle_stop.is_some_and(|time| time != Duration::MAX) {
            Some(Contradiction::Stopped)
        } else {
            None
        }
    }

    /// `settings` with these in place of its own.
    pub fn over(&self, mut settings: ServerSettings) -> ServerSettings {
        settings.share = self.share.unwrap_or(settings.share);
        settings.stateful = self.stateful.unwrap_or(settings.stateful);
        settings.on_demand = self.on_demand.unwrap_or(settings.on_demand);
        settings.idle_stop = self.idle_stop.unwrap_or(settings.idle_stop);
        settings.call_timeout = self.call_timeout.unwrap_or(settings.call_timeout);
        settings.hang_timeout = self.hang_timeout.unwrap_or(settings.hang_timeout);
        if settings.stateful {
            (settings.share, settings.idle_stop) = (Share::Session, Duration::MAX);
        }
        settings
    }
}

pub fn parse_share(text: &str) -> Result<Share, &'static str> {
    let found = SHARES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    found.map(|(_, share)| *share).ok_or("expected session, principal or everyone")
}

/// Those that differ from the defaults, such as `share=everyone`.
pub fn describe(settings: &ServerSettings) -> Vec<String> {
    let (values, defaults) = (show(settings), show(&ServerSettings::default()));
    let differing = (0..KEYS.len()).filter(|&at| values[at] != defaults[at]);
    differing.map(|at| format!("{}={}", KEYS[at], values[at])).collect()
}

/// In the order of [`KEYS`].
fn show(settings: &ServerSettings) -> [String; KEYS.len()] {
    let share = SHARES.iter().find(|(_, share)| *share == settings.share);
    [
        share.map_or("", |(name, _)| name).into(),
        settings.stateful.to_string(),
        settings.on_demand.to_string(),
        show_duration(settings.idle_stop),
        show_duration(settings.call_timeout),
        show_duration(settings.hang_timeout),
    ]
}
