//! The requests of a handshake-era upstream to the one session that it serves.

use super::{Delivery, Undelivered};
use crate::bridge::ids::UpstreamId;
use crate::endpoint::{Endpoint, Patience, RequestId, SessionId, Target};
use crate::mcp::downgrade::multiple_choice;
use crate::mcp::translate::SessionQuestion;
use crate::mcp::{Peer, Version};
use crate::util::{Map, prelude::*};
use crate::wire::{Field, Json, Message, RpcResult, json};

#[derive(Debug, Default)]
pub(crate) struct ForwardedQuestions {
    askers: Map<RequestId, UpstreamId>,
    /// Each upstream's open requests, oldest first.
    open: Map<UpstreamId, Vec<Open>>,
}

#[derive(Debug)]
struct Open {
    request: RequestId,
    /// What the upstream calls it.
    id: Json,
    /// The upstream's own form, if the client was shown another.
    replaced_form: Option<Json>,
}

impl ForwardedQuestions {
    pub(crate) fn ask(
        &mut self,
        endpoint: &mut Endpoint,
        upstream: UpstreamId,
        (session, target): (SessionId, Target),
        message: &Message,
        patience: Patience,
    ) -> Delivery {
        // The servers of a merged session share its room for requests.
        let most = endpoint.config().limits.unanswered_requests().div_ceil(2);
        if endpoint.is_inner(session) && self.open.get(&upstream).is_some_and(|it| it.len() >= most)
        {
            return Err(Undelivered::Refused("its client has too many of its requests open"));
        }
        let (params, replaced_form) = match endpoint.peer(session).and_then(|it| fit(message, it)) {
            Some(SessionQuestion { params, replaced_form }) => (Some(params), replaced_form),
            None => (message.json(Field::Params), None),
        };
        let request =
            endpoint.relay_request(target, message.method(), params.as_ref(), patience)?;
        self.askers.insert(request, upstream);
        let (id, replaced_form) =
            (Json::trusted(message.id()), replaced_form.as_ref().map(Json::detached));
        self.open.get_or_insert_with(upstream, Vec::new).push(Open { request, id, replaced_form });
        Ok(())
    }

    pub(crate) fn awaits(&self, request: RequestId) -> bool {
        self.askers.contains_key(&request)
    }

    /// The upstream that waits for a client's answer, and its id for the request. `answer` is made
    /// to fit the question as that upstream put it.
    pub(crate) fn take_asker(
        &mut self,
        request: RequestId,
        answer: &mut RpcResult<Json>,
    ) -> Option<(UpstreamId, Json)> {
        let upstream = self.askers.remove(&request)?;
        let open = expected!(self.open.get_mut(&upstream))?;
        let at = expected!(open.iter().position(|it| it.request == request))?;
        let Open { id, replaced_form, .. } = open.remove(at);
        if let (Some(form), Ok(answer)) = (replaced_form, answer)
            && let Some(fitted) = multiple_choice::answer(form.as_str(), answer)
        {
            *answer = fitted;
        }
        Some((upstream, id))
    }

    /// Withdraws the request to which an upstream gave this id.
    pub(crate) fn withdraw(&mut self, endpoint: &mut Endpoint, upstream: UpstreamId, id: &Json) {
        let Some(open) = self.open.get_mut(&upstream) else { return };
        for Open { request, .. } in
            open.extract_if(.., |it| json::same_id(it.id.as_str(), id.as_str()))
        {
            self.askers.remove(&request);
            let _ = endpoint.cancel_request(request);
        }
    }

    pub(crate) fn withdraw_all(&mut self, endpoint: &mut Endpoint, upstream: UpstreamId) {
        for Open { request, .. } in self.open.remove(&upstream).unwrap_or_default() {
            self.askers.remove(&request);
            let _ = endpoint.cancel_request(request);
        }
    }

    pub(crate) fn buffered_bytes(&self, upstream: UpstreamId) -> usize {
        let open = self.open.get(&upstream).into_iter().flatten();
        open.map(|it| it.id.len() + it.replaced_form.as_ref().map_or(0, Json::len)).sum()
    }

    pub(crate) fn check_invariants(&self) {
        let open: usize = self.open.values().map(Vec::len).sum();
        assert_eq!(open, self.askers.len(), "the count of forwarded questions");
    }
}

/// Servers agree to an older revision, and then ask in the terms of the last with a handshake.
/// What cannot be put in the client's terms goes as it is, for the client to judge.
fn fit(request: &Message, client: &Peer) -> Option<SessionQuestion> {
    if client.version() >= Version::V2025_11_25 {
        return None;
    }
    SessionQuestion::new(request.method(), request.json(Field::Params)?, client, request.id()).ok()
}
