//! A client's message, and its text.

use std::fmt::Write;

use super::clients::{Asked, Task};
use super::gateway::record::Target;
use super::history::*;
use super::script::*;

/// What a completion is for.
const ARGUMENT: &str = r#""argument":{"name":"id","value":""}"#;

/// A message to send.
pub(super) struct Draft {
    pub ask: Ask,
    pub handling: Handling,
    pub origin: Option<RequestNo>,
    /// What `Mcp-Name` mirrors. Of a listen, the end of one more URI, which is its own.
    pub name: String,
    /// More members of `params`, each with its comma.
    pub members: String,
    pub answers: Vec<NoteNo>,
    pub is_trespass: bool,
    pub target: Option<Target>,
}

impl Draft {
    pub fn new(ask: Ask, handling: Handling) -> Self {
        let name = match ask {
            Ask::Tool => "work".into(),
            Ask::Subscribe(resource) | Ask::Unsubscribe(resource) => format!("res:{resource}"),
            _ => String::new(),
        };
        let (members, answers) = (String::new(), Vec::new());
        Self {
            ask,
            handling,
            origin: None,
            name,
            members,
            answers,
            is_trespass: false,
            target: None,
        }
    }

    pub fn about(task: &Task, ask: Ask) -> Self {
        let draft = Self::new(ask, Handling::Answer);
        let draft = Self { origin: Some(task.origin), name: task.id.clone(), ..draft };
        if ask == Ask::UpdateTask { draft.answering(&task.asked) } else { draft }
    }

    pub fn retry(origin: RequestNo, state: &str, asked: &Asked) -> Self {
        let members = format!(r#","requestState":"{state}""#);
        let draft = Self::new(Ask::Tool, Handling::Answer);
        Self { origin: Some(origin), members, ..draft }.answering(asked)
    }

    fn answering(mut self, asked: &Asked) -> Self {
        let answers: Vec<_> =
            asked.iter().map(|(key, note)| format!(r#""{key}":{}"#, answer(*note))).collect();
        let _ = write!(self.members, r#","inputResponses":{{{}}}"#, answers.join(","));
        Self { answers: asked.iter().map(|&(_, note)| note).collect(), ..self }
    }
}

pub(super) fn answer(note: NoteNo) -> String {
    format!(r#"{{"action":"accept","content":{{"note":{note}}}}}"#)
}

pub(super) fn method_of(ask: Ask) -> &'static str {
    match ask {
        Ask::Initialize => "initialize",
        Ask::Tool => "tools/call",
        Ask::List => "tools/list",
        Ask::Discover => "server/discover",
        Ask::SetLevel(_) => "logging/setLevel",
        Ask::Ping => "ping",
        Ask::Subscribe(_) => "resources/subscribe",
        Ask::Unsubscribe(_) => "resources/unsubscribe",
        Ask::Listen(_) => "subscriptions/listen",
        Ask::GetTask => "tasks/get",
        Ask::UpdateTask => "tasks/update",
        Ask::CancelTask => "tasks/cancel",
        Ask::Notification => "notifications/test",
        Ask::ListOf(Kind::Prompts) => "prompts/list",
        Ask::ListOf(Kind::Resources) => "resources/list",
        Ask::ListOf(Kind::Templates) => "resources/templates/list",
        Ask::Use(Use::Prompt) => "prompts/get",
        Ask::Use(Use::Read) => "resources/read",
        Ask::Use(Use::CompletePrompt | Use::CompleteTemplate) => "completion/complete",
        Ask::Use(Use::Unknown) => "acme/reset",
    }
}

pub(super) fn write_message(
    out: &mut String,
    history: &History,
    session: SessionNo,
    tag: RequestNo,
    id: &str,
    draft: &Draft,
) {
    let (profile, has_app) = (history.profile_of(session), history.has_app);
    // It makes a token that other sessions use too.
    let count = history.sessions[session].requests.len();
    let info = history.is_operated.then(|| format!(r#"{{"name":"{}"}}"#, name_of(session)));
    // An `App` asks by sampling, since only those parameters have room for a note's number.
    let asks = if has_app { r#""elicitation":{},"sampling":{}"# } else { r#""elicitation":{}"# };
    let capabilities = &match (profile.is_capable, profile.version.is_stateless()) {
        (false, _) => "{}".into(),
        (true, false) => format!("{{{asks}}}"),
        (true, true) => {
            format!(r#"{{{asks},"extensions":{{"io.modelcontextprotocol/tasks":{{}}}}}}"#)
        }
    };
    let (name, version) = (&draft.name, profile.version);
    out.push_str(r#"{"jsonrpc":"2.0","#);
    if draft.ask != Ask::Notification {
        out.extend([r#""id":"#, id, ","]);
    }
    let _ = write!(out, r#""method":"{}","params":{{"#, method_of(draft.ask));
    // A list with any other parameter is not one that the bridge could remember.
    let is_bare = matches!(draft.ask, Ask::List | Ask::ListOf(_) | Ask::Discover);
    if !is_bare {
        let _ = write!(out, r#""tag":{tag}{}"#, draft.members);
    }
    let _ = match draft.ask {
        Ask::Initialize => {
            out.extend(info.iter().flat_map(|info| [r#","clientInfo":"#, info]));
            write!(out, r#","protocolVersion":"{version}","capabilities":{capabilities}"#)
        }
        Ask::Tool => write!(
            out,
            r#","name":"{name}","arguments":{{"origin":{}}}"#,
            draft.origin.unwrap_or(tag)
        ),
        Ask::Subscribe(_) | Ask::Unsubscribe(_) | Ask::Use(Use::Read) => {
            write!(out, r#","uri":"{name}""#)
        }
        Ask::Use(Use::Prompt) => write!(out, r#","name":"{name}""#),
        Ask::Use(Use::CompletePrompt) => {
            write!(out, r#","ref":{{"type":"ref/prompt","name":"{name}"}},{ARGUMENT}"#)
        }
        Ask::Use(Use::CompleteTemplate) => {
            write!(out, r#","ref":{{"type":"ref/resource","uri":"{name}"}},{ARGUMENT}"#)
        }
        Ask::Listen(resource) => {
            let uri = draft.target.as_ref().map_or(format!("res:{resource}"), |it| it.name.clone());
            write!(
                out,
                r#","notifications":{{"toolsListChanged":true,"resourceSubscriptions":["{uri}","own:{tag}{name}"]}}"#
            )
        }
        Ask::ListOf(_) | Ask::Use(Use::Unknown) => Ok(()),
        Ask::GetTask | Ask::UpdateTask | Ask::CancelTask => write!(out, r#","taskId":"{name}""#),
        Ask::SetLevel(level) => write!(out, r#","level":"{}""#, LEVELS[usize::from(level)]),
        Ask::List | Ask::Discover | Ask::Ping | Ask::Notification => Ok(()),
    };
    let _ = match is_bare {
        true => write!(out, r#""_meta":{{"tag":{tag}"#),
        false => write!(out, r#","_meta":{{"progressToken":{count}"#),
    };
    if version.is_stateless() {
        out.extend(
            info.iter().flat_map(|info| [r#","io.modelcontextprotocol/clientInfo":"#, info]),
        );
        if count.is_multiple_of(2) {
            out.push_str(r#","io.modelcontextprotocol/logLevel":"info""#);
        }
        out.extend([r#","io.modelcontextprotocol/protocolVersion":""#, version.as_str()]);
        out.extend([r#"","io.modelcontextprotocol/clientCapabilities":"#, capabilities]);
    }
    out.push_str("}}}");
}
