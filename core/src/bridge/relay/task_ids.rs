//! The ids of a 2026 server's tasks, as its clients see them. Such a task belongs to no session, so
//! its id is all that there is to go by.
//!
//! - Where there are replicas, a proxy routes a poll by it. So it gets the node id and a dot before
//!   it, like that of a task of the endpoint's own.
//! - Principals have children of their own, but a remote server cannot tell them apart. So the id of
//!   its task gets a dot and a signature after it, which holds for one principal.

use crate::endpoint::{Call, Endpoint};
use crate::mcp::{Method, Topic};
use crate::util::prelude::*;
use crate::wire::{Field, Json, json};

/// How one principal sees the tasks of one server.
pub(crate) struct TaskIds<'a> {
    pub(super) endpoint: &'a Endpoint,
    /// The mount and the principal, if ids are signed.
    pub(super) owner: Option<(usize, &'a str)>,
}

impl TaskIds<'_> {
    fn are_unchanged(&self) -> bool {
        self.owner.is_none() && self.endpoint.config().node_id.is_none()
    }

    fn outer_id(&self, own: &str) -> String {
        let mut id = String::from(own);
        if let Some(node) = &self.endpoint.config().node_id {
            id = [node.as_str(), ".", own].concat();
        }
        if let Some(owner) = self.owner {
            id = [&id, ".", &self.endpoint.sign_task(owner, own)].concat();
        }
        id
    }

    /// Another node's name is taken off too: when that replica is gone, a server that stores its
    /// tasks can still answer.
    fn own_id<'id>(&self, mut id: &'id str) -> Option<&'id str> {
        if self.endpoint.config().node_id.is_some() {
            id = id.split_once('.')?.1;
        }
        let Some(owner) = self.owner else { return Some(id) };
        let (own, signature) = id.rsplit_once('.')?;
        self.endpoint.has_signed_task(owner, own, signature).then_some(own)
    }

    /// A task's state as its client must see it. `None` if that is as the server gave it.
    pub(super) fn outer_task(&self, task: &Json) -> Option<Json> {
        if self.are_unchanged() {
            return None;
        }
        let own = json::string_member(task.as_str(), "taskId")?;
        Some(with_id(task, &self.outer_id(&own)))
    }

    /// Likewise, for a 2026 server's result that may be a task.
    pub(super) fn outer_result(&self, call: &Call, result: &Json) -> Option<Json> {
        let is_task = match call.kind() {
            _ if self.are_unchanged() => false,
            Method::CallTool if call.peer().supports_tasks() => {
                result.get("resultType").is_some_and(|it| it.is_string("task"))
            }
            _ => call.method().starts_with("tasks/"),
        };
        if is_task { self.outer_task(result) } else { None }
    }

    /// Whether a call to a `tasks/` method may reach the server.
    pub(crate) fn admits(&self, call: &Call) -> bool {
        let id = call.message().string(Field::TaskId);
        self.owner.is_none() || id.is_some_and(|id| self.own_id(&id).is_some())
    }

    /// The parameters of a call to a 2026 server, if it must see others.
    pub(super) fn own_params(&self, call: &Call, params: &Json) -> Option<Json> {
        if self.are_unchanged() || !call.method().starts_with("tasks/") {
            return None;
        }
        Some(with_id(params, self.own_id(&call.message().string(Field::TaskId)?)?))
    }

    pub(super) fn outer_topic(&self, topic: Topic) -> Topic {
        match topic {
            Topic::Task(own) => Topic::Task(self.outer_id(&own)),
            other => other,
        }
    }

    /// `None` for a task of another principal, or of another replica, whose notices do not come here.
    pub(crate) fn own_topic(&self, topic: &Topic) -> Option<Topic> {
        let Topic::Task(id) = topic else { return Some(topic.clone()) };
        let node = self.endpoint.config().node_id.as_ref();
        if node.is_some_and(|node| id.split('.').next() != Some(node.as_str())) {
            return None;
        }
        Some(Topic::Task(self.own_id(id)?.into()))
    }
}

fn with_id(object: &Json, id: &str) -> Json {
    object.with(&[("taskId", Some(&json::quote(id)))])
}
