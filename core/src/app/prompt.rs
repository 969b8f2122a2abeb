//! Prompts, and the completion of their arguments.

use core::marker::PhantomData;

use serde::Deserialize;

use super::describe::listing_methods;
use super::{Body, Content};
use crate::mcp::Version;
use crate::util::prelude::*;
use crate::wire::{Json, Object, json};

/// Describes a prompt whose arguments are an `A`. They arrive as strings, which may also fill
/// numbers and booleans.
#[derive(Debug)]
pub struct Prompt<A> {
    pub(super) name: String,
    pub(super) listing: Json,
    pub(super) required: Vec<String>,
    listed_arguments: Vec<Json>,
    arguments: PhantomData<fn(A)>,
}

impl<A> Prompt<A> {
    /// A prompt that lists the fields of `A` as its arguments.
    #[cfg(feature = "schemars")]
    pub fn new(name: &str, description: &str) -> Self
    where
        A: schemars::JsonSchema,
    {
        let mut prompt = Self::named(name, description);
        for (name, field, is_required) in super::schema::fields(&super::schema::input::<A>()) {
            let description = json::string_member(field.as_str(), "description");
            prompt = prompt.argument(&name, &description.unwrap_or_default(), is_required);
        }
        prompt
    }

    /// A prompt that lists no arguments until [`argument`](Self::argument) adds them.
    pub fn named(name: &str, description: &str) -> Self {
        let listing = Object::new().text("name", name).text("description", description).finish();
        let (required, listed_arguments) = (Vec::new(), Vec::new());
        Self { name: name.into(), listing, required, listed_arguments, arguments: PhantomData }
    }

    listing_methods!();

    /// Lists an argument.
    #[must_use]
    pub fn argument(mut self, name: &str, description: &str, is_required: bool) -> Self {
        let mut argument = Object::new();
        argument.text("name", name).raw("required", if is_required { "true" } else { "false" });
        if !description.is_empty() {
            argument.text("description", description);
        }
        self.listed_arguments.push(argument.finish());
        if is_required {
            self.required.push(name.into());
        }
        let arguments = Json::trusted(json::array(&self.listed_arguments));
        self.member("arguments", arguments)
    }
}

/// The messages of a prompt. A handler may return a string or [`Content`] for one user message.
#[derive(Clone, Debug, Default)]
pub struct PromptResult {
    description: Option<String>,
    messages: Vec<(&'static str, Content)>,
}

impl PromptResult {
    /// No messages yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Describes this rendering of the prompt.
    #[must_use]
    pub fn description(self, description: &str) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Adds a message from the user.
    #[must_use]
    pub fn user(mut self, content: impl Into<Content>) -> Self {
        self.messages.push(("user", content.into()));
        self
    }

    /// Adds a message from the assistant.
    #[must_use]
    pub fn assistant(mut self, content: impl Into<Content>) -> Self {
        self.messages.push(("assistant", content.into()));
        self
    }

    pub(super) fn into_body(self, version: Version) -> Body {
        let mut members = Object::new();
        if let Some(description) = &self.description {
            members.text("description", description);
        }
        members.raw("messages", &messages(&self.messages, version));
        members.into()
    }
}

impl<T: Into<Content>> From<T> for PromptResult {
    fn from(content: T) -> Self {
        Self::new().user(content)
    }
}

/// A JSON array of messages, each with its role.
fn messages(messages: &[(&str, Content)], version: Version) -> String {
    json::array(messages.iter().map(|(role, content)| {
        Object::new().text("role", role).raw("content", content.to_json(version).as_str()).finish()
    }))
}

/// A request to complete an argument of a prompt, or a variable of a resource template.
#[derive(Clone, Debug, Deserialize)]
pub struct Completion {
    #[serde(rename = "ref")]
    reference: Reference,
    argument: Argument,
    context: Option<Earlier>,
}

#[derive(Clone, Debug, Deserialize)]
struct Reference {
    name: Option<String>,
    uri: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
struct Argument {
    name: String,
    value: String,
}

#[derive(Clone, Debug, Deserialize)]
struct Earlier {
    arguments: Option<Json>,
}

impl Completion {
    /// The most values that the protocol lets a result hold.
    const MOST_VALUES: usize = 100;

    /// The prompt's name, if it is a prompt that is being filled in.
    pub fn prompt(&self) -> Option<&str> {
        if self.reference.uri.is_none() { self.reference.name.as_deref() } else { None }
    }

    /// The URI template, if it is a resource that is being filled in.
    pub fn template(&self) -> Option<&str> {
        self.reference.uri.as_deref()
    }

    /// The name of the argument or variable.
    pub fn argument(&self) -> &str {
        &self.argument.name
    }

    /// What the user has typed so far.
    pub fn value(&self) -> &str {
        &self.argument.value
    }

    /// The value that the user gave another argument.
    pub fn earlier(&self, name: &str) -> Option<String> {
        self.earlier_arguments()?.get(name)?.decode().ok()
    }

    pub(super) fn earlier_arguments(&self) -> Option<&Json> {
        self.context.as_ref()?.arguments.as_ref()
    }

    pub(super) fn result(values: &[String]) -> Body {
        let mut completion = Object::new();
        let first = values.iter().take(Self::MOST_VALUES);
        completion.raw("values", &json::array(first.map(|value| json::quote(value))));
        completion.integer("total", values.len());
        completion.raw("hasMore", if values.len() > Self::MOST_VALUES { "true" } else { "false" });
        let mut members = Object::new();
        members.raw("completion", completion.finish().as_str());
        members.into()
    }
}
