//! Whose a URI or a task id is, on the merged mount.
//!
//! Each ends in a *tag* that names its server, so nothing has to be remembered of the links that
//! pass through. The tag is a fragment: every scheme stays as it is, and a browser can still open a
//! link to the web.

use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::util::{Arc, prelude::*};
use crate::wire::{Json, json};

const MARK: &str = "mcp-server=";
/// Goes in place of a second `#`. Browsers take what follows it for no part of the fragment.
const WITHIN_FRAGMENT: &str = ":~:";
const ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
/// The members that name a resource or a task, and then those that may hold such members. What a
/// tool defines for itself, such as `structuredContent`, is neither.
const MEMBERS: [&str; 15] = [
    "uri",
    "uriTemplate",
    "taskId",
    "resourceUri",
    "ui/resourceUri",
    "openai/outputTemplate",
    "content",
    "contents",
    "messages",
    "resource",
    "task",
    "result",
    "_meta",
    "ui",
    RELATED_TASK,
];
const NAMING_MEMBERS: usize = 6;
const DEEPEST: usize = 5;

/// A server's tag. It needs no escapes in JSON, in a URI template or in a header.
pub(super) fn of_server(name: &str) -> String {
    core::iter::once(MARK).chain(utf8_percent_encode(name, ESCAPES)).collect()
}

pub(super) fn add(text: &str, tag: &str) -> String {
    [text, if text.contains('#') { WITHIN_FRAGMENT } else { "#" }, tag].concat()
}

/// What [`add`] was given.
pub(super) fn split(tagged: &str) -> Option<(&str, &str)> {
    let (before, tag) = tagged.split_at(memmem::rfind(tagged.as_bytes(), MARK.as_bytes())?);
    Some((before.strip_suffix('#').or_else(|| before.strip_suffix(WITHIN_FRAGMENT))?, tag))
}

/// A result, an item of a list or the parameters of a message, with all that it names tagged but for
/// the URI `except`. `None` if that changes nothing.
pub(super) fn add_to_all(value: &Json, tag: &str, except: Option<&str>) -> Option<Json> {
    // The search is many times quicker than the scan that it spares most results.
    let has = |part: &str| contains(value.as_str(), part);
    if !(value.is_outlined() || has("ri\"") || has("skId\"") || has("Template\"") || has("\\u00")) {
        return None;
    }
    add_within(value, &Arc::new((tag.into(), except.map(Into::into))), DEEPEST)
}

/// `memmem` is the quicker only on a text that makes up for its preparation.
fn contains(text: &str, part: &str) -> bool {
    if text.len() < 1024 {
        return text.contains(part);
    }
    memmem::find(text.as_bytes(), part.as_bytes()).is_some()
}

/// A tag, and the URI that gets none. A large list keeps them until it is written.
type Tagging = Arc<(String, Option<String>)>;

fn add_within(object: &Json, tagging: &Tagging, depth: usize) -> Option<Json> {
    let (tag, except) = &**tagging;
    let mut edited = None;
    for (at, value) in object.pick(MEMBERS).into_iter().enumerate() {
        let Some(value) = value else { continue };
        let tagged = match depth.checked_sub(1) {
            _ if at < NAMING_MEMBERS => json::string(value.as_str())
                .filter(|text| Some(&**text) != except.as_deref())
                .map(|text| Json::trusted(json::quote(&add(&text, tag)))),
            Some(depth) if value.is_object() => add_within(&value, tagging, depth),
            Some(depth) if value.is_array() => {
                let tagging = tagging.clone();
                value.map_elements(move |element| add_within(element, &tagging, depth))
            }
            _ => None,
        };
        if tagged.is_some() {
            edited = Some(edited.as_ref().unwrap_or(object).set(MEMBERS[at], tagged));
        }
    }
    edited
}

/// A client's parameters, with the tag taken off each string that is just a URI or id with it. A
/// model passes a tool the links that it was given. `None` if there is none.
pub(super) fn remove_from_all(params: &Json, tag: &str) -> Option<Json> {
    if !contains(params.as_str(), MARK) {
        return None;
    }
    remove_within(params, &tag.into())
}

fn remove_within(value: &Json, tag: &Arc<str>) -> Option<Json> {
    if value.is_outlined() && (value.is_object() || value.is_array()) {
        let tag = tag.clone();
        return Some(value.with_values(move |inner| remove_within(inner, &tag)));
    }
    let text = value.as_str();
    let may_have_it = match text.strip_suffix('"') {
        Some(string) => string.ends_with(&**tag),
        None => contains(text, MARK),
    };
    may_have_it.then(|| remove_from_text(text, tag))?.map(Json::trusted)
}

fn remove_from_text(params: &str, tag: &str) -> Option<String> {
    let (mut text, mut copied) = (String::new(), 0);
    for at in memmem::find_iter(params.as_bytes(), tag.as_bytes()) {
        let end = at + tag.len();
        let Some(after) = params[end..].strip_prefix('"') else { continue };
        let start = params[..at].rfind('"').unwrap_or(0);
        // A key would become one that no check has seen.
        let is_value = !after.trim_ascii_start().starts_with(':');
        // Prose that ends in such a link is the user's own.
        let is_link = |string: &str| !string.contains(char::is_whitespace);
        if is_value
            && !params[..start].ends_with('\\')
            && json::string(&params[start..=end]).is_some_and(|string| is_link(&string))
            && let Some((own, _)) = split(&params[start + 1..end])
        {
            text.extend([&params[copied..=start], own]);
            copied = end;
        }
    }
    (copied > 0).then(|| text + &params[copied..])
}

/// A client's answer to a server's request, with the server's own id for the task that it is about.
pub(super) fn remove_from_answer(answer: &Json) -> Option<Json> {
    let meta = answer.get("_meta")?;
    let id = json::string_member(json::member(meta.as_str(), RELATED_TASK)?, "taskId")?;
    let meta = remove_from_all(&meta, split(&id)?.1)?;
    Some(answer.set("_meta", Some(meta)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_comes_off_as_it_went_on() {
        let tag = of_server("my files/é");
        assert_eq!(tag, "mcp-server=my%20files%2F%C3%A9");
        for uri in ["ui://a/b", "https://a/b?c#d", "x:#", "x:a:~:", "x:a#mcp-server=inner", ""] {
            assert_eq!(split(&add(uri, &tag)), Some((uri, &*tag)));
        }
        assert_eq!(split("https://a/?mcp-server=b"), None);
    }

    #[test]
    fn only_what_the_protocol_defines_is_tagged() {
        let result = r#"{"content":[{"text":"x:1"},{"uri":"x:1"},{"resource":{"uri":"x:2"}},{"uri":"x:3"}],"structuredContent":{"uri":"x:1"}}"#;
        let tagged = add_to_all(&result.parse().unwrap(), "T", Some("x:3")).unwrap();
        assert_eq!(
            tagged.as_str(),
            r#"{"structuredContent":{"uri":"x:1"},"content":[{"text":"x:1"},{"uri":"x:1#T"},{"resource":{"uri":"x:2#T"}},{"uri":"x:3"}]}"#
        );
    }

    #[test]
    fn an_argument_loses_its_tag_only_if_it_is_just_a_link_to_that_server() {
        let params =
            r#"["x:1#mcp-server=a","see x:1#mcp-server=a","x:1#mcp-server=ab","\"x#mcp-server=a"]"#;
        assert_eq!(
            remove_from_all(&params.parse().unwrap(), "mcp-server=a").unwrap().as_str(),
            r#"["x:1","see x:1#mcp-server=a","x:1#mcp-server=ab","\"x#mcp-server=a"]"#
        );
    }
}
