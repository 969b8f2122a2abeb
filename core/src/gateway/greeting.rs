//! What the merged mount says of itself.

use super::pages::own_meta;
use crate::mcp::Version;
use crate::mcp::translate::OWN_INFO;
use crate::util::{Map, prelude::*};
use crate::wire::{Json, Object, json};

/// A server may come up later, or be added, so these do not depend on who is there now.
const OWN_CAPABILITIES: Json = Json::from_static(concat!(
    r#"{"tools":{"listChanged":true},"prompts":{"listChanged":true},"#,
    r#""resources":{"subscribe":true,"listChanged":true},"logging":{},"completions":{}}"#
));

/// The result of `initialize` or `server/discover`, from each server's name and greeting.
pub(super) fn merge(version: Version, greetings: &[(&str, Json)]) -> Json {
    let (mut others, mut instructions) = (Map::<String, Json>::default(), String::new());
    for (name, greeting) in greetings {
        let capabilities = greeting.get("capabilities").unwrap_or(Json::empty());
        for key in ["tasks", "extensions", "experimental"] {
            if let Some(declared) = capabilities.get(key).filter(Json::is_object) {
                let all = others.get_or_insert_with(key.into(), Json::empty);
                *all = union(all, &declared);
            }
        }
        let text = json::string_member(greeting.as_str(), "instructions").unwrap_or_default();
        if !text.trim().is_empty() {
            let gap = if instructions.is_empty() { "" } else { "\n\n" };
            instructions.extend([gap, "# ", name, "\n\n", text.trim()]);
        }
    }
    let others: Vec<_> = others.iter().map(|(key, it)| (key.as_str(), Some(it.as_str()))).collect();
    let mut result = Object::new();
    result.raw("capabilities", OWN_CAPABILITIES.with(&others).as_str());
    if version.is_stateless() {
        result.raw("supportedVersions", &Version::supported()).raw("_meta", own_meta().as_str());
    } else {
        result.text("protocolVersion", version.as_str()).raw("serverInfo", OWN_INFO);
    }
    if !instructions.is_empty() {
        result.text("instructions", &instructions);
    }
    result.finish()
}

/// The members of both. Where both have one, the first counts.
fn union(first: &Json, second: &Json) -> Json {
    let (mut all, mut seen) = (Object::new(), Map::<String, usize>::default());
    for (key, value) in json::members(first.as_str()).chain(json::members(second.as_str())) {
        if seen.insert(key.to_string(), 0).is_none() {
            all.raw(&key, value);
        }
    }
    all.finish()
}
