//! One server's entry.

use super::client::Client;
use super::expand::expand;
use super::lists::List;
use super::tool_filter::ToolFilter;
use super::value::Value;
use super::variables::{Field, Variables};
use super::{
    Host, Launch, Program, Server, environment, oauth, own_settings, remote, switches, unenforced,
};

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
    /// Its URL has a variable that is not set.
    Unset(String),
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
    let words = program_words(launch, list.client)?;
    let is_remote = remote::is_meant(launch, has_program(&words));

    let mut variables = Variables::new(list, host);
    let mut warnings = unenforced::in_entry(entry, list.client, is_remote);
    let mut tools = ToolFilter::default();
    if !std::ptr::eq(launch, entry) {
        warnings.extend(unenforced::in_entry(launch, list.client, is_remote));
        warnings.extend(unenforced::outside_launch(entry, is_remote));
    }
    let server = if is_remote {
        list.switches.admit_name(name).map_err(Refusal::TurnedOff)?;
        let mut server = remote::locate(launch, &mut variables, &mut warnings)?;
        // A pattern that cannot be filled in stays as it is.
        let fill_in = |pattern: &str| {
            let variables = &mut Variables::new(list, host);
            expand(pattern, Field::Argument, variables).unwrap_or_else(|_| pattern.into())
        };
        list.switches.admit_remote(name, &server, &fill_in).map_err(Refusal::TurnedOff)?;
        remote::add_headers(&mut server, launch, &mut variables, &mut warnings)?;
        let folder = &list.project.folder;
        oauth::add_login(&mut server, launch, folder, &mut variables, &mut warnings)?;
        server.listed = Some((list.source.path.clone(), name.into()));
        if settings.hang_timeout.is_some() {
            warnings.push("\"hangTimeout\" is ignored: it is for a command, and not a URL".into());
        }
        Launch::Remote(Box::new(server))
    } else {
        let as_written = command_line(words, launch, list.client)?;
        list.switches.admit_command(name, &as_written).map_err(Refusal::TurnedOff)?;
        let program = program(as_written, launch, list, &mut variables, &mut warnings)?;
        Launch::Program(Box::new(program))
    };
    tools.add(entry, list.client, &mut warnings)?;
    if !std::ptr::eq(launch, entry) {
        tools.add(launch, list.client, &mut warnings)?;
    }
    tools.doubt_prefixed(prefix.as_deref().unwrap_or(name), &mut warnings);
    let server = Server { name: name.into(), launch: server, settings, prefix, tools };
    Ok(Entry { server, warnings, missing: variables.into_missing() })
}

fn program(
    as_written: Vec<String>,
    launch: &Value,
    list: &List<'_>,
    variables: &mut Variables<'_>,
    warnings: &mut Vec<String>,
) -> Result<Program, String> {
    let env = environment::read(launch, list, variables, warnings)?;
    let own = env.variables.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
    variables.set_own(own);
    let command = expand(&as_written[0], Field::Path, variables)?;
    let args = arguments(&as_written, variables, warnings)?;
    let cwd = match launch.word_at("cwd")? {
        None | Some("") => None,
        Some(cwd) => Some(list.project.folder.join(expand(cwd, Field::Path, variables)?)),
    };
    let project = list.project.owns_servers.then(|| list.project.folder.clone());
    Ok(Program { command, args, env, cwd, project, as_written })
}

fn arguments(
    command_line: &[String],
    variables: &mut Variables<'_>,
    warnings: &mut Vec<String>,
) -> Result<Vec<String>, String> {
    let mut args = Vec::new();
    let is_for_cmd = command_line.get(1).is_some_and(|it| it.eq_ignore_ascii_case("/c"));
    for (before, arg) in command_line.iter().zip(&command_line[1..]) {
        let field = if before == "--header" { Field::Header } else { Field::Argument };
        args.push(expand(arg, field, variables)?);
        let is_script = is_for_cmd || matches!(before.as_str(), "-c" | "-ec" | "-ic" | "-lc");
        if !is_script && variables.passes_over(arg, field) {
            warnings.push(variables.misspelled(&format!("argument {}", args.len())));
        }
    }
    Ok(args)
}

/// What `command` has, which for opencode is the arguments too.
fn program_words(launch: &Value, client: Client) -> Result<Vec<String>, String> {
    let key = if client == Client::Zed && launch.has("path") { "path" } else { "command" };
    match launch.get(key) {
        Some(line @ Value::List(_)) => line.words(key),
        Some(program) => Ok(vec![program.word(key)?.into()]),
        None => Ok(Vec::new()),
    }
}

fn has_program(words: &[String]) -> bool {
    words.first().is_some_and(|program| !program.trim().is_empty())
}

/// The command and its arguments. It is never empty.
fn command_line(
    mut line: Vec<String>,
    launch: &Value,
    client: Client,
) -> Result<Vec<String>, String> {
    launch.word_at("type")?;
    if !has_program(&line) {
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
