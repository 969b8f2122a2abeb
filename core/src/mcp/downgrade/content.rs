//! Content blocks, and the structured content of a tool's result.

use alloc::borrow::Cow;

#[cfg(feature = "bridge")]
use super::edit_member;
use crate::mcp::Version;
use crate::util::prelude::*;
use crate::wire::{Json, Object, json};

/// A structured value is looked for in so many blocks, and so much of their text. More would hold the
/// loop, and a client that gets the value twice has lost nothing.
const MOST_SEARCHED_BLOCKS: usize = 256;
const MOST_COMPARED_BYTES: usize = 512 * 1024;

/// A line of text in place of a block whose type came after `version`.
pub(crate) fn block(block: &Json, version: Version) -> Option<Json> {
    if version >= Version::V2025_06_18 {
        return None;
    }
    let kind = block.get("type")?;
    let line = match &*json::string(kind.as_str())? {
        "audio" if version < Version::V2025_03_26 => describe_media(block).unwrap_or_default(),
        "resource_link" => string_at(block, "uri"),
        _ => return None,
    };
    let [annotations, meta] = block.pick(["annotations", "_meta"]);
    Some(text(&line).set("annotations", annotations).set("_meta", meta))
}

/// The type and size of an image or a sound.
pub(super) fn describe_media(block: &Json) -> Option<String> {
    let data = block.get("data")?;
    let bytes = json::string(data.as_str())?.trim_end_matches('=').len() as u64 * 3 / 4;
    Some(format!("[{}, {bytes} bytes]", string_at(block, "mimeType")))
}

fn string_at(block: &Json, key: &str) -> String {
    block.get(key).and_then(|it| Some(json::string(it.as_str())?.into())).unwrap_or_default()
}

pub(crate) fn text(text: &str) -> Json {
    Object::with_capacity(text.len() + 32).text("type", "text").text("text", text).finish()
}

/// Whether `version` allows this value as `structuredContent`.
pub(crate) fn allows_structured(value: &Json, version: Version) -> bool {
    value.is_object() || version.is_stateless()
}

/// The block to add to `blocks` for a client that cannot read `structured`.
pub(crate) fn structured_as_text(
    structured: &Json,
    blocks: &dyn Fn() -> Json,
    version: Version,
) -> Option<Json> {
    if version >= Version::V2025_06_18 && allows_structured(structured, version) {
        return None;
    }
    let blocks = blocks().elements().take(MOST_SEARCHED_BLOCKS);
    let mut texts = blocks.filter_map(|block| block.get("text").filter(Json::is_any_string));
    // An object is still sent, and null is how some servers say that they have none. Any other
    // value is about to be lost, so a text that only speaks of it will not do.
    let is_said = if structured.is_object() || structured.is_null() {
        texts.next().is_some()
    } else if structured.len() > MOST_COMPARED_BYTES {
        false
    } else {
        let compact: Vec<_> = without_spaces(structured.as_str()).collect();
        let string = json::string(structured.as_str());
        let says_it = |text: Cow<str>| {
            string.as_ref() == Some(&text) || without_spaces(&text).eq(compact.iter().copied())
        };
        let mut compared = 0;
        let mut texts = texts.take_while(|text| {
            compared += text.len();
            compared <= MOST_COMPARED_BYTES
        });
        texts.any(|text| json::string(text.as_str()).is_some_and(says_it))
    };
    let block = || Json::from_static(r#"{"type":"text"}"#).set("text", Some(structured.quoted()));
    (!is_said).then(block)
}

fn without_spaces(text: &str) -> impl Iterator<Item = u8> {
    text.bytes().filter(|byte| !byte.is_ascii_whitespace())
}

/// The result of `tools/call`, or a `tool_result` block.
#[cfg(feature = "bridge")]
pub(crate) fn tool_result(result: &Json, version: Version) -> Option<Json> {
    let mut fitted = None;
    if version < Version::V2025_06_18 {
        fitted =
            edit_member(result, "content", &|list| list.map_elements(move |it| block(it, version)));
    }
    with_readable_structure(fitted.as_ref().unwrap_or(result), version).or(fitted)
}

#[cfg(feature = "bridge")]
fn with_readable_structure(result: &Json, version: Version) -> Option<Json> {
    let structured = result.get("structuredContent")?;
    let content = || result.get("content").unwrap_or(Json::empty());
    let added = structured_as_text(&structured, &content, version);
    let longer = added.map(|added| result.set("content", Some(content().appended(added))));
    if allows_structured(&structured, version) {
        return longer;
    }
    Some(longer.as_ref().unwrap_or(result).set("structuredContent", None))
}

/// The result of `prompts/get`.
#[cfg(feature = "bridge")]
pub(crate) fn prompt(result: &Json, version: Version) -> Option<Json> {
    if version >= Version::V2025_06_18 {
        return None;
    }
    let fit = move |message: &Json| edit_member(message, "content", &|it| block(it, version));
    edit_member(result, "messages", &|list| list.map_elements(fit))
}
