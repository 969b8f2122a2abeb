//! Mounts that come and go while the endpoint serves, and what the bridge says of their servers.

use crate::endpoint::limit_table::Amount;
use crate::endpoint::mounts::{ServerReport, ServerState};
use crate::endpoint::ops::ServerFlows;
use crate::endpoint::{Endpoint, SessionId};
use crate::util::prelude::*;
use crate::wire::RpcError;

impl Endpoint {
    /// Serves `path`, and returns its mount. A path keeps its index for good, retired or not.
    pub(crate) fn add_mount(&mut self, path: &str) -> usize {
        let paths = &mut self.config.mounts;
        let mount = paths.iter().position(|other| other == path).unwrap_or(paths.len());
        if mount == paths.len() {
            paths.push(path.into());
        }
        let record = self.mounts.entry(mount);
        if core::mem::take(&mut record.is_retired) {
            let report = &mut record.report;
            (report.state, report.era, report.last_error) = (ServerState::Starting, None, None);
        }
        mount
    }

    /// Names a mount's server. With `keeps_sessions`, the mount is served as under
    /// [`Sessions::Always`](crate::Sessions), whatever the config says.
    pub(crate) fn describe_mount(&mut self, mount: usize, name: &str, keeps_sessions: bool) {
        self.linked.servers = Some(ServerFlows::ALL);
        // Two series with one label would spoil the whole page of metrics.
        let is_taken =
            self.mounts.iter().enumerate().any(|(at, it)| at != mount && it.name == name);
        let name = if is_taken { format!("{name}-{mount}") } else { name.into() };
        let record = self.mounts.entry(mount);
        (record.name, record.keeps_sessions) = (name, keeps_sessions);
    }

    /// Gives the values of the bridge's own limits, so that a refusal needs only a limit's name.
    pub(crate) fn describe_limits(&mut self, limits: &[(&'static str, Amount)]) {
        self.mounts.limits = limits.into();
    }

    /// Gives 404 to new sessions and calls, and ends the mount's listens and listening streams.
    /// A running call can still be cancelled, resumed, polled as a task and given its answers. So
    /// stateless retries and task requests still reach the application.
    pub(crate) fn retire_mount(&mut self, mount: usize) {
        self.mounts.entry(mount).is_retired = true;
        for id in self.calls.keys() {
            if self.calls.get(id).is_some_and(|entry| entry.call.mount() == mount) {
                self.end_listen(id);
            }
        }
        for session in self.sessions_of_mount(mount) {
            for listener in self.streams.listeners(session, &self.sessions) {
                self.finish_stream(listener);
            }
        }
    }

    /// Names the sessions of a mount that no stop may save, in the order of
    /// [`sessions_of_mount`](Self::sessions_of_mount).
    pub(crate) fn set_ending_sessions(&mut self, mount: usize, sessions: Vec<SessionId>) {
        self.mounts.entry(mount).ending_sessions = sessions;
    }

    pub(crate) fn is_ending_session(&self, mount: usize, session: SessionId) -> bool {
        self.mounts.is_ending(mount as u32, session)
    }

    pub(crate) fn is_mount_retired(&self, mount: usize) -> bool {
        self.mounts.get(mount as u32).is_some_and(|record| record.is_retired)
    }

    /// The 404 that a new call to a retired mount gets.
    pub(crate) fn server_removed() -> RpcError {
        crate::endpoint::front::server_removed()
    }

    /// Those that are not closing, with the channels that have yet to become one. It walks them all.
    pub(crate) fn sessions_of_mount(&self, mount: usize) -> Vec<SessionId> {
        let sessions = self.sessions.iter();
        let own = sessions.filter(|(_, it)| it.mount() as usize == mount && !it.is_closing());
        own.map(|(id, _)| id).collect()
    }

    /// A session's mount, until its `SessionClosed`.
    pub(crate) fn mount_of(&self, session: SessionId) -> Option<usize> {
        Some(self.sessions.get(session)?.mount() as usize)
    }

    pub(crate) fn server_name(&self, mount: usize) -> &str {
        self.mounts.get(mount as u32).map_or("", |record| &record.name)
    }

    /// What `/status` and `/metrics` say of a mount's server, for the bridge to change.
    pub(crate) fn server_report(&mut self, mount: usize) -> &mut ServerReport {
        &mut self.mounts.entry(mount).report
    }
}
