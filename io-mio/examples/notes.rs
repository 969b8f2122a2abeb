//! Serves a folder of Markdown notes: `notes FOLDER` over stdio, or `notes FOLDER ADDRESS` over HTTP.
//!
//! Everything that touches the disk is a blocking handler, each note is a resource, and the user is
//! asked before a note is lost.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use mcploop_mio::{
    App, Caller, Completion, Content, Handler, NoArguments, Prompt, PromptResult, Remote, Resource,
    Result, RpcError, Structured, Tool, Topic,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MOST_MATCHES: usize = 200;

/// A note's name: 1 to 64 ASCII letters, digits, `-` or `_`.
// The schema's pattern only tells the client. `try_from` is what keeps `../x` from being a path.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("pattern" = "^[A-Za-z0-9_-]{1,64}$"))]
struct Name(String);

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_valid = (1..=64).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        is_valid.then_some(Self(name)).ok_or("use 1 to 64 letters, digits, '-' or '_'")
    }
}

impl Name {
    fn uri(&self) -> String {
        format!("notes:///{}", self.0)
    }

    fn resource(&self) -> Resource {
        Resource::new(&self.uri(), &self.0).mime_type("text/markdown")
    }
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    name: Name,
}

#[derive(Deserialize, JsonSchema)]
struct Note {
    name: Name,
    /// The whole note, in Markdown.
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// The text to look for, in any case.
    query: String,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    matches: Vec<Match>,
    /// Whether there are more matches than these.
    truncated: bool,
}

#[derive(Serialize, JsonSchema)]
struct Match {
    note: Name,
    line: usize,
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Consent {
    /// Go ahead.
    confirm: bool,
}

/// What the handlers share. They run on several threads, so it is behind an `Arc`.
#[derive(Clone)]
struct Notes {
    folder: Arc<Path>,
    app: Remote<()>,
}

impl Notes {
    fn search(&self, caller: &Caller, Search { query }: Search) -> Result<Structured<Found>> {
        let (names, query, mut matches) = (self.names()?, query.to_lowercase(), Vec::new());
        for (done, name) in names.iter().enumerate() {
            // This fails once the call is cancelled, which ends the search.
            caller.progress(done as f64, Some(names.len() as f64), Some(&name.0))?;
            let text = self.read(name)?;
            for (text, line) in text.lines().zip(1..) {
                if !text.to_lowercase().contains(&query) {
                    continue;
                }
                if matches.len() == MOST_MATCHES {
                    return Ok(Structured(Found { matches, truncated: true }));
                }
                matches.push(Match { note: name.clone(), line, text: text.into() });
            }
        }
        Ok(Structured(Found { matches, truncated: false }))
    }

    fn save(&self, caller: &Caller, Note { name, text }: Note) -> Result<Content> {
        match File::create_new(self.path(&name)) {
            Ok(mut file) => {
                file.write_all(text.as_bytes())?;
                let (resource, reader) = (name.resource(), self.clone());
                let listed = name.clone();
                self.app.run(move |scope| {
                    scope.add_resource(resource, reader.reader(listed)).expect("it is no template");
                });
            }
            // Nothing has changed so far, so it is safe for the handler to run again.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                confirm(caller, &format!("Replace the note '{}'?", name.0))?;
                let draft = self.folder.join(format!(".draft-{}", caller.id().to_bits()));
                fs::write(&draft, text)?;
                fs::rename(draft, self.path(&name))?;
                caller.publish(&Topic::Resource(name.uri()));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(Content::link(&name.resource()))
    }

    fn delete(&self, caller: &Caller, Named { name }: Named) -> Result<&'static str> {
        if !self.path(&name).try_exists()? {
            return Err(format!("There is no note '{}'", name.0).into());
        }
        confirm(caller, &format!("Delete the note '{}'?", name.0))?;
        fs::remove_file(self.path(&name))?;
        self.app.run(move |scope| {
            scope.remove_resource(&name.uri());
        });
        Ok("Deleted")
    }

    fn summarize(&self, _: &Caller, Named { name }: Named) -> Result<PromptResult> {
        let note = Content::resource(&name.uri(), self.read(&name)?);
        Ok(PromptResult::new().user(note).user("Summarize this note in three sentences."))
    }

    fn complete(&self, _: &Caller, typed: Completion) -> Result<Vec<String>> {
        let names = self.names()?.into_iter().map(|name| name.0);
        Ok(names.filter(|name| name.starts_with(typed.value())).collect())
    }

    /// Makes a blocking handler of a method.
    fn handler<A: Send + 'static, R: 'static>(
        &self,
        method: impl Fn(&Self, &Caller, A) -> Result<R> + Send + Sync + 'static,
    ) -> Handler<(), A, R> {
        let notes = self.clone();
        Handler::blocking(move |caller, arguments| method(&notes, caller, arguments))
    }

    fn reader(&self, name: Name) -> Handler<(), NoArguments, String> {
        self.handler(move |notes, _, NoArguments| notes.read(&name))
    }

    fn read(&self, name: &Name) -> Result<String> {
        match fs::read(self.path(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(RpcError::resource_not_found(&name.uri()).into())
            }
            bytes => Ok(String::from_utf8_lossy(&bytes?).into_owned()),
        }
    }

    fn names(&self) -> io::Result<Vec<Name>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let file = entry?.file_name();
            let stem = file.to_str().and_then(|file| file.strip_suffix(".md"));
            names.extend(stem.and_then(|stem| Name::try_from(stem.to_owned()).ok()));
        }
        names.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(names)
    }

    fn path(&self, name: &Name) -> PathBuf {
        self.folder.join(format!("{}.md", name.0))
    }
}

fn confirm(caller: &Caller, question: &str) -> Result<()> {
    match caller.elicit("consent", question)?.accepted() {
        Some(Consent { confirm: true }) => Ok(()),
        _ => Err("The user did not agree, so nothing was changed".into()),
    }
}

fn app(folder: &Path) -> io::Result<App> {
    let app = App::new("notes", "1.0.0");
    let notes = Notes { folder: folder.into(), app: app.remote() };
    let app = app
        .with_tool(
            Tool::new("search", "Finds the lines that hold some text").read_only(true),
            notes.handler(Notes::search),
        )
        .with_tool(Tool::new("save", "Creates or replaces a note"), notes.handler(Notes::save))
        .with_tool(Tool::new("delete", "Deletes a note"), notes.handler(Notes::delete))
        .with_prompt(Prompt::new("summarize", "Summarizes a note"), notes.handler(Notes::summarize))
        .completion(notes.handler(Notes::complete))
        // This also reaches a note that another program has put in the folder since the start.
        .with_resource(
            Resource::template("notes:///{name}", "note").mime_type("text/markdown"),
            notes.handler(|notes, _, Named { name }| notes.read(&name)),
        );
    let names = notes.names()?.into_iter();
    Ok(names.fold(app, |app, name| app.with_resource(name.resource(), notes.reader(name))))
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let served = match arguments.as_slice() {
        [folder] => app(folder.as_ref()).and_then(mcploop_mio::serve_stdio),
        [folder, address] => {
            app(folder.as_ref()).and_then(|app| mcploop_mio::serve_http(app, address))
        }
        _ => {
            eprintln!("Usage: notes FOLDER [ADDRESS]");
            return ExitCode::from(2);
        }
    };
    if let Err(error) = served {
        eprintln!("notes {}: {error}", arguments.join(" "));
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

#[cfg(test)]
mod tests {
    use mcploop_mio::{TestClient, Version};
    use serde_json::json;

    use super::*;

    #[test]
    fn notes_are_found_and_are_lost_only_with_consent() {
        for version in [Version::V2025_11_25, Version::V2026_07_28] {
            let folder =
                std::env::temp_dir().join(format!("notes-{}-{version}", std::process::id()));
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join("old.md"), "Eggs\nMilk").unwrap();
            let mut answers = [false, true, true].into_iter();
            let mut client = TestClient::new(app(&folder).unwrap(), ()).version(version).answering(
                move |_, _| json!({"action": "accept", "content": {"confirm": answers.next()}}),
            );

            let found = client.call_tool("search", json!({"query": "milk"})).unwrap();
            assert_eq!(
                found["structuredContent"]["matches"],
                json!([{"note": "old", "line": 2, "text": "Milk"}])
            );

            for (text, kept) in [("new", "new"), ("refused", "new"), ("agreed", "agreed")] {
                client.call_tool("save", json!({"name": "a", "text": text})).unwrap();
                let read = client.request("resources/read", json!({"uri": "notes:///a"})).unwrap();
                assert_eq!(read["contents"][0]["text"], kept);
            }

            client.call_tool("delete", json!({"name": "old"})).unwrap();
            assert_eq!(
                client.request("resources/list", json!({})).unwrap()["resources"],
                json!([{"uri": "notes:///a", "name": "a", "mimeType": "text/markdown"}])
            );
            assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

            let outside = client.request("resources/read", json!({"uri": "notes:///..%2Fa"}));
            assert!(outside.unwrap_err().message().contains("`name`: use 1 to 64 letters"));
            fs::remove_dir_all(folder).unwrap();
        }
    }
}
