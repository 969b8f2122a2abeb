//! Checks an entry of a list. Clients ignore a misspelled member, and one of the wrong type makes
//! them reject the whole list.

use std::collections::BTreeMap;

use mcploop_core::Json;

use crate::boundary::{Result, invalid};
use crate::catalog::{MCPLOOP_LIST_PROMPTS, MCPLOOP_LIST_RESOURCES, MCPLOOP_LIST_TOOLS};

pub(crate) type Members = BTreeMap<String, Json>;

#[derive(Clone, Copy)]
enum Shape {
    String,
    Boolean,
    Number,
    Array,
    AnyObject,
    Object(Fields),
    /// Objects that each have the first of these fields.
    ArrayOf(Fields),
}

type Fields = &'static [(&'static str, Shape)];

const ICON: Fields = &[
    ("src", Shape::String),
    ("mimeType", Shape::String),
    ("sizes", Shape::Array),
    ("theme", Shape::String),
];
const HINTS: Fields = &[
    ("title", Shape::String),
    ("readOnlyHint", Shape::Boolean),
    ("destructiveHint", Shape::Boolean),
    ("idempotentHint", Shape::Boolean),
    ("openWorldHint", Shape::Boolean),
];
const ANNOTATIONS: Fields =
    &[("audience", Shape::Array), ("priority", Shape::Number), ("lastModified", Shape::String)];
const ARGUMENT: Fields = &[
    ("name", Shape::String),
    ("title", Shape::String),
    ("description", Shape::String),
    ("required", Shape::Boolean),
];

const EVERY_ENTRY: Fields =
    &[("title", Shape::String), ("icons", Shape::ArrayOf(ICON)), ("_meta", Shape::AnyObject)];
const TOOL: Fields = &[
    ("inputSchema", Shape::AnyObject),
    ("outputSchema", Shape::AnyObject),
    ("annotations", Shape::Object(HINTS)),
];
const TEMPLATE: Fields = &[
    ("name", Shape::String),
    ("mimeType", Shape::String),
    ("annotations", Shape::Object(ANNOTATIONS)),
];
const SIZE: Fields = &[("size", Shape::Number)];
const PROMPT: Fields = &[("arguments", Shape::ArrayOf(ARGUMENT))];

pub(crate) fn check(list: u32, name: &str, members: &Members) -> Result {
    if name.is_empty() && list != MCPLOOP_LIST_TOOLS {
        return Err(invalid("the name is empty"));
    }
    let fields = match (list, name.contains('{')) {
        (MCPLOOP_LIST_TOOLS, _) => [TOOL, EVERY_ENTRY].concat(),
        (MCPLOOP_LIST_PROMPTS, _) => [PROMPT, EVERY_ENTRY].concat(),
        (MCPLOOP_LIST_RESOURCES, false) => [TEMPLATE, SIZE, EVERY_ENTRY].concat(),
        (MCPLOOP_LIST_RESOURCES, true) => {
            return Err(invalid(format!(
                "{name} has a variable, so it is for MCPLOOP_LIST_TEMPLATES"
            )));
        }
        (_, true) => [TEMPLATE, EVERY_ENTRY].concat(),
        (_, false) => {
            return Err(invalid(format!(
                "{name} has no variable, so it is for MCPLOOP_LIST_RESOURCES"
            )));
        }
    };
    check_members(members, &fields).map_err(|why| invalid(format!("{name}: {why}")))
}

fn check_members(members: &Members, fields: &[(&str, Shape)]) -> Checked {
    for (key, value) in members {
        let Some(&(_, shape)) = fields.iter().find(|(known, _)| known == key) else {
            let known = Vec::from_iter(fields.iter().map(|(known, _)| *known)).join(", ");
            return Err(format!("`{key}` is not one of {known}"));
        };
        check_value(key, value, shape)?;
    }
    Ok(())
}

type Checked = std::result::Result<(), String>;

fn check_value(key: &str, value: &Json, shape: Shape) -> Checked {
    let within = |why| format!("in `{key}`, {why}");
    let expected = match shape {
        Shape::String if value.decode::<String>().is_err() => "a string",
        Shape::Boolean if value.decode::<bool>().is_err() => "true or false",
        Shape::Number if value.decode::<f64>().is_err() => "a number",
        Shape::Array if !value.as_str().starts_with('[') => "an array",
        Shape::AnyObject if !value.as_str().starts_with('{') => "an object",
        Shape::Object(fields) => match value.decode() {
            Ok(members) => return check_members(&members, fields).map_err(within),
            Err(_) => "an object",
        },
        Shape::ArrayOf(fields) => match value.decode::<Vec<Members>>() {
            Ok(items) if items.iter().all(|item| item.contains_key(fields[0].0)) => {
                return items
                    .iter()
                    .try_for_each(|item| check_members(item, fields))
                    .map_err(within);
            }
            _ => &format!("an array of objects that each have `{}`", fields[0].0),
        },
        _ => return Ok(()),
    };
    Err(format!("`{key}` must be {expected}"))
}

/// The names of the arguments that a prompt cannot do without.
pub(crate) fn required_arguments(members: &Members) -> Result<Vec<String>> {
    let Some(arguments) = members.get("arguments") else { return Ok(Vec::new()) };
    let required_name = |argument: &Json| {
        if argument.get("required")?.as_str() == "true" {
            argument.get("name")?.decode().ok()
        } else {
            None
        }
    };
    Ok(arguments.decode::<Vec<Json>>().map_err(invalid)?.iter().filter_map(required_name).collect())
}
