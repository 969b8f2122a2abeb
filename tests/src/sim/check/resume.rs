//! A resume is the exact suffix of its stream, or an explicit refusal.
//!
//! What a client hears again must be what it heard before, at the same place. What it hears for
//! the first time is for the order and isolation checkers, which see a resumed stream as one.

use mcploop_core::Limits;

use super::{Checker, Verdict, ensure};
use crate::sim::fact::Fact;
use crate::sim::history::{ExchangeNo, History, Purpose};

#[derive(Debug)]
pub(super) struct Resume;

impl Checker for Resume {
    fn name(&self) -> &'static str {
        "resume"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        match *fact {
            Fact::Replayable { exchange, data } => {
                let record = &history.exchanges[exchange];
                let before = history.exchanges[record.origin].messages.get(record.position);
                ensure!(
                    before.is_none_or(|before| before == data),
                    "exchange {exchange} replayed {data} in place of {before:?}"
                );
            }
            Fact::Head { exchange, status }
                if history.exchanges[exchange].purpose == Purpose::Resume =>
            {
                ensure!(
                    status != 400 || may_be_refused(exchange, history),
                    "exchange {exchange} could not resume, though nothing was evicted"
                );
            }
            Fact::Quiet { .. } => {
                for &exchange in history.links.iter().filter_map(|link| link.pending.first()) {
                    let record = &history.exchanges[exchange];
                    let is_behind =
                        record.position < history.exchanges[record.origin].messages.len();
                    ensure!(
                        !is_behind || !history.is_healthy(exchange),
                        "exchange {exchange} stopped short in its replay"
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// A server that refused every resume would keep the promise, and be useless.
fn may_be_refused(exchange: ExchangeNo, history: &History) -> bool {
    let (limits, roomy) = (&history.config.limits, Limits::default());
    let session = &history.sessions[history.exchanges[exchange].session];
    history.exchanges[exchange].is_trespass
        || history.exchanges[history.exchanges[exchange].origin].process != history.process
        || history.links[history.exchanges[exchange].link].is_half_closed
        || history.now.since(session.started) >= limits.replay_age
        || session.requests.len() + session.listeners.len() > limits.streams_per_session
        || limits.stream_bytes < roomy.stream_bytes
        || limits.session_bytes < roomy.session_bytes
        || !history.never_sheds()
}
