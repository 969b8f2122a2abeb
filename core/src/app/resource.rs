//! Resources, their templates and their contents.

use super::content::push_base64;
use super::describe::{listing_methods, with_text};
use super::{Body, CacheHint};
use crate::endpoint::Call;
use crate::util::prelude::*;
use crate::wire::{Json, Object, json};

/// Describes a resource, or a template for many.
#[derive(Clone, Debug)]
pub struct Resource {
    pub(super) uri: String,
    pub(super) is_template: bool,
    pub(super) listing: Json,
    mime_type: Option<String>,
    cache: CacheHint,
}

impl Resource {
    /// The resource at `uri`. Its handler takes [`NoArguments`](crate::NoArguments).
    pub fn new(uri: &str, name: &str) -> Self {
        Self::of("uri", uri, name)
    }

    /// Every resource that matches a URI template. Its handler takes a struct of the variables.
    ///
    /// `{name}` matches within one path segment, `{+name}` across several, and a final `{?a,b}`
    /// matches query parameters. Values are percent-decoded, so any of them may hold `/` or `..`:
    /// check one before you make it a file's path.
    pub fn template(uri_template: &str, name: &str) -> Self {
        Self { is_template: true, ..Self::of("uriTemplate", uri_template, name) }
    }

    listing_methods!();

    /// What it holds, for a model to read.
    #[must_use]
    pub fn description(self, description: &str) -> Self {
        Self { listing: with_text(&self.listing, "description", description), ..self }
    }

    /// Its media type, in the list and in contents that name none of their own.
    #[must_use]
    pub fn mime_type(self, mime_type: &str) -> Self {
        let listing = with_text(&self.listing, "mimeType", mime_type);
        Self { listing, mime_type: Some(mime_type.into()), ..self }
    }

    /// How long its contents may be cached.
    #[must_use]
    pub fn cache(self, cache: CacheHint) -> Self {
        Self { cache, ..self }
    }

    pub(super) fn read_result(&self, call: &Call, result: ResourceResult) -> Body {
        let uri = call.name().unwrap_or_default();
        let contents =
            result.0.iter().map(|contents| contents.to_json(&uri, self.mime_type.as_deref()));
        let mut members = Object::new();
        members.raw("contents", &json::array(contents));
        // What depends on a client's answers is not a function of the URI.
        let cache = if call.answers().is_empty() { self.cache } else { CacheHint::default() };
        Body::Open { members, meta: None, cache }
    }

    fn of(uri_key: &str, uri: &str, name: &str) -> Self {
        let listing = Object::new().text(uri_key, uri).text("name", name).finish();
        let cache = CacheHint::default();
        Self { uri: uri.into(), is_template: false, listing, mime_type: None, cache }
    }
}

/// The text or bytes of a resource. Make it from a string or a `Vec<u8>`.
#[derive(Clone, Debug)]
pub struct Contents {
    data: Data,
    uri: Option<String>,
    mime_type: Option<String>,
}

#[derive(Clone, Debug)]
enum Data {
    Text(String),
    Binary(Vec<u8>),
}

impl Contents {
    /// Its URI, where that is not the one that was read: a file in a folder, say.
    #[must_use]
    pub fn uri(self, uri: &str) -> Self {
        Self { uri: Some(uri.into()), ..self }
    }

    /// Its media type.
    #[must_use]
    pub fn mime_type(self, mime_type: &str) -> Self {
        Self { mime_type: Some(mime_type.into()), ..self }
    }

    pub(super) fn to_json(&self, default_uri: &str, default_mime_type: Option<&str>) -> Json {
        let mut object = Object::new();
        object.text("uri", self.uri.as_deref().unwrap_or(default_uri));
        if let Some(mime_type) = self.mime_type.as_deref().or(default_mime_type) {
            object.text("mimeType", mime_type);
        }
        match &self.data {
            Data::Text(text) => json::push_string(object.key("text"), text),
            Data::Binary(bytes) => push_base64(object.key("blob"), bytes),
        }
        object.finish()
    }
}

impl From<String> for Contents {
    fn from(text: String) -> Self {
        Self { data: Data::Text(text), uri: None, mime_type: None }
    }
}

impl From<&str> for Contents {
    fn from(text: &str) -> Self {
        String::from(text).into()
    }
}

impl From<Vec<u8>> for Contents {
    fn from(bytes: Vec<u8>) -> Self {
        Self { data: Data::Binary(bytes), uri: None, mime_type: None }
    }
}

/// What a resource's handler returns: anything that makes [`Contents`], or a `Vec` of those.
#[derive(Clone, Debug)]
pub struct ResourceResult(Vec<Contents>);

impl<T: Into<Contents>> From<T> for ResourceResult {
    fn from(contents: T) -> Self {
        Self(vec![contents.into()])
    }
}

impl From<Vec<Contents>> for ResourceResult {
    fn from(contents: Vec<Contents>) -> Self {
        Self(contents)
    }
}
