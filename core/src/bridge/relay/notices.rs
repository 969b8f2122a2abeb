//! An upstream's notifications, on their way to clients.

use alloc::collections::BTreeSet;

use super::{Delivery, Relay, Stage, Undelivered};
use crate::bridge::ids::UpstreamSession;
use crate::endpoint::{CallId, Endpoint, SendError, Subscribers, Target};
use crate::mcp::Topic;
use crate::wire::{Field, Json, Message, json};

/// Sends one client a notification. If `may_stall`, one that is connected but behind is waited for.
pub(crate) fn notify(
    endpoint: &mut Endpoint,
    target: Target,
    method: &str,
    params: Option<&Json>,
    may_stall: bool,
) -> Delivery {
    if endpoint.notify(target, method, params) != Err(SendError::Full) {
        return Ok(());
    }
    if may_stall && endpoint.has_reader(target) {
        return Err(Undelivered::Stalled);
    }
    if !Topic::is_change_notice(method) {
        return Err(Undelivered::Refused("its client is not reading"));
    }
    endpoint.deliver(target, method, params);
    Ok(())
}

impl Relay {
    /// Those of `watchers` who are to get a change notice.
    pub(crate) fn audience(&self, watchers: &Subscribers, notice: &Message) -> BTreeSet<Target> {
        let mut targets = BTreeSet::new();
        Topic::for_each_affected(notice, |topic| targets.extend(watchers.subscribers(topic)));
        // Nothing may come before a listen's acknowledgement.
        targets.retain(|&target| match target {
            Target::Call(id) => self.job(id).is_some_and(|job| job.stage == Stage::Listening),
            Target::Session(_) => true,
        });
        targets
    }

    /// The call that a progress report is about, where the upstream knows its client's own token.
    pub(crate) fn call_with_token(&self, among: &UpstreamSession, token: &str) -> Option<CallId> {
        among.calls().find(|&id| self.progress_token(id).is_some_and(|it| json::same_id(it, token)))
    }

    /// The token that a call's client chose.
    pub(crate) fn progress_token(&self, id: CallId) -> Option<&str> {
        self.job(id)?.call.message().present(Field::ProgressToken)
    }
}
