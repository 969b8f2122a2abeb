//! A change is announced to those who subscribed to it, and to nobody else.

use serde_json::Value;

use super::{Checker, Verdict, ensure};
use crate::sim::fact::Fact;
use crate::sim::history::{Addressee, ExchangeNo, History, RequestNo};
use crate::sim::script::Ask;

#[derive(Debug, Default)]
pub(super) struct Changes {
    /// The `initialize`, `resources/subscribe` and `subscriptions/listen` that clients know to hold.
    granted: Vec<RequestNo>,
    /// Notices that must arrive, by where they go and what they are owed to.
    owed: Vec<(ExchangeNo, RequestNo)>,
}

impl Checker for Changes {
    fn name(&self) -> &'static str {
        "changes"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        match *fact {
            Fact::Heard { message, answers: Some(request), .. } => {
                let record = &history.requests[request];
                let is_initialized = self.granted.iter().any(|&other| {
                    history.requests[other].session == record.session
                        && history.requests[other].ask == Ask::Initialize
                });
                let grants = record.ask == Ask::Initialize
                    || (matches!(record.ask, Ask::Subscribe(_)) && is_initialized);
                if grants && message.get("result").is_some() {
                    self.granted.push(request);
                }
            }
            Fact::Heard { exchange, message, .. } => self.hear(exchange, message, history)?,
            Fact::Published(resource) => {
                for &request in self.granted.iter().filter(|&&request| {
                    // With no child, there is nobody to say that its tools have changed.
                    let session = history.requests[request].session;
                    let server = history.server_of(session);
                    covers(request, resource, history)
                        && holds(request, history)
                        && !history.sessions[session].is_ended_by_reload
                        && (resource.is_some() || !server.is_some_and(|it| it.may_have_rested))
                }) {
                    self.owed
                        .extend(healthy_outlet(request, history).map(|outlet| (outlet, request)));
                }
            }
            Fact::Quiet { .. } => {
                for (exchange, request) in self.owed.drain(..) {
                    ensure!(
                        healthy_outlet(request, history) != Some(exchange)
                            || !holds(request, history),
                        "the subscriber of request {request} missed a change"
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Changes {
    fn hear(&mut self, exchange: ExchangeNo, message: &Value, history: &History) -> Verdict {
        let requests = &history.sessions[history.exchanges[exchange].session].requests;
        let subscription = message["params"]["_meta"].get("io.modelcontextprotocol/subscriptionId");
        let is_named = |request: RequestNo| match (history.requests[request].ask, subscription) {
            (Ask::Listen(_), Some(id)) => {
                history.reply_stream(request) == exchange
                    && id.to_string().eq(&history.requests[request].id)
            }
            (Ask::Listen(_), None) | (_, Some(_)) => false,
            (_, None) => true,
        };
        let resource = match message["method"].as_str() {
            Some("notifications/subscriptions/acknowledged") => {
                let listen = requests.iter().find(|&&request| is_named(request));
                self.granted
                    .push(*listen.ok_or_else(|| format!("{message} acknowledges nothing"))?);
                return Ok(());
            }
            Some("notifications/tools/list_changed") => None,
            Some("notifications/resources/updated") => message["params"]["uri"]
                .as_str()
                .and_then(|uri| uri.strip_prefix("res:")?.split('#').next()?.parse().ok()),
            _ => return Ok(()),
        };
        let is_wanted = |request| is_named(request) && covers(request, resource, history);
        ensure!(
            requests.iter().copied().any(is_wanted),
            "exchange {exchange} never subscribed to {message}"
        );
        // One notice serves every subscription of a session to its topic.
        self.owed.retain(|&(outlet, request)| outlet != exchange || !is_wanted(request));
        Ok(())
    }
}

/// Where a subscription's notices must arrive, if its client is reading there and nowhere else.
fn healthy_outlet(request: RequestNo, history: &History) -> Option<ExchangeNo> {
    let to = match history.requests[request].ask {
        Ask::Listen(_) => Addressee::Call(request),
        _ => Addressee::Session(history.requests[request].session),
    };
    history.outlet(to).filter(|&outlet| history.is_healthy(outlet))
}

fn covers(request: RequestNo, resource: Option<u8>, history: &History) -> bool {
    match (history.requests[request].ask, resource) {
        (Ask::Initialize | Ask::Listen(_), None) => true,
        (Ask::Subscribe(wanted) | Ask::Listen(wanted), Some(resource)) => wanted == resource,
        _ => false,
    }
}

/// Whether the client has done nothing to end a subscription, and has not been told of its end.
fn holds(request: RequestNo, history: &History) -> bool {
    let record = &history.requests[request];
    match record.ask {
        Ask::Listen(_) => !record.is_answered && !record.is_cancelled,
        Ask::Subscribe(resource) => {
            let mut requests = history.sessions[record.session].requests.iter();
            requests.all(|&other| history.requests[other].ask != Ask::Unsubscribe(resource))
        }
        _ => true,
    }
}
