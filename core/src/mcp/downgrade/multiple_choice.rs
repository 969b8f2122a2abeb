//! A form for the revisions before 2025-11-25, which have no field that takes a list. Such a field
//! is shown as one boolean for each of its options, and those answers are made a list again.

use super::form::{titled_choice, titled_options};
use super::list_at;
use crate::util::{Set, prelude::*};
use crate::wire::{Json, Object, excerpt, json};

/// Each box repeats the name and title of its field.
const MOST_BOXES: usize = 256;

/// A form's `requestedSchema`. Fails with the name of a field that cannot be shown.
pub(crate) fn schema(schema: &Json) -> Result<Option<Json>, String> {
    let Some(fields) = schema.get("properties") else { return Ok(None) };
    let mut names = set_of(json::members(fields.as_str()).map(|(name, _)| name.into()));
    let most_names = names.len() + MOST_BOXES;
    let (mut fitted, mut lists, mut has_changed) = (Object::new(), Set::default(), false);
    for (name, field) in json::members(fields.as_str()) {
        if !is_list(field) {
            let choice = titled_choice(&fields.slice(field));
            has_changed |= choice.is_some();
            fitted.raw(&name, choice.as_ref().map_or(field, Json::as_str));
            continue;
        }
        let options = options(field);
        if options.is_empty() || names.len() + options.len() > most_names {
            return Err(name.into());
        }
        for (key, checkbox) in boxes(&name, field, &options) {
            fitted.raw(&key, checkbox.as_str());
            if !names.insert(key) {
                return Err(name.into());
            }
        }
        lists.insert(String::from(name));
    }
    if !has_changed && lists.is_empty() {
        return Ok(None);
    }
    let is_kept = |name: &&str| json::string(name).is_none_or(|name| !lists.contains(&*name));
    let required = json::array(list_at(schema.as_str(), "required").filter(is_kept));
    let required = schema.get("required").map(|_| required.as_str());
    Ok(Some(schema.with(&[("properties", Some(fitted.finish().as_str())), ("required", required)])))
}

/// The answer to the form with this `schema`, from the answer to what [`schema`] made of it.
pub(crate) fn answer(schema: &str, answer: &Json) -> Option<Json> {
    if json::string_member(answer.as_str(), "action")? != "accept" {
        return None;
    }
    let given = json::member(answer.as_str(), "content").unwrap_or_default();
    let ticked = json::members(given).filter(|&(_, value)| value == "true");
    let ticked = set_of(ticked.map(|(key, _)| key.into()));
    let required = strings_at(schema, "required");
    let (mut content, mut replaced) = (Object::new(), Set::default());
    for (name, field) in json::members(json::member(schema, "properties")?) {
        if !is_list(field) {
            continue;
        }
        let mut chosen = Vec::new();
        for (number, (value, _)) in (1..).zip(options(field)) {
            let key = box_key(&name, number);
            if ticked.contains(&key) {
                chosen.push(value);
            }
            replaced.insert(key);
        }
        // Where an empty list is not valid, it is the field that was left out.
        let may_be_empty = bound(field, "minItems").is_none_or(|least| least == 0);
        if !chosen.is_empty() || may_be_empty || required.contains(&*name) {
            content.raw(&name, &json::array(chosen));
        }
        replaced.insert(name.into());
    }
    if replaced.is_empty() {
        return None;
    }
    for (key, value) in json::members(given).filter(|(key, _)| !replaced.contains(&**key)) {
        content.raw(&key, value);
    }
    Some(answer.with(&[("content", Some(content.finish().as_str()))]))
}

fn is_list(field: &str) -> bool {
    json::string_member(field, "type").as_deref() == Some("array")
}

/// The raw value and title of each option, or of enough to show that there are too many.
fn options(field: &str) -> Vec<(&str, &str)> {
    let items = json::member(field, "items").unwrap_or_default();
    let untitled =
        || list_at(items, "enum").take(MOST_BOXES + 1).map(|value| (value, value)).collect();
    titled_options(items, "anyOf").unwrap_or_else(untitled)
}

fn boxes(name: &str, field: &str, options: &[(&str, &str)]) -> Vec<(String, Json)> {
    let heading = json::string_member(field, "title").unwrap_or(name.into());
    let defaults = strings_at(field, "default");
    let mut boxes = Vec::new();
    for (number, &(value, title)) in (1..).zip(options) {
        let title =
            format!("{}: {}", excerpt(&heading), json::string(title).unwrap_or(title.into()));
        let is_default = json::string(value).is_some_and(|value| defaults.contains(&*value));
        let mut checkbox = Object::new();
        checkbox.text("type", "boolean").text("title", &title);
        checkbox.raw("default", if is_default { "true" } else { "false" });
        if number == 1
            && let Some(description) = description(field)
        {
            checkbox.text("description", &description);
        }
        boxes.push((box_key(name, number), checkbox.finish()));
    }
    boxes
}

/// A field's own description, and in words the bounds that its boxes cannot enforce.
fn description(field: &str) -> Option<String> {
    let own = json::string_member(field, "description").map(String::from);
    let least = bound(field, "minItems").map(|count| format!("Choose at least {count}."));
    let most = bound(field, "maxItems").map(|count| format!("Choose at most {count}."));
    [own, least, most].into_iter().flatten().reduce(|all, next| all + " " + &next)
}

fn box_key(name: &str, number: usize) -> String {
    format!("{}#{number}", excerpt(name))
}

fn bound(field: &str, key: &str) -> Option<i64> {
    json::integer(json::member(field, key)?)
}

fn strings_at(object: &str, key: &str) -> Set<String> {
    set_of(list_at(object, key).filter_map(json::string).map(String::from))
}

fn set_of(names: impl Iterator<Item = String>) -> Set<String> {
    let mut set = Set::default();
    set.extend(names);
    set
}
