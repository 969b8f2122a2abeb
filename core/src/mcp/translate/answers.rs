//! A server's result or error, as a client of another revision must see it.

use core::ops::RangeInclusive;

use super::ServerProfile;
use crate::mcp::downgrade::{content, edit_list, tool};
use crate::mcp::mirror::Mirror;
use crate::mcp::stateless::{self, CacheHint};
use crate::mcp::{Method, Version};
use crate::util::prelude::*;
use crate::wire::{Json, RpcError, RpcResult, excerpt, json};

/// Until 2026-07-28 took these codes for itself, a server could mean anything by them.
const RESERVED_CODES: RangeInclusive<i64> = -32099..=-32020;

/// The way back from a server, which may be shared, to one client.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Return<'a> {
    pub(crate) method: Method,
    pub(crate) client: Version,
    pub(crate) server: &'a ServerProfile,
    pub(crate) from_stateless: bool,
}

impl Return<'_> {
    /// A result comes back with all that its client's era requires.
    pub(crate) fn answer(self, answer: RpcResult<Json>) -> RpcResult<Json> {
        match (answer, self.client.is_stateless()) {
            (Ok(result), true) => Ok(self.stateless_result(result)),
            (Ok(result), false) => self.handshake_result(result),
            (Err(error), _) if self.has_no_completions(&error) => {
                self.answer(Ok(Json::from_static(r#"{"completion":{"values":[]}}"#)))
            }
            (Err(error), true) => Err(self.stateless_error(error)),
            (Err(error), false) => Err(self.handshake_error(error)),
        }
    }

    fn stateless_result(self, result: Json) -> Json {
        if self.from_stateless || !result.is_object() {
            return stateless::complete_result(self.method, result);
        }
        if result.pick(["_meta", "resultType", "ttlMs", "cacheScope"]).iter().all(Option::is_none) {
            return result.extended(&|members| {
                stateless::complete_own_result(self.method, members, CacheHint::default());
                members.raw("_meta", self.server.meta.as_str());
            });
        }
        // Whatever the server meant by `resultType`, it was not what this client would read.
        let result = self.server.name_in(&result.set("resultType", None));
        stateless::complete_result(self.method, result)
    }

    fn handshake_result(self, result: Json) -> RpcResult<Json> {
        if self.method != Method::Other
            && self.from_stateless
            && let Some(kind) = result.get("resultType")
            && let Some(kind) = json::string(kind.as_str())
            && kind != "complete"
        {
            let (kind, version) = (excerpt(&kind), self.client);
            let message = format!("The server's result is a `{kind}`, and {version} has none");
            return Err(RpcError::internal(&message));
        }
        let fitted = match self.method {
            Method::CallTool => content::tool_result(&result, self.client),
            Method::GetPrompt => content::prompt(&result, self.client),
            Method::ListTools => tool::list(&result),
            _ => None,
        };
        Ok(fitted.unwrap_or(result))
    }

    /// A server of 2024-11-05 had no capability for completions, so discovery declares it.
    fn has_no_completions(self, error: &RpcError) -> bool {
        self.method == Method::Complete
            && error.code() == RpcError::METHOD_NOT_FOUND
            && self.client.is_stateless()
            && self.server.version < Version::V2025_03_26
    }

    fn stateless_error(self, error: RpcError) -> RpcError {
        let code = match error.code() {
            RpcError::URL_REQUIRED => RpcError::INTERNAL,
            _ if self.from_stateless => return error,
            // It has the method, so what it lacks is the tool, prompt or resource.
            RpcError::METHOD_NOT_FOUND if self.server.has_declared(self.method) => {
                RpcError::INVALID_PARAMS
            }
            // A server of both eras means by it what 2026-07-28 does, and shows so by its data.
            RpcError::MISSING_CAPABILITY
                if error.data().is_some_and(|data| data.get("requiredCapabilities").is_some()) =>
            {
                return error;
            }
            code if RESERVED_CODES.contains(&code) => RpcError::INTERNAL,
            _ => return error,
        };
        let original = error.code().to_string();
        let error = error.with_code(code);
        RpcError::from_json(error.as_json().set("originalCode", Some(Json::trusted(original))))
    }

    fn handshake_error(self, error: RpcError) -> RpcError {
        // 2026-07-28 tells a missing resource from other bad parameters only by this member.
        let is_missing_resource = self.from_stateless
            && self.method == Method::ReadResource
            && error.code() == RpcError::INVALID_PARAMS
            && error.data().is_some_and(|data| data.get("uri").is_some());
        if is_missing_resource { error.with_code(RpcError::RESOURCE_NOT_FOUND) } else { error }
    }
}

/// Whether [`Return`] would give any client of the handshake era this list of tools as it is.
pub(crate) fn is_fit_tool_list(result: &Json) -> bool {
    json::string_member(result.as_str(), "resultType").is_none_or(|kind| kind == "complete")
        && tool::list(result).is_none()
}

/// A list without the tools that run only as tasks of 2025-11-25, each of which is named to `note`.
pub(crate) fn without_task_only_tools(list: Json, note: &mut dyn FnMut(&str)) -> Json {
    let shorter = edit_list(&list, "tools", &mut |tool, _| {
        let execution = json::member(tool.as_str(), "execution")?;
        if json::string_member(execution, "taskSupport")? != "required" {
            return None;
        }
        note(&json::string_member(tool.as_str(), "name").unwrap_or_default());
        Some(())
    });
    shorter.unwrap_or(list)
}

/// Over HTTP, a tool whose `x-mcp-header` is invalid must not be offered. `note` is told its name,
/// and why.
pub(crate) fn without_bad_mirrors(list: Json, note: &mut dyn FnMut(&str, &str)) -> Json {
    if !Mirror::may_be_in(&list) {
        return list;
    }
    let shorter = edit_list(&list, "tools", &mut |tool, _| {
        let why = Mirror::find_all(&tool.get("inputSchema")?).err()?;
        note(&json::string_member(tool.as_str(), "name").unwrap_or_default(), &why);
        Some(())
    });
    shorter.unwrap_or(list)
}
