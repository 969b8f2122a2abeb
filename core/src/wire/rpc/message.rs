//! One JSON-RPC message, and its routed members as slices of it.

use alloc::borrow::Cow;

use super::error::RpcError;
use super::field::{FIELD_COUNT, Field};
use super::survey::Survey;
use crate::util::prelude::*;
use crate::wire::json::{self, HAS_LARGE, Json};
use crate::wire::{RpcResult, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Request,
    Notification,
    Response,
}

/// One valid JSON-RPC message.
#[derive(Clone, Debug)]
pub(crate) struct Message {
    text: Json,
    spans: [Span; FIELD_COUNT],
    /// Stands in for the spans, in a large message that was edited.
    fields: Option<Box<[Option<Json>; FIELD_COUNT]>>,
    kind: Kind,
    /// The method, in the rare message that spells it with escapes.
    unescaped_method: Option<Box<str>>,
}

/// Why some bytes are no message, and whom to tell.
#[derive(Debug)]
pub(crate) struct Malformed {
    pub(crate) id: Option<Json>,
    pub(crate) error: RpcError,
}

/// Messages that are made here, for an application of the same process.
#[cfg(feature = "bridge")]
impl Message {
    pub(crate) fn request(method: &str, params: &Json) -> RpcResult<Self> {
        Self::of_frame(super::frame::request("0", method, Some(params)))
    }

    pub(crate) fn notification(method: &str, params: Option<&Json>) -> RpcResult<Self> {
        Self::of_frame(super::frame::notification(method, params))
    }

    /// This message with the JSON `value` in place of a member's, which it must have.
    pub(crate) fn with(&self, field: Field, value: &str) -> RpcResult<Self> {
        if self.text.is_large() {
            return Self::of_frame(self.text_with(field, Json::trusted(value)));
        }
        let (text, at) = (self.text.as_str(), self.spans[field as usize].range());
        let at = expected!(at).ok_or_else(|| invalid("a member is missing"))?;
        let text = Json::trusted([&text[..at.start], value, &text[at.end..]].concat());
        if !matches!(field, Field::Name | Field::Uri | Field::TaskId) {
            return Self::parse(text).map_err(|malformed| malformed.error);
        }
        // These hold no other routed member, so the rest only move.
        let moved = |place| if place >= at.end { place - at.len() + value.len() } else { place };
        let mut spans = self.spans;
        for span in &mut spans {
            if let Some(range) = span.range() {
                *span = Span::new(moved(range.start)..moved(range.end));
            }
        }
        let unescaped_method = self.unescaped_method.clone();
        Ok(Self { text, spans, fields: None, kind: self.kind, unescaped_method })
    }

    pub(crate) fn is_large(&self) -> bool {
        self.text.is_large()
    }

    /// This message with other parameters, which may be large.
    pub(crate) fn with_params(&self, params: Json) -> RpcResult<Self> {
        if self.is_large() {
            return Self::of_frame(self.text_with(Field::Params, params));
        }
        self.with(Field::Params, params.as_str())
    }

    fn text_with(&self, field: Field, value: Json) -> Json {
        match field.parent_and_key() {
            (None, key) => self.text.set(key, Some(value)),
            (Some(parent), key) => {
                let holder = self.json(parent).unwrap_or(Json::empty());
                self.text_with(parent, holder.set(key, Some(value)))
            }
        }
    }
}

/// Messages of our own, as a client handles them.
#[cfg(any(feature = "app", feature = "bridge"))]
impl Message {
    pub(crate) fn of_frame(text: Json) -> RpcResult<Self> {
        if !text.is_edited() {
            return Self::parse(text).map_err(|malformed| malformed.error);
        }
        let mut fields = Box::new([const { None::<Json> }; FIELD_COUNT]);
        for &field in Field::ALL {
            let (parent, key) = field.parent_and_key();
            let holder = parent.map_or(Some(&text), |parent| fields[parent as usize].as_ref());
            fields[field as usize] = holder.and_then(|holder| holder.get(key));
        }
        let mut message = Self { fields: Some(fields), ..Self::new(text, Default::default()) };
        message.classify().map(|()| message)
    }

    /// The response that fails a request of our own.
    pub(crate) fn error(id: u64, error: &RpcError) -> RpcResult<Self> {
        Self::of_frame(super::frame::error(&id.to_string(), error))
    }

    pub(crate) fn text(&self) -> &Json {
        &self.text
    }
}

impl Message {
    #[cfg(any(feature = "app", feature = "bridge"))]
    pub(crate) fn parse(text: Json) -> Result<Self, Malformed> {
        if !text.is_object() {
            return Err(not_an_object());
        }
        let mut survey = Survey::default();
        survey.read(text.as_str().as_bytes());
        Self::surveyed(text, &survey, Ok(()))
    }

    fn new(text: Json, spans: [Span; FIELD_COUNT]) -> Self {
        Self { text, spans, fields: None, kind: Kind::Request, unescaped_method: None }
    }

    /// `text` is an object, and `depth` the verdict on how deep it is.
    pub(super) fn surveyed(
        text: Json,
        survey: &Survey,
        depth: RpcResult,
    ) -> Result<Self, Malformed> {
        let (mut message, repeated) = (Self::new(text, survey.spans), survey.repeated);
        let checked = match repeated {
            Some(field) => Err(invalid(&format!("the member {field:?} is given twice"))),
            None => message.classify().and(depth),
        };
        match checked {
            Ok(()) => Ok(message),
            Err(error) => {
                let id = if repeated == Some(Field::Id) { None } else { message.request_id() };
                Err(Malformed { id, error })
            }
        }
    }

    fn classify(&mut self) -> RpcResult {
        if self.raw(Field::JsonRpc) != Some("\"2.0\"")
            && self.string(Field::JsonRpc).as_deref() != Some("2.0")
        {
            return Err(invalid("`jsonrpc` must be \"2.0\""));
        }
        let id = self.raw(Field::Id);
        if self.raw(Field::Method).is_none() {
            let (result, has_error) = (self.first_byte(Field::Result), self.has(Field::Error));
            // Some peers spell out the unused member as null. An error may lack an id.
            let is_result = result.is_some() && !has_error && id.is_some_and(is_id);
            let is_error = has_error && !self.has(Field::Result);
            if !is_result && !is_error {
                let why = "it needs a `method`, or an `id` and one of `result` and `error`";
                return Err(invalid(why));
            }
            self.kind = Kind::Response;
            return Ok(());
        }
        if id.is_some_and(|id| !is_id(id)) {
            return Err(invalid("`id` must be a string or a number"));
        }
        if !matches!(self.first_byte(Field::Params), None | Some(b'n' | b'{')) {
            return Err(invalid("`params` must be an object"));
        }
        self.kind = if id.is_some() { Kind::Request } else { Kind::Notification };
        self.unescaped_method = match self.string(Field::Method) {
            None => return Err(invalid("`method` must be a string")),
            Some(Cow::Borrowed(_)) => None,
            Some(Cow::Owned(method)) => Some(method.into()),
        };
        Ok(())
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    /// The bytes that it keeps alive.
    pub(crate) fn len(&self) -> usize {
        self.text.held_bytes()
    }

    /// Empty for a response.
    pub(crate) fn method(&self) -> &str {
        match (&self.unescaped_method, self.raw(Field::Method)) {
            (Some(method), _) => method,
            (None, Some(quoted)) => &quoted[1..quoted.len() - 1],
            (None, None) => "",
        }
    }

    /// The raw id. `null` if there is none.
    pub(crate) fn id(&self) -> &str {
        self.raw(Field::Id).unwrap_or("null")
    }

    /// The id that an error about this message should carry.
    pub(crate) fn request_id(&self) -> Option<Json> {
        self.raw(Field::Method).and(self.json(Field::Id)).filter(|id| is_id(id.as_str()))
    }

    /// Whether a member is there, and is not null.
    pub(crate) fn has(&self, field: Field) -> bool {
        !matches!(self.first_byte(field), None | Some(b'n'))
    }

    /// A member's raw value, unless it is absent or null.
    pub(crate) fn present(&self, field: Field) -> Option<&str> {
        self.raw(field).filter(|&raw| raw != "null")
    }

    /// Like [`Self::present`], sharing this message's buffer.
    pub(crate) fn json(&self, field: Field) -> Option<Json> {
        self.value(field).filter(|value| !value.is_null())
    }

    pub(crate) fn string(&self, field: Field) -> Option<Cow<'_, str>> {
        json::string(self.raw(field)?)
    }

    /// What a response says.
    pub(crate) fn outcome(&self) -> RpcResult<Json> {
        match self.json(Field::Error) {
            Some(error) => Err(RpcError::from_json(error)),
            None => Ok(self.value(Field::Result).unwrap_or(Json::empty())),
        }
    }

    fn value(&self, field: Field) -> Option<Json> {
        match self.edited_fields() {
            Some(fields) => fields[field as usize].clone(),
            None => self.raw(field).map(|raw| self.text.slice(raw)),
        }
    }

    fn first_byte(&self, field: Field) -> Option<u8> {
        match self.edited_fields() {
            Some(fields) => fields[field as usize].as_ref()?.first_byte(),
            None => {
                let start = self.spans[field as usize].range()?.start;
                self.text.as_str().as_bytes().get(start).copied()
            }
        }
    }

    fn raw(&self, field: Field) -> Option<&str> {
        match self.edited_fields() {
            Some(fields) => fields[field as usize].as_ref().map(Json::as_str),
            None => self.spans[field as usize].range().and_then(|it| self.text.as_str().get(it)),
        }
    }

    fn edited_fields(&self) -> Option<&[Option<Json>; FIELD_COUNT]> {
        if HAS_LARGE { self.fields.as_deref() } else { None }
    }
}

pub(super) fn is_id(raw: &str) -> bool {
    matches!(raw.as_bytes().first(), Some(b'"' | b'-' | b'0'..=b'9'))
}

pub(super) fn check_depth(depth: usize, limit: usize) -> RpcResult {
    if depth > limit { Err(RpcError::past_size(400, "json_depth", limit)) } else { Ok(()) }
}

pub(super) fn not_an_object() -> Malformed {
    Malformed { id: None, error: invalid("it is not an object") }
}

pub(super) fn invalid(why: &str) -> RpcError {
    RpcError::bad_request(&format!("Not a valid JSON-RPC message: {why}"))
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::*;
    use crate::wire::{Gathered, Payload};

    fn parse(text: &str) -> Result<Message, i64> {
        match Gathered::from(Bytes::copy_from_slice(text.as_bytes())).parse(128, 8) {
            Ok(Payload::Single(message)) => Ok(message),
            Ok(Payload::Batch(_)) => panic!("a batch"),
            Err(malformed) => Err(malformed.error.code()),
        }
    }

    #[test]
    #[cfg(feature = "bridge")]
    fn a_message_with_another_name_reads_as_if_it_had_come_so() {
        let text = r#"{"jsonrpc":"2.0","params":{"uri":"u","name":"a__b","_meta":{"progressToken":1}},"method":"m","id":7}"#;
        for name in ["\"\"", "\"a longer one\""] {
            let changed = parse(text).unwrap().with(Field::Name, name).unwrap();
            let expected = parse(&text.replace("\"a__b\"", name)).unwrap();
            assert_eq!((changed.text, changed.spans), (expected.text, expected.spans));
        }
    }

    #[test]
    fn members_are_found_in_any_spelling() {
        let params = "{ \"_meta\" :\n{ } , \"n\\u0061me\":\"a\\n\"\t}";
        let text =
            format!(r#" {{"p\u0061rams" : {params} ,"id":0,"method":"a\/b","jsonrpc":"2.0"}} "#);
        let message = parse(&text).unwrap();
        assert_eq!((message.id(), message.method()), ("0", "a/b"));
        assert_eq!(message.present(Field::Params), Some(params));
        assert_eq!(message.present(Field::Meta), Some("{ }"));
        assert_eq!(message.string(Field::Name).unwrap(), "a\n");
    }

    #[test]
    fn a_message_that_reads_two_ways_is_refused() {
        for members in
            [r#""id":null"#, r#""id":1,"id":2"#, r#""params":{"name":"a","n\u0061me":"b"}"#]
        {
            let text = format!(r#"{{"jsonrpc":"2.0","method":"m",{members}}}"#);
            assert_eq!(parse(&text).err(), Some(RpcError::INVALID_REQUEST), "{text}");
        }
        assert_eq!(parse(r#"{"params""#).err(), Some(RpcError::PARSE));
    }
}
