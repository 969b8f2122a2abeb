//! What the variables in one entry stand for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{MAIN_SEPARATOR_STR, Path, is_separator};

use super::Host;
use super::client::Client;
use super::expand::bare_names;
use super::lists::List;
use crate::platform::{self, HOME};
use crate::text_file;

/// Variables that only a running editor, or an installed plugin, has a value for.
const EDITORS_OWN: [&str; 18] = [
    "CLAUDE_PLUGIN_DATA",
    "columnNumber",
    "defaultBuildTask",
    "execInstallFolder",
    "execPath",
    "file",
    "fileBasename",
    "fileBasenameNoExtension",
    "fileDirname",
    "fileDirnameBasename",
    "fileExtname",
    "fileWorkspaceFolder",
    "fileWorkspaceFolderBasename",
    "lineNumber",
    "relativeFile",
    "relativeFileDirname",
    "selectedText",
    "__dirname",
];

const EDITORS_PREFIXES: [&str; 7] = [
    "command:",
    "config:",
    "extensionInstallFolder:",
    "input:",
    "localEnv:",
    "user_config.",
    "workspaceFolder:",
];

/// Where in an entry a text stands.
#[derive(Clone, Copy)]
pub(super) enum Field<'a> {
    /// `command`, `cwd` or `envFile`.
    Path,
    Argument,
    /// The argument after `--header`.
    Header,
    /// A variable's value, a header's or a URL, at a place such as `env.KEY`.
    Secret(&'a str),
}

pub(super) struct Reference<'a> {
    pub(super) name: &'a str,
    /// With its `$`, braces and default.
    pub(super) written: &'a str,
    /// Whether messages must keep the name to themselves, if it is from a [`Field::Secret`].
    pub(super) may_be_secret: bool,
}

pub(super) struct Variables<'a> {
    list: &'a List<'a>,
    host: &'a Host<'a>,
    /// What the entry sets for its server.
    own: BTreeMap<String, String>,
    /// Each says which variable is not set.
    missing: BTreeSet<String>,
}

impl<'a> Variables<'a> {
    pub(super) fn new(list: &'a List<'a>, host: &'a Host<'a>) -> Self {
        Self { list, host, own: BTreeMap::new(), missing: BTreeSet::new() }
    }

    pub(super) fn client(&self) -> Client {
        self.list.client
    }

    /// Whether `$NAME` is a variable there.
    pub(super) fn takes_bare(&self, field: Field<'_>) -> bool {
        matches!((self.client(), field), (Client::Gemini, _) | (Client::Copilot, Field::Secret(_)))
    }

    /// Whether `text` has a `$NAME` or `%NAME%` that is set, and that stays as it is written.
    pub(super) fn passes_over(&self, text: &str, field: Field<'_>) -> bool {
        let is_set = |name| self.environment(name).is_some();
        (!self.takes_bare(field) && bare_names(text).any(is_set)) || self.in_path(text) != text
    }

    /// On Windows a path may have `%APPDATA%` and the like.
    pub(super) fn in_path(&self, path: &str) -> String {
        platform::fill_in_percents(path, |name| self.environment(name))
    }

    /// The warning for a variable at `place` that is in some other client's spelling.
    pub(super) fn misspelled(&self, place: &str) -> String {
        let advice = match self.client() {
            Client::Codex | Client::Zed => "this file's client has none",
            Client::Opencode => "write {env:NAME}",
            _ => "write ${NAME}",
        };
        format!("{place} is passed on as it is written, but looks like a variable: {advice}")
    }

    pub(super) fn set_own(&mut self, own: impl Iterator<Item = (String, String)>) {
        self.own.extend(own);
    }

    pub(super) fn first_missing(&self) -> Option<&str> {
        self.missing.first().map(String::as_str)
    }

    pub(super) fn into_missing(self) -> Vec<String> {
        self.missing.into_iter().collect()
    }

    /// `None` for a variable that is not set. An error is a reason to skip the entry.
    pub(super) fn value(
        &self,
        reference: &Reference<'_>,
        field: Field<'_>,
    ) -> Result<Option<String>, String> {
        let name = reference.name;
        if let Some(value) = self.predefined(name) {
            return Ok(Some(value));
        }
        if let (Some(path), Client::Windsurf) = (name.strip_prefix("file:"), self.client()) {
            return self.file(path).map(Some);
        }
        let variable = if name == "userHome" { HOME } else { name };
        let variable = variable.strip_prefix("env:").unwrap_or(variable);
        if variable.is_empty() || !variable.chars().all(|c| c.is_alphanumeric() || c == '_') {
            return Err(cannot_fill_in(name, field));
        }
        let value = self.environment(variable);
        if self.is_for_the_server(reference, field, value.as_ref()) {
            return Ok(Some(reference.written.into()));
        }
        let has_default = reference.written.contains(":-");
        if value.is_none() && !has_default && EDITORS_OWN.contains(&name) {
            return Err(cannot_fill_in(name, field));
        }
        Ok(value.or_else(|| self.set_by_claude_code(name)))
    }

    /// Notes that a variable is not set, and gives what the client puts in its place.
    pub(super) fn unset(&mut self, reference: &Reference<'_>, field: Field<'_>) -> String {
        let prefixed = reference.name.strip_prefix("env:");
        self.missing.insert(match field {
            Field::Secret(place) if reference.may_be_secret => {
                format!("an environment variable that {place:?} refers to is not set")
            }
            _ => not_set(prefixed.unwrap_or(reference.name)),
        });
        let in_geminis_env = matches!((self.client(), field), (Client::Gemini, Field::Secret(_)));
        if prefixed.is_some() || in_geminis_env { String::new() } else { reference.written.into() }
    }

    pub(super) fn or_empty(&mut self, name: &str) -> String {
        self.environment(name).unwrap_or_else(|| {
            self.missing.insert(not_set(name));
            String::new()
        })
    }

    pub(super) fn home(&self) -> Result<String, String> {
        self.environment(HOME).ok_or_else(|| not_set(HOME))
    }

    /// A file's text without the white space around it.
    pub(super) fn file(&self, path: &str) -> Result<String, String> {
        let path = match path.strip_prefix('~').and_then(|it| it.strip_prefix(is_separator)) {
            Some(rest) => Path::new(&self.home()?).join(rest),
            None => self.list.source.folder.join(self.in_path(path)),
        };
        text_file::parse(&path, |text| Ok(text.trim().into()))
    }

    pub(super) fn environment(&self, name: &str) -> Option<String> {
        (self.host.environment)(name).or_else(|| self.list.source.variables.get(name).cloned())
    }

    fn predefined(&self, name: &str) -> Option<String> {
        let (project, is_gemini) = (&self.list.project, self.client() == Client::Gemini);
        let project_name = project.folder.file_name().unwrap_or_default();
        let value = match name {
            "workspaceFolder" | "workspaceRoot" => project.folder.as_os_str(),
            "workspaceFolderBasename" | "workspaceRootFolderName" => project_name,
            "pathSeparator" | "/" => MAIN_SEPARATOR_STR.as_ref(),
            "cwd" if self.client() == Client::VsCode => project.folder.as_os_str(),
            "CLAUDE_PROJECT_DIR" if project.owns_servers => project.folder.as_os_str(),
            "extensionPath" if is_gemini => self.list.source.folder.as_os_str(),
            "workspacePath" if is_gemini => self.host.here.as_os_str(),
            _ if project_name == name.strip_prefix("workspaceFolder:")? => {
                project.folder.as_os_str()
            }
            _ => return None,
        };
        Some(value.display().to_string())
    }

    /// What Claude Code would have set. The environment comes first.
    fn set_by_claude_code(&self, name: &str) -> Option<String> {
        let is_claudes = matches!(name, "CLAUDE_PLUGIN_ROOT" | "CLAUDE_PROJECT_DIR");
        is_claudes.then(|| self.list.project.folder.display().to_string())
    }

    /// Servers such as mcp-remote fill in a `${NAME}` among their arguments from their own
    /// environment, which keeps its value off the command line.
    fn is_for_the_server(
        &self,
        reference: &Reference<'_>,
        field: Field<'_>,
        ours: Option<&String>,
    ) -> bool {
        let Some(own) = self.own.get(reference.name) else { return false };
        match (field, ours) {
            _ if reference.written.contains(":-") => false,
            (Field::Argument | Field::Header, None) => true,
            // The entry's credential, and not one that we happen to have by that name. But these
            // clients fill in whatever they have, and `"A": "${A}"` only hands ours on.
            (Field::Header, Some(ours)) => {
                ours != own && !matches!(self.client(), Client::ClaudeCode | Client::Gemini)
            }
            _ => false,
        }
    }
}

fn not_set(name: &str) -> String {
    format!("the environment variable {} is not set", name.escape_debug())
}

fn cannot_fill_in(name: &str, field: Field<'_>) -> String {
    let is_editors =
        EDITORS_OWN.contains(&name) || EDITORS_PREFIXES.iter().any(|it| name.starts_with(it));
    let what = match field {
        // It may be part of a password.
        Field::Secret(place) if !is_editors => format!("the ${{...}} in {place:?}"),
        _ => format!("${{{name}}}"),
    };
    format!(
        "only its editor or a shell can fill in {what}; use ${{VAR}}, or $${{ for a literal ${{"
    )
}
