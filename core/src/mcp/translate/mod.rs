//! The messages that differ between eras. Whatever is not named here passes byte for byte.

mod answers;
mod profile;
mod questions;
mod requests;

pub(crate) use self::answers::{
    Return, is_fit_tool_list, without_bad_mirrors, without_task_only_tools,
};
pub(crate) use self::profile::ServerProfile;
pub(crate) use self::questions::{SessionQuestion, stateless_question};
pub(crate) use self::requests::Crossing;
use super::TASKS_EXTENSION;
use crate::wire::{Json, meta_key};

/// How mcploop introduces itself, where it has nobody else's name to give.
pub(crate) const OWN_INFO: &str =
    concat!(r#"{"name":"mcploop","version":""#, env!("CARGO_PKG_VERSION"), "\"}");

pub(crate) const STATELESS_VERSION: &str = "\"2026-07-28\"";

/// A notice's parameters without the id of the listen on which it came.
pub(crate) fn without_subscription_id(params: Json) -> Json {
    let Some(meta) = params.get("_meta") else { return params };
    let meta = meta.set(meta_key::SUBSCRIPTION, None);
    params.set("_meta", Some(meta).filter(|meta| meta.is_large() || meta.as_str() != "{}"))
}

pub(crate) const TASK_STATUS_METHOD: &str = "notifications/tasks/status";

/// Whether a server's notification is one that 2026-07-28 removed.
pub(crate) fn is_removed_notice(method: &str) -> bool {
    matches!(method, TASK_STATUS_METHOD | "notifications/elicitation/complete")
}

/// The capabilities of a client or a server, without the tasks of either era.
pub(super) fn without_tasks(capabilities: &Json) -> Json {
    let extensions = capabilities.get("extensions").map(|it| it.with(&[(TASKS_EXTENSION, None)]));
    capabilities.with(&[("tasks", None), ("extensions", extensions.as_ref().map(Json::as_str))])
}
