//! One server's entry.

use super::client::Client;
use super::expand::expand;
use super::lists::{List, URL_KEYS};
use super::tool_filter::ToolFilter;
use super::value::Value;
use super::variables::{Field, Variables};
use super::{Host, Server, environment, own_settings, switches, unenforced};

pub(super) struct Entry {
    pub(super) server: Server,
    /// Each names a setting that does not do what it seems to.
    pub(super) warnings: Vec<String>,
    /// Each says which variable is not set.
    pub(super) missing: Vec<String>,
}

/// Why an entry is not served.
pub(super) enum Refusal {
    /// It says so itself, which needs no warning.
    Disabled,
    /// Another setting says so.
    TurnedOff(String),
    Broken(String),
    /// What it says to mcploop is wrong, which fails the whole file.
    WrongSettings(String),
}

impl From<String> for Refusal {
    fn from(why: String) -> Self {
        Self::Broken(why)
    }
}

pub(super) fn read(
    name: &str,
    entry: &Value,
    list: &List<'_>,
    host: &Host<'_>,
) -> Result<Entry, Refusal> {
    if !entry.is_table() {
        return Err(Refusal::Broken("it is not an object".into()));
    }
    if switches::is_disabled(entry)? {
        return Err(Refusal::Disabled);
    }
    // A client would resolve these away before it sent the request.
    if name.split('/').any(|segment| matches!(segment, "" | "." | "..")) {
        return Err(Refusal::Broken("its name cannot be part of a URL".into()));
    }
    // Cline, and Zed in its older files, have the command and what goes with it one level down.
    let nested = entry.get("command").or(entry.get("transport"));
    let launch = nested.filter(|it| it.has("command") || it.has("path") || it.has("url"));
    let launch = launch.unwrap_or(entry);
    let (settings, prefix) =
        own_settings::in_entry(entry, launch).map_err(Refusal::WrongSettings)?;
    let as_written = command_line(launch, list.client)?;
    list.switches.admit(name, &as_written).map_err(Refusal::TurnedOff)?;

    let mut warnings = unenforced::in_entry(entry, list.client);
    let mut tools = ToolFilter::default();
    tools.add(entry, list.client, &mut warnings)?;
    if !std::ptr::eq(launch, entry) {
        warnings.extend(unenforced::in_entry(launch, list.client));
        tools.add(launch, list.client, &mut warnings)?;
        for key in ["args", "cwd", "env", "envFile"].into_iter().filter(|key| entry.has(key)) {
            warnings.push(format!("{key:?} is ignored: it belongs in the object with the command"));
        }
    }
    tools.doubt_prefixed(prefix.as_deref().unwrap_or(name), &mut warnings);
    let mut variables = Variables::new(list, host);
    let env = environment::read(launch, list, &mut variables, &mut warnings)?;
    let own = env.variables.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
    variables.set_own(own);
    let command = expand(&as_written[0], Field::Path, &mut variables)?;
    let args = arguments(&as_written, &mut variables, &mut warnings)?;
    let cwd = match launch.word_at("cwd")? {
        None | Some("") => None,
        Some(cwd) => Some(list.project.folder.join(expand(cwd, Field::Path, &mut variables)?)),
    };
    let project = list.project.owns_servers.then(|| list.project.folder.clone());
    let server = Server {
        name: name.into(),
        command,
        args,
        env,
        cwd,
        project,
        as_written,
        settings,
        prefix,
        tools,
    };
    Ok(Entry { server, warnings, missing: variables.into_missing() })
}

fn arguments(
    command_line: &[String],
    variables: &mut Variables<'_>,
    warnings: &mut Vec<String>,
) -> Result<Vec<String>, String> {
    let mut args = Vec::new();
    for (before, arg) in command_line.iter().zip(&command_line[1..]) {
        let field = if before == "--header" { Field::Header } else { Field::Argument };
        args.push(expand(arg, field, variables)?);
        let is_script = matches!(before.as_str(), "-c" | "-ec" | "-ic" | "-lc");
        if !is_script && variables.passes_over(arg, field) {
            warnings.push(variables.misspelled(&format!("argument {}", args.len())));
        }
    }
    Ok(args)
}

/// The command and its arguments. It is never empty.
fn command_line(launch: &Value, client: Client) -> Result<Vec<String>, String> {
    let key = if client == Client::Zed && launch.has("path") { "path" } else { "command" };
    let mut line = match launch.get(key) {
        Some(line @ Value::List(_)) => line.words(key)?,
        Some(program) => vec![program.word(key)?.into()],
        None => Vec::new(),
    };
    let has_command = line.first().is_some_and(|program| !program.trim().is_empty());
    let kind = launch.word_at("type")?.unwrap_or("").to_ascii_lowercase();
    if (!has_command && URL_KEYS.iter().any(|key| launch.has(key)))
        || matches!(kind.as_str(), "sse" | "ws" | "remote")
        || kind.ends_with("http")
    {
        return Err("it is a remote server, and only a command can be served".into());
    }
    if !has_command {
        let extension = "it has no \"command\", and only Zed can run a server of its extensions";
        return Err(if client == Client::Zed { extension } else { "it has no \"command\"" }.into());
    }
    if let ([whole], Client::Cursor) = (&line[..], client)
        && is_several_words(whole)
    {
        line = whole.split_whitespace().map(String::from).collect();
    }
    if let Some(args) = launch.get("args") {
        line.extend(args.words("args")?);
    }
    Ok(line)
}

/// Cursor takes `"command": "npx -y server"`. A path may have spaces of its own.
fn is_several_words(command: &str) -> bool {
    let program = command.split_whitespace().next().unwrap_or("");
    !program.contains(['/', '$']) && !command.contains(['"', '\'', '\\'])
}
