//! JSON Schemas derived from Rust types.

use alloc::borrow::Cow;
use alloc::vec::Vec;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value};

use super::decode::NoArguments;
use crate::wire::json::Json;

impl JsonSchema for NoArguments {
    fn schema_name() -> Cow<'static, str> {
        "NoArguments".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "object", "properties": {} })
    }
}

pub(super) fn input<T: JsonSchema>() -> Json {
    tidy(generator(false).into_root_schema_for::<T>()).into()
}

pub(super) fn output<T: JsonSchema>() -> Json {
    tidy(generator(true).into_root_schema_for::<T>()).into()
}

/// The flat subset that elicitation allows: no null, no references and few formats.
pub(super) fn form<T: JsonSchema>() -> Json {
    let mut schema = tidy(generator(false).into_root_schema_for::<T>());
    if let Some(object) = schema.as_object_mut() {
        object.retain(|key, _| matches!(key.as_str(), "type" | "properties" | "required"));
        let properties = object.entry("properties").or_insert_with(|| Map::new().into());
        let fields = properties.as_object_mut().into_iter().flat_map(Map::values_mut);
        fields.filter_map(Value::as_object_mut).for_each(simplify_field);
    }
    schema.into()
}

fn generator(for_output: bool) -> SchemaGenerator {
    let mut settings = SchemaSettings::draft2020_12();
    // Many clients follow no `$ref`, and 2020-12 is the default dialect.
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    if for_output { settings.for_serialize() } else { settings }.into_generator()
}

/// The title is the name of a Rust type, which tells a model nothing.
fn tidy(mut schema: Schema) -> Value {
    schema.remove("title");
    schema.to_value()
}

fn simplify_field(field: &mut Map<alloc::string::String, Value>) {
    // `Option<T>` is "T or null". A form leaves the field out instead.
    if let Some(Value::Array(choices)) = field.remove("anyOf") {
        let some = choices.into_iter().find(|choice| choice["type"] != "null");
        if let Some(Value::Object(some)) = some {
            let own = core::mem::replace(field, some);
            field.extend(own);
        }
    }
    if let Some(Value::Array(types)) = field.get("type") {
        let some = types.iter().find(|name| *name != "null").cloned().unwrap_or_default();
        field.insert("type".into(), some);
    }
    if let Some(Value::Array(values)) = field.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(choices) = titled_choices(field) {
        field.extend([("type".into(), "string".into()), ("oneOf".into(), choices)]);
    }
    if let Some(items) = field.get_mut("items")
        && let Some(choices) = items.as_object().and_then(titled_choices)
    {
        *items = Map::from_iter([("anyOf".into(), choices)]).into();
    }
    field.retain(|key, value| match key.as_str() {
        "default" => !value.is_null(),
        "format" => matches!(value.as_str(), Some("email" | "uri" | "date" | "date-time")),
        _ => true,
    });
}

/// The variants of an enum that documents some of them, each with a title.
fn titled_choices(schema: &Map<alloc::string::String, Value>) -> Option<Value> {
    let mut choices = Vec::new();
    for choice in schema.get("oneOf")?.as_array()? {
        for value in
            choice.get("const").into_iter().chain(choice["enum"].as_array().into_iter().flatten())
        {
            let title = choice.get("title").or(choice.get("description")).unwrap_or(value);
            choices.push(Value::from_iter([("const", value.clone()), ("title", title.clone())]));
        }
    }
    Some(choices.into())
}
