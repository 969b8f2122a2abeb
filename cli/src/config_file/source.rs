//! One config file, and what follows from where it is.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use super::client::{self, Client};
use super::value::Value;
use super::{Host, beside, syntax};

pub(super) struct Source {
    /// As it was given.
    pub(super) path: PathBuf,
    pub(super) folder: PathBuf,
    pub(super) root: Value,
    pub(super) client: Client,
    pub(super) project: Project,
    /// Other files in which the client notes what is turned off or restricted.
    pub(super) settings: Vec<Value>,
    /// Variables that the client adds to its own environment.
    pub(super) variables: BTreeMap<String, String>,
    /// Why the files for those two could not be read.
    pub(super) unread: Vec<String>,
}

#[derive(Clone)]
pub(super) struct Project {
    /// `${workspaceFolder}`, and where relative paths start.
    pub(super) folder: PathBuf,
    /// Whether the servers belong to this project, and so run in it.
    pub(super) owns_servers: bool,
}

impl Source {
    pub(super) fn new(
        path: &Path,
        text: &str,
        host: &Host<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<Self, String> {
        let root = syntax::parse(text, path)?;
        let (folder, name) = (folder_of(path), path.file_name().unwrap_or_default());
        let name = name.to_string_lossy();
        let client = Client::of(&folder, &name, &root);
        let project = project_of(&folder, &name, client, host);
        let mut unread = Vec::new();
        let settings = beside::settings(client, &project, host, &mut unread);
        warnings.extend(unread.iter().map(|why| format!("{why}; its settings are not enforced")));
        let variables = beside::variables(client, &project, host, warnings).unwrap_or_else(|why| {
            warnings.push(why.clone());
            unread.push(why);
            BTreeMap::new()
        });
        Ok(Self { path: path.into(), folder, root, client, project, settings, variables, unread })
    }

    /// For a text that is in no file.
    pub(super) fn none(host: &Host<'_>) -> Self {
        Self {
            path: PathBuf::new(),
            folder: host.here.into(),
            root: Value::Null,
            client: Client::Other,
            project: Project { folder: host.here.into(), owns_servers: false },
            settings: Vec::new(),
            variables: BTreeMap::new(),
            unread: Vec::new(),
        }
    }
}

/// Links are followed only to make sense of a `..`: a linked `.vscode` is still its project's.
fn folder_of(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let folder = path.parent().unwrap_or(Path::new("/"));
    let climb =
        folder.ancestors().find(|it| it.components().next_back() == Some(Component::ParentDir));
    if let Some(climb) = climb
        && let (Ok(top), Ok(rest)) = (dunce::canonicalize(climb), folder.strip_prefix(climb))
    {
        return top.components().chain(rest.components()).collect();
    }
    folder.into()
}

fn project_of(folder: &Path, name: &str, client: Client, host: &Host<'_>) -> Project {
    let project = |folder: &Path, owns_servers| Project { folder: folder.into(), owns_servers };
    // A user's own file applies to whichever project the client is started in.
    if name == ".claude.json" || client::is_user_folder(folder) {
        return project(host.here, false);
    }
    if let Some(above) = client::above_own_folder(folder) {
        return match (host.is_home(above), client) {
            (false, _) => project(above, true),
            (true, Client::Cursor | Client::VsCode) => project(above, false),
            (true, _) => project(host.here, false),
        };
    }
    let is_projects = matches!(name, ".mcp.json" | "opencode.json" | "opencode.jsonc")
        || name.ends_with(".code-workspace");
    project(folder, is_projects)
}
