//! Reads the server lists that MCP clients keep: `mcpServers` (Claude Desktop, Cursor) and
//! `servers` (VS Code).

mod entry;
mod expand;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use jsonc_parser::ast::{Object, Value};
use jsonc_parser::{CollectOptions, ParseOptions};

use self::expand::Variables;
use crate::text_file;

#[derive(Debug, Default)]
pub struct ConfigFile {
    /// In the order of the file.
    pub servers: Vec<Server>,
    /// Each names an entry that is left out, or a setting that is ignored.
    pub warnings: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Server {
    pub name: String,
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<PathBuf>,
    /// The command and its arguments before variables were expanded, so with none of their values.
    pub as_written: Vec<String>,
}

/// Why an entry does not run.
#[derive(Debug)]
enum Problem {
    /// The entry cannot work here. The others can.
    Skip(String),
    /// The operator forgot something that they can supply.
    Fatal(String),
}

/// An error is one line that names the file.
pub fn load(path: &Path) -> Result<ConfigFile, String> {
    let path_from_root = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let folder = path_from_root.parent().unwrap_or(Path::new("/"));
    let is_editor_folder = folder.ends_with(".vscode") || folder.ends_with(".cursor");
    let workspace = if is_editor_folder { folder.parent().unwrap_or(folder) } else { folder };
    let variables = Variables { workspace, environment: &|name| std::env::var(name).ok() };
    text_file::parse(path, |text| parse(text, &variables))
}

fn parse(text: &str, variables: &Variables<'_>) -> Result<ConfigFile, String> {
    // These two would hide a mistake: `["-p" "80"]`, or the `\x` in a Windows path.
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options);
    let parsed = parsed.map_err(|error| {
        let (line, column) = (error.line_display(), error.column_display());
        format!("line {line}, column {column}: {}", error.kind())
    })?;
    let root = parsed.value.as_ref().and_then(Value::as_object);
    // VS Code's settings.json has its list one level down.
    let parents = root.into_iter().chain(root.and_then(|root| member(root, "mcp")?.as_object()));
    let lists: Vec<_> = parents
        .flat_map(|parent| &parent.properties)
        .filter(|list| matches!(list.name.as_str(), "mcpServers" | "servers"))
        .collect();
    if lists.is_empty() {
        return Err("it has no \"mcpServers\" or \"servers\" object".into());
    }
    let mut entries = Vec::new();
    for list in lists {
        let not_object =
            || format!("\"{}\" must be an object of servers by name", list.name.as_str());
        entries.extend(&list.value.as_object().ok_or_else(not_object)?.properties);
    }
    let mut file = ConfigFile::default();
    for (at, entry) in entries.iter().enumerate() {
        let name = entry.name.as_str();
        let read = match entries[at + 1..].iter().any(|later| later.name.as_str() == name) {
            true => Err(Problem::Skip("a later entry has the same name".into())),
            false => entry::read(name, &entry.value, variables, &mut file.warnings),
        };
        match read {
            Ok(server) => file.servers.extend(server),
            Err(Problem::Skip(why)) => {
                file.warnings.push(format!("server {name:?} is skipped: {why}"))
            }
            Err(Problem::Fatal(why)) => return Err(format!("server {name:?}: {why}")),
        }
    }
    Ok(file)
}

/// Of duplicates the last counts, as it does in the clients. Null is as good as absent.
fn member<'o, 'a>(object: &'o Object<'a>, name: &str) -> Option<&'o Value<'a>> {
    let found = object.properties.iter().rfind(|property| property.name.as_str() == name)?;
    Some(&found.value).filter(|value| !matches!(value, Value::NullKeyword(_)))
}
