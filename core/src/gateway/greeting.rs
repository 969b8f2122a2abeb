//! What the merged mount says of itself.

use super::pages::own_meta;
use crate::mcp::Version;
use crate::mcp::translate::OWN_INFO;
use crate::util::{Set, prelude::*};
use crate::wire::{Json, Object, json};

/// A server may come up later, or be added, so these do not depend on who is there now.
const OWN_CAPABILITIES: Json = Json::from_static(concat!(
    r#"{"tools":{"listChanged":true},"prompts":{"listChanged":true},"#,
    r#""resources":{"subscribe":true,"listChanged":true},"logging":{},"completions":{}}"#
));

/// The result of `initialize` or `server/discover`, from each server's name and greeting.
pub(super) fn merge(version: Version, greetings: &[(&str, Json)]) -> Json {
    let mut instructions = String::new();
    for (name, greeting) in greetings {
        let text = json::string_member(greeting.as_str(), "instructions").unwrap_or_default();
        if !text.trim().is_empty() {
            let gap = if instructions.is_empty() { "" } else { "\n\n" };
            instructions.extend([gap, "# ", name, "\n\n", text.trim()]);
        }
    }
    let unions = ["tasks", "extensions", "experimental"].map(|key| (key, union(greetings, key)));
    let others = unions.each_ref().map(|(key, all)| (*key, all.as_ref().map(Json::as_str)));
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

/// What a session needs of a greeting once it has been answered.
pub(super) fn brief(greeting: &Json) -> Json {
    let capabilities = json::member(greeting.as_str(), "capabilities").unwrap_or("{}");
    Json::trusted([r#"{"capabilities":"#, capabilities, "}"].concat())
}

/// The members of one capability of every server. Where several have one, the first counts.
fn union(greetings: &[(&str, Json)], capability: &str) -> Option<Json> {
    let (mut all, mut seen) = (None, Set::<String>::default());
    for (_, greeting) in greetings {
        let declared = greeting.get("capabilities").and_then(|it| it.get(capability));
        let Some(declared) = declared.filter(Json::is_object) else { continue };
        let all = all.get_or_insert_with(Object::new);
        for (key, value) in json::members(declared.as_str()) {
            if seen.insert(key.to_string()) {
                all.raw(&key, value);
            }
        }
    }
    all.map(|mut all| all.finish())
}
