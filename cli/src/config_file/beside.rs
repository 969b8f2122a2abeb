//! The other files that a client reads along with its list of servers.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::client::Client;
use super::source::Project;
use super::value::Value;
use super::{Host, env_file, syntax};
use crate::text_file;

/// What the client's own commands have turned off or restricted.
pub(super) fn settings(
    client: Client,
    project: &Project,
    host: &Host<'_>,
    unread: &mut Vec<String>,
) -> Vec<Value> {
    let mut read = |path: PathBuf| {
        if !path.is_file() {
            return None;
        }
        let parsed = text_file::parse(&path, |text| syntax::parse(text, &path));
        parsed.map_err(|why| unread.push(why)).ok()
    };
    match client {
        Client::ClaudeCode if project.owns_servers => {
            let paths = [".claude/settings.json", ".claude/settings.local.json"];
            paths.iter().filter_map(|path| read(project.folder.join(path))).collect()
        }
        Client::Gemini => {
            let path = host.home().map(|home| home.join(".gemini/mcp-server-enablement.json"));
            // `gemini mcp disable` writes this. Its content is put under the file's name.
            let table = |servers| Value::Table(vec![("mcp-server-enablement".into(), servers)]);
            path.and_then(read).map(table).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

/// Gemini CLI reads the nearest `.env`, from its project upwards and then in the home folder.
pub(super) fn variables(
    client: Client,
    project: &Project,
    host: &Host<'_>,
    warnings: &mut Vec<String>,
) -> Result<BTreeMap<String, String>, String> {
    if client != Client::Gemini {
        return Ok(BTreeMap::new());
    }
    let home = host.home();
    let folders = project.folder.ancestors().chain(home.as_deref());
    let mut paths = folders.flat_map(|folder| [folder.join(".gemini/.env"), folder.join(".env")]);
    let Some(path) = paths.find(|path| path.is_file()) else { return Ok(BTreeMap::new()) };
    env_file::read(&path, warnings)
}
