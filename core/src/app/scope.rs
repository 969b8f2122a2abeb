//! The running app, as code on the loop sees it.

use core::time::Duration;

use serde::de::DeserializeOwned;

use super::jobs::Owner;
use super::runtime::{Runtime, Timer};
use super::{
    Handler, InvalidDefinition, Prompt, PromptResult, Resource, ResourceResult, Tool, ToolOutput,
    uri,
};
use crate::endpoint::{Endpoint, SessionId};
use crate::mcp::Topic;
use crate::util::prelude::*;

/// The state, the lists and the timers of a running app. A change to a list reaches clients of
/// every era as a notice.
pub struct Scope<'a, S> {
    /// The host's state.
    pub state: &'a mut S,
    pub(super) endpoint: &'a mut Endpoint,
    pub(super) runtime: &'a mut Runtime<S>,
}

impl<S: 'static> Scope<'_, S> {
    /// The endpoint below the app: to notify or close a session, read the time, or stop. The answer
    /// to a request that is sent here goes to [`App::on_answer`](crate::App::on_answer).
    pub fn endpoint(&mut self) -> &mut Endpoint {
        self.endpoint
    }

    /// Tells every client that cares that `topic` has changed.
    pub fn publish(&mut self, topic: &Topic) {
        uri::publish(self.endpoint, topic);
    }

    /// Runs `callback` on the loop after `delay`.
    pub fn after(&mut self, delay: Duration, callback: impl FnOnce(&mut Scope<'_, S>) + 'static) {
        self.runtime.set_timer(self.endpoint.now(), delay, Timer::App(Box::new(callback)));
    }

    /// Runs `work` on the pool of blocking handlers.
    pub fn run_blocking(&mut self, work: impl FnOnce() + Send + 'static) {
        self.runtime.jobs.add(Owner::App, Box::new(|_| work()));
    }

    /// A session's own `T`, made at first use. `None` once the session's clean-up is over.
    pub fn session_state<T: Default + 'static>(&mut self, session: SessionId) -> Option<&mut T> {
        let exists = self.endpoint.peer(session).is_some()
            || self.runtime.sessions_in_cleanup.contains(&session)
            || self.runtime.session_states.contains_key(&session);
        if exists { self.runtime.session_state(session) } else { None }
    }

    /// Adds a tool, or replaces the one of that name.
    pub fn add_tool<A: DeserializeOwned + 'static, R: ToolOutput + 'static>(
        &mut self,
        tool: Tool<A>,
        handler: Handler<S, A, R>,
    ) -> Result<(), InvalidDefinition> {
        self.runtime.catalog.add_tool(tool, handler)?;
        self.publish(&Topic::Tools);
        Ok(())
    }

    /// Adds a resource or a template, or replaces the one at that URI.
    pub fn add_resource<A: DeserializeOwned + 'static, R: Into<ResourceResult> + 'static>(
        &mut self,
        resource: Resource,
        handler: Handler<S, A, R>,
    ) -> Result<(), InvalidDefinition> {
        self.runtime.catalog.add_resource(resource, handler)?;
        self.publish(&Topic::Resources);
        Ok(())
    }

    /// Adds a prompt, or replaces the one of that name.
    pub fn add_prompt<A: DeserializeOwned + 'static, R: Into<PromptResult> + 'static>(
        &mut self,
        prompt: Prompt<A>,
        handler: Handler<S, A, R>,
    ) {
        self.runtime.catalog.add_prompt(prompt, handler);
        self.publish(&Topic::Prompts);
    }

    /// Removes a tool. Calls that are running go on. False if there was none.
    pub fn remove_tool(&mut self, name: &str) -> bool {
        let was_there = self.runtime.catalog.tools.entries.remove(name).is_some();
        self.publish_if(was_there, &Topic::Tools)
    }

    /// Removes a resource or a template. False if there was none.
    pub fn remove_resource(&mut self, uri: &str) -> bool {
        let was_there = self.runtime.catalog.remove_resource(uri);
        self.publish_if(was_there, &Topic::Resources)
    }

    /// Removes a prompt. False if there was none.
    pub fn remove_prompt(&mut self, name: &str) -> bool {
        let was_there = self.runtime.catalog.prompts.entries.remove(name).is_some();
        self.publish_if(was_there, &Topic::Prompts)
    }

    fn publish_if(&mut self, has_changed: bool, topic: &Topic) -> bool {
        if has_changed {
            self.publish(topic);
        }
        has_changed
    }
}

brief_debug!(Scope<'a, S>);
