//! Who hears of which change: sessions on their listening stream, and `subscriptions/listen`.

#[cfg(feature = "bridge")]
use crate::endpoint::Inner;
use crate::endpoint::ops::Ending;
use crate::endpoint::state::{Activity, Session, StreamKey, lend};
use crate::endpoint::{Call, CallId, Endpoint, Event, Gone, Target};
use crate::mcp::{Method, Topic};
use crate::util::{Set, prelude::*};
use crate::wire::{Json, Object, RpcError, RpcResult, frame};

impl Endpoint {
    /// Tells every client that cares, in any era and on any mount, that `topic` has changed. Beside
    /// a gateway, those are the clients of its local server.
    ///
    /// A notice is not queued again while an equal one is still unsent.
    ///
    /// This cannot wait for one slow reader. A client that falls a whole budget behind a stream
    /// that is already full is disconnected, so it knows that it missed something.
    pub fn publish(&mut self, topic: &Topic) {
        let params = match topic {
            Topic::Resource(uri) => Some(Object::new().text("uri", uri).finish()),
            Topic::Task(id) => self.linked.tasks.and_then(|tasks| (tasks.describe)(self, id)),
            Topic::Tools | Topic::Prompts | Topic::Resources => None,
        };
        self.broadcast("", topic.method(), params.as_ref(), &|endpoint| {
            let mut targets: Vec<_> = endpoint.subscribers.subscribers(topic).collect();
            if matches!(topic, Topic::Tools | Topic::Prompts | Topic::Resources) {
                targets.extend(endpoint.sessions.listening().map(Target::Session));
            }
            #[cfg(feature = "bridge")]
            endpoint.keep_local_targets(&mut targets);
            targets
        });
        #[cfg(feature = "bridge")]
        if let Some(local) = self.mounts.gatehouse.as_ref().and_then(|it| it.local)
            && topic.is_list()
        {
            self.note_list_change(local as usize);
        }
    }

    /// Sends a change notice to an audience. A burst of equal ones from one `source` costs as much
    /// as one, however large the audience.
    pub(crate) fn broadcast(
        &mut self,
        source: &str,
        method: &str,
        params: Option<&Json>,
        audience: &dyn Fn(&Self) -> Vec<Target>,
    ) {
        let name = [source, method, params.map_or("", Json::as_str)].concat().into();
        if self.streams.has_unsent_broadcast(&name) {
            return;
        }
        // Beforehand, so that it is forgotten again if it overflows a stream.
        if Topic::is_only_a_signal(method) {
            self.streams.note_broadcast(name);
        }
        let untagged = frame::notification(method, params);
        for target in audience(self) {
            if !self.may_hear(target, method) {
                continue;
            }
            let Ok(Some(stream)) = self.stream_for(target) else { continue };
            let message = match target {
                Target::Session(id) if self.sessions.trunk_of(id) == id => untagged.clone(),
                _ => self.frame_notification(target, method, params),
            };
            self.deliver(stream, method, message);
        }
    }

    /// Queues a notice that may be neither delayed nor lost in silence.
    pub(super) fn deliver(&mut self, stream: StreamKey, method: &str, message: Json) {
        if self.streams.has_unsent_notice(stream, &message) {
            return;
        }
        let most_bytes = self.config.limits.overdraft_bytes();
        if self.is_full(stream) && !self.streams.overdraw(stream, message.len(), most_bytes) {
            return self.abort_stream(stream, || RpcError::past_limit(503, "stream_bytes"));
        }
        if Topic::is_only_a_signal(method) {
            self.streams.push_notice(stream, message, lend!(self));
        } else {
            self.streams.push(stream, message, lend!(self));
        }
        self.shed();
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
        let listen = self.calls.get(call).ok_or(Gone)?.served();
        let requested = self.requested_topics(listen).map(|topics| {
            let is_known = |topic: &Topic| match topic {
                Topic::Task(id) => {
                    self.linked.tasks.is_some_and(|it| (it.exists)(self, listen, id))
                }
                _ => true,
            };
            topics.iter().filter(|topic| is_known(topic) && offers(topic)).cloned().collect()
        });
        self.open_listen(call, requested)
    }

    pub(crate) fn requested_topics(&self, call: &Call) -> RpcResult<Set<Topic>> {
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
        let is_ending = !owner.is_none_or(Session::takes_input)
            || self.is_draining()
            // Its response may have begun while it waited for a server, and so has been passed over.
            || (owner.is_none() && entry.call.grant().is_some_and(|it| it.has_expired(self.wall_time())));
        #[cfg(feature = "bridge")]
        if entry.is_inner()
            && let Ok(topics) = &requested
        {
            self.calls.listen(call, topics, lend!(self));
            self.report_inner(Inner::Listening(call, topics.clone()));
            return Ok(topics.clone());
        }
        let requested = requested.and_then(|topics| match self.stream_for(call.into()) {
            Ok(Some(stream)) => Ok((topics, stream)),
            _ => Err(RpcError::refuse(406, "media_type", "Accept must allow text/event-stream")),
        });
        let (topics, stream) = match requested {
            Ok(accepted) => accepted,
            Err(error) => {
                self.fail_call(call, error);
                return Ok(Vec::new());
            }
        };
        self.calls.listen(call, &topics, lend!(self));
        let params = Object::new().raw("notifications", Topic::filter(&topics).as_str()).finish();
        let method = "notifications/subscriptions/acknowledged";
        self.deliver(stream, method, self.frame_notification(call.into(), method, Some(&params)));
        if is_ending {
            self.end_listen(call);
        }
        Ok(topics)
    }

    /// Ends a `subscriptions/listen` cleanly. Any other call is left alone.
    pub(crate) fn end_listen(&mut self, call: CallId) {
        if let Some(entry) = self.calls.get(call).filter(|entry| entry.is_listening()) {
            let result = Json::from_static(r#"{"resultType":"complete"}"#);
            let result = entry.call.tag(&self.with_server_meta(&entry.call, result));
            self.events.emit(Event::Cancelled(call));
            self.end_call(call, Some(Ok(&result)), Ending::Ok);
        }
    }
}
