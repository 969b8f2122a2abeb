//! What the bridge says in a server's name is what that server says to this kind of client, and has
//! nothing of any other client in it.

use mcploop_core::Version;
use serde_json::Value;

use super::{Checker, Verdict, ensure, tools_in};
use crate::sim::fact::Fact;
use crate::sim::history::{History, RequestNo, named_in};
use crate::sim::script::{Ask, Era, Lists};
use crate::sim::servers::Taken;

#[derive(Debug)]
pub(super) struct Memory;

impl Checker for Memory {
    fn name(&self) -> &'static str {
        "memory"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        match *fact {
            Fact::Remembered(said) => {
                let has = |text| said.as_str().contains(text);
                ensure!(!has("session-") && !has("made-by-"), "{said} is kept for everyone");
            }
            Fact::Heard { message, answers: Some(request), .. } => {
                let (result, record) = (&message["result"], &history.requests[request]);
                let tools = tools_in(result);
                let texts = tools.iter().flatten().copied().chain(result["instructions"].as_str());
                for text in texts {
                    ensure!(
                        named_in(text).is_none_or(|session| session == record.session),
                        "request {request} of session {} was told {text}",
                        record.session
                    );
                }
                if let (Some(tools), None) = (tools, record.child) {
                    check_list(request, &tools, result, history)?;
                } else if record.ask == Ask::Initialize
                    && record.child.is_none()
                    && result.is_object()
                {
                    history.reach("initialize answered from memory");
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// No child has read this request.
fn check_list(request: RequestNo, tools: &[&str], result: &Value, history: &History) -> Verdict {
    history.reach("list answered from memory");
    let record = &history.requests[request];
    let Taken { server, has_session, .. } = record.taken.ok_or("nobody asked the bridge")?;
    let has_effect = tools.iter().any(|tool| tool.starts_with("made-by-"));
    ensure!(!has_effect, "request {request} was told of another's call: {tools:?}");
    let edition = tools.first().and_then(|tool| tool.strip_prefix("edition-")?.parse().ok());
    ensure!(
        edition >= Some(server.edition),
        "request {request} got {tools:?}, though its command is number {}",
        server.edition
    );
    let is_unchanged =
        history.server_of(record.session).is_some_and(|now| now.changes == server.changes);
    if !is_unchanged || !matches!(server.program.lists, Lists::ByClient | Lists::Paged) {
        return Ok(());
    }
    let second = tools.get(1).filter(|_| result.get("nextCursor").is_none());
    let second = second.ok_or_else(|| format!("request {request} got only a part: {result}"))?;
    if server.program.lists == Lists::Paged {
        history.reach("pages remembered as one list");
    }
    // A shared child is told less of its clients, and its lists are for that.
    let profile = history.profile_of(record.session);
    if server.is_shared() || !(has_session || profile.version.is_stateless()) {
        return Ok(());
    }
    let own = if has_session { profile.version } else { Version::V2025_11_25 };
    let versions = match server.program.era {
        Era::Handshake => [own; 2],
        Era::Stateless => [Version::V2026_07_28; 2],
        Era::Dual => [own, Version::V2026_07_28],
    };
    ensure!(
        versions.iter().any(|version| *second == format!("for-{version}-{}", profile.is_capable)),
        "request {request} of {profile:?} got {second}"
    );
    Ok(())
}
