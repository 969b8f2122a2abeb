//! A token's way to its verdict: through the cache on the caller's thread, or else a worker.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use log::Level;
use mcploop_core::{Applicant, Time, Verdict};
use serde_json::Value;

use super::IssuerConfig;
use super::cache::Cache;
use super::claims::{self, Vouched};
use super::introspect::{self, introspect};
use super::jwt::{self, Jwt, Signature};
use super::lane::Lane;
use super::published::{Latest, Published};
use crate::clock::{Clock, wall_time};
use crate::oauth::web::Web;
use crate::pool::Pool;
use crate::throttle::Throttle;

const MOST_KNOWN_BYTES: usize = 32 << 20;
const MOST_INACTIVE_BYTES: usize = 1 << 20;
/// How long the issuer's word on an opaque token holds, and so how late a revocation may be.
const ANSWER_LIFETIME: Duration = Duration::from_secs(60);
/// A job that has queued for longer gets 503, so that a backlog is soon gone.
const MOST_QUEUE_TIME: Duration = Duration::from_secs(10);

pub(super) struct Checker {
    config: IssuerConfig,
    web: Web,
    clock: Clock,
    pool: Pool,
    state: Mutex<State>,
}

/// Nothing slow is done while this is locked, and no verdict is given.
struct State {
    known: Cache<Known>,
    /// Apart, so that a flood of them pushes out no good one. With when each was refused.
    inactive: Cache<Time>,
    latest: Latest<Job>,
    lanes: [Lane<Job>; 3],
    refusals: Throttle,
    troubles: Throttle,
}

#[derive(Clone)]
struct Known {
    vouched: Arc<Vouched>,
    basis: Basis,
}

#[derive(Clone, Copy)]
enum Basis {
    /// With [`Latest::withdrawals`] as it was.
    Signature(u64),
    /// With when the issuer gave it.
    Answer(Time),
}

/// Each has a lane of its own, so that a flood of one does not hold up the others.
#[derive(Clone, Copy)]
enum Work {
    Verify,
    Ask,
    /// About a token that was good a minute ago.
    AskAgain,
}

/// Dropping it gives 503.
struct Job {
    applicant: Applicant,
    work: Work,
    /// A fetch began after it came, so a key that is unknown now is not the issuer's.
    has_seen_fetch: bool,
    queued_at: Time,
}

impl Checker {
    /// No lane holds more than `most_jobs`.
    pub(super) fn start(config: IssuerConfig, web: Web, most_jobs: usize) -> Arc<Self> {
        let state = State {
            known: Cache::new(MOST_KNOWN_BYTES),
            inactive: Cache::new(MOST_INACTIVE_BYTES),
            latest: Latest::new(most_jobs),
            // A flood of signatures gets one core. Questions mostly wait.
            lanes: [1, 4, 4].map(|workers| Lane::new(most_jobs, workers)),
            refusals: Throttle::default(),
            troubles: Throttle::default(),
        };
        let (clock, pool) = (Clock::new(), Pool::default());
        let checker = Arc::new(Self { config, web, clock, pool, state: Mutex::new(state) });
        // So that a wrong URL is in the log before the first client comes.
        let pause = checker.lock().latest.want(checker.clock.now());
        checker.start_fetch(pause);
        checker
    }

    pub(super) fn check(self: &Arc<Self>, applicant: Applicant) {
        if let Some((applicant, work)) = self.decide_if_known(applicant) {
            self.queue(Job { applicant, work, has_seen_fetch: false, queued_at: Time::ZERO });
        }
    }

    /// Else it returns the applicant, and what its token needs.
    fn decide_if_known(self: &Arc<Self>, applicant: Applicant) -> Option<(Applicant, Work)> {
        let Some(token) = applicant.credential().token().filter(|it| !it.is_empty()) else {
            applicant.decide(Verdict::Deny);
            return None;
        };
        let (now, mut state) = (self.clock.now(), self.lock());
        let known = state.known.get(token).cloned();
        let holds = known.as_ref().is_some_and(|it| state.holds(it.basis, now));
        let is_inactive =
            !holds && state.inactive.get(token).is_some_and(|&at| now < at + ANSWER_LIFETIME);
        let pause = state.latest.want_if_old(now);
        drop(state);
        self.start_fetch(pause);
        match known {
            Some(known) if holds => self.decide(applicant, &known.vouched),
            _ if is_inactive => applicant.decide(Verdict::Deny),
            _ if jwt::is_jwt(token) => return Some((applicant, Work::Verify)),
            Some(_) => return Some((applicant, Work::AskAgain)),
            None if self.config.introspection_client.is_some() => {
                return Some((applicant, Work::Ask));
            }
            None => self.refuse(applicant, "it is no JWT, and introspection is not set up"),
        }
        None
    }

    fn queue(self: &Arc<Self>, job: Job) {
        let (lane, job) = (job.work as usize, Job { queued_at: self.clock.now(), ..job });
        let pushed = self.lock().lanes[lane].push(job);
        match pushed {
            Ok(false) => {}
            Ok(true) => {
                let checker = self.clone();
                if let Err(error) = self.pool.run_task(move || checker.work_on(lane)) {
                    self.note_trouble(&format!("cannot start a thread: {error}"));
                    while self.next_job(lane).is_some() {}
                }
            }
            Err(_) => self.note_trouble("too many wait to be checked"),
        }
    }

    fn next_job(&self, lane: usize) -> Option<Job> {
        self.lock().lanes[lane].next()
    }

    fn work_on(self: &Arc<Self>, lane: usize) {
        while let Some(job) = self.next_job(lane) {
            // An earlier job may have had the same token.
            let Some((applicant, _)) = self.decide_if_known(job.applicant) else { continue };
            let job = Job { applicant, ..job };
            // The lane must not lose its worker.
            let _ = catch_unwind(AssertUnwindSafe(|| match job.work {
                _ if self.clock.now() > job.queued_at + MOST_QUEUE_TIME => {
                    self.note_trouble("it has waited too long to be checked");
                }
                Work::Verify => self.verify(job),
                Work::Ask | Work::AskAgain => self.ask(job),
            }));
        }
    }

    fn verify(self: &Arc<Self>, job: Job) {
        let parsed = Jwt::parse(job.applicant.credential().token().unwrap_or_default());
        // Another issuer's token is no reason to fetch keys.
        let jwt = match parsed
            .and_then(|it| claims::check_issuer(&self.config, &it.claims).map(|()| it))
        {
            Ok(jwt) => jwt,
            Err(why) => return self.refuse(job.applicant, &why),
        };
        let state = self.lock();
        let (published, withdrawals) = (state.latest.published.clone(), state.latest.withdrawals);
        drop(state);
        match published.map_or(Signature::KeyUnknown, |it| jwt.verify(&it.keys)) {
            Signature::Good => {
                let claims = jwt.claims;
                self.admit(job.applicant, &claims, Basis::Signature(withdrawals));
            }
            Signature::Bad => {
                // Some issuers give a new key the old one's name.
                let pause = self.lock().latest.want(self.clock.now());
                self.start_fetch(pause);
                self.refuse(job.applicant, "its signature is wrong");
            }
            Signature::KeyUnknown if job.has_seen_fetch => {
                self.refuse(job.applicant, "it is signed by none of the issuer's keys");
            }
            Signature::KeyUnknown => self.await_fetch(job),
        }
    }

    fn ask(self: &Arc<Self>, job: Job) {
        let published = self.lock().latest.published.clone();
        let Some(published) = published else { return self.await_fetch(job) };
        let (token, now) =
            (job.applicant.credential().token().unwrap_or_default(), self.clock.now());
        match introspect(&self.web, &self.config, &published.metadata, token, wall_time()) {
            Ok(Some(claims)) => self.admit(job.applicant, &claims, Basis::Answer(now)),
            Ok(None) => {
                let why = "the issuer says that it is no active access token";
                self.refuse_answered(job.applicant, now, why);
            }
            Err(why) => self.note_trouble(&why),
        }
    }

    /// Decides by claims that the issuer has vouched for, and remembers them.
    fn admit(&self, applicant: Applicant, claims: &Value, basis: Basis) {
        let wall = wall_time();
        let vouched = match Vouched::read(&self.config, claims, wall) {
            Ok(vouched) => Arc::new(vouched),
            Err(why) => {
                return match basis {
                    Basis::Signature(_) => self.refuse(applicant, &why),
                    Basis::Answer(at) => self.refuse_answered(applicant, at, &why),
                };
            }
        };
        let token = applicant.credential().token().unwrap_or_default();
        let (known, bytes) = (Known { vouched: vouched.clone(), basis }, vouched.bytes());
        self.lock().known.insert(token, known, bytes, |it| it.vouched.has_expired(wall));
        self.decide(applicant, &vouched);
    }

    fn decide(&self, applicant: Applicant, vouched: &Vouched) {
        let Some(resource) = applicant.credential().resource() else {
            return self
                .note_trouble("the endpoint lacks the `Config` that `Issuer::new` was given");
        };
        match vouched.verdict(&self.config, resource, wall_time) {
            Ok(verdict) => applicant.decide(verdict),
            Err(why) => self.refuse(applicant, &why),
        }
    }

    fn await_fetch(self: &Arc<Self>, job: Job) {
        let waited = self.lock().latest.wait(self.clock.now(), job);
        match waited {
            Ok(pause) => self.start_fetch(pause),
            Err(_) => self.note_trouble("the issuer's keys cannot be fetched now"),
        }
    }

    /// `pause` is what [`Latest`] has said.
    fn start_fetch(self: &Arc<Self>, pause: Option<Duration>) {
        let Some(pause) = pause else { return };
        let checker = self.clone();
        let started = self.pool.run_task(move || {
            thread::sleep(pause);
            let earlier = checker.lock().latest.begin();
            checker.end_fetch(Published::fetch(&checker.web, &checker.config.url), earlier);
        });
        if let Err(error) = started {
            self.end_fetch(Err(format!("cannot start a thread: {error}")), Vec::new());
        }
    }

    fn end_fetch(self: &Arc<Self>, outcome: Result<Published, String>, earlier: Vec<Job>) {
        let (issuer, mut state) = (self.config.url.as_str(), self.lock());
        let is_first = state.latest.published.is_none();
        match (&outcome, state.latest.has_failed) {
            (Ok(new), had_failed) if is_first || had_failed => {
                log::info!(issuer, keys = new.keys.len(); "issuer found");
                let doubt = match self.config.introspection_client {
                    Some(_) => introspect::endpoint(&self.config, &new.metadata).err(),
                    None => new
                        .keys
                        .is_empty()
                        .then_some("it has no keys, and introspection is not set up"),
                };
                if let Some(cause) = doubt {
                    log::error!(issuer, cause; "the issuer's tokens cannot be checked");
                }
            }
            (Err(why), false) => log::error!(issuer, error = why.as_str(); "issuer unavailable"),
            _ => {}
        }
        let has_succeeded = outcome.is_ok();
        let later = state.latest.end(self.clock.now(), outcome.ok());
        drop(state);
        if has_succeeded {
            for job in earlier {
                self.queue(Job { has_seen_fetch: true, ..job });
            }
            for job in later {
                self.queue(job);
            }
        }
    }

    fn refuse(&self, applicant: Applicant, why: &str) {
        self.lock().refusals.log(self.clock.now(), Level::Info, "token refused", why);
        applicant.decide(Verdict::Deny);
    }

    /// Also spares the issuer the same question for a while.
    fn refuse_answered(&self, applicant: Applicant, now: Time, why: &str) {
        let token = applicant.credential().token().unwrap_or_default();
        self.lock().inactive.insert(token, now, 0, |&at| now >= at + ANSWER_LIFETIME);
        self.refuse(applicant, why);
    }

    /// For a job that is dropped.
    fn note_trouble(&self, why: &str) {
        self.lock().troubles.log(self.clock.now(), Level::Warn, "token not checked", why);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn holds(&self, basis: Basis, now: Time) -> bool {
        match basis {
            Basis::Signature(withdrawals) => withdrawals == self.latest.withdrawals,
            Basis::Answer(at) => now < at + ANSWER_LIFETIME,
        }
    }
}
