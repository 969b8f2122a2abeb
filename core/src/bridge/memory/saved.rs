//! A server's memory as JSON, for the next start.
//!
//! ```json
//! {"format": 1, "era": "handshake", "said": [{
//!   "version": "2025-11-25", "capabilities": {}, "learnedAt": 1798600000000000,
//!   "greeting": {}, "tools": {"result": {}}, "prompts": {"error": {}}
//! }]}
//! ```

use super::{ClientKind, KeptList, MOST_KINDS, Memory, Said};
use crate::client::Era;
use crate::mcp::{List, Version};
use crate::util::{Time, prelude::*};
use crate::wire::{Json, Object, RpcError, json};

const FORMAT: &str = "1";

impl Memory {
    /// `None` if there is nothing to keep.
    pub(crate) fn save(&self, era: Era) -> Option<Json> {
        let entries: Vec<_> = self.0.iter().filter_map(Said::save).collect();
        if entries.is_empty() {
            return None;
        }
        let said = json::array(entries);
        Some(
            Object::new()
                .raw("format", FORMAT)
                .text("era", era.as_str())
                .raw("said", &said)
                .finish(),
        )
    }

    pub(crate) fn load(saved: &Json) -> Option<(Era, Self)> {
        let member = |key| json::member(saved.as_str(), key);
        if member("format")? != FORMAT {
            return None;
        }
        let era = Era::named(&json::string(member("era")?)?)?;
        let mut memory = Self::default();
        for entry in json::elements(member("said")?, MOST_KINDS)? {
            memory.0.push(Said::load(&saved.slice(entry))?);
        }
        Some((era, memory))
    }
}

impl Said {
    fn save(&self) -> Option<Json> {
        let mut entry = Object::new();
        entry.text("version", self.kind.version.as_str());
        entry.raw("capabilities", self.kind.capabilities());
        // What is in doubt is learned again as soon as it is used.
        entry.integer("learnedAt", if self.is_doubted { 0 } else { self.learned_at.as_micros() });
        entry.raw("greeting", self.greeting.as_ref()?.as_str());
        for list in List::ALL {
            let answer = match self.list(list) {
                Some(Ok(result)) => Object::new().raw("result", result.as_str()).finish(),
                Some(Err(error)) => Object::new().raw("error", error.as_json().as_str()).finish(),
                None => continue,
            };
            entry.raw(list.member(), answer.as_str());
        }
        Some(entry.finish())
    }

    fn load(entry: &Json) -> Option<Self> {
        // A copy, so that no part keeps the whole file in memory.
        let object = |holder: &Json, key| Some(holder.get(key).filter(Json::is_object)?.detached());
        let version = Version::parse(json::string_member(entry.as_str(), "version")?.as_bytes())?;
        let mut said = Self::new(ClientKind::new(version, &object(entry, "capabilities")?)?);
        said.learned_at = Time::from_micros(entry.get("learnedAt")?.as_str().parse().ok()?);
        said.greeting = Some(object(entry, "greeting")?);
        for list in List::ALL {
            let Some(answer) = entry.get(list.member()) else { continue };
            let answer = match object(&answer, "result") {
                Some(result) => Ok(result),
                None => Err(RpcError::from_json(object(&answer, "error")?)),
            };
            said.lists[list as usize] = Some(KeptList::new(list, answer));
        }
        Some(said)
    }
}
