//! The host's verdicts on the requests to a [`Supervisor`](super::Supervisor).

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Waker;

use mcploop_core::{Applicant, Credential, Endpoint, ExchangeId, Verdict};

pub(super) struct Hook(pub(super) Box<dyn Fn(Applicant) + Send + Sync>);

impl fmt::Debug for Hook {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Hook")
    }
}

#[derive(Debug)]
pub(super) struct Authenticator {
    pub(super) hook: Option<Hook>,
    /// The loop's, once there is one.
    pub(super) waker: Waker,
    verdicts: Arc<Mutex<Vec<(ExchangeId, Verdict)>>>,
    /// How many applicants the hook has, whether or not their clients still wait.
    undecided: usize,
}

impl Authenticator {
    pub(super) fn new() -> Self {
        Self { hook: None, waker: Waker::noop().clone(), verdicts: Arc::default(), undecided: 0 }
    }

    pub(super) fn ask(&mut self, endpoint: &mut Endpoint, credential: Credential) {
        if self.hook.is_none() {
            log::error!("Authentication::Host needs a Supervisor::authenticator to decide");
        }
        // A hook's queue outlives the connections, so their limit does not bound it.
        let has_room = self.undecided < endpoint.config().limits.calls;
        let (Some(Hook(hook)), true) = (&self.hook, has_room) else {
            return endpoint
                .authenticate(credential.exchange(), Verdict::Unavailable)
                .unwrap_or(());
        };
        self.undecided += 1;
        let (verdicts, waker) = (self.verdicts.clone(), self.waker.clone());
        let applicant = Applicant::new(credential, move |exchange, verdict| {
            verdicts.lock().unwrap_or_else(PoisonError::into_inner).push((exchange, verdict));
            waker.wake();
        });
        // A panic drops the applicant, which answers its client.
        let _ = catch_unwind(AssertUnwindSafe(|| hook(applicant)));
    }

    /// Passes on the verdicts that have been given. False if there were none.
    pub(super) fn deliver(&mut self, endpoint: &mut Endpoint) -> bool {
        if self.undecided == 0 {
            return false;
        }
        let verdicts =
            std::mem::take(&mut *self.verdicts.lock().unwrap_or_else(PoisonError::into_inner));
        let count = verdicts.len();
        self.undecided -= count;
        for (exchange, verdict) in verdicts {
            // The client may have left.
            let _ = endpoint.authenticate(exchange, verdict);
        }
        count > 0
    }
}
