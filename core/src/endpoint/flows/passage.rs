//! What a server's message passes on its way to a client of a gateway: it may go to another target
//! than was named, be withheld, or have its URIs and task ids tagged.
//!
//! In any other program each of these lets everything through as it is.

use crate::endpoint::{Call, CallId, Endpoint, Reach, Target};
use crate::mcp::{Method, Topic};
use crate::util::prelude::*;
use crate::wire::{Json, json};

/// Marks what a result or the parameters of a message name as a server's, but for one URI. `None`
/// if they name nothing.
pub(crate) type Tagger = fn(value: &Json, tag: &str, except: Option<&str>) -> Option<Json>;

impl Endpoint {
    /// The target whose stream takes what is sent to `target`.
    pub(super) fn outer_target(&self, target: Target) -> Target {
        if !self.mounts.has_gateway() {
            return target;
        }
        match target {
            Target::Session(id) => self.sessions.trunk_of(id).into(),
            Target::Call(id) => {
                let listener = self.calls.get(id).and_then(|entry| entry.listener());
                // Nothing may come before its acknowledgement.
                let is_open = |&it: &CallId| self.calls.get(it).is_some_and(|it| it.is_listening());
                listener.filter(is_open).unwrap_or(id).into()
            }
        }
    }

    /// Whether a client still has the right to a message of the server that `target` is at. A call
    /// that is running may finish.
    pub(super) fn may_hear(&self, target: Target, method: &str) -> bool {
        if !self.mounts.has_gateway() {
            return true;
        }
        let mount = match target {
            Target::Session(id) => self.sessions.get(id).map(|it| it.mount()),
            Target::Call(id) => (self.calls.get(id).map(|entry| entry.served()))
                .filter(|call| call.kind() == Method::Listen)
                .map(|call| call.received.mount),
        };
        let reach =
            mount.zip(self.bearer(target)).map(|(mount, who)| self.mounts.reach(mount, who));
        match reach {
            Some(Reach::Nothing) => false,
            Some(Reach::Part) => method != Topic::Resource(String::new()).method(),
            _ => true,
        }
    }

    /// The parameters of a message to `target`, if its client must see others.
    pub(super) fn tagged_params(
        &self,
        to: Target,
        method: &str,
        params: Option<&Json>,
    ) -> Option<Json> {
        let (tagger, params) = (self.mounts.tagger()?, params?);
        let mount = match to {
            Target::Session(id) if self.sessions.trunk_of(id) != id => {
                self.sessions.get(id)?.mount()
            }
            Target::Session(_) => return None,
            Target::Call(id) => self.merged_call(id)?.received.mount,
        };
        // Those are about the client's own tasks.
        if method.starts_with("tasks/") {
            return None;
        }
        let tagged = tagger(params, self.mounts.tag(mount), None)?;
        // A client that has subscribed with no tag would not know its resource with one.
        let is_watched = |params: &Json| {
            let uri = params.get("uri");
            uri.as_ref().and_then(|uri| json::string(uri.as_str())).is_some_and(|uri| {
                self.subscribers.contains(self.outer_target(to), &Topic::Resource(uri.into()))
            })
        };
        (!is_watched(params) || is_watched(&tagged)).then_some(tagged)
    }

    /// The result of a call, if its client must see another.
    pub(crate) fn outer_result(&self, id: CallId, result: &Json) -> Option<Json> {
        let tagged = self.tagged_result(id, result);
        let result = tagged.as_ref().unwrap_or(result);
        // A shared cache would show it to those who have no right to it.
        if self.mounts.has_rights()
            && self
                .calls
                .get(id)
                .is_some_and(|it| it.call.is_stateless() && it.call.kind().is_cacheable())
            && result.get("cacheScope").is_some_and(|it| it.is_string("public"))
        {
            return Some(result.set("cacheScope", Some(Json::from_static("\"private\""))));
        }
        tagged
    }

    fn tagged_result(&self, id: CallId, result: &Json) -> Option<Json> {
        let tagger = self.mounts.tagger()?;
        let (routed, entry) = (self.merged_call(id)?, self.calls.get(id)?);
        if entry.is_inner() {
            return None;
        }
        let asked = if routed.kind() == Method::ReadResource { entry.call.name() } else { None };
        tagger(result, self.mounts.tag(routed.received.mount), asked.as_deref())
    }

    /// The arguments that a call's headers mirror: its client's own, from which no tag was taken.
    #[cfg(any(feature = "app", feature = "bridge"))]
    pub(crate) fn arguments_as_sent(&self, call: &Call) -> Option<Json> {
        if !self.mounts.has_gateway() || !call.received.is_merged {
            return None;
        }
        self.calls.get(call.id())?.call.arguments()
    }

    fn merged_call(&self, id: CallId) -> Option<&Call> {
        Some(self.calls.get(id)?.served()).filter(|call| call.received.is_merged)
    }
}
