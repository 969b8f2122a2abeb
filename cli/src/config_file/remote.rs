//! An entry that has a URL in place of a command.

use mcploop_mio::RemoteTransport;

use super::client::Client;
use super::entry::Refusal;
use super::environment::looks_like_variable;
use super::expand::expand;
use super::lists::URL_KEYS;
use super::value::Value;
use super::variables::{Field, Variables};
use crate::remote::{Remote, parse_transport};

/// Names with their values. `None` takes a header away.
pub type Headers = Vec<(String, Option<String>)>;

/// `transport` may also be the table that holds all of this.
const TYPE_KEYS: [&str; 3] = ["type", "transport", "transportType"];

fn kind(launch: &Value) -> Option<&str> {
    TYPE_KEYS.iter().find_map(|key| launch.text_at(key)).filter(|kind| !kind.is_empty())
}

/// With both a command and a URL, only `type` can say that the URL is meant.
pub(super) fn is_meant(launch: &Value, has_command: bool) -> bool {
    let kind = launch.text_at("type").unwrap_or("").to_ascii_lowercase();
    (!has_command && URL_KEYS.iter().any(|key| launch.has(key)))
        || matches!(kind.as_str(), "sse" | "ws" | "remote")
        || kind.ends_with("http")
}

/// The server, with no headers yet.
pub(super) fn locate(
    launch: &Value,
    variables: &mut Variables<'_>,
    warnings: &mut Vec<String>,
) -> Result<Remote, Refusal> {
    let is_given = |key: &&str| launch.get(key).is_some_and(|url| url.text() != Some(""));
    let mut keys = URL_KEYS.into_iter().filter(is_given);
    let key = keys.next().ok_or_else(|| "it is a remote server with no \"url\"".to_owned())?;
    warnings.extend(keys.map(|other| format!("{other:?} is ignored, since it has {key:?} too")));
    let transport = transport(launch, key, variables.client())?;
    let written = launch.word_at(key)?.unwrap_or("");
    let url = fill_in(written, key, variables, warnings)?;
    // What is left of it may well be another host, which must not get the headers.
    if let Some(why) = variables.first_missing() {
        return Err(Refusal::Unset(why.into()));
    }
    Ok(Remote::new(&url, transport).map_err(|why| format!("{key:?}: {why}"))?)
}

fn transport(launch: &Value, url_key: &str, client: Client) -> Result<RemoteTransport, String> {
    let Some(kind) = kind(launch) else {
        let is_named = url_key == "httpUrl";
        return Ok(if is_named { RemoteTransport::StreamableHttp } else { RemoteTransport::Auto });
    };
    match parse_transport(kind) {
        Ok(_) if url_key == "httpUrl" => Ok(RemoteTransport::StreamableHttp),
        // These try both whatever the type is, so their files have wrong ones that nobody noticed.
        Ok(_) if matches!(client, Client::Cursor | Client::VsCode) => Ok(RemoteTransport::Auto),
        Ok(transport) => Ok(transport),
        Err(_) if matches!(kind, "stdio" | "local") => Err("it has no \"command\"".into()),
        Err(_) => {
            Err(format!("it is a remote server of type {kind:?}; mcploop speaks http and sse"))
        }
    }
}

/// Of two with one name the later counts, in the order of Codex, which has the last three keys.
pub(super) fn add_headers(
    remote: &mut Remote,
    launch: &Value,
    variables: &mut Variables<'_>,
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    for key in ["headers", "http_headers"] {
        if let Some(table) = launch.get(key) {
            let headers = headers(key, table, variables, warnings)?;
            apply(remote, &headers).map_err(|why| format!("{key:?}: {why}"))?;
        }
    }
    let key = "env_http_headers";
    for (name, variable) in launch.get(key).map_or(Ok(&[][..]), |table| members(key, table))? {
        match secret_in(variable.word(key)?, key, variables) {
            Ok(value) => {
                remote.set_header(name, &value).map_err(|why| format!("{key:?}: {why}"))?
            }
            Err(why) => warnings.push(format!("{why}, so the header {name} is left out")),
        }
    }
    let key = "bearer_token_env_var";
    if let Some(variable) = launch.word_at(key)? {
        let value = format!("Bearer {}", secret_in(variable, key, variables)?.trim());
        remote.set_header("Authorization", &value).map_err(|why| format!("{key:?}: {why}"))?;
    }
    Ok(())
}

/// Those of the table under `key`, expanded.
pub(super) fn headers(
    key: &str,
    table: &Value,
    variables: &mut Variables<'_>,
    warnings: &mut Vec<String>,
) -> Result<Headers, String> {
    let mut headers = Headers::new();
    for (name, value) in members(key, table)? {
        let place = format!("{key}.{name}");
        let value = match value {
            Value::Null => None,
            value => Some(fill_in(value.word(&place)?, &place, variables, warnings)?),
        };
        headers.push((name.clone(), value));
    }
    Ok(headers)
}

pub fn apply(remote: &mut Remote, headers: &Headers) -> Result<(), String> {
    for (name, value) in headers {
        match value {
            Some(value) => remote.set_header(name, value)?,
            None => remote.remove_header(name),
        }
    }
    Ok(())
}

fn members<'a>(key: &str, table: &'a Value) -> Result<&'a [(String, Value)], String> {
    if !table.is_table() {
        return Err(format!("{key:?} is not an object"));
    }
    // It may be a whole header with its secret, so it is not quoted.
    if table.members().iter().any(|(name, _)| name.trim().contains([':', ' ', '='])) {
        return Err(format!("a name in {key:?} is no header's; write \"NAME\": \"VALUE\""));
    }
    Ok(table.members())
}

pub(super) fn fill_in(
    written: &str,
    place: &str,
    variables: &mut Variables<'_>,
    warnings: &mut Vec<String>,
) -> Result<String, String> {
    let field = Field::Secret(place);
    let value = expand(written, field, variables)?;
    // The credential is the last word, as in `Bearer $TOKEN`.
    let last = written.rsplit([' ', '=']).next().unwrap_or("");
    if variables.passes_over(written, field)
        || (value == written && looks_like_variable(last, variables.client()))
    {
        warnings.push(variables.misspelled(&format!("{place:?}")));
    }
    Ok(value)
}

/// The value of the variable that `key` names.
fn secret_in(variable: &str, key: &str, variables: &Variables<'_>) -> Result<String, String> {
    // People put the token itself there.
    let may_have_digits = variable.contains('_');
    let is_fit =
        |c: char| c.is_ascii_uppercase() || c == '_' || (may_have_digits && c.is_ascii_digit());
    let subject = match !variable.is_empty() && variable.chars().all(is_fit) {
        true => format!("the environment variable {variable}"),
        false => format!("the environment variable that {key:?} names"),
    };
    match variables.environment(variable) {
        Some(value) if !value.trim().is_empty() => Ok(value),
        Some(_) => Err(format!("{subject} is empty")),
        None => Err(format!("{subject} is not set")),
    }
}
