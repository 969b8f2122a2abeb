//! A transfer as an HTTP request, with the headers that repeat parts of its message.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::mend::Listing;
use super::session::Phase;
use super::transfers::{Purpose, Transfer};
use super::{HttpLink, HttpRequest};
use crate::mcp::Method;
use crate::mcp::mirror::Mirror;
use crate::util::prelude::*;
use crate::wire::{Field, Json, Kind, Message, Object, frame, json, meta_key};

/// The arguments that a tool, named here, wants in headers.
pub(crate) type MirrorsOf<'a> = &'a dyn Fn(&str) -> Option<&'a [Mirror]>;

impl HttpLink {
    pub(super) fn request_for(&self, transfer: &Transfer, mirrors: MirrorsOf) -> HttpRequest {
        let session = &self.session;
        let mut request = HttpRequest {
            method: "POST",
            endpoint: None,
            headers: String::with_capacity(256),
            body: Vec::new(),
            is_repeatable: true,
            head_timeout: None,
        };
        let headers = &mut request.headers;
        let agreed = if session.phase == Phase::Renewing { &None } else { &session.version };
        if let Some(version) = session.stateless_version.as_ref().or(agreed.as_ref()) {
            push_encoded(headers, "MCP-Protocol-Version", version);
        }
        if let Some(id) = &session.id {
            push(headers, "Mcp-Session-Id", id);
        }
        if transfer.purpose == Purpose::Delete {
            return HttpRequest { method: "DELETE", ..request };
        }
        let is_get = transfer.has_streamed || self.asks_about_sessions(transfer);
        let Some(message) = transfer.message.as_ref().filter(|_| !is_get) else {
            push(headers, "Accept", "text/event-stream");
            if let Some(id) = transfer.events.last_id() {
                push(headers, "Last-Event-ID", id);
            }
            return HttpRequest { method: "GET", ..request };
        };
        push(headers, "Accept", "application/json, text/event-stream");
        push(headers, "Content-Type", "application/json");
        if let Some(Listing { cursor, .. }) = &transfer.listing {
            push(headers, "Mcp-Method", Method::ListTools.as_str());
            let body = list_in_place_of(message, cursor.as_deref()).into_parts();
            return HttpRequest { body, ..request };
        }
        if session.is_stateless() && message.kind() != Kind::Response {
            push_mirrors(headers, message, transfer.method, mirrors);
        }
        request.endpoint = session.endpoint.clone();
        request.body = message.text().clone().into_parts();
        request.is_repeatable = changes_nothing(transfer.method);
        if matches!(transfer.purpose, Purpose::Chore | Purpose::Confirmation) {
            request.head_timeout = Some(self.settings.timeout);
        }
        request
    }
}

fn changes_nothing(method: Method) -> bool {
    use Method::*;
    matches!(
        method,
        Discover | Ping | Listen | ListTools | ListPrompts | ListResources | ListTemplates
    )
}

/// A `tools/list` on behalf of the client that makes `call`, under the same id.
fn list_in_place_of(call: &Message, cursor: Option<&str>) -> Json {
    let meta = Json::empty().with(&[
        (meta_key::VERSION, call.present(Field::Version)),
        (meta_key::CAPABILITIES, call.present(Field::Capabilities)),
        (meta_key::CLIENT_INFO, call.present(Field::ClientInfo)),
    ]);
    let params = Object::new().raw("_meta", meta.as_str()).finish().with(&[("cursor", cursor)]);
    frame::request(call.id(), Method::ListTools.as_str(), Some(&params))
}

fn push_mirrors(headers: &mut String, message: &Message, method: Method, mirrors: MirrorsOf) {
    push_encoded(headers, "Mcp-Method", message.method());
    let Some(name) = method.subject().and_then(|field| message.string(field)) else { return };
    push_encoded(headers, "Mcp-Name", &name);
    if method == Method::CallTool
        && let Some(mirrors) = mirrors(&name)
        && let Some(arguments) = message.json(Field::Arguments)
    {
        for mirror in mirrors {
            if let Some(raw) = mirror.argument(&arguments) {
                let value = json::string(raw.as_str()).unwrap_or(raw.as_str().into());
                push_encoded(headers, &["Mcp-Param-", &mirror.header].concat(), &value);
            }
        }
    }
}

/// Takes any text. What would not survive as a header's value is wrapped in Base64.
fn push_encoded(headers: &mut String, name: &str, value: &str) {
    let is_plain = value.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && value.trim_ascii() == value
        && !(value.starts_with("=?base64?") && value.ends_with("?="));
    if is_plain {
        return push(headers, name, value);
    }
    push(headers, name, &["=?base64?", &STANDARD.encode(value), "?="].concat());
}

fn push(headers: &mut String, name: &str, value: &str) {
    headers.extend([name, ": ", value, "\r\n"]);
}
