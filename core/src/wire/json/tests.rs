//! A large value must read and change just as a tree of the same text does.

use bytes::Bytes;
use serde_json::{Value, json};

use super::*;
use crate::wire::{Field, Gathered, Payload};

#[test]
fn an_edit_keeps_every_other_byte() {
    let json: Json = r#"{"a":1e400, "\u0062":2,"c":[ 18446744073709551617 ]}"#.parse().unwrap();
    let edited = json.with(&[("b", None), ("d", Some("true"))]);
    assert_eq!(edited.as_str(), r#"{"a":1e400,"c":[ 18446744073709551617 ],"d":true}"#);
}

#[test]
fn ids_are_the_same_only_if_their_values_are() {
    for (a, b) in [("3", "3.0"), ("1000000", "1e+06"), ("-2", "-2.00"), (r#""a""#, r#""\u0061""#)] {
        assert!(same_id(a, b), "{a} {b}");
    }
    for (a, b) in [("3", "3.5"), ("3", r#""3""#), ("9007199254740993", "9007199254740992.0")] {
        assert!(!same_id(a, b), "{a} {b}");
    }
}

/// Known to the outline and not, each with another spelling.
const KEYS: [(&str, &str); 4] = [
    ("uri", r"\u0075ri"),
    ("content", r"c\u006fntent"),
    ("ui/resourceUri", r"ui\/resourceUri"),
    ("x", r"\u0078"),
];

struct Dice(u64);

impl Dice {
    fn below(&mut self, count: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % count
    }

    /// Keys repeat, and lie on either side of [`LARGE`] bytes into their object.
    fn value(&mut self, depth: usize) -> String {
        let count = self.below(5);
        match self.below(if depth == 0 { 4 } else { 9 }) {
            0 => "-1.5".into(),
            1 => r#""a\"]}é""#.into(),
            2 => "null".into(),
            3 => quote(&"é\n".repeat(LARGE / 4 - 8 + self.below(12))),
            4 | 5 => format!(
                "[ {} ]",
                (0..count).map(|_| self.value(depth - 1)).collect::<Vec<_>>().join(" ,")
            ),
            _ => {
                let member = |_| {
                    let (plain, escaped) = KEYS[self.below(KEYS.len())];
                    let key = if self.below(4) == 0 { escaped } else { plain };
                    format!("\"{key}\" :\n{}", self.value(depth - 1))
                };
                format!("{{{}}}", (0..count).map(member).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

/// `text` as the result of a message that has arrived.
fn arrived(text: &str) -> Json {
    let line = format!(r#" {{"result":{text},"jsonrpc":"2.0","id":1}}"#);
    let Ok(Payload::Single(message)) = Gathered::from(Bytes::from(line)).parse(64, 0) else {
        panic!("no message")
    };
    message.json(Field::Result).unwrap_or(Json::from_static("null"))
}

/// Compares the whole of `json`, and each part as it is looked up.
fn assert_same(json: &Json, tree: &Value) {
    for (key, _) in KEYS {
        match (json.get(key), tree.get(key)) {
            (Some(member), Some(expected)) => assert_same(&member, expected),
            (member, expected) => assert!(member.is_none() && expected.is_none(), "{key}"),
        }
    }
    let elements: Vec<_> = json.elements().collect();
    assert_eq!(elements.len(), tree.as_array().map_or(0, Vec::len));
    for (at, element) in elements.iter().enumerate() {
        assert_same(element, &tree[at]);
    }
    assert_eq!((json.is_object(), json.is_array()), (tree.is_object(), tree.is_array()));
    assert!(json.decode::<Value>().unwrap() == *tree);
}

#[test]
fn a_large_value_reads_and_changes_as_its_tree_does() {
    let (mut dice, mut large) = (Dice(1), 0);
    for _ in 0..150 {
        let text = dice.value(3);
        let (json, tree) = (arrived(&text), text.parse::<Value>().unwrap());
        large += usize::from(json.is_large() && !tree.is_string());
        assert_eq!(json.as_str(), text);
        assert_same(&json, &tree);
        assert_same(&json.quoted(), &text.into());

        let mut members = tree.as_object().cloned().unwrap_or_default();
        members.remove("uri");
        members.insert("x".into(), tree.clone());
        assert_same(&json.set("uri", None).set("x", Some(json.clone())), &members.into());

        let wrap = |it: &Json| it.is_any_string().then(|| Json::empty().set("x", Some(it.clone())));
        let edited = json.map_elements(wrap).unwrap_or(json).appended(Json::empty());
        let elements = tree.as_array().into_iter().flatten();
        let wrapped = elements.map(|it| if it.is_string() { json!({"x": it}) } else { it.clone() });
        assert_same(&edited, &wrapped.chain([json!({})]).collect());
    }
    assert!(large > 30, "{large}");
}

#[test]
fn a_key_is_found_on_either_side_of_where_the_outline_takes_over() {
    for padding in LARGE - 32..LARGE {
        let padding = "x".repeat(padding);
        let json = arrived(&format!(r#"{{"uri":1,"a":"{padding}","uri":2,"b":"{padding}"}}"#));
        assert_eq!(json.get("uri").unwrap().as_str(), "2");
    }
}

#[test]
fn white_space_and_keys_that_are_large_are_stepped_over() {
    let (gap, key) = (" ".repeat(LARGE), r"\n".repeat(LARGE));
    let text = format!(
        r#"{{{gap}"x"{gap}:{gap}[{gap}1{gap},2,{gap}3{gap}]{gap},"{key}":4,{gap}"uri":5{gap}}}"#
    );
    let (json, mut tree) = (arrived(&text), text.parse::<Value>().unwrap());
    assert_same(&json, &tree);
    tree["uri"] = 6.into();
    assert_same(&json.set("uri", Some(Json::from_static("6"))), &tree);
}

#[test]
fn a_value_holds_its_message_once_and_each_text_of_its_own() {
    let json = arrived(&json!({"x": ["x".repeat(LARGE)], "uri": "u".repeat(LARGE)}).to_string());
    let (part, message) = (json.get("x").unwrap(), json.held_bytes());
    assert!(message > json.len() && part.held_bytes() == message);
    assert_eq!(json.set("content", Some(part.clone())).held_bytes(), message);
    assert_eq!(json.set("content", Some(part.detached())).held_bytes(), message + part.len());
}

#[test]
fn a_value_that_is_too_deep_for_the_outline_is_still_found() {
    let padding = quote(&"x".repeat(LARGE));
    let start = format!(r#"{{"x":{padding},"content":"#).repeat(20);
    let mut json = arrived(&[&start, "7", &"}".repeat(20)].concat());
    for _ in 0..20 {
        json = json.get("content").unwrap();
    }
    assert_eq!(json.as_str(), "7");
}

#[test]
fn what_is_large_and_unchanged_is_written_from_where_it_lies() {
    let json = arrived(&json!({"content": [1, {"uri": "x".repeat(LARGE)}], "x": 2}).to_string());
    let content = json.get("content").unwrap().map_elements(|it| Some(it.set("x", None)));
    let pieces: Vec<_> = Pieces::of(json.set("content", content)).collect();
    let [start, large, end] = &pieces[..] else { panic!("{} pieces", pieces.len()) };
    assert_eq!((start.as_str(), end.as_str()), (r#"{"x":2,"content":[{},{"uri":"#, "}]}"));
    assert!(json.as_str().as_bytes().as_ptr_range().contains(&large.as_ptr()));
}
