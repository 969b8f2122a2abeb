//! `requestState`: what a stateless client carries from one round to the next.
//!
//! It is `base64url(signature || payload)`. The signature also covers the principal, the mount
//! and the request, none of which is sent, so the state is worthless on any other call.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use subtle::ConstantTimeEq;

use super::Endpoint;
use super::event::Call;
use super::input::{Question, Round};
use super::secrets::{Secrets, Signer, node_prefix};
use crate::wire::json::respell::canonical;
use crate::wire::json::{self, Json, Object};
use crate::wire::rpc::{Field, RpcError};

/// Larger arguments are signed as they were written, since each level of them is read again.
const LARGEST_CANONICAL_ARGUMENTS: usize = 64 * 1024;

const MOST_ANSWERS: usize = 256;

/// The first signs, and any verifies.
#[derive(Debug)]
pub(super) struct StateKeys(Vec<Signer>);

impl StateKeys {
    pub(super) fn derived(secrets: &Secrets) -> Self {
        Self(vec![Signer::new(&secrets.seed.sign(&[b"requestState"]))])
    }
}

impl Endpoint {
    /// Sets the keys for `requestState`, so that replicas accept each other's. The first key
    /// signs and all verify, which lets one be replaced without failing a call. Each should have
    /// 32 unpredictable bytes. With none, a key is derived from the seed.
    pub fn set_state_keys(&mut self, keys: &[impl AsRef<[u8]>]) {
        self.state_keys = match keys {
            [] => StateKeys::derived(&self.secrets),
            keys => StateKeys(keys.iter().map(|key| Signer::new(key.as_ref())).collect()),
        };
    }

    pub(super) fn seal(&self, call: &Call, round: &Round, asked: &[Question]) -> String {
        let mut answers = Object::new();
        round.answers.iter().for_each(|(key, answer)| {
            answers.raw(key, answer.as_str());
        });
        let mut payload = Object::new();
        payload.integer("expires", (self.now + self.config.limits.request_state_ttl()).as_micros());
        payload.raw("asked", &json::array(asked.iter().map(|question| json::quote(&question.key))));
        payload.raw("answers", answers.finish().as_str());
        if let Some(memo) = &round.memo {
            payload.raw("memo", memo.as_str());
        }
        let payload = payload.finish().into_bytes();
        let signature = signatures(&self.state_keys, call, &payload).next().unwrap_or_default();
        let mut state = node_prefix(self.config.node_id.as_ref().filter(|_| round.memo.is_some()));
        URL_SAFE_NO_PAD.encode_string([&signature[..], &payload].concat(), &mut state);
        state
    }

    /// The answers that a stateless request brings: those in its state, and its new ones.
    pub(super) fn open_round(&self, call: &Call) -> Result<Option<Arc<Round>>, RpcError> {
        let message = call.message();
        let (state, responses) =
            (message.present(Field::RequestState), message.json(Field::InputResponses));
        if state.is_none() && responses.is_none() {
            return Ok(None);
        }
        let (mut round, asked) = match state {
            Some(state) => self.unseal(call, state).map(|(round, asked)| (round, Some(asked)))?,
            None => (Round::default(), None),
        };
        for (key, answer) in
            responses.as_ref().map(input_responses).transpose()?.into_iter().flatten()
        {
            if asked.as_ref().is_none_or(|asked| asked.contains(&key)) {
                round.answers.retain(|(earlier, _)| *earlier != key);
                round.answers.push((key, answer));
            }
        }
        Ok(Some(Arc::new(round)))
    }

    fn unseal(&self, call: &Call, raw_state: &str) -> Result<(Round, Vec<String>), RpcError> {
        let payload = json::string(raw_state)
            .and_then(|state| URL_SAFE_NO_PAD.decode(state.rsplit('.').next()?).ok())
            .and_then(|bytes| {
                let (signature, payload) = bytes.split_at_checked(32)?;
                signatures(&self.state_keys, call, payload)
                    .find(|expected| expected.ct_eq(signature).into())?;
                str::from_utf8(payload).ok()?.parse::<Json>().ok()
            })
            .ok_or_else(|| {
                RpcError::invalid_params("requestState is not valid for this request")
            })?;
        let expires =
            payload.get("expires").and_then(|expires| expires.as_str().parse().ok()).unwrap_or(0);
        if self.now.as_micros() >= expires {
            return Err(RpcError::invalid_params(
                "requestState has expired. Send the request again without it",
            ));
        }
        let mut round = Round { answers: Vec::new(), memo: payload.get("memo") };
        json::for_each_member(
            json::member(payload.as_str(), "answers").unwrap_or_default(),
            |key, answer| {
                round.answers.push((key.into(), payload.slice(answer)));
            },
        );
        Ok((round, payload.get("asked").and_then(|asked| asked.decode().ok()).unwrap_or_default()))
    }
}

/// Reads an `inputResponses` object.
pub(super) fn input_responses(responses: &Json) -> Result<Vec<(String, Json)>, RpcError> {
    let (mut answers, mut is_valid) = (Vec::new(), responses.is_object());
    json::for_each_member(responses.as_str(), |key, answer| {
        is_valid &= answer.starts_with('{') && answers.len() < MOST_ANSWERS;
        if is_valid {
            answers.push((key.into(), responses.slice(answer)));
        }
    });
    let invalid =
        || RpcError::invalid_params("inputResponses must map at most 256 keys to objects");
    is_valid.then_some(answers).ok_or_else(invalid)
}

fn signatures<'a>(
    keys: &'a StateKeys,
    call: &'a Call,
    payload: &'a [u8],
) -> impl Iterator<Item = [u8; 32]> + 'a {
    // A retry may order or space its arguments differently.
    let arguments = call.arguments().unwrap_or(Json::empty());
    let respelled = (arguments.len() <= LARGEST_CANONICAL_ARGUMENTS).then(|| canonical(&arguments));
    keys.0.iter().map(move |key| {
        key.sign(&[
            &[u8::from(call.peer().principal().is_some())],
            call.peer().principal().unwrap_or_default().as_bytes(),
            &call.received.mount.to_le_bytes(),
            call.method().as_bytes(),
            call.name().unwrap_or_default().as_bytes(),
            respelled.as_deref().unwrap_or(arguments.as_str()).as_bytes(),
            payload,
        ])
    })
}
