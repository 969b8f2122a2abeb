//! The tasks extension: starting a task, polling it, and telling of its changes.

use super::Reply;
use crate::endpoint::state::{Conclusion, TaskKey, input_responses, lend};
use crate::endpoint::{Call, CallId, Endpoint, Gone};
use crate::mcp::{Method, TASKS_EXTENSION, Topic};
use crate::util::{SLICE, Time};
use crate::wire::{Field, Json, RpcError, RpcResult};

/// What a task adds to the other flows. See [`Linked`](super::Linked).
#[derive(Debug)]
pub(in crate::endpoint) struct TaskFlows {
    pub(in crate::endpoint) expire: fn(&mut Endpoint, Time),
    /// Forgets a task whose outcome was fetched. False if there is none.
    pub(in crate::endpoint) shed_a_copy: fn(&mut Endpoint) -> bool,
    pub(super) finish: fn(&mut Endpoint, TaskKey, Conclusion),
    pub(super) exists: fn(&Endpoint, &Call, &str) -> bool,
    pub(super) describe: fn(&Endpoint, &str) -> Option<Json>,
    pub(super) announce: fn(&mut Endpoint, TaskKey),
    remove: fn(&mut Endpoint, TaskKey) -> Option<CallId>,
}

const FLOWS: TaskFlows = TaskFlows {
    expire: Endpoint::expire_tasks,
    shed_a_copy: Endpoint::shed_fetched_task,
    finish: Endpoint::finish_task,
    exists: |endpoint, call, id| endpoint.tasks.find(call, id).is_some(),
    describe: |it, id| it.tasks.describe(it.tasks.named(id)?, None, &it.calls),
    announce: Endpoint::announce_task,
    remove: |endpoint, task| endpoint.tasks.remove(task, &mut endpoint.ledger),
};

impl Call {
    pub(crate) fn require_tasks(&self) -> RpcResult {
        if self.peer().supports_tasks() {
            return Ok(());
        }
        let required = format!(r#"{{"extensions":{{"{TASKS_EXTENSION}":{{}}}}}}"#);
        Err(RpcError::missing_capability(&Json::trusted(required)))
    }
}

impl Endpoint {
    /// Turns a `tools/call` into a task: the client gets a task id now, and the call's outcome is
    /// kept for [`Limits::task_ttl`](crate::Limits). The call is answered as before.
    ///
    /// A client without the extension fails the call. So does one too many tasks, unless the outcome
    /// of another has been fetched: that one is then forgotten.
    pub fn start_task(&mut self, call: CallId) -> Result<(), Gone> {
        let entry = self.calls.get(call).ok_or(Gone)?;
        let Some(stream) = entry.stream() else { return Ok(()) };
        let mut allowed = match entry.call.kind() {
            Method::CallTool => entry.call.require_tasks(),
            _ => Err(RpcError::internal("Only tools/call can become a task")),
        };
        if allowed.is_ok() && self.tasks.len() >= self.config.limits.tasks {
            match self.tasks.pop_fetched() {
                // It has no call to cancel.
                Some(fetched) => drop(self.tasks.remove(fetched, &mut self.ledger)),
                None => allowed = Err(RpcError::overloaded("tasks")),
            }
        }
        if let Err(error) = allowed {
            self.fail_call(call, error);
            return Err(Gone);
        }
        self.linked.tasks = Some(&FLOWS);
        let task = self.tasks.insert(entry.served(), self.now, self.wall_time(), &mut self.secrets);
        let created = self.tasks.describe(task, Some("task"), &self.calls).ok_or(Gone)?;
        let created = self.with_server_meta(entry.served(), created);
        let created = self.outer_result(call, &created).unwrap_or(created);
        let reply = Reply::result(entry.call.message().id(), &created);
        let owner = self.calls.disown(call, lend!(self));
        self.calls.redirect_to_task(call, task);
        if let Some(carrier) = self.streams.carrier(stream) {
            self.streams.release_sender(carrier, call.into(), &mut self.events);
        }
        self.streams.unbind_call(stream);
        self.reply(stream, Some(reply));
        if let Some(owner) = owner {
            self.close_if_run_dry(owner);
        }
        Ok(())
    }

    /// Answers `tasks/get`, `tasks/update` or `tasks/cancel`. An application that starts tasks
    /// passes those calls here.
    pub fn answer_task_call(&mut self, call: &Call) -> Result<(), Gone> {
        let outcome = self.task_call_result(call);
        self.respond(call.id, outcome)
    }

    pub(crate) fn task_call_result(&mut self, call: &Call) -> RpcResult<Json> {
        self.serve_task_call(call).map(|result| self.with_server_meta(call, result))
    }

    fn serve_task_call(&mut self, call: &Call) -> RpcResult<Json> {
        if !call.kind().is_about_a_task() || !call.is_stateless() {
            return Err(RpcError::method_not_found(call.method()));
        }
        call.require_tasks()?;
        let unknown = || RpcError::invalid_params("Task not found. It may have expired");
        let key = call.name().and_then(|id| self.tasks.find(call, &id)).ok_or_else(unknown)?;
        match (call.kind(), self.tasks.get(key).and_then(|task| task.call())) {
            (Method::GetTask, _) => {
                self.tasks.note_fetched(key);
                self.reveal_questions(key);
                return self.tasks.describe(key, Some("complete"), &self.calls).ok_or_else(unknown);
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

    fn finish_task(&mut self, task: TaskKey, outcome: Conclusion) {
        self.tasks.finish(task, outcome, &mut self.ledger);
        self.announce_task(task);
    }

    fn expire_tasks(&mut self, due: Time) {
        for _ in 0..SLICE {
            let Some(task) = self.tasks.pop_due(due) else { break };
            self.drop_task(task);
        }
    }

    fn shed_fetched_task(&mut self) -> bool {
        let Some(task) = self.tasks.pop_fetched() else { return false };
        self.drop_task(task);
        true
    }

    /// Notes that a task has changed, and tells those who listen for that. It may be gone.
    fn announce_task(&mut self, task: TaskKey) {
        if let Some(topic) = self.tasks.touch(task, self.wall_time()).map(Topic::Task)
            && self.subscribers.is_watched(&topic)
        {
            self.reveal_questions(task);
            self.publish(&topic);
        }
    }

    fn reveal_questions(&mut self, task: TaskKey) {
        if let Some(call) = self.tasks.get(task).and_then(|task| task.call()) {
            self.calls.reveal_questions(call);
        }
    }

    /// Forgets a task, and cancels its call.
    pub(in crate::endpoint) fn drop_task(&mut self, task: TaskKey) {
        if let Some(call) = expected!(self.linked.tasks).and_then(|it| (it.remove)(self, task)) {
            self.abandon_call(call, None);
        }
    }
}
