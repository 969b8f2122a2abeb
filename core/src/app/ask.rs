//! Elicitation, sampling and roots, written once for every era.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::content::Content;
use super::decode::decode;
use super::describe::with_text;
use super::error::{Error, Kind, Result};
use super::prompt::messages;
use crate::endpoint::{Call, Questions};
use crate::mcp::{ELICIT_METHOD, ROOTS_METHOD, SAMPLE_METHOD, Version};
use crate::util::prelude::*;
use crate::wire::{Json, Object, RpcError, json};

/// What a user did with a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elicited<T> {
    /// Answered it.
    Accepted(T),
    /// Said no.
    Declined,
    /// Dismissed it without choosing.
    Cancelled,
}

impl<T> Elicited<T> {
    /// The answer, if there is one.
    pub fn accepted(self) -> Option<T> {
        match self {
            Self::Accepted(answer) => Some(answer),
            Self::Declined | Self::Cancelled => None,
        }
    }
}

/// A request for the client's model to write something.
#[derive(Clone, Debug)]
pub struct Sampling {
    messages: Vec<(&'static str, Content)>,
    params: Json,
}

impl Sampling {
    /// Starts with one message from the user.
    pub fn new(prompt: impl Into<Content>, max_tokens: u32) -> Self {
        let params = Object::new().integer("maxTokens", max_tokens).finish();
        Self { messages: vec![("user", prompt.into())], params }
    }

    /// Adds the assistant's reply to the last message, and the user's next one.
    #[must_use]
    pub fn then(mut self, assistant: impl Into<Content>, user: impl Into<Content>) -> Self {
        self.messages.extend([("assistant", assistant.into()), ("user", user.into())]);
        self
    }

    /// Sets the system prompt.
    #[must_use]
    pub fn system(self, prompt: &str) -> Self {
        Self { params: with_text(&self.params, "systemPrompt", prompt), ..self }
    }

    /// Sets any other parameter, such as `temperature`, `modelPreferences` or `tools`.
    #[must_use]
    pub fn member(self, key: &str, value: impl Into<Json>) -> Self {
        Self { params: self.params.with(&[(key, Some(value.into().as_str()))]), ..self }
    }
}

/// What the client's model wrote.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Sampled {
    /// One content block, or an array of them.
    pub content: Json,
    /// The model's name.
    #[serde(default)]
    pub model: String,
    /// Why it stopped, such as `endTurn` or `maxTokens`.
    pub stop_reason: Option<String>,
}

impl Sampled {
    /// The text of all its blocks.
    pub fn text(&self) -> String {
        let content = self.content.as_str();
        let blocks = json::elements(content, 1024).unwrap_or(vec![content]);
        blocks.into_iter().filter_map(|block| json::string_member(block, "text")).collect()
    }
}

/// A folder or file that the client says the server should work in.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Root {
    /// A `file:` URI.
    pub uri: String,
    /// A name for people to read.
    pub name: Option<String>,
}

/// # Asking the client
///
/// Each of these returns the answer that is recorded under `key`. If there is none yet, it returns
/// an error that `?` passes on: the client is asked, and **the handler runs again from its start**.
/// So ask before any side effect, and give each question of a call its own key.
///
/// The call fails at once if the client lacks the capability.
impl Call {
    /// Asks the user to fill in a form with the fields of `T`: strings, numbers, booleans, enums
    /// and lists of enums. Any other field fails the call, with an error that names it.
    ///
    /// The answer is checked by deserializing it, and no further.
    #[cfg(feature = "schemars")]
    pub fn elicit<T: DeserializeOwned + schemars::JsonSchema>(
        &self,
        key: &str,
        message: &str,
    ) -> Result<Elicited<T>> {
        let schema = super::form::form::<T>(self.peer().version()).map_err(|why| {
            RpcError::internal(&format!("The form '{key}' cannot be shown: {why}"))
        })?;
        self.elicit_with_schema(key, message, schema)
    }

    /// Asks the user to fill in a form that `schema` describes.
    pub fn elicit_with_schema<T: DeserializeOwned>(
        &self,
        key: &str,
        message: &str,
        schema: impl Into<Json>,
    ) -> Result<Elicited<T>> {
        let mut params = Object::new();
        params.text("message", message).raw("requestedSchema", schema.into().as_str());
        self.elicitation(key, params.finish())
    }

    /// Asks the user to visit `url`, for what must not pass through the client, such as a password.
    /// `Accepted` means that the user agreed to go there, not that they have finished.
    pub fn elicit_url(&self, key: &str, message: &str, url: &str) -> Result<Elicited<()>> {
        let mut params = Object::new();
        params.text("mode", "url").text("message", message).text("url", url);
        if self.peer().version() <= Version::V2025_11_25 {
            params.text("elicitationId", &format!("{key}-{}", self.id().to_bits()));
        }
        Ok(match self.elicitation::<super::NoArguments>(key, params.finish())? {
            Elicited::Accepted(_) => Elicited::Accepted(()),
            Elicited::Declined => Elicited::Declined,
            Elicited::Cancelled => Elicited::Cancelled,
        })
    }

    /// Asks the client's model.
    pub fn sample(&self, key: &str, request: &Sampling) -> Result<Sampled> {
        let messages = messages(&request.messages, self.peer().version());
        let params = request.params.with(&[("messages", Some(&messages))]);
        read(key, self.answer_or_ask(key, SAMPLE_METHOD, Some(params))?)
    }

    /// Asks for the client's roots.
    pub fn roots(&self, key: &str) -> Result<Vec<Root>> {
        #[derive(Deserialize)]
        struct Roots {
            roots: Vec<Root>,
        }
        read(key, self.answer_or_ask(key, ROOTS_METHOD, None)?).map(|Roots { roots }| roots)
    }

    fn elicitation<T: DeserializeOwned>(&self, key: &str, params: Json) -> Result<Elicited<T>> {
        let answer = self.answer_or_ask(key, ELICIT_METHOD, Some(params))?;
        match json::string_member(answer.as_str(), "action").as_deref() {
            Some("accept") => {
                let content = answer.get("content").filter(|content| content.as_str() != "null");
                read(key, content.unwrap_or(Json::empty())).map(Elicited::Accepted)
            }
            Some("decline") => Ok(Elicited::Declined),
            Some("cancel") => Ok(Elicited::Cancelled),
            _ => Err(invalid_answer(key, "`action` must be accept, decline or cancel")),
        }
    }

    fn answer_or_ask(&self, key: &str, method: &str, params: Option<Json>) -> Result<Json> {
        let ask = || Error(Box::new(Kind::NeedsInput(Questions::new().ask(key, method, params))));
        self.answer(key).cloned().ok_or_else(ask)
    }
}

fn read<T: DeserializeOwned>(key: &str, answer: Json) -> Result<T> {
    decode(answer, false).map_err(|why| invalid_answer(key, &why))
}

fn invalid_answer(key: &str, why: &str) -> Error {
    RpcError::invalid_params(&format!("The answer to '{key}' is not valid: {why}")).into()
}
