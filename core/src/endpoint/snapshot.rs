//! The stored form of saved sessions: one JSON object, whose `state` is covered by a checksum.
//!
//! Every later release must read version 1. A member may be added without a new version, if an
//! older release can safely ignore it.

use alloc::borrow::Cow;
use core::time::Duration;

use faster_hex::hex_encode;
use sha2::{Digest, Sha256};

use crate::mcp::{Level, Peer, Principal, Version};
use crate::util::prelude::*;
use crate::wire::{Json, Object, json};

const FORMAT: &str = "mcploop-sessions";
const VERSION: u64 = 1;

/// Why [`Endpoint::restore_sessions`](crate::Endpoint::restore_sessions) changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RestoreError {
    /// The bytes are not those that were saved.
    #[error("the saved sessions are damaged or incomplete")]
    Damaged,
    /// A later release saved them, in a format that this one does not know.
    #[error("the sessions were saved by a later release")]
    NewerFormat,
    /// The endpoint has restored sessions before, or is stopping.
    #[error("sessions are restored only once, and before a stop")]
    TooLate,
}

#[derive(Debug, Default)]
pub(super) struct Snapshot<'a> {
    /// How many ids have been made, so that a host that keeps its seed makes none twice.
    pub(super) ids_issued: u64,
    /// No event id so far names a later stream.
    pub(super) last_stream: u64,
    /// In the order of their slots.
    pub(super) sessions: Vec<SavedSession<'a>>,
    /// Oldest first.
    pub(super) tombstones: Vec<Identity<'a>>,
}

/// What is kept of every session, open or closed.
#[derive(Debug)]
pub(super) struct Identity<'a> {
    pub(super) id: String,
    /// The path, since the order of mounts may change.
    pub(super) mount: Cow<'a, str>,
    pub(super) principal: Principal,
    /// How long it has been idle, or closed.
    pub(super) age: Duration,
}

#[derive(Debug)]
pub(super) struct SavedSession<'a> {
    pub(super) identity: Identity<'a>,
    pub(super) peer: Cow<'a, Peer>,
    pub(super) log_level: Option<Level>,
    pub(super) subscriptions: Vec<Cow<'a, str>>,
    /// It has had a stream to listen on.
    pub(super) is_listening: bool,
    pub(super) requests_sent: u32,
}

/// The stored form of a [`Snapshot`]. `sessions` is an array of [`SavedSession::write`]s.
pub(super) fn write(
    ids_issued: u64,
    last_stream: u64,
    sessions: &str,
    tombstones: &[Identity],
) -> Vec<u8> {
    let state = Object::new()
        .integer("idsIssued", ids_issued)
        .integer("lastStream", last_stream)
        .raw("sessions", sessions)
        .raw("closed", &json::array(tombstones.iter().map(|it| it.write().finish())))
        .finish();
    let whole = Object::new()
        .text("format", FORMAT)
        .integer("version", VERSION)
        .text("sha256", &checksum(state.as_str()))
        .raw("state", state.as_str())
        .finish();
    [whole.as_str(), "\n"].concat().into_bytes()
}

impl<'a> Snapshot<'a> {
    /// Checks the envelope, and returns the state in it.
    pub(super) fn open(bytes: &[u8]) -> Result<Json, RestoreError> {
        let whole: Option<Json> = str::from_utf8(bytes).ok().and_then(|text| text.parse().ok());
        let whole = whole.ok_or(RestoreError::Damaged)?;
        let text = |key| json::string_member(whole.as_str(), key).unwrap_or_default();
        match (&*text("format"), number(whole.as_str(), "version"), whole.get("state")) {
            (FORMAT, Some(version), _) if version > VERSION => Err(RestoreError::NewerFormat),
            (FORMAT, Some(VERSION), Some(state)) if text("sha256") == checksum(state.as_str()) => {
                Ok(state)
            }
            _ => Err(RestoreError::Damaged),
        }
    }

    pub(super) fn read(state: &'a str) -> Option<Self> {
        let mut snapshot = Self {
            ids_issued: number(state, "idsIssued")?,
            last_stream: number(state, "lastStream")?,
            ..Self::default()
        };
        for session in json::each_element(json::member(state, "sessions")?) {
            snapshot.sessions.push(SavedSession::read(session)?);
        }
        for tombstone in json::each_element(json::member(state, "closed")?) {
            snapshot.tombstones.push(Identity::read(tombstone)?);
        }
        Some(snapshot)
    }
}

impl<'a> Identity<'a> {
    fn write(&self) -> Object {
        let mut object = Object::new();
        object.text("id", &self.id).text("mount", &self.mount);
        if let Some(principal) = &self.principal {
            object.text("principal", principal);
        }
        object.integer("ageMs", self.age.as_millis() as u64);
        object
    }

    fn read(object: &'a str) -> Option<Self> {
        Some(Self {
            id: json::string_member(object, "id")?.into_owned(),
            mount: json::string_member(object, "mount")?,
            principal: json::string_member(object, "principal").map(|name| (*name).into()),
            age: Duration::from_millis(number(object, "ageMs")?),
        })
    }
}

impl<'a> SavedSession<'a> {
    pub(super) fn write(&self) -> Json {
        let (mut object, peer) = (self.identity.write(), &self.peer);
        object.text("protocolVersion", peer.told_version());
        object.raw("capabilities", peer.raw_capabilities());
        if let Some(info) = peer.info() {
            object.raw("clientInfo", info.as_str());
        }
        if let Some(level) = self.log_level {
            object.text("logLevel", level.as_str());
        }
        let mut uris = String::from("[");
        for uri in &self.subscriptions {
            json::push_element(&mut uris, &json::quote(uri));
        }
        object.raw("subscriptions", &(uris + "]"));
        object.raw("listening", if self.is_listening { "true" } else { "false" });
        object.integer("requestsSent", self.requests_sent).finish()
    }

    fn read(object: &'a str) -> Option<Self> {
        let identity = Identity::read(object)?;
        let capabilities = json::member(object, "capabilities").filter(|it| it.starts_with('{'))?;
        let info = json::member(object, "clientInfo").unwrap_or_default();
        let mut peer =
            Peer::new(Version::V2025_11_25, identity.principal.clone(), capabilities, info);
        peer.settle_version(&json::string_member(object, "protocolVersion")?);
        let mut subscriptions = Vec::new();
        for uri in json::each_element(json::member(object, "subscriptions")?) {
            subscriptions.push(json::string(uri)?);
        }
        Some(Self {
            identity,
            peer: Cow::Owned(peer),
            log_level: json::string_member(object, "logLevel").and_then(|it| Level::named(&it)),
            subscriptions,
            is_listening: json::member(object, "listening")? == "true",
            requests_sent: number(object, "requestsSent")?.try_into().ok()?,
        })
    }
}

/// It is below 2^63, so counting on from it cannot overflow.
fn number(object: &str, key: &str) -> Option<u64> {
    json::integer(json::member(object, key)?)?.try_into().ok()
}

fn checksum(text: &str) -> String {
    String::from(&*hex_encode(&Sha256::digest(text), &mut [0; 64]).expect("two digits a byte"))
}
