//! A merged greeting or list waits three times `list_timeout` at most, whatever its servers do.

use crate::sim::check::{Checker, Verdict, ensure};
use crate::sim::fact::Fact;
use crate::sim::history::{History, RequestNo};
use crate::sim::script::Ask;

#[derive(Debug)]
pub(super) struct Waits;

impl Checker for Waits {
    fn name(&self) -> &'static str {
        "waits"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        let Fact::Quiet { .. } = fact else { return Ok(()) };
        (0..history.requests.len()).try_for_each(|request| check_wait(request, history))
    }
}

fn check_wait(request: RequestNo, history: &History) -> Verdict {
    let record = &history.requests[request];
    let Some(taken) = record.taken else { return Ok(()) };
    let is_waiting = !(record.is_answered || record.is_cancelled)
        && matches!(record.ask, Ask::Initialize | Ask::Discover | Ask::List | Ask::ListOf(_))
        && history.is_merged(record.session)
        && !history.gateway.has_lagged
        && history.is_healthy(history.reply_stream(request));
    if !is_waiting {
        return Ok(());
    }
    let timeout = history.plans_since(record.epoch).map(|plan| plan.list_timeout).max();
    let overslept = history.gateway.overslept.iter().filter(|(woke, _)| *woke > taken.at);
    let waited = history.now.since(taken.at).saturating_sub(overslept.map(|(_, by)| *by).sum());
    ensure!(waited <= 3 * timeout.unwrap_or_default(), "request {request} has waited {waited:?}");
    history.reach("merged request waited");
    Ok(())
}
