//! Notifications, and the backpressure on them.

use crate::endpoint::state::{StreamKey, Transport, lend};
use crate::endpoint::{Call, CallId, Endpoint, Gone, SendError, Target};
use crate::mcp::{LOG_METHOD, Level, PROGRESS_METHOD};
use crate::util::prelude::*;
use crate::wire::{Field, Json, Object, frame, meta_key};

impl Endpoint {
    /// Sends a notification to one client.
    ///
    /// It is dropped without an error where the client has no use for it: a log below the
    /// client's level, or any notification to a client that takes no event stream.
    pub fn notify(
        &mut self,
        target: impl Into<Target>,
        method: &str,
        params: Option<&Json>,
    ) -> Result<(), SendError> {
        let target = target.into();
        if let Some(stream) = self.stream_wanting(target, method, params)? {
            self.check_room(stream, target)?;
            self.push_notification(stream, target, method, params);
            self.shed();
        }
        Ok(())
    }

    /// Like [`Self::notify`] but never `Full`, for a sender that has a bound of its own.
    #[cfg(feature = "app")]
    pub(crate) fn notify_regardless(&mut self, to: Target, method: &str, params: Option<&Json>) {
        if let Ok(Some(stream)) = self.stream_wanting(to, method, params) {
            self.push_notification(stream, to, method, params);
        }
    }

    /// Whether `target` is full. If so, `Writable` will follow.
    #[cfg(feature = "app")]
    pub(crate) fn await_room(&mut self, target: Target) -> bool {
        let Ok(Some(stream)) = self.stream_for(target) else { return false };
        self.check_room(stream, target).is_err()
    }

    /// Reports a call's progress, if its client asked for that.
    pub fn progress(
        &mut self,
        call: CallId,
        progress: f64,
        total: Option<f64>,
        message: Option<&str>,
    ) -> Result<(), SendError> {
        match self.calls.get(call).ok_or(Gone)?.call.progress_params(progress, total, message) {
            Some(params) => self.notify(call, PROGRESS_METHOD, Some(&params)),
            None => Ok(()),
        }
    }

    /// The least severe log that a client wants. `None` if it wants none.
    pub(crate) fn client_log_level(&self, target: Target) -> Result<Option<Level>, Gone> {
        let session = match target {
            Target::Session(id) => self.sessions.get(self.sessions.trunk_of(id)).ok_or(Gone)?,
            Target::Call(call) => {
                let entry = self.calls.get(call).ok_or(Gone)?;
                match entry.call.session().map(|id| self.sessions.get(self.sessions.trunk_of(id))) {
                    Some(Some(session)) => session,
                    // An `initialize` can outlive its session.
                    Some(None) => return Ok(Some(Level::Info)),
                    None if entry.is_listening() => return Ok(None),
                    None => return Ok(entry.call.received.log_level),
                }
            }
        };
        Ok(session.log_level.or(Some(Level::Info)))
    }

    /// If the stream is full, `sender` will be told when it has room.
    pub(super) fn check_room(&mut self, key: StreamKey, sender: Target) -> Result<(), SendError> {
        if !self.is_full(key) {
            return Ok(());
        }
        self.streams.stall(key, sender, |other| other.is_live(&self.calls, &self.sessions));
        Err(SendError::Full)
    }

    /// Copies of what its session was sent do not make a stream full.
    pub(super) fn is_full(&mut self, key: StreamKey) -> bool {
        if !self.streams.is_full(key, &self.sessions) {
            return false;
        }
        if let Some(session) = self.streams.get(key).and_then(|stream| stream.session) {
            self.streams.forget_sent_in(session, lend!(self));
        }
        self.streams.is_full(key, &self.sessions)
    }

    /// The stream for this notification. `None` if the client has no use for it.
    pub(super) fn stream_wanting(
        &mut self,
        target: Target,
        method: &str,
        params: Option<&Json>,
    ) -> Result<Option<StreamKey>, Gone> {
        if method == LOG_METHOD {
            let level = params.and_then(Level::in_params);
            let wanted = self.client_log_level(target)?;
            if wanted.is_none_or(|wanted| level.is_some_and(|level| level < wanted)) {
                return Ok(None);
            }
        }
        if !self.may_hear(target, method) {
            return Ok(None);
        }
        self.stream_for(target)
    }

    /// The live stream on which to reach a target. `None` if it has none.
    pub(super) fn stream_for(&mut self, target: Target) -> Result<Option<StreamKey>, Gone> {
        match self.outer_target(target) {
            Target::Call(call) => {
                let stream = self.calls.get(call).ok_or(Gone)?.stream();
                Ok(stream.and_then(|stream| self.outlet(stream)))
            }
            Target::Session(session) => {
                let transport = self.sessions.get(session).ok_or(Gone)?.transport;
                let listener = self.streams.listener(session, &self.sessions);
                if listener.is_none()
                    && transport == Transport::Streamable
                    && !self.is_draining()
                    && let Some(http) = expected!(self.linked.http)
                {
                    return Ok(Some((http.open_listener)(self, session)));
                }
                Ok(listener)
            }
        }
    }

    /// The live stream that takes a notification or request for the calls of `stream`. `None` if
    /// the client is gone for good, or takes no events.
    pub(super) fn outlet(&mut self, stream: StreamKey) -> Option<StreamKey> {
        let carrier = self.streams.carrier(stream)?;
        self.go_live(carrier);
        self.streams.get(carrier)?.is_live().then_some(carrier)
    }

    fn push_notification(
        &mut self,
        stream: StreamKey,
        to: Target,
        method: &str,
        params: Option<&Json>,
    ) {
        if let Some(message) = self.frame_in_order(to, method, params) {
            self.streams.push(stream, message, lend!(self));
        }
    }

    /// Frames a notification that is about to be queued, so that a call's progress only increases
    /// from round to round. `None` for a report that has nothing new.
    pub(super) fn frame_in_order(
        &mut self,
        to: Target,
        method: &str,
        params: Option<&Json>,
    ) -> Option<Json> {
        let mut raised = None;
        if method == PROGRESS_METHOD
            && let (Target::Call(call), Some(params)) = (to, params)
            && let Some(progress) = number_at(params, "progress")
        {
            let offset = self.calls.note_progress(call, progress)?;
            raised = (offset != 0.0).then(|| raise_progress(params, offset));
        }
        Some(self.frame_notification(to, method, raised.as_ref().or(params)))
    }

    /// On a `subscriptions/listen`, every message names the subscription.
    pub(super) fn frame_notification(
        &self,
        target: Target,
        method: &str,
        params: Option<&Json>,
    ) -> Json {
        let tagged = self.tagged_params(target, method, params);
        let params = tagged.as_ref().or(params);
        if let Target::Call(call) = self.outer_target(target)
            && let Some(listen) = self.calls.get(call).filter(|entry| entry.is_listening())
        {
            let tagged = listen.call.tag(params.unwrap_or(&Json::empty()));
            return frame::notification(method, Some(&tagged));
        }
        frame::notification(method, params)
    }
}

impl Call {
    /// `object` with this call's id as the subscription id in its `_meta`.
    pub(super) fn tag(&self, object: &Json) -> Json {
        let meta = object.get("_meta").unwrap_or(Json::empty());
        let meta = meta.with(&[(meta_key::SUBSCRIPTION, Some(self.message().id()))]);
        object.set("_meta", Some(meta))
    }

    /// `None` if the client asked for no progress.
    pub(crate) fn progress_params(
        &self,
        progress: f64,
        total: Option<f64>,
        message: Option<&str>,
    ) -> Option<Json> {
        let token = self.message().present(Field::ProgressToken)?;
        let mut params = Object::new();
        params.raw("progressToken", token).raw("progress", &number(progress)?);
        if let Some(total) = total.and_then(number) {
            params.raw("total", &total);
        }
        if let Some(message) = message {
            params.text("message", message);
        }
        Some(params.finish())
    }
}

/// The parameters of a progress report, with `offset` added to its progress and its total.
fn raise_progress(params: &Json, offset: f64) -> Json {
    let raised = |key| number(number_at(params, key)? + offset);
    params
        .with(&[("progress", raised("progress").as_deref()), ("total", raised("total").as_deref())])
}

fn number_at(params: &Json, key: &str) -> Option<f64> {
    serde_json::from_str(params.get(key)?.as_str()).ok()
}

/// A whole number is written without a fraction. JSON has no NaN or infinity.
fn number(value: f64) -> Option<String> {
    if !value.is_finite() {
        return None;
    }
    let text = serde_json::to_string(&value).ok()?;
    Some(text.strip_suffix(".0").map(String::from).unwrap_or(text))
}
