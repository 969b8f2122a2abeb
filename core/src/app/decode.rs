//! From JSON to a handler's own types, with errors that name the field.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};

use crate::util::prelude::*;
use crate::wire::json::respell::with_plain_integers;
use crate::wire::{Json, excerpt, json};

/// The arguments of a handler that takes none. Any that are sent are ignored.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoArguments;

impl<'a> Deserialize<'a> for NoArguments {
    fn deserialize<D: Deserializer<'a>>(reader: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(reader).map(|_| Self)
    }
}

/// Reads an object. With `are_strings`, as prompt arguments and URI variables are, a member such
/// as `"7"` may also fill a number or a boolean.
pub(super) fn decode<T: DeserializeOwned>(mut input: Json, are_strings: bool) -> Result<T, String> {
    // serde would fill a struct from an array, by position.
    if !input.is_object() {
        return Err("expected an object".into());
    }
    if let Ok(value) = input.decode() {
        return Ok(value);
    }
    input = with_plain_integers(&input).unwrap_or(input);
    // Tracking the path costs time, so only a failure is read a second time.
    for _ in 0..32 {
        let mut reader = serde_json::Deserializer::from_str(input.as_str());
        let error = match serde_path_to_error::deserialize(&mut reader) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let path = error.path().to_string();
        match unquoted(&input, &path) {
            Some(retry) if are_strings => input = retry,
            _ => return Err(describe_failure(&path, &error.inner().to_string())),
        }
    }
    Err("too many members are strings in place of numbers".into())
}

fn unquoted(object: &Json, key: &str) -> Option<Json> {
    let text = json::string_member(object.as_str(), key)?;
    let scalar =
        text.parse::<Json>().ok().filter(|value| !value.as_str().starts_with(['"', '{', '[']))?;
    Some(object.with(&[(key, Some(scalar.as_str()))]))
}

fn describe_failure(path: &str, cause: &str) -> String {
    // A position within the arguments means nothing to the caller.
    let cause = excerpt(cause.rsplit_once(" at line ").map_or(cause, |(cause, _)| cause));
    match path {
        "." | "?" => cause.into(),
        path => format!("`{}`: {cause}", excerpt(path)),
    }
}
