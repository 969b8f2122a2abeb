//! What translation needs to know of a server. It is read once, from a greeting.

use super::OWN_INFO;
use crate::mcp::{Method, Version, greeting};
use crate::util::prelude::*;
use crate::wire::{Json, Object, meta_key};

#[derive(Debug)]
pub(crate) struct ServerProfile {
    /// The revision that it agreed to in a handshake.
    pub(crate) version: Version,
    /// A `_meta` that holds just its name.
    pub(crate) meta: Json,
    /// The methods with a subject that its capabilities say it has.
    methods: Vec<Method>,
}

impl Default for ServerProfile {
    fn default() -> Self {
        Self::of(&Json::empty())
    }
}

impl ServerProfile {
    pub(crate) fn of(greeting: &Json) -> Self {
        let info = greeting::server_info(greeting).filter(|info| info.starts_with('{'));
        // Icons may be large, and discovery has them.
        let info = Json::trusted(info.unwrap_or(OWN_INFO)).with(&[("icons", None)]);
        let capabilities = [
            (Method::CallTool, "tools"),
            (Method::GetPrompt, "prompts"),
            (Method::ReadResource, "resources"),
            (Method::Complete, "completions"),
        ];
        let declared =
            capabilities.iter().filter(|(_, name)| greeting::declares(greeting, &[name]));
        Self {
            version: greeting::handshake_version(greeting),
            meta: Object::new().raw(meta_key::SERVER_INFO, info.as_str()).finish(),
            methods: declared.map(|&(method, _)| method).collect(),
        }
    }

    pub(super) fn has_declared(&self, method: Method) -> bool {
        self.methods.contains(&method)
    }

    /// A request that changes nothing, and that the server must answer.
    pub(crate) fn a_list_method(&self) -> &'static str {
        match self.methods.first() {
            Some(Method::GetPrompt) => "prompts/list",
            Some(Method::ReadResource) => "resources/list",
            _ => "tools/list",
        }
    }

    /// `result` with the server's name in its `_meta`, unless it has one there.
    pub(crate) fn name_in(&self, result: &Json) -> Json {
        let meta = result.get("_meta").unwrap_or(Json::empty());
        let info = meta.get(meta_key::SERVER_INFO).or_else(|| self.meta.get(meta_key::SERVER_INFO));
        result.set("_meta", Some(meta.set(meta_key::SERVER_INFO, info)))
    }
}
