//! Reads the server lists that MCP clients keep, each as its client does.

mod beside;
mod claude_projects;
mod client;
mod entry;
mod env_file;
mod environment;
mod expand;
mod lists;
mod oauth;
mod own_settings;
mod principals;
mod remote;
mod source;
mod switches;
mod syntax;
#[cfg(test)]
mod tests;
mod tool_filter;
mod unenforced;
mod url_pattern;
mod value;
mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use self::client::Client;
use self::entry::Refusal;
pub use self::environment::{Environment, referred_to};
use self::lists::List;
pub use self::principals::{Credentials, Principal};
pub use self::remote::{Headers, apply as apply_headers};
use self::source::Source;
use self::tool_filter::ToolFilter;
use self::value::Value;
use self::variables::{Field, Variables};
use crate::remote::Remote;
use crate::server_settings::GivenSettings;
use crate::text_file;

#[derive(Debug, Default)]
pub struct Config {
    /// In the order of the files.
    pub servers: Vec<Server>,
    /// With `None`, everyone may use everything.
    pub principals: Option<Vec<Principal>>,
    /// The variables that principals' `env` and `headers` refer to.
    pub personal_variables: Vec<String>,
    /// Each names an entry that is left out, or a setting that is not enforced.
    pub warnings: Vec<String>,
    /// The name of each entry that is left out though nothing turns it off, and why.
    pub broken: Vec<(String, String)>,
    /// Why files that a client reads along with its list could not be read.
    pub unread: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Server {
    pub name: String,
    pub launch: Launch,
    pub settings: GivenSettings,
    /// Of its merged names, if that is not its name. An empty one means none.
    pub prefix: Option<String>,
    pub tools: ToolFilter,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Launch {
    Program(Box<Program>),
    Remote(Box<Remote>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub env: Environment,
    pub cwd: Option<PathBuf>,
    /// Where it runs if nothing says otherwise.
    pub project: Option<PathBuf>,
    /// The command and its arguments before variables were expanded, so with none of their values.
    pub as_written: Vec<String>,
}

/// What a client would take from the way that it was started.
struct Host<'a> {
    here: &'a Path,
    environment: &'a dyn Fn(&str) -> Option<String>,
}

impl Host<'_> {
    fn home(&self) -> Option<PathBuf> {
        (self.environment)(crate::platform::HOME).map(PathBuf::from)
    }

    fn is_home(&self, folder: &Path) -> bool {
        self.home().is_some_and(|home| is_same(&home, folder))
    }
}

/// Reads the files as a client would that was started in `here`. An error is one line that names
/// its file.
pub fn load(paths: &[PathBuf], here: &Path) -> Result<Config, String> {
    let host = Host { here, environment: &|name| std::env::var(name).ok() };
    let (mut sources, mut warnings) = (Vec::<Source>::new(), Vec::new());
    for path in paths {
        if sources.iter().any(|source| is_same(&source.path, path)) {
            warnings.push(format!("{} is given more than once, and read once", path.display()));
            continue;
        }
        sources.push(text_file::parse(path, |text| Source::new(path, text, &host, &mut warnings))?);
    }
    merge(&sources, &host, warnings)
}

/// Expands the variables of a text from the command line, as in a file of one's own. An error
/// names `place`, and does not quote the text. So does the warning for a `$VAR`.
pub fn fill_in(text: &str, place: &str) -> Result<String, String> {
    let host = Host { here: Path::new("."), environment: &|name| std::env::var(name).ok() };
    let source = Source::none(&host);
    let list = List::new(&source, source.client, &source.root);
    let mut variables = Variables::new(&list, &host);
    let value = expand::expand(text, Field::Secret(place), &mut variables)?;
    if variables.passes_over(text, Field::Secret(place)) {
        log::warn!("{}", variables.misspelled(place));
    }
    variables.first_missing().map_or(Ok(value), |why| Err(why.into()))
}

fn is_same(one: &Path, other: &Path) -> bool {
    one == other
        || one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|it| it == one))
}

/// Of two entries with one name the later counts, as a project's overrides a user's in a client.
fn merge(sources: &[Source], host: &Host<'_>, mut warnings: Vec<String>) -> Result<Config, String> {
    let principals = principals::find(sources)?;
    let mut lists = Vec::new();
    for source in sources {
        let (path, mut notes) = (source.path.display(), Vec::new());
        let found =
            lists::find(source, host, &mut notes).map_err(|why| format!("{path}: {why}"))?;
        let client = found.first().map_or(source.client, |list| list.client);
        let has_no_wrapper = found.iter().any(List::is_whole_file);
        own_settings::check_top_level(&source.root, has_no_wrapper)
            .map_err(|why| format!("{path}: {why}"))?;
        let own = (!has_no_wrapper).then_some(&source.root);
        for settings in source.settings.iter().chain(own) {
            notes.extend(unenforced::in_settings(settings, client));
        }
        let is_idle = found.iter().all(|list| list.entries.is_empty());
        if sources.len() > 1 && is_idle && !principals::is_all_of(&source.root) {
            notes.push("it lists no servers".into());
        }
        warnings.extend(notes.iter().map(|note| format!("{path}: {note}")));
        lists.extend(found);
    }
    let mut entries = Vec::new();
    for list in &lists {
        for (name, entry) in list.entries {
            let is_our_key = name.split('.').next() == Some(own_settings::KEY);
            let is_ours = list.is_whole_file() && is_our_key && !lists::is_entry(entry);
            if !is_ours && !is_remark(name, entry) {
                entries.push((name, entry, list));
            }
        }
    }
    // `collect` would sort first, and link in several kilobytes of code for that.
    let mut last = BTreeMap::new();
    for (at, &(name, ..)) in entries.iter().enumerate() {
        last.insert(name, at);
    }
    let unread = sources.iter().flat_map(|source| source.unread.clone()).collect();
    let mut config = Config { warnings, unread, ..Config::default() };
    for (at, &(name, entry, list)) in entries.iter().enumerate() {
        let (.., later) = entries[last[name]];
        if last[name] == at {
            config.add(name, entry, list, host)?;
        } else {
            let (here, there) = (origin(list), origin(later));
            let why =
                format!("a later entry, in {there}, has the same name; rename one to serve both");
            config.warnings.push(format!("server {name:?} of {here} is skipped: {why}"));
        }
    }
    if let Some((source, table)) = principals {
        let listed: Vec<_> = entries.iter().map(|(name, ..)| name.as_str()).collect();
        let read = principals::read(source, table, &listed, host, &mut config);
        config.principals = Some(read.map_err(|why| format!("{}: {why}", source.path.display()))?);
    }
    Ok(config)
}

/// JSON has no comments, so people write `"_comment": "..."` among their servers.
fn is_remark(name: &str, entry: &Value) -> bool {
    name.starts_with(['$', '_', '/']) && !entry.is_table()
}

fn origin(list: &List<'_>) -> String {
    let (path, project) = (list.source.path.display(), &list.project.folder);
    if *project == list.source.project.folder {
        return path.to_string();
    }
    format!("{path} (project {})", project.display())
}

impl Config {
    pub fn skip(&mut self, name: &str, why: &str) {
        self.warnings.push(format!("server {name:?} is skipped: {why}"));
    }

    pub fn skip_broken(&mut self, name: &str, why: String) {
        self.skip(name, &why);
        self.broken.push((name.into(), why));
    }

    fn add(
        &mut self,
        name: &str,
        entry: &Value,
        list: &List<'_>,
        host: &Host<'_>,
    ) -> Result<(), String> {
        let fail =
            |why: &str| Err(format!("{}: server {name:?}: {why}", list.source.path.display()));
        // Most clients go on without a variable. Cursor's manual does not say, and a file that may
        // be no client's is for a deployment, whose operator would rather know at once.
        let needs_every_variable = matches!(
            (list.client, list.source.client),
            (Client::Other | Client::Cursor, _) | (Client::VsCode, Client::Other)
        );
        let entry = match entry::read(name, entry, list, host) {
            Ok(entry) => entry,
            Err(Refusal::Disabled) => return Ok(()),
            Err(Refusal::WrongSettings(why)) => return fail(&why),
            Err(Refusal::TurnedOff(why)) => {
                self.skip(name, &why);
                return Ok(());
            }
            Err(Refusal::Unset(why)) if needs_every_variable => return fail(&why),
            Err(Refusal::Broken(why) | Refusal::Unset(why)) => {
                self.skip_broken(name, why);
                return Ok(());
            }
        };
        if needs_every_variable && let Some(why) = entry.missing.first() {
            return fail(why);
        }
        let notes = entry.missing.iter().chain(&entry.warnings);
        self.warnings.extend(notes.map(|note| format!("server {name:?}: {note}")));
        self.servers.push(entry.server);
        Ok(())
    }
}
