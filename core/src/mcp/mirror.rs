//! `x-mcp-header`: tool arguments that a client repeats in `Mcp-Param-*` headers.

use super::stateless::{decode_header, expect_value, mismatch};
use crate::util::prelude::*;
use crate::wire::{Json, RequestHead, RpcResult, json};

pub(crate) const KEYWORD: &str = "x-mcp-header";

/// In one schema. Each is compared with the others, and with every call's arguments.
const MOST_MIRRORS: usize = 256;
/// Of a header's name, and the names of the properties that lead to it. Each keeps its own copy.
const MOST_NAME_BYTES: usize = 1024;

#[derive(Debug)]
pub(crate) struct Mirror {
    pub(crate) header: String,
    path: Vec<String>,
}

impl Mirror {
    /// The annotations of an `inputSchema`. A client would hide a tool that has an invalid one,
    /// so that is an error here, where the author sees it.
    pub(crate) fn find_all(schema: &Json) -> Result<Vec<Self>, String> {
        let mut found = Vec::new();
        if Self::may_be_in(schema) {
            visit(schema.as_str(), Some(&mut Vec::new()), &mut found)?;
        }
        Ok(found)
    }

    pub(crate) fn may_be_in(json: &Json) -> bool {
        json.as_str().contains(KEYWORD)
    }

    /// Checks that the header in `head` says what the argument says.
    pub(crate) fn check(&self, head: &RequestHead, arguments: &Json) -> RpcResult {
        let name = format!("Mcp-Param-{}", self.header);
        let mut values = head.values(&name);
        let value = values.next();
        if values.any(|other| Some(other) != value) {
            return Err(mismatch(&format!("{name} has two values")));
        }
        let Some(argument) = self.argument(arguments) else {
            return value.map_or(Ok(()), |_| Err(mismatch(&format!("{name} mirrors no argument"))));
        };
        let argument = argument.as_str();
        let text = json::string(argument).unwrap_or(argument.into());
        let value = value.map(|value| decode_header(&name, value, &text)).transpose()?;
        // 42.0 is 42. Beyond 2^53 two integers can share a double, so there the text decides.
        let number =
            |text: &[u8]| serde_json::from_slice::<f64>(text).ok().filter(|n| n.abs() < 9e15);
        if number(argument.as_bytes()).is_some_and(|n| Some(n) == value.as_deref().and_then(number))
        {
            return Ok(());
        }
        expect_value(&name, value.as_deref(), &text)
    }

    /// The raw value that the header mirrors, unless it is absent or null.
    pub(crate) fn argument(&self, arguments: &Json) -> Option<Json> {
        let value = self.path.iter().try_fold(arguments.clone(), |holder, key| holder.get(key));
        value.filter(|value| !value.is_null())
    }
}

/// `path` is `None` where a schema was not reached through `properties` alone.
fn visit(
    schema: &str,
    mut path: Option<&mut Vec<String>>,
    found: &mut Vec<Mirror>,
) -> Result<(), String> {
    for element in json::each_element(schema) {
        visit(element, None, found)?;
    }
    for (keyword, value) in json::members(schema) {
        match &*keyword {
            KEYWORD => {
                found.push(annotation(schema, value, path.as_deref().map(|it| &it[..]), found)?)
            }
            "properties" => {
                for (name, property) in json::members(value) {
                    let Some(path) = &mut path else {
                        visit(property, None, found)?;
                        continue;
                    };
                    path.push(name.into());
                    visit(property, Some(path), found)?;
                    path.pop();
                }
            }
            "const" | "default" | "enum" | "examples" => {}
            _ => visit(value, None, found)?,
        }
    }
    Ok(())
}

fn annotation(
    schema: &str,
    value: &str,
    path: Option<&[String]>,
    found: &[Mirror],
) -> Result<Mirror, String> {
    let invalid = |why| format!("{KEYWORD} {value} {why}");
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    let header = json::string(value).filter(|name| !name.is_empty() && name.bytes().all(is_token));
    let header = header.ok_or_else(|| invalid("is not a header name"))?;
    let Some(path @ [_, ..]) = path else {
        return Err(invalid("is not reached by `properties` alone"));
    };
    // A list of types counts as none: the official TypeScript client hides such a tool.
    let kind = json::string_member(schema, "type");
    if !matches!(kind.as_deref(), Some("string" | "integer" | "boolean")) {
        return Err(invalid("is not on a string, an integer or a boolean"));
    }
    if found.len() == MOST_MIRRORS {
        return Err(invalid("is one more than 256"));
    }
    if header.len() + path.iter().map(String::len).sum::<usize>() > MOST_NAME_BYTES {
        return Err(invalid("has more than 1 KiB in its name and those of its properties"));
    }
    if found.iter().any(|other| other.header.eq_ignore_ascii_case(&header)) {
        return Err(invalid("is used twice"));
    }
    Ok(Mirror { header: header.into(), path: path.into() })
}
