//! The ids of a 2026 server's tasks, where there are replicas.
//!
//! Such a task belongs to no session, so its id is all that a proxy can route a poll by. Clients
//! get it with the node id and a dot before it, like that of a task of the endpoint's own.

use crate::endpoint::{Call, Endpoint};
use crate::mcp::{Method, Topic};
use crate::util::prelude::*;
use crate::wire::{Json, json};

fn outer_id(endpoint: &Endpoint, own: &str) -> Option<String> {
    Some([endpoint.config().node_id.as_ref()?.as_str(), ".", own].concat())
}

fn with_id(object: &Json, change: &dyn Fn(&str) -> Option<String>) -> Option<Json> {
    let id = change(&json::string_member(object.as_str(), "taskId")?)?;
    Some(object.with(&[("taskId", Some(&json::quote(&id)))]))
}

/// A task's state as its client must see it. `None` if that is as the server gave it.
pub(super) fn outer_task(endpoint: &Endpoint, task: &Json) -> Option<Json> {
    with_id(task, &|own| outer_id(endpoint, own))
}

/// Likewise, for a 2026 server's result that may be a task.
pub(super) fn outer_result(endpoint: &Endpoint, call: &Call, result: &Json) -> Option<Json> {
    endpoint.config().node_id.as_ref()?;
    let is_task = match call.kind() {
        Method::CallTool if call.peer().supports_tasks() => {
            json::string_member(result.as_str(), "resultType").is_some_and(|it| it == "task")
        }
        _ => call.method().starts_with("tasks/"),
    };
    if is_task { outer_task(endpoint, result) } else { None }
}

/// The parameters of a call to a 2026 server, if it must see others. Another node's name is taken
/// off too: when that replica is gone, a server that stores its tasks can still answer.
pub(super) fn own_params(endpoint: &Endpoint, call: &Call, params: &Json) -> Option<Json> {
    if endpoint.config().node_id.is_none() || !call.method().starts_with("tasks/") {
        return None;
    }
    with_id(params, &|id| Some(id.split_once('.')?.1.into()))
}

pub(super) fn outer_topic(endpoint: &Endpoint, topic: Topic) -> Topic {
    match topic {
        Topic::Task(own) => Topic::Task(outer_id(endpoint, &own).unwrap_or(own)),
        other => other,
    }
}

/// `None` for a task of another replica, whose notices do not come here.
pub(crate) fn own_topic(endpoint: &Endpoint, topic: &Topic) -> Option<Topic> {
    match (topic, &endpoint.config().node_id) {
        (Topic::Task(id), Some(node)) => {
            Some(Topic::Task(id.strip_prefix(node.as_str())?.strip_prefix('.')?.into()))
        }
        _ => Some(topic.clone()),
    }
}
