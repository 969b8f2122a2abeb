//! Notifications, and the backpressure on them.

use alloc::string::String;

use bytes::Bytes;

use super::Endpoint;
use super::call::{Phase, Sink};
use super::event::{Call, CallId, ExchangeId, Gone, SendError, Target};
use super::session::Transport;
use crate::mcp::{LOG_METHOD, Level, PROGRESS_METHOD};
use crate::table::Key;
use crate::wire::json::{self, Json, Object};
use crate::wire::rpc::{Field, frame, meta_key};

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
            self.check_stream_room(stream, target)?;
            self.push(stream, self.frame_notification(target, method, params));
            self.shed();
        }
        Ok(())
    }

    /// Like [`Self::notify`] but never `Full`, for a sender that has a bound of its own.
    #[cfg(feature = "app")]
    pub(crate) fn notify_regardless(
        &mut self,
        target: Target,
        method: &str,
        params: Option<&Json>,
    ) {
        if let Ok(Some(stream)) = self.stream_wanting(target, method, params) {
            self.push(stream, self.frame_notification(target, method, params));
        }
    }

    /// Whether `target` is full. If so, `Writable` will follow.
    #[cfg(feature = "app")]
    pub(crate) fn await_room(&mut self, target: Target) -> bool {
        matches!(self.stream_for(target), Ok(Some(stream)) if self.check_stream_room(stream, target).is_err())
    }

    fn stream_wanting(
        &mut self,
        target: Target,
        method: &str,
        params: Option<&Json>,
    ) -> Result<Option<Key>, Gone> {
        if method == LOG_METHOD {
            let level =
                params.and_then(|params| Level::from_json(json::member(params.as_str(), "level")?));
            let wanted = self.client_log_level(target)?;
            if wanted.is_none_or(|wanted| level.is_some_and(|level| level < wanted)) {
                return Ok(None);
            }
        }
        self.stream_for(target)
    }

    /// Reports a call's progress, if its client asked for that.
    pub fn progress(
        &mut self,
        call: CallId,
        progress: f64,
        total: Option<f64>,
        message: Option<&str>,
    ) -> Result<(), SendError> {
        match self.calls.get(call.0).ok_or(Gone)?.call.progress_params(progress, total, message) {
            Some(params) => self.notify(call, PROGRESS_METHOD, Some(&params)),
            None => Ok(()),
        }
    }

    /// The least severe log that a client wants. `None` if it wants none.
    pub(crate) fn client_log_level(&self, target: Target) -> Result<Option<Level>, Gone> {
        let session = match target {
            Target::Session(session) => self.sessions.table.get(session.0).ok_or(Gone)?,
            Target::Call(call) => {
                let state = self.calls.get(call.0).ok_or(Gone)?;
                match state.call.session() {
                    Some(session) => match self.sessions.table.get(session.0) {
                        Some(session) => session,
                        None => return Ok(Some(Level::Info)),
                    },
                    None if matches!(state.phase, Phase::Listening(_)) => return Ok(None),
                    None => return Ok(state.call.received.log_level),
                }
            }
        };
        Ok(Some(session.log_level))
    }

    /// Whether a client is connected to the stream on which `target` is reached.
    #[cfg(feature = "bridge")]
    pub(crate) fn has_reader(&self, target: Target) -> bool {
        let stream = match target {
            Target::Session(session) => self.listener(session.0),
            Target::Call(call) => match self.calls.get(call.0).map(|state| state.sink) {
                Some(Sink::Stream(stream)) => Some(stream),
                _ => None,
            },
        };
        stream.and_then(|stream| self.streams.get(self.carrier_of(stream)?)?.exchange).is_some()
    }

    /// Whether a line channel's output is backed up, so that its input should wait.
    pub(crate) fn is_channel_backed_up(&self, exchange: ExchangeId) -> bool {
        self.channel_of(exchange).is_some_and(|(_, stream)| self.is_backed_up(stream))
    }

    pub(super) fn is_backed_up(&self, stream: Key) -> bool {
        self.streams.get(stream).is_some_and(|stream| {
            let unsent = stream.outbox.unsent_bytes();
            // An empty stream always has room, or nothing would ever make it writable again.
            unsent > 0
                && (unsent >= self.config.limits.stream_bytes
                    || stream.session.is_some_and(|session| self.is_session_over_budget(session)))
        })
    }

    pub(super) fn check_stream_room(&mut self, key: Key, target: Target) -> Result<(), SendError> {
        if !self.is_backed_up(key) {
            return Ok(());
        }
        let Some(mut waiting) =
            self.streams.get_mut(key).map(|stream| core::mem::take(&mut stream.waiting))
        else {
            return Ok(());
        };
        if !waiting.contains(&target) {
            waiting.retain(|&other| self.is_live(other));
            waiting.push(target);
        }
        if let Some(stream) = self.streams.get_mut(key) {
            stream.waiting = waiting;
        }
        Err(SendError::Full)
    }

    /// The live stream on which to reach a target. `None` if it has none.
    pub(super) fn stream_for(&mut self, target: Target) -> Result<Option<Key>, Gone> {
        match target {
            Target::Call(call) => Ok(match self.calls.get(call.0).ok_or(Gone)?.sink {
                Sink::Stream(stream) => self.outlet(stream),
                Sink::Task(_) => None,
            }),
            Target::Session(session) => {
                let transport = self.sessions.table.get(session.0).ok_or(Gone)?.transport;
                let may_open = transport == Transport::Streamable && !self.is_draining();
                Ok(self
                    .listener(session.0)
                    .or_else(|| may_open.then(|| self.open_listener(session.0))))
            }
        }
    }

    /// On a `subscriptions/listen`, every message names the subscription.
    pub(super) fn frame_notification(
        &self,
        target: Target,
        method: &str,
        params: Option<&Json>,
    ) -> Bytes {
        let listen = match target {
            Target::Call(call) => {
                self.calls.get(call.0).filter(|state| matches!(state.phase, Phase::Listening(_)))
            }
            Target::Session(_) => None,
        };
        match listen {
            Some(listen) => frame::notification(
                method,
                Some(&listen.call.tag(params.unwrap_or(&Json::empty()))),
            ),
            None => frame::notification(method, params),
        }
    }
}

impl Call {
    /// `object` with this call's id as the subscription id in its `_meta`.
    pub(super) fn tag(&self, object: &Json) -> Json {
        let meta = object.get("_meta").unwrap_or(Json::empty());
        let meta = meta.with(&[(meta_key::SUBSCRIPTION, Some(self.message().id()))]);
        object.with(&[("_meta", Some(meta.as_str()))])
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

/// A whole number is written without a fraction. JSON has no NaN or infinity.
fn number(value: f64) -> Option<String> {
    let text = serde_json::to_string(&value).ok().filter(|_| value.is_finite())?;
    Some(text.strip_suffix(".0").map(String::from).unwrap_or(text))
}
