//! Who hears of which change: sessions on their listening stream, and `subscriptions/listen`.

use alloc::collections::BTreeSet;

use crate::endpoint::ops::Ending;
use crate::endpoint::state::{Activity, Session, lend};
use crate::endpoint::{Call, CallId, Endpoint, Event, Gone, Target};
use crate::mcp::{Method, Topic};
use crate::util::prelude::*;
use crate::wire::{Json, Object, RpcError, RpcResult};

impl Endpoint {
    /// Tells every client that cares, in any era and on any mount, that `topic` has changed.
    ///
    /// This cannot wait for one slow reader. A client that falls a whole budget behind a stream
    /// that is already full is disconnected, so it knows that it missed something.
    pub fn publish(&mut self, topic: &Topic) {
        let mut targets: Vec<_> = self.subscribers.subscribers(topic).collect();
        let params = match topic {
            Topic::Resource(uri) => Some(Object::new().text("uri", uri).finish()),
            Topic::Task(id) => {
                self.tasks.named(id).and_then(|task| self.tasks.describe(task, None, &self.calls))
            }
            Topic::Tools | Topic::Prompts | Topic::Resources => {
                targets.extend(self.sessions.listening().map(Target::Session));
                None
            }
        };
        for target in targets {
            self.deliver(target, topic.method(), params.as_ref());
        }
    }

    /// Accepts a `subscriptions/listen`, for those of its topics that `offers` says yes to, and
    /// returns them. The call then stays open, and ends with [`Event::Cancelled`].
    ///
    /// If the request is invalid, it is refused here, and that event follows at once.
    pub fn accept_listen(
        &mut self,
        call: CallId,
        mut offers: impl FnMut(&Topic) -> bool,
    ) -> Result<Vec<Topic>, Gone> {
        let listen = &self.calls.get(call).ok_or(Gone)?.call;
        let requested = self.requested_topics(listen).map(|topics| {
            let is_known = |topic: &Topic| match topic {
                Topic::Task(id) => self.tasks.find(listen, id).is_some(),
                _ => true,
            };
            topics.into_iter().filter(|topic| is_known(topic) && offers(topic)).collect()
        });
        self.open_listen(call, requested)
    }

    pub(crate) fn requested_topics(&self, call: &Call) -> RpcResult<BTreeSet<Topic>> {
        let topics = Topic::in_filter(call.params(), self.config.limits.subscriptions)?;
        if topics.iter().any(|topic| matches!(topic, Topic::Task(_))) {
            call.require_tasks()?;
        }
        Ok(topics)
    }

    /// Acknowledges a `subscriptions/listen` for exactly these topics, or refuses it.
    pub(crate) fn open_listen(
        &mut self,
        call: CallId,
        requested: RpcResult<Vec<Topic>>,
    ) -> Result<Vec<Topic>, Gone> {
        let entry = self.calls.get(call).ok_or(Gone)?;
        if entry.call.kind() != Method::Listen || !matches!(entry.activity, Activity::Running) {
            return Err(Gone);
        }
        let owner = entry.owner.and_then(|owner| self.sessions.get(owner));
        let is_ending = !owner.is_none_or(Session::takes_input) || self.is_draining();
        let requested = requested.and_then(|topics| match self.stream_for(call.into()) {
            Ok(Some(_)) => Ok(topics),
            _ => Err(RpcError::refuse(406, "media_type", "Accept must allow text/event-stream")),
        });
        let topics = match requested {
            Ok(topics) => topics,
            Err(error) => {
                self.abandon_call(call, Some(error));
                return Ok(Vec::new());
            }
        };
        self.calls.listen(call, &topics, lend!(self));
        let params = Object::new().raw("notifications", Topic::filter(&topics).as_str()).finish();
        self.deliver(call.into(), "notifications/subscriptions/acknowledged", Some(&params));
        if is_ending {
            self.end_listen(call);
        }
        Ok(topics)
    }

    /// Ends a `subscriptions/listen` cleanly. Any other call is left alone.
    pub(in crate::endpoint) fn end_listen(&mut self, call: CallId) {
        if let Some(entry) = self.calls.get(call).filter(|entry| entry.is_listening()) {
            let result = entry.call.tag(&Json::from_static(r#"{"resultType":"complete"}"#));
            self.events.emit(Event::Cancelled(call));
            self.end_call(call, Some(Ok(&result)), Ending::Ok);
        }
    }
}
