//! The host's side of an app: one piece of work at a time.

use core::fmt;
use core::task::Waker;

use super::mailbox::{Applicant, ClosedSession, Letter};
use super::route::panicked;
use super::runtime::{Continuation, Timer};
use super::{App, CallEnd, Context, Job, Scope, catch_panic};
use crate::endpoint::{Call, CallId, CloseReason, Credential, Endpoint, Event, Target};
use crate::mcp::{Level, Method};
use crate::util::Time;
use crate::wire::{Field, excerpt};

/// What one [`App::step`] did. It displays as the name of the handler, for a host that times them.
#[derive(Debug)]
pub struct Step(Activity);

#[derive(Debug)]
enum Activity {
    Call(Call),
    Other(&'static str),
}

const UPKEEP: Activity = Activity::Other("upkeep");

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Activity::Other(name) => formatter.write_str(name),
            Activity::Call(call) => {
                formatter.write_str(excerpt(call.method()))?;
                if call.kind().subject() != Some(Field::TaskId)
                    && let Some(name) = call.name()
                {
                    write!(formatter, " {}", excerpt(&name))?;
                }
                Ok(())
            }
        }
    }
}

/// # Hosting an app
///
/// After each input or timeout that it gives the endpoint, a host calls [`step`](Self::step) until
/// it returns `None`, and hands each [`poll_job`](Self::poll_job) to a thread. Then it may sleep
/// until [`next_deadline`](Self::next_deadline), or until its [waker](Self::set_waker) is woken.
impl<S: 'static> App<S> {
    /// Does one piece of work: an event, a due timer, or something that another thread sent.
    /// `None` when there is none. Timers go by [`Endpoint::now`].
    pub fn step(&mut self, endpoint: &mut Endpoint, state: &mut S) -> Option<Step> {
        if !self.is_started && self.authenticator.is_some() {
            endpoint.leave_verdicts_to_host();
        }
        self.is_started = true;
        if let Some(event) = endpoint.poll_event() {
            return Some(Step(self.handle_event(endpoint, state, event)));
        }
        self.is_timers_turn = !self.is_timers_turn;
        if (self.is_timers_turn || self.runtime.mailbox.letters.is_empty())
            && let Some(activity) = self.fire_due_timer(endpoint, state)
        {
            return Some(Step(activity));
        }
        // Registered before the queue is read, so that a letter cannot slip in between.
        if let Some(waker) = &self.waker {
            self.runtime.mailbox.waker.register(waker);
        }
        let letter = self.runtime.mailbox.letters.pop()?;
        Some(Step(self.open_letter(endpoint, state, *letter)))
    }

    /// Does what [`step`](Self::step) would with this event. It is for a host that polls the
    /// endpoint itself, since only some events are the app's: those that a `Gateway` returns, say.
    ///
    /// Such a host still calls `step`, for timers and for what other threads send, but only while
    /// [`Endpoint::has_events`] is false. Otherwise the app would take an event that is not its own.
    pub fn take_event(&mut self, endpoint: &mut Endpoint, state: &mut S, event: Event) -> Step {
        Step(self.handle_event(endpoint, state, event))
    }

    /// Whether it has an [`authenticator`](Self::authenticator). If so, a host whose endpoint serves
    /// more than this app sets [`Authentication::Host`](crate::Authentication) before any request.
    pub fn has_authenticator(&self) -> bool {
        self.authenticator.is_some()
    }

    /// The next blocking job to start. The app limits how many run at once.
    pub fn poll_job(&mut self) -> Option<Job> {
        self.runtime.jobs.next(&self.runtime.mailbox)
    }

    /// When the app's next timer is due. The endpoint has deadlines of its own.
    pub fn next_deadline(&self) -> Option<Time> {
        self.runtime.timers.next_deadline()
    }

    /// Sets what to wake when another thread has sent something. A host that steps every frame
    /// needs none.
    pub fn set_waker(&mut self, waker: Waker) {
        self.waker = Some(waker);
    }

    /// Whether no clean-up or blocking job is outstanding. A graceful stop waits for this.
    pub fn is_settled(&self) -> bool {
        self.runtime.sessions_in_cleanup.is_empty() && self.runtime.jobs.is_empty()
    }

    /// Lets the host itself change the lists or publish a change, between steps.
    pub fn scope<'a>(&'a mut self, endpoint: &'a mut Endpoint, state: &'a mut S) -> Scope<'a, S> {
        Scope { state, endpoint, runtime: &mut self.runtime }
    }

    fn handle_event(&mut self, endpoint: &mut Endpoint, state: &mut S, event: Event) -> Activity {
        let mut scope = Scope { state, endpoint, runtime: &mut self.runtime };
        match event {
            // Its `Cancelled` follows. `on_open` runs all the same, since `on_close` will.
            Event::Call(call)
                if !scope.endpoint.is_live(call.id().into())
                    && call.kind() != Method::Initialize => {}
            Event::Call(mut call) => {
                self.dispatch(endpoint, state, &mut call);
                return Activity::Call(call);
            }
            Event::SessionOpened(id) if scope.endpoint.is_restored(id) => {
                if let Some(hook) = &self.on_restore {
                    if catch_panic(|| hook(&mut scope, id)).is_none() {
                        let _ = endpoint.close_session(id, CloseReason::Failed);
                    }
                    return Activity::Other("on_restore");
                }
                if self.on_open.is_some() {
                    self.runtime.refused_sessions.insert(id);
                    let _ = endpoint.close_session(id, CloseReason::Failed);
                    let message = "restored session closed: the app has on_open and no on_restore";
                    endpoint.log(Level::Warning, message, |_, _| {});
                }
            }
            Event::Cancelled(id) if let Some(pending) = scope.runtime.pending.get_mut(&id) => {
                let (call, undos) = (pending.call.clone(), core::mem::take(&mut pending.on_cancel));
                catch_panic(|| scope.runtime.end_call(id));
                for undo in undos {
                    catch_panic(|| undo(&mut scope));
                }
                self.hooks.run_after(&mut scope, &call, CallEnd::Cancelled);
                return Activity::Other("when_cancelled");
            }
            Event::Writable(Target::Call(id)) => return self.resume_sending(endpoint, state, id),
            Event::SessionClosed(id, reason)
                if !scope.runtime.refused_sessions.remove(&id)
                    && let Some(hook) = &self.on_close =>
            {
                scope.runtime.sessions_in_cleanup.insert(id);
                let closed = ClosedSession { id, reason, mailbox: scope.runtime.mailbox.clone() };
                catch_panic(|| hook(&mut scope, closed));
                return Activity::Other("on_close");
            }
            Event::SessionClosed(id, _) => {
                catch_panic(|| scope.runtime.session_states.remove(&id));
            }
            Event::Notification(notification) if let Some(hook) = &self.on_notification => {
                catch_panic(|| hook(&mut scope, notification));
                return Activity::Other("on_notification");
            }
            Event::Answer(request, answer) if let Some(hook) = &self.on_answer => {
                catch_panic(|| hook(&mut scope, (request, answer)));
                return Activity::Other("on_answer");
            }
            Event::Answer(..) => {
                endpoint.log(Level::Warning, "answer dropped: the app has no on_answer", |_, _| {});
            }
            Event::Writable(Target::Session(id)) if let Some(hook) = &self.on_writable => {
                catch_panic(|| hook(&mut scope, id));
                return Activity::Other("on_writable");
            }
            Event::Authenticate(credential) => {
                self.authenticate(endpoint, state, credential);
                return Activity::Other("authenticator");
            }
            _ => {}
        }
        UPKEEP
    }

    fn authenticate(&mut self, endpoint: &mut Endpoint, state: &mut S, credential: Credential) {
        let mailbox = self.runtime.mailbox.clone();
        // Most verdicts are given at once, and need no step of their own. Nor need they wake the
        // host, which will step again before it sleeps.
        let is_next = mailbox.letters.is_empty();
        mailbox.waker.take();
        let applicant = Applicant::new(credential, move |exchange, verdict| {
            mailbox.post(Letter::Verdict(exchange, verdict));
        });
        // A hook's queue outlives the connections, so their limit does not bound it.
        self.runtime.applicants += 1;
        let has_room = self.runtime.applicants <= endpoint.config().limits.calls;
        let (Some(hook), true) = (&self.authenticator, has_room) else { return };
        let mut scope = Scope { state, endpoint, runtime: &mut self.runtime };
        catch_panic(|| hook(&mut scope, applicant));
        if is_next && let Some(letter) = self.runtime.mailbox.letters.pop() {
            self.open_letter(endpoint, state, *letter);
        }
    }

    fn open_letter(&mut self, endpoint: &mut Endpoint, state: &mut S, letter: Letter) -> Activity {
        match letter {
            Letter::Notice(call, notice) => {
                if let Some(pending) = self.runtime.pending.get_mut(&call) {
                    pending.backlog.push_back(notice);
                    self.runtime.flush(endpoint, call);
                }
            }
            Letter::Finish(call, outcome) => self.finish(endpoint, state, &call, outcome),
            Letter::StartTask(call, start) => {
                self.runtime.start_task(endpoint, call, start).unwrap_or_default()
            }
            Letter::Publish(topic, publish) => publish(endpoint, &topic),
            Letter::Verdict(exchange, verdict) => {
                self.runtime.applicants -= 1;
                endpoint.authenticate(exchange, verdict).unwrap_or_default()
            }
            Letter::JobDone(owner) => self.runtime.jobs.finish(owner),
            Letter::CleanedUp(session) => {
                self.runtime.sessions_in_cleanup.remove(&session);
                catch_panic(|| drop(self.runtime.session_states.remove(&session)));
            }
            Letter::RunRemoteCallback => {
                if let Some(callback) = expected!(self.remote_callbacks.pop()) {
                    catch_panic(|| callback(&mut self.scope(endpoint, state)));
                }
                return Activity::Other("Remote::run");
            }
        }
        UPKEEP
    }

    fn fire_due_timer(&mut self, endpoint: &mut Endpoint, state: &mut S) -> Option<Activity> {
        let (serial, timer) = self.runtime.timers.pop_due(endpoint.timers_due_by())?;
        Some(match timer {
            Timer::Call(call, next) => {
                if let Some(pending) = self.runtime.pending.get_mut(&call) {
                    pending.timers.retain(|&(_, other)| other != serial);
                }
                self.continue_call(endpoint, state, call, next)
            }
            Timer::App(callback) => {
                catch_panic(|| callback(&mut self.scope(endpoint, state)));
                Activity::Other("Scope::after")
            }
        })
    }

    fn resume_sending(&mut self, endpoint: &mut Endpoint, state: &mut S, call: CallId) -> Activity {
        let mut activity = UPKEEP;
        if self.runtime.flush(endpoint, call)
            && let Some(pending) = self.runtime.pending.get_mut(&call)
        {
            for next in core::mem::take(&mut pending.on_writable) {
                activity = self.continue_call(endpoint, state, call, next);
            }
        }
        activity
    }

    fn continue_call(
        &mut self,
        endpoint: &mut Endpoint,
        state: &mut S,
        call: CallId,
        next: Continuation<S>,
    ) -> Activity {
        let Some(pending) = self.runtime.pending.get(&call) else { return UPKEEP };
        let call = pending.call.clone();
        let mut context = Context { state, call: &call, endpoint, runtime: &mut self.runtime };
        if catch_panic(|| next(&mut context)).is_none() {
            self.finish(endpoint, state, &call, panicked());
        }
        Activity::Call(call)
    }
}
