//! The tasks extension. A task is a call whose outcome is stored, to be polled for.

use alloc::format;
use alloc::string::String;

use super::call::{Phase, Sink};
use super::event::{Call, CallId, Gone};
use super::input::input_requests;
use super::request_state::input_responses;
use super::secrets::Secret;
use super::stream::Reply;
use super::{Endpoint, Holder};
use crate::mcp::{Method, Principal, TASKS_EXTENSION, Topic};
use crate::table::Key;
use crate::util::Time;
use crate::wire::json::{Json, Object};
use crate::wire::rpc::{Field, RpcError, frame};

#[derive(Debug)]
pub(super) struct Task {
    secret: Secret,
    pub(super) principal: Principal,
    mount: usize,
    status: Status,
    created: Time,
    updated: Time,
    charged: usize,
}

#[derive(Debug)]
enum Status {
    Running(Key),
    Completed(Json),
    Failed(RpcError),
    Cancelled,
}

impl Call {
    pub(crate) fn require_tasks(&self) -> Result<(), RpcError> {
        if self.peer().supports_tasks() {
            return Ok(());
        }
        Err(RpcError::missing_capability(&Json::trusted(format!(
            r#"{{"extensions":{{"{TASKS_EXTENSION}":{{}}}}}}"#
        ))))
    }
}

impl Endpoint {
    /// Turns a `tools/call` into a task: the client gets a task id now, and the call's outcome is
    /// kept for [`Limits::task_ttl`](crate::Limits). The call is answered as before.
    ///
    /// A client without the extension, or one too many tasks, fails the call.
    pub fn start_task(&mut self, call: CallId) -> Result<(), Gone> {
        let state = self.calls.get(call.0).ok_or(Gone)?;
        let Sink::Stream(stream) = state.sink else { return Ok(()) };
        let call = state.call.clone();
        let allowed = match call.kind() {
            _ if self.tasks.len() >= self.config.limits.tasks => Err(RpcError::overloaded("tasks")),
            Method::CallTool => call.require_tasks(),
            _ => Err(RpcError::internal("Only tools/call can become a task")),
        };
        if let Err(error) = allowed {
            self.abandon_call(call.id.0, Some(error));
            return Err(Gone);
        }
        let task = self.tasks.insert(Task {
            secret: self.secrets.issue(),
            principal: call.peer().principal.clone(),
            mount: call.mount(),
            status: Status::Running(call.id.0),
            created: self.now,
            updated: self.now,
            charged: 0,
        });
        self.timers.task.set(task, self.now);
        let owner = self.disown_call(call.id.0);
        self.calls.get_mut(call.id.0).ok_or(Gone)?.sink = Sink::Task(task);
        let created = self.describe_task(task, Some("task")).ok_or(Gone)?;
        self.unbind_call(stream);
        self.reply(
            stream,
            Some(Reply {
                message: frame::result(call.message().id(), created.as_str()),
                status: 200,
            }),
        );
        owner.into_iter().for_each(|owner| self.close_if_input_ended(owner));
        Ok(())
    }

    /// Answers `tasks/get`, `tasks/update` or `tasks/cancel`. An application that starts tasks
    /// passes those calls here.
    pub fn answer_task_call(&mut self, call: &Call) -> Result<(), Gone> {
        let outcome = self.serve_task_call(call);
        self.respond(call.id, outcome)
    }

    /// A task of another principal or mount is as good as unknown.
    pub(super) fn find_task(&self, call: &Call, id: &str) -> Option<Key> {
        let key = self.task_named(id)?;
        let task = self.tasks.get(key)?;
        (task.principal == call.peer().principal && task.mount == call.mount()).then_some(key)
    }

    pub(super) fn describe_task_named(&self, id: &str) -> Option<Json> {
        self.describe_task(self.task_named(id)?, None)
    }

    pub(super) fn finish_task(&mut self, key: Key, outcome: Option<Result<&Json, RpcError>>) {
        let Some(task) = self.tasks.get_mut(key) else { return };
        let (size, status) = match outcome {
            Some(Ok(result)) => (result.len(), Status::Completed(result.detached())),
            Some(Err(error)) => (error.as_json().len(), Status::Failed(error)),
            None => (0, Status::Cancelled),
        };
        task.status = status;
        self.ledger.charge(Holder::Task(key), &mut task.charged, size);
        self.touch_task(key);
    }

    /// Notes a change, and tells those who listen for it.
    pub(super) fn touch_task(&mut self, key: Key) {
        if let Some(task) = self.tasks.get_mut(key) {
            task.updated = self.now;
            let topic = Topic::Task(task.secret.to_text(self.config.node_id.as_ref(), key.index()));
            if self.subscriptions.is_watched(&topic) {
                self.publish(&topic);
            }
        }
    }

    pub(super) fn drop_task(&mut self, key: Key) {
        let Some(mut task) = self.tasks.remove(key) else { return };
        self.timers.task.clear(key);
        self.ledger.charge(Holder::Task(key), &mut task.charged, 0);
        if let Status::Running(call) = task.status {
            self.abandon_call(call, None);
        }
    }

    fn task_named(&self, id: &str) -> Option<Key> {
        let (secret, slot) = Secret::parse(id.as_bytes(), self.config.node_id.as_ref())?;
        self.tasks
            .key_at(slot)
            .filter(|&key| self.tasks.get(key).is_some_and(|task| task.secret.matches(&secret)))
    }

    fn serve_task_call(&mut self, call: &Call) -> Result<Json, RpcError> {
        if !call.kind().is_about_a_task() || !call.is_stateless() {
            return Err(RpcError::method_not_found(call.method()));
        }
        call.require_tasks()?;
        let unknown = || RpcError::invalid_params("Task not found. It may have expired");
        let key = call.name().and_then(|id| self.find_task(call, &id)).ok_or_else(unknown)?;
        let running = match self.tasks.get(key).ok_or_else(unknown)?.status {
            Status::Running(running) => Some(running),
            _ => None,
        };
        match (call.kind(), running) {
            (Method::GetTask, _) => {
                return self.describe_task(key, Some("complete")).ok_or_else(unknown);
            }
            (Method::CancelTask, Some(running)) => self.abandon_call(running, None),
            (Method::UpdateTask, Some(running)) => {
                let responses = call.message().json(Field::InputResponses).unwrap_or(Json::empty());
                for (name, answer) in input_responses(&responses)? {
                    self.record_answer(running, &name, &answer);
                }
            }
            _ => {}
        }
        Ok(Json::empty())
    }

    fn describe_task(&self, key: Key, result_type: Option<&str>) -> Option<Json> {
        let task = self.tasks.get(key)?;
        let mut out = Object::new();
        if let Some(result_type) = result_type {
            out.text("resultType", result_type);
        }
        let id: String = task.secret.to_text(self.config.node_id.as_ref(), key.index());
        out.text("taskId", &id);
        match &task.status {
            Status::Running(call) => match self.calls.get(*call).map(|state| &state.phase) {
                Some(Phase::Asking(asking)) => {
                    out.text("status", "input_required");
                    out.raw("inputRequests", input_requests(&asking.unanswered).as_str())
                }
                _ => out.text("status", "working"),
            },
            Status::Completed(result) => {
                out.text("status", "completed").raw("result", result.as_str())
            }
            Status::Failed(error) => {
                out.text("status", "failed").text("statusMessage", &error.message());
                out.raw("error", error.as_json().as_str())
            }
            Status::Cancelled => out.text("status", "cancelled"),
        };
        out.text("createdAt", &task.created.to_rfc3339())
            .text("lastUpdatedAt", &task.updated.to_rfc3339());
        match u64::try_from(self.config.limits.task_ttl.as_millis()) {
            Ok(millis) => out.integer("ttlMs", millis),
            Err(_) => out.raw("ttlMs", "null"),
        };
        Some(out.integer("pollIntervalMs", self.config.task_poll_interval().as_millis()).finish())
    }
}
