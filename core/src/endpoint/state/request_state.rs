//! `requestState`: what a stateless client carries from one round to the next.
//!
//! It is `base64url(signature || payload)`. The signature also covers the principal, the mount's
//! path and the request, none of which is sent, so the state is worthless on any other call.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use subtle::ConstantTimeEq;

use crate::endpoint::questions::{Asking, Round, Shown};
use crate::endpoint::secrets::{Secrets, Signer, node_prefix};
use crate::endpoint::{Call, Config};
use crate::util::{Arc, Time, prelude::*};
use crate::wire::json::respell::canonical;
use crate::wire::{Field, Json, Object, RpcError, RpcResult, json};

/// Of the payload and of what is signed. A state that names none has version 1.
const VERSION: u64 = 1;
const MOST_ANSWERS: usize = 256;

/// A state's round, and the keys of the questions that went with it.
type Unsealed = (Round, Vec<String>);
type Unseal = fn(&StateKeys, &Call, &str, Time, &Config) -> RpcResult<Unsealed>;

/// There are none until the host sets some, HTTP is served, or the first state is sealed. No state is
/// valid before then, so a program that does none of these does not link the code that reads one.
#[derive(Debug)]
pub(crate) struct StateKeys {
    /// The first signs, and any verifies.
    keys: Vec<Signer>,
    unseal: Unseal,
}

impl Default for StateKeys {
    fn default() -> Self {
        Self { keys: Vec::new(), unseal: |_, _, _, _, _| Err(invalid()) }
    }
}

impl StateKeys {
    pub(in crate::endpoint) fn derived(secrets: &Secrets) -> Self {
        Self::new(&[secrets.signer().sign(&[b"requestState"])])
    }

    pub(in crate::endpoint) fn new(keys: &[impl AsRef<[u8]>]) -> Self {
        let keys = keys.iter().map(|key| Signer::new(key.as_ref())).collect();
        Self { keys, unseal: Self::unseal }
    }

    pub(in crate::endpoint) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub(crate) fn seal(&self, call: &Call, asking: &Asking, now: Time, config: &Config) -> String {
        let Asking { unanswered: asked, round, .. } = asking;
        let mut payload = Object::new();
        payload.integer("version", VERSION);
        payload.integer("expires", (now + config.limits.request_state_ttl()).as_micros());
        payload.raw("asked", &json::array(asked.iter().map(|question| json::quote(&question.key))));
        payload.raw("answers", json::object(&round.answers).as_str());
        let mut shown = Object::new();
        for Shown { key, digest, wordings } in &round.shown {
            shown.text(key, &format!("{wordings}.{digest}"));
        }
        payload.raw("shown", shown.finish().as_str());
        if let Some(memo) = &round.memo {
            payload.raw("memo", memo.as_str());
        }
        let payload = payload.finish().into_bytes();
        let path = path_of(call, config);
        let signature = self.signatures(call, path, &payload).next().unwrap_or_default();
        let mut state =
            if round.memo.is_some() { node_prefix(config.node_id.as_ref()) } else { String::new() };
        URL_SAFE_NO_PAD.encode_string([&signature[..], &payload].concat(), &mut state);
        state
    }

    /// The answers that a stateless request brings: those in its state, and new ones to what its
    /// state says was asked. Every question is sent with a state, so without one there are none.
    pub(crate) fn open_round(
        &self,
        call: &Call,
        now: Time,
        config: &Config,
    ) -> RpcResult<Option<Arc<Round>>> {
        let message = call.message();
        let (state, responses) =
            (message.present(Field::RequestState), message.json(Field::InputResponses));
        if state.is_none() && responses.is_none() {
            return Ok(None);
        }
        let unsealed =
            state.map(|state| (self.unseal)(self, call, state, now, config)).transpose()?;
        let (mut round, asked) = unsealed.unwrap_or_default();
        for (key, answer) in input_responses(&responses.unwrap_or(Json::empty()))? {
            if asked.contains(&key) {
                round.answers.retain(|(earlier, _)| *earlier != key);
                round.answers.push((key, answer));
            }
        }
        Ok(Some(Arc::new(round)))
    }

    fn unseal(&self, call: &Call, state: &str, now: Time, config: &Config) -> RpcResult<Unsealed> {
        let (signature, payload) = decode(state).ok_or_else(invalid)?;
        // This comes first, since a later version may sign something else.
        let version = payload.get("version").and_then(|it| it.as_str().parse().ok());
        if version.unwrap_or(1) > VERSION {
            let message = "requestState is from a newer version of this server. \
                           Send the request again without it";
            return Err(RpcError::invalid_params(message));
        }
        if !self.has_signed(call, &payload, &signature, config) {
            return Err(invalid());
        }
        let expires = payload.get("expires").and_then(|expires| expires.as_str().parse().ok());
        if now.as_micros() >= expires.unwrap_or(0) {
            let message = "requestState has expired. Send the request again without it";
            return Err(RpcError::invalid_params(message));
        }
        let answers = json::members(json::member(payload.as_str(), "answers").unwrap_or_default());
        let mut round = Round::default();
        round.answers = answers.map(|(key, answer)| (key.into(), payload.slice(answer))).collect();
        round.memo = payload.get("memo");
        for (key, shown) in
            json::members(json::member(payload.as_str(), "shown").unwrap_or_default())
        {
            let (wordings, digest) = shown.trim_matches('"').split_once('.').ok_or_else(invalid)?;
            let wordings = wordings.parse().map_err(|_| invalid())?;
            round.shown.push(Shown { key: key.into(), digest: digest.into(), wordings });
        }
        Ok((round, payload.get("asked").and_then(|asked| asked.decode().ok()).unwrap_or_default()))
    }

    fn has_signed(&self, call: &Call, payload: &Json, signature: &[u8], config: &Config) -> bool {
        // The first release signed the mount's index. No path spells one, so a state that was signed
        // with a path cannot pass as such.
        let index = (call.mount() as u32).to_le_bytes();
        [path_of(call, config), &index].into_iter().any(|mount| {
            self.signatures(call, mount, payload.as_str().as_bytes())
                .any(|expected| expected.ct_eq(signature).into())
        })
    }

    fn signatures(
        &self,
        call: &Call,
        mount: &[u8],
        payload: &[u8],
    ) -> impl Iterator<Item = [u8; 32]> {
        // A retry may order or space its arguments differently.
        let arguments = canonical(&call.arguments().unwrap_or(Json::empty()));
        self.keys.iter().map(move |key| {
            key.sign(&[
                &[u8::from(call.peer().principal().is_some())],
                call.peer().principal().unwrap_or_default().as_bytes(),
                mount,
                call.method().as_bytes(),
                call.name().unwrap_or_default().as_bytes(),
                arguments.as_str().as_bytes(),
                payload,
            ])
        })
    }
}

/// The same keys bind the id of an upstream's task to its `owner`: a mount and a principal.
#[cfg(feature = "bridge")]
impl crate::endpoint::Endpoint {
    pub(crate) fn sign_task(&self, owner: (usize, &str), id: &str) -> String {
        let key = self.state_keys.keys.first();
        key.map(|key| self.task_signature(key, owner, id)).unwrap_or_default()
    }

    pub(crate) fn has_signed_task(&self, owner: (usize, &str), id: &str, signature: &str) -> bool {
        self.state_keys.keys.iter().any(|key| {
            self.task_signature(key, owner, id).as_bytes().ct_eq(signature.as_bytes()).into()
        })
    }

    fn task_signature(&self, key: &Signer, (mount, principal): (usize, &str), id: &str) -> String {
        let path = self.config.mounts.get(mount).map_or("", String::as_str);
        URL_SAFE_NO_PAD.encode(&key.sign(&["task", principal, path, id].map(str::as_bytes))[..16])
    }
}

/// A mount's index may be another server's after a restart, or on another replica.
fn path_of<'a>(call: &Call, config: &'a Config) -> &'a [u8] {
    config.mounts.get(call.mount()).map_or(&[], String::as_bytes)
}

/// A state's signature and payload, unchecked.
fn decode(raw_state: &str) -> Option<([u8; 32], Json)> {
    let bytes = URL_SAFE_NO_PAD.decode(json::string(raw_state)?.rsplit('.').next()?).ok()?;
    let (signature, payload) = bytes.split_first_chunk()?;
    Some((*signature, str::from_utf8(payload).ok()?.parse().ok()?))
}

fn invalid() -> RpcError {
    RpcError::invalid_params("requestState is not valid for this request")
}

/// Reads an `inputResponses` object.
pub(in crate::endpoint) fn input_responses(responses: &Json) -> RpcResult<Vec<(String, Json)>> {
    let members = json::members(responses.as_str()).take(MOST_ANSWERS + 1);
    let answers: Vec<_> = members.map(|(key, it)| (key.into(), responses.slice(it))).collect();
    let are_objects = responses.is_object() && answers.iter().all(|(_, it)| it.is_object());
    if !are_objects || answers.len() > MOST_ANSWERS {
        return Err(RpcError::invalid_params(
            "inputResponses must map at most 256 keys to objects",
        ));
    }
    Ok(answers)
}
