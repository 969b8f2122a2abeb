//! Finds the references to variables in a text. No shell is involved, and what a variable holds is
//! not expanded again.

use std::path::is_separator;

use super::client::Client;
use super::variables::{Field, Reference, Variables};

/// Of defaults within defaults.
const DEEPEST: usize = 16;

/// An error is a reason to skip the entry.
pub(super) fn expand(
    text: &str,
    field: Field<'_>,
    variables: &mut Variables<'_>,
) -> Result<String, String> {
    let client = variables.client();
    let takes_tilde = match field {
        Field::Path => true,
        Field::Argument | Field::Header => client == Client::VsCode,
        Field::Secret(_) => false,
    };
    let (home, text) = match text.strip_prefix('~') {
        Some(rest) if takes_tilde && (rest.is_empty() || rest.starts_with(is_separator)) => {
            (variables.home()?, rest)
        }
        _ => (String::new(), text),
    };
    let expanded = if client.has_dollar_variables() {
        dollars(text, field, variables, 0)?
    } else if client == Client::Opencode {
        // opencode fills in variables first, so that a file's path can have them.
        let text = braces(text, "{env:", |name| Ok(variables.or_empty(name)))?;
        braces(&text, "{file:", |path| variables.file(path))?
    } else {
        text.into()
    };
    Ok(home + &if let Field::Path = field { variables.in_path(&expanded) } else { expanded })
}

/// `${NAME}`, `${NAME:-default}`, and for some clients `$NAME`. `$${` stands for a literal `${`.
fn dollars(
    whole: &str,
    field: Field<'_>,
    variables: &mut Variables<'_>,
    depth: usize,
) -> Result<String, String> {
    if depth > DEEPEST {
        return Err(format!("its defaults are nested more than {DEEPEST} deep"));
    }
    let takes_bare = variables.takes_bare(field);
    let (mut expanded, mut text) = (String::new(), whole);
    while let Some(at) = text.find('$') {
        expanded.push_str(&text[..at]);
        text = &text[at..];
        let (value, length) = if text.starts_with("$${") {
            ("${".into(), 3)
        } else if text.starts_with("${") {
            match closing_brace(text) {
                Some(end) => (braced(&text[..=end], field, variables, depth)?, end + 1),
                None if text.contains('}') => return Err("a ${ in it is never closed".into()),
                None => break,
            }
        } else if let name = name_at(&text[1..])
            && takes_bare
            && !name.is_empty()
        {
            let written = &text[..=name.len()];
            // A `$` in the middle of a value may be part of a password.
            let may_be_secret = written != whole || name.contains(char::is_lowercase);
            let reference = Reference { name, written, may_be_secret };
            let value = variables.value(&reference, field)?;
            (value.unwrap_or_else(|| variables.unset(&reference, field)), written.len())
        } else {
            ("$".into(), 1)
        };
        expanded.push_str(&value);
        text = &text[length..];
    }
    Ok(expanded + text)
}

/// `written` runs from `${` to its `}`. A default is expanded only if it is needed.
fn braced(
    written: &str,
    field: Field<'_>,
    variables: &mut Variables<'_>,
    depth: usize,
) -> Result<String, String> {
    let inside = &written[2..written.len() - 1];
    let (name, default) = inside.split_once(":-").unzip();
    let name = name.unwrap_or(inside);
    let may_be_secret = !name.starts_with("env:") && name.contains(char::is_lowercase);
    let reference = Reference { name, written, may_be_secret };
    match (variables.value(&reference, field)?, default) {
        (Some(value), None) => Ok(value),
        (Some(value), Some(_)) if !value.is_empty() => Ok(value),
        (_, Some(default)) => dollars(default, field, variables, depth + 1),
        (None, None) => Ok(variables.unset(&reference, field)),
    }
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 0;
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'{' => open += 1,
            b'}' if open == 1 => return Some(at),
            b'}' => open -= 1,
            _ => {}
        }
    }
    None
}

/// Each `$NAME` in capitals that starts a word, and so is hardly part of a password.
pub(super) fn bare_names(text: &str) -> impl Iterator<Item = &str> {
    let starts = text.match_indices('$').map(|(at, _)| at);
    starts
        .filter(|&at| !text[..at].ends_with(|c: char| c.is_alphanumeric() || c == '$'))
        .map(|at| name_at(&text[at + 1..]))
        .filter(|name| name.starts_with(char::is_uppercase) && !name.contains(char::is_lowercase))
}

fn name_at(text: &str) -> &str {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or("")
}

/// Replaces all from `opening` to the next `}`.
fn braces(
    mut text: &str,
    opening: &str,
    mut fill: impl FnMut(&str) -> Result<String, String>,
) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once(opening)
        && let Some((inside, rest)) = after.split_once('}')
    {
        expanded = expanded + before + &fill(inside)?;
        text = rest;
    }
    Ok(expanded + text)
}
