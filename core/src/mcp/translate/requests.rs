//! A client's request, as a server of either era must see it.

use super::{OWN_INFO, STATELESS_VERSION, without_tasks};
use crate::mcp::downgrade::multiple_choice;
use crate::mcp::{Level, Method, Peer};
use crate::util::prelude::*;
use crate::wire::{Field, Json, Message, Span, json, meta_key};

/// A client's request, and all that decides how one server must be sent it.
#[derive(Debug)]
pub(crate) struct Crossing<'a> {
    pub(crate) request: &'a Message,
    pub(crate) method: Method,
    pub(crate) client: &'a Peer,
    /// What the endpoint kept for this call since its last round. Its `state` is the server's,
    /// and so are its `forms`, in place of which the client was shown others.
    pub(crate) memo: Option<&'a Json>,
    pub(crate) answers: &'a [(String, Json)],
    pub(crate) to_stateless: bool,
    /// Whether the server is this client's alone.
    pub(crate) is_private: bool,
    /// Whether other principals use it too. It could not keep their tasks apart.
    pub(crate) is_public: bool,
    pub(crate) forwards_roots: bool,
    /// The token to use in place of the client's, which another client may be using too.
    pub(crate) progress_token: Option<&'a str>,
    /// What a session has set with `logging/setLevel`.
    pub(crate) log_level: Option<Level>,
}

impl Crossing<'_> {
    /// The request's parameters, as the server must see them.
    pub(crate) fn params(&self) -> Option<Json> {
        if self.method == Method::Initialize {
            return Some(self.initialize_params());
        }
        let mut params = self.params_with_new_meta()?;
        if self.method == Method::CallTool && self.request.has(Field::Task) && !self.has_tasks() {
            params = params.set("task", None);
        }
        let is_retry = self.memo.is_some()
            || self.request.has(Field::InputResponses)
            || self.request.has(Field::RequestState);
        if is_retry && self.method.may_need_input() {
            return Some(self.retry_params(params));
        }
        Some(params)
    }

    /// The client's capabilities, as the server sees them.
    pub(crate) fn capabilities(&self) -> Json {
        let changed = match self.to_stateless {
            true => self.stateless_capabilities(),
            false => self.capabilities_without_roots(),
        };
        changed.unwrap_or_else(|| self.client.capabilities())
    }

    /// Whether the client could poll a task that the server made.
    fn has_tasks(&self) -> bool {
        let is_stateless = self.client.version().is_stateless();
        is_stateless == self.to_stateless && (is_stateless || self.is_private) && !self.is_public
    }

    fn initialize_params(&self) -> Json {
        let mut params = self.request.json(Field::Params).unwrap_or(Json::empty());
        let version = json::quote(self.client.version().as_str());
        if json::member(params.as_str(), "protocolVersion") != Some(&version) {
            params = params.with(&[("protocolVersion", Some(&version))]);
        }
        match self.capabilities_without_roots() {
            Some(capabilities) => params.with(&[("capabilities", Some(capabilities.as_str()))]),
            None => params,
        }
    }

    fn params_with_new_meta(&self) -> Option<Json> {
        let stripped = if self.to_stateless { self.stateless_capabilities() } else { None };
        let capabilities = stripped.as_ref().map_or(self.client.raw_capabilities(), Json::as_str);
        let (info, level);
        let mut edits = Vec::new();
        match (self.client.version().is_stateless(), self.to_stateless) {
            (false, false) => {}
            (true, true) if stripped.is_none() => {}
            (true, true) => edits.push((meta_key::CAPABILITIES, Some(capabilities))),
            (true, false) => edits.extend([
                (meta_key::VERSION, None),
                (meta_key::CAPABILITIES, None),
                (meta_key::CLIENT_INFO, None),
                (meta_key::LOG_LEVEL, None),
            ]),
            (false, true) => {
                info = self.client.info();
                level = self.log_level.map(|level| json::quote(level.as_str()));
                edits.extend([
                    (meta_key::VERSION, Some(STATELESS_VERSION)),
                    (meta_key::CAPABILITIES, Some(capabilities)),
                    (meta_key::CLIENT_INFO, Some(info.as_ref().map_or(OWN_INFO, Json::as_str))),
                    (meta_key::LOG_LEVEL, level.as_deref()),
                ]);
            }
        }
        if self.progress_token.is_some() && self.request.has(Field::ProgressToken) {
            edits.push(("progressToken", self.progress_token));
        }
        if edits.is_empty() {
            return self.request.json(Field::Params);
        }
        Some(edit_meta(self.request, &edits))
    }

    /// A server sees only state that it issued itself, which the endpoint kept in the signed memo.
    /// With it come the answers to what the server asked, and no others.
    fn retry_params(&self, params: Json) -> Json {
        let state = self.memo.and_then(|memo| memo.get("state"));
        match (self.client.version().is_stateless(), self.to_stateless) {
            (false, false) => params,
            (true, false) => params.set("requestState", None).set("inputResponses", None),
            // Answers that come with no state are the server's to judge: it gets no state either.
            (true, true) if self.memo.is_none() => params.set("requestState", state),
            (_, true) => {
                let answers = (!self.answers.is_empty()).then(|| self.answers_to_server());
                params.set("requestState", state).set("inputResponses", answers)
            }
        }
    }

    fn answers_to_server(&self) -> Json {
        let mut answers = self.answers.to_vec();
        let forms = self.memo.and_then(|memo| json::member(memo.as_str(), "forms"));
        for (key, form) in json::members(forms.unwrap_or_default()) {
            if let Some((_, answer)) = answers.iter_mut().find(|(other, _)| *other == key)
                && let Some(fitted) = multiple_choice::answer(form, answer)
            {
                *answer = fitted;
            }
        }
        json::object(&answers)
    }

    /// The capabilities for a stateless server, if they are not the client's own.
    fn stateless_capabilities(&self) -> Option<Json> {
        let stripped = self.capabilities_without_roots();
        let may_name_tasks = || {
            json::members(self.client.raw_capabilities())
                .any(|(name, _)| matches!(&*name, "tasks" | "extensions"))
        };
        if self.has_tasks() || !may_name_tasks() {
            return stripped;
        }
        Some(without_tasks(&stripped.unwrap_or_else(|| self.client.capabilities())))
    }

    /// The client's capabilities, if they have to change.
    fn capabilities_without_roots(&self) -> Option<Json> {
        if self.forwards_roots || json::member(self.client.raw_capabilities(), "roots").is_none() {
            return None;
        }
        Some(self.client.capabilities().with(&[("roots", None)]))
    }
}

/// The new `_meta` is spliced in, without reading the arguments again.
fn edit_meta(request: &Message, edits: &[(&str, Option<&str>)]) -> Json {
    let old = request.json(Field::Meta);
    let meta = old.clone().unwrap_or(Json::empty());
    let params = request.json(Field::Params).unwrap_or(Json::empty());
    if request.is_large() {
        let set =
            |meta: Json, &(key, value): &(_, Option<_>)| meta.set(key, value.map(Json::trusted));
        return params.set("_meta", Some(edits.iter().fold(meta, set)));
    }
    let (text, meta) = (params.as_str(), meta.with(edits));
    match old.and_then(|old| Span::of(old.as_str().as_bytes(), text.as_bytes()).range()) {
        Some(at) => Json::trusted([&text[..at.start], meta.as_str(), &text[at.end..]].concat()),
        None => params.set("_meta", Some(meta)),
    }
}
