//! From JSON to a handler's own types, with errors that name the field.

use core::fmt::{self, Write};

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
            _ => return Err(describe_failure(&path, error.inner())),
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

fn describe_failure(path: &str, error: &serde_json::Error) -> String {
    let mut start = Start(String::new());
    let cause = match write!(start, "{error}") {
        // A position within the arguments means nothing to the caller.
        Ok(()) => start.0.rsplit_once(" at line ").map_or(&*start.0, |(cause, _)| cause),
        Err(fmt::Error) => &start.0,
    };
    let cause = excerpt(cause);
    match path {
        "." | "?" => cause.into(),
        path => format!("`{}`: {cause}", excerpt(path)),
    }
}

/// Keeps an excerpt's worth of a text, and then fails. An error can quote a whole argument.
struct Start(String);

impl Write for Start {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        const MOST_BYTES: usize = 256;
        let kept = text.floor_char_boundary(MOST_BYTES - self.0.len());
        self.0.push_str(&text[..kept]);
        if kept == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Deserialize)]
    struct Switch {
        #[expect(dead_code)]
        on: bool,
    }

    #[test]
    fn a_failure_has_no_position_and_quotes_only_the_start_of_a_value() {
        for length in (0..300).chain([100_000]) {
            let value = "é".repeat(length);
            let input = Json::trusted(format!(r#"{{"on":"{value}"}}"#));
            let whole = format!(r#"invalid type: string "{value}", expected a boolean"#);
            let failure = decode::<Switch>(input, false).unwrap_err();
            assert_eq!(failure, format!("`on`: {}", excerpt(&whole)));
        }
    }
}
