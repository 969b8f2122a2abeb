//! Tools, and their results.

use core::marker::PhantomData;

use super::describe::listing_methods;
use super::{Body, CacheHint, Content, Result};
use crate::endpoint::{Call, CallId, Endpoint, Gone};
use crate::mcp::Version;
use crate::mcp::downgrade::content::{allows_structured, structured_as_text};
use crate::util::prelude::*;
use crate::wire::{Json, Object, RpcResult, json};

/// Describes a tool whose arguments are an `A`.
#[derive(Debug)]
pub struct Tool<A> {
    pub(super) name: String,
    pub(super) listing: Json,
    pub(super) task: Option<(TaskMode, &'static Tasks)>,
    arguments: PhantomData<fn(A)>,
}

/// When a call of a tool becomes a task, which the client polls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskMode {
    /// If the client has the extension. Any other client waits for the result as usual.
    Optional,
    /// Always. A client without the extension gets error -32021.
    Required,
    /// When the handler calls `start_task`, for example after it has asked its questions.
    Manual,
}

pub(super) type StartTask = fn(&mut Endpoint, CallId) -> Result<(), Gone>;

/// What the endpoint does for tasks. An app gets it with the first tool that may become one, so an
/// app that has none does not link it.
#[derive(Debug)]
pub(super) struct Tasks {
    pub(super) start: StartTask,
    pub(super) answer: fn(&mut Endpoint, &Call) -> RpcResult<Json>,
}

impl Tasks {
    pub(super) const ALL: &Self =
        &Self { start: Endpoint::start_task, answer: Endpoint::task_call_result };
}

impl<A> Tool<A> {
    /// A tool whose `inputSchema` is derived from `A`.
    ///
    /// Arguments are checked by deserializing them, and no further. Constraints that the schema
    /// advertises (range, length, pattern) are **not** enforced unless the app has a
    /// [`validator`](crate::App::validator).
    #[cfg(feature = "schemars")]
    pub fn new(name: &str, description: &str) -> Self
    where
        A: schemars::JsonSchema,
    {
        Self::with_schema(name, description, super::schema::input::<A>())
    }

    /// A tool with this `inputSchema`, which must describe an object.
    pub fn with_schema(name: &str, description: &str, schema: impl Into<Json>) -> Self {
        let mut listing = Object::new();
        listing.text("name", name).text("description", description);
        listing.raw("inputSchema", schema.into().as_str());
        Self { name: name.into(), listing: listing.finish(), task: None, arguments: PhantomData }
    }

    listing_methods!();

    /// Sets `outputSchema`. A handler that returns [`Structured`](crate::Structured) needs none.
    #[must_use]
    pub fn output_schema(self, schema: impl Into<Json>) -> Self {
        self.member("outputSchema", schema)
    }

    /// Hints whether the tool changes nothing.
    #[must_use]
    pub fn read_only(self, is_so: bool) -> Self {
        self.hint("readOnlyHint", is_so)
    }

    /// Hints whether its changes may destroy something.
    #[must_use]
    pub fn destructive(self, is_so: bool) -> Self {
        self.hint("destructiveHint", is_so)
    }

    /// Hints whether a repeated call has no further effect.
    #[must_use]
    pub fn idempotent(self, is_so: bool) -> Self {
        self.hint("idempotentHint", is_so)
    }

    /// Hints whether it reaches beyond a closed set of things, as a web search does.
    #[must_use]
    pub fn open_world(self, is_so: bool) -> Self {
        self.hint("openWorldHint", is_so)
    }

    /// Lets calls run as tasks (`io.modelcontextprotocol/tasks`).
    #[must_use]
    pub fn task(self, mode: TaskMode) -> Self {
        Self { task: Some((mode, Tasks::ALL)), ..self }
    }

    fn hint(self, key: &str, is_so: bool) -> Self {
        let annotations = self.listing.get("annotations").unwrap_or(Json::empty());
        let value = if is_so { "true" } else { "false" };
        self.member("annotations", annotations.with(&[(key, Some(value))]))
    }
}

/// The result of a tool in full. Most handlers return something simpler: see [`ToolOutput`].
#[derive(Clone, Debug, Default)]
pub struct ToolResult {
    /// Comes first. Kept as text, so that the common result is copied once.
    text: Option<String>,
    content: Vec<Content>,
    structured: Option<Json>,
    meta: Option<Json>,
    is_error: bool,
    /// Stands in for all the rest.
    raw: Option<Json>,
}

impl ToolResult {
    /// A result with no content yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A whole `CallToolResult` that is JSON already, from foreign code or another server. It is
    /// sent as it is, so the other methods have no effect on it.
    pub fn raw(result: impl Into<Json>) -> Self {
        Self { raw: Some(result.into()), ..Self::default() }
    }

    /// Adds a block.
    #[must_use]
    pub fn content(mut self, content: impl Into<Content>) -> Self {
        self.content.push(content.into());
        self
    }

    /// Sets `structuredContent`. Before 2026-07-28 that can only be an object. A client that cannot
    /// read the value gets it as a text block, unless the result has one that says it.
    #[must_use]
    pub fn structured(self, value: impl Into<Json>) -> Self {
        Self { structured: Some(value.into()), ..self }
    }

    /// Sets `_meta`.
    #[must_use]
    pub fn meta(self, meta: impl Into<Json>) -> Self {
        Self { meta: Some(meta.into()), ..self }
    }

    /// Marks the result as the report of a failure.
    #[must_use]
    pub fn error(self) -> Self {
        Self { is_error: true, ..self }
    }

    pub(super) fn from_text(text: String) -> Self {
        Self { text: Some(text), ..Self::default() }
    }

    pub(super) fn into_body(self, version: Version) -> Body {
        if let Some(result) = self.raw {
            return Body::Raw(result);
        }
        // With room for some escapes, so that a large text is not moved again for its last bytes.
        let length = self.text.as_ref().map_or(0, String::len);
        let mut members = Object::with_capacity(length + length / 8 + 256);
        let list = members.key("content");
        let start = list.len();
        list.push('[');
        if let Some(text) = &self.text {
            list.push_str(r#"{"type":"text","text":"#);
            json::push_string(list, text);
            list.push('}');
        }
        for content in &self.content {
            if !list.ends_with('[') {
                list.push(',');
            }
            list.push_str(content.to_json(version).as_str());
        }
        list.push(']');
        if let Some(structured) = self.structured {
            let blocks = || Json::trusted(&list[start..]);
            if let Some(block) = structured_as_text(&structured, &blocks, version) {
                list.pop();
                list.extend([if list.ends_with('[') { "" } else { "," }, block.as_str(), "]"]);
            }
            if allows_structured(&structured, version) {
                members.raw("structuredContent", structured.as_str());
            }
        }
        if self.is_error {
            members.raw("isError", "true");
        }
        Body::Open { members, meta: self.meta, cache: CacheHint::default() }
    }
}

/// What a tool's handler may return: text, [`Content`], a list of it, nothing, a
/// [`Structured`](crate::Structured) value or a [`ToolResult`].
pub trait ToolOutput {
    /// Makes the result.
    fn into_result(self) -> Result<ToolResult>;

    /// The tool's `outputSchema`, if this type implies one.
    fn schema() -> Option<Json> {
        None
    }
}

macro_rules! tool_outputs {
    ($($type:ty: $convert:expr,)*) => {$(
        impl ToolOutput for $type {
            fn into_result(self) -> Result<ToolResult> {
                let convert: fn($type) -> ToolResult = $convert;
                Ok(convert(self))
            }
        }
    )*};
}

tool_outputs! {
    ToolResult: |result| result,
    String: ToolResult::from_text,
    &str: |text| ToolResult::from_text(text.into()),
    Content: |content| ToolResult::new().content(content),
    Vec<Content>: |content| ToolResult { content, ..ToolResult::default() },
    (): |()| ToolResult::new(),
}

/// A tool's result as data. The tool gets an `outputSchema` from `T`, and each result has the
/// value as `structuredContent`, and as JSON text for clients that read only that.
#[cfg(feature = "schemars")]
#[derive(Clone, Copy, Debug)]
pub struct Structured<T>(pub T);

#[cfg(feature = "schemars")]
impl<T: serde::Serialize + schemars::JsonSchema> ToolOutput for Structured<T> {
    fn into_result(self) -> Result<ToolResult> {
        let json = Json::new(&self.0)?;
        Ok(ToolResult::from_text(json.as_str().into()).structured(json))
    }

    fn schema() -> Option<Json> {
        Some(super::schema::output::<T>())
    }
}
