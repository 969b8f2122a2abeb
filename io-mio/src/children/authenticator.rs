//! The host's verdicts on the requests to a [`Supervisor`](super::Supervisor).

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use mcploop_core::{Applicant, Authentication, Credential, Endpoint, ExchangeId, Verdict};

struct Hook(Box<dyn Fn(Applicant) + Send + Sync>);

impl fmt::Debug for Hook {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Hook")
    }
}

#[derive(Debug)]
pub(super) struct Authenticator {
    hook: Option<Hook>,
    /// The loop's, once there is one.
    waker: Waker,
    inbox: Arc<Mutex<Inbox>>,
    /// How many applicants the hook has, whether or not their clients still wait.
    undecided: usize,
}

#[derive(Debug, Default)]
struct Inbox {
    verdicts: Vec<(ExchangeId, Verdict)>,
    /// The loop will look here when the hook returns, so waking it would only cost an empty turn.
    is_hook_running: bool,
}

impl Authenticator {
    pub(super) fn new() -> Self {
        Self { hook: None, waker: Waker::noop().clone(), inbox: Arc::default(), undecided: 0 }
    }

    pub(super) fn set_hook(&mut self, hook: impl Fn(Applicant) + Send + Sync + 'static) {
        self.hook = Some(Hook(Box::new(hook)));
    }

    pub(super) fn has_hook(&self) -> bool {
        self.hook.is_some()
    }

    /// With a hook, every request waits for a verdict from now on.
    pub(super) fn start(&mut self, endpoint: &mut Endpoint, waker: Waker) {
        self.waker = waker;
        if self.has_hook() {
            endpoint.set_authentication(Authentication::Host);
        }
    }

    pub(super) fn ask(&mut self, endpoint: &mut Endpoint, credential: Credential) {
        if self.hook.is_none() {
            log::error!("Authentication::Host needs a Supervisor::authenticator to decide");
        }
        // A hook's queue outlives the connections, so their limit does not bound it.
        let has_room = self.undecided < endpoint.config().limits.calls;
        let (Some(Hook(hook)), true) = (&self.hook, has_room) else {
            let _ = endpoint.authenticate(credential.exchange(), Verdict::Unavailable);
            return;
        };
        self.undecided += 1;
        let (inbox, waker) = (self.inbox.clone(), self.waker.clone());
        let applicant = Applicant::new(credential, move |exchange, verdict| {
            let mut inbox = lock(&inbox);
            inbox.verdicts.push((exchange, verdict));
            if !inbox.is_hook_running {
                drop(inbox);
                waker.wake();
            }
        });
        lock(&self.inbox).is_hook_running = true;
        // A panic drops the applicant, which answers its client.
        let _ = catch_unwind(AssertUnwindSafe(|| hook(applicant)));
        self.deliver(endpoint);
    }

    /// Passes on the verdicts that have been given. False if there were none.
    pub(super) fn deliver(&mut self, endpoint: &mut Endpoint) -> bool {
        if self.undecided == 0 {
            return false;
        }
        // This clears `is_hook_running` under the same lock, so a later verdict wakes the loop.
        let Inbox { verdicts, .. } = std::mem::take(&mut *lock(&self.inbox));
        let count = verdicts.len();
        self.undecided -= count;
        for (exchange, verdict) in verdicts {
            // The client may have left.
            let _ = endpoint.authenticate(exchange, verdict);
        }
        count > 0
    }
}

fn lock(inbox: &Mutex<Inbox>) -> MutexGuard<'_, Inbox> {
    inbox.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use mcploop_core::{Config, Event, RequestHead, Time};

    use super::*;

    struct Loop(mpsc::Sender<()>);

    impl std::task::Wake for Loop {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
        }
    }

    #[test]
    fn only_a_verdict_that_comes_after_the_hook_wakes_the_loop() {
        let mut endpoint = Endpoint::new(Config::default(), [0; 32]);
        endpoint.set_authentication(Authentication::Host);
        let ((woken, wakes), (hold, held)) = (mpsc::channel(), mpsc::channel());
        let mut authenticator = Authenticator::new();
        authenticator.waker = Arc::new(Loop(woken)).into();
        authenticator.hook = Some(Hook(Box::new(move |it| match it.credential().token() {
            Some(_) => hold.send(it).unwrap(),
            None => it.decide(Verdict::Deny),
        })));
        for credential in ["Bearer later", "none"] {
            let mut head = RequestHead::new("GET", "/metrics");
            head.push_header("Host", b"localhost");
            head.push_header("Authorization", credential.as_bytes());
            let exchange = endpoint.open(Time::ZERO, head);
            let Some(Event::Authenticate(asked)) = endpoint.poll_event() else { panic!() };
            authenticator.ask(&mut endpoint, asked);
            assert_eq!(endpoint.poll_part(exchange).unwrap().is_some(), credential == "none");
        }
        assert_eq!(wakes.try_iter().count(), 0);
        held.try_recv().unwrap().decide(Verdict::Deny);
        assert_eq!(wakes.try_iter().count(), 1);
    }
}
