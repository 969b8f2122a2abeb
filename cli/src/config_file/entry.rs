//! One server's entry.

use jsonc_parser::ast::{Object, Value};

use super::{Problem, Server, Variables, member};

/// `None` for an entry that is disabled.
pub(super) fn read(
    name: &str,
    value: &Value<'_>,
    variables: &Variables<'_>,
    warnings: &mut Vec<String>,
) -> Result<Option<Server>, Problem> {
    let entry = value.as_object().ok_or_else(|| skip("it is not an object"))?;
    if switch(entry, "disabled")? == Some(true) || switch(entry, "enabled")? == Some(false) {
        return Ok(None);
    }
    // A client would resolve these away before it sent the request.
    if name.split('/').any(|segment| matches!(segment, "" | "." | "..")) {
        return Err(skip("its name cannot be part of a URL"));
    }
    let text_of = |key| member(entry, key).map(|value| text(value, key)).transpose();
    let command = text_of("command")?.filter(|command| !command.trim().is_empty());
    let has_url = ["url", "serverUrl", "httpUrl"].iter().any(|key| member(entry, key).is_some());
    let kind = text_of("type")?.map(|kind| kind.to_ascii_lowercase());
    if (has_url && command.is_none())
        || kind.is_some_and(|kind| kind == "sse" || kind.ends_with("http"))
    {
        return Err(skip("it is a remote server, and only a command can be served"));
    }
    let mut as_written = vec![command.ok_or_else(|| skip("it has no \"command\""))?];
    if let Some(args) = member(entry, "args") {
        for arg in &args.as_array().ok_or_else(|| skip("\"args\" is not an array"))?.elements {
            as_written.push(text(arg, "args")?);
        }
    }
    let (mut env, cwd) = (environment(entry)?, text_of("cwd")?.filter(|cwd| !cwd.is_empty()));
    // An entry that is skipped anyway must not stop the others for want of a variable.
    for text in as_written.iter().chain(env.iter().map(|(_, value)| value)).chain(&cwd) {
        if let Err(unsupported @ Problem::Skip(_)) = variables.expand(text) {
            return Err(unsupported);
        }
    }
    if member(entry, "envFile").is_some() {
        warnings
            .push(format!("server {name:?}: \"envFile\" is ignored; put its variables in \"env\""));
    }
    let command = variables.expand_path(&as_written[0])?;
    let args = as_written[1..].iter().map(|arg| variables.expand(arg)).collect::<Result<_, _>>()?;
    for (_, value) in &mut env {
        *value = variables.expand(value)?;
    }
    let cwd = cwd.map(|cwd| variables.expand_path(&cwd)).transpose()?;
    let cwd = cwd.map(|cwd| variables.workspace.join(cwd));
    Ok(Some(Server { name: name.into(), command, args, env, cwd, as_written }))
}

fn environment(entry: &Object<'_>) -> Result<Vec<(String, String)>, Problem> {
    let Some(env) = member(entry, "env") else { return Ok(Vec::new()) };
    let mut variables: Vec<(String, String)> = Vec::new();
    for variable in &env.as_object().ok_or_else(|| skip("\"env\" is not an object"))?.properties {
        let key = variable.name.as_str();
        if key.is_empty() || key.contains(['=', '\0']) {
            return Err(skip("a name in \"env\" is empty or has a '='"));
        }
        variables.retain(|(earlier, _)| earlier != key);
        if !matches!(variable.value, Value::NullKeyword(_)) {
            variables.push((key.into(), text(&variable.value, &format!("env.{key}"))?));
        }
    }
    Ok(variables)
}

/// A number keeps the digits that it was written with.
fn text(value: &Value<'_>, key: &str) -> Result<String, Problem> {
    match value {
        Value::StringLit(text) if !text.value.contains('\0') => Ok(text.value.to_string()),
        Value::NumberLit(number) => Ok(number.value.into()),
        Value::BooleanLit(boolean) => Ok(boolean.value.to_string()),
        _ => Err(skip(&format!("{key:?} has a value that is not text"))),
    }
}

/// Guessing wrong here would start a server that its owner had turned off.
fn switch(entry: &Object<'_>, key: &str) -> Result<Option<bool>, Problem> {
    let read = |value| match text(value, key)?.to_ascii_lowercase().as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(skip(&format!("{key:?} is neither true nor false"))),
    };
    member(entry, key).map(read).transpose()
}

fn skip(why: &str) -> Problem {
    Problem::Skip(why.into())
}
