//! The same JSON in another spelling. No tree is built: one can take 100 times its text's memory.

use crate::util::prelude::*;
use crate::wire::json::raw::raw_members;
use crate::wire::json::{self, Json};

/// Anything deeper is kept as it was written.
const DEEPEST: usize = 32;
/// So is an object with more members.
const MOST_MEMBERS: usize = 256;
/// And so is a longer text, since each level of it is read again.
const LARGEST: usize = 64 * 1024;

/// One spelling for every order of members, spacing and choice of escapes.
pub(crate) fn canonical(json: &Json) -> Json {
    if json.len() > LARGEST {
        return json.clone();
    }
    let mut text = String::with_capacity(json.len());
    push_canonical(&mut text, json.as_str(), 0);
    Json::trusted(text)
}

fn push_canonical(out: &mut String, value: &str, depth: usize) {
    if depth > DEEPEST {
        out.push_str(value);
    } else if value.starts_with('[') {
        out.push('[');
        for element in json::each_element(value) {
            push_canonical(out, element, depth + 1);
            out.push(',');
        }
        close(out, ']');
    } else if value.starts_with('{') {
        // They are few, so each is put in its place, and no sort is linked. Of duplicates, the same
        // one stays last.
        let mut members: Vec<(&str, &str)> = Vec::new();
        for (key, member) in raw_members(value) {
            if members.len() == MOST_MEMBERS {
                return out.push_str(value);
            }
            let name = json::string(key);
            let place = members.partition_point(|(other, _)| json::string(other) <= name);
            members.insert(place, (key, member));
        }
        out.push('{');
        for (key, value) in members {
            push_scalar(out, key);
            out.push(':');
            push_canonical(out, value, depth + 1);
            out.push(',');
        }
        close(out, '}');
    } else {
        push_scalar(out, value);
    }
}

fn close(out: &mut String, bracket: char) {
    if out.ends_with(',') {
        out.pop();
    }
    out.push(bracket);
}

fn push_scalar(out: &mut String, scalar: &str) {
    match (json::string(scalar), double(scalar).and_then(serde_json::Number::from_f64)) {
        (Some(text), _) => json::push_string(out, &text),
        (_, Some(number)) => out.push_str(&number.to_string()),
        _ => out.push_str(scalar),
    }
}

/// The value of a number that is written with a fraction or an exponent.
fn double(scalar: &str) -> Option<f64> {
    let is_number = scalar.starts_with(|first: char| first == '-' || first.is_ascii_digit());
    (is_number && scalar.contains(['.', 'e', 'E'])).then(|| serde_json::from_str(scalar).ok())?
}

/// To JSON Schema `5.0` is an integer, and some clients have no other way to write one. `None` if
/// there is no such number.
#[cfg(feature = "app")]
pub(crate) fn with_plain_integers(json: &Json) -> Option<Json> {
    let text = json.as_str();
    let (mut scanner, mut out, mut copied) = (json::Scanner::default(), String::new(), 0);
    while scanner.next(text.as_bytes()).is_some() {
        let place = scanner.token();
        if let Some(whole) = double(text.get(place.clone())?).and_then(json::exact_integer) {
            out.extend([&text[copied..place.start], itoa::Buffer::new().format(whole)]);
            copied = place.end;
        }
    }
    (copied > 0).then(|| Json::trusted(out + &text[copied..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_value_agree_and_those_of_others_differ() {
        let of = |text: &str| canonical(&text.parse().unwrap()).to_string();
        let spelling = r#"{"a":[1.5,{"x":{},"y":[]},"é,"],"b":true}"#;
        assert_eq!(of(r#"{ "b":true, "\u0061":[15e-1, {"y":[ ],"x":{}}, "\u00e9,"] }"#), spelling);
        assert_ne!(of("[1,2]"), of("[2,1]"));
        assert_ne!(of(r#"{"a":1,"a":2}"#), of(r#"{"a":2,"a":1}"#));
        assert_ne!(of("[18446744073709551617]"), of("[18446744073709551618]"));
    }

    #[test]
    #[cfg(feature = "app")]
    fn only_whole_doubles_become_integers() {
        let of = |text: &str| with_plain_integers(&text.parse().unwrap());
        let plain = of(r#"{"a":[{"b":5.0}, -1e2],"5.0":"\"5.0","c":[0.5,1e400,true],"d":2.00}"#);
        let expected = r#"{"a":[{"b":5}, -100],"5.0":"\"5.0","c":[0.5,1e400,true],"d":2}"#;
        assert_eq!(plain.unwrap().as_str(), expected);
        assert_eq!(of(r#"{"a":[1,1.5,1e16,false]}"#), None);
    }
}
