//! Waits for a person to log in. Of all the processes that need that, one opens a browser and
//! listens. If it dies, the next one listens in its place.

use std::fs::File;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use mcploop_core::{RemoteServer, SingleRequest};

use super::callback::Callback;
use super::issuer::Issuer;
use super::page::Prepared;
use super::prompt::{LoginPrompt, Show};
use super::record::{Failure, Pending, Record, Registration, Tokens};
use super::scopes::Scopes;
use super::store::{POLL, Store};
use super::{Login, as_text, now};

/// For so long after a failure no process opens a window, unless a person says so.
pub(super) const PAUSE_MS: u64 = 30_000;
/// A window that no process has listened for is taken to be closed at this age.
const ABANDONED_MS: u64 = 120_000;

const TIMED_OUT: &str = "nobody logged in in time";
const NOT_OURS: &str = "that is not the address at which this login ends";

pub(super) struct Window<'a> {
    pub(super) login: &'a Login,
    pub(super) store: &'a Store,
    pub(super) issuer: &'a Issuer,
    pub(super) scopes: Scopes,
    pub(super) show: &'a Show,
    pub(super) pasted: Option<&'a Receiver<String>>,
    /// A person has asked for this login, and not a server.
    pub(super) is_wanted: bool,
    /// When to stop waiting for a moment, and leave the window open.
    pub(super) pause_at: Option<u64>,
    /// Whether tokens that another process has stored will do.
    pub(super) accepts: &'a dyn Fn(&Tokens) -> bool,
}

/// The right to ask a person.
struct Turn {
    _lock: File,
    /// Another process had it until now.
    has_waited: bool,
    /// The page that has been shown meanwhile.
    shown: Option<String>,
}

impl Window<'_> {
    /// `None` at the pause.
    pub(super) fn run(&self) -> Result<Option<Tokens>, String> {
        let started_at = now();
        let Some(turn) = self.wait_for_turn()? else { return Ok(None) };
        let mut record = self.store.read()?;
        if let Some(tokens) = record.tokens.take_if(|tokens| (self.accepts)(tokens)) {
            return Ok(Some(tokens));
        }
        let since = if self.is_wanted { started_at } else { started_at.saturating_sub(PAUSE_MS) };
        if let Some(failure) = record.failure.take_if(|it| (since..=now()).contains(&it.at)) {
            return Err(failure.why);
        }
        if let Some(pending) = record.pending.take() {
            // An issuer that has forgotten a client says so only to the person, who then gives up.
            let is_doubtful = pending.has_old_client && self.is_abandoned(&pending, &turn);
            if is_doubtful || pending.expires_at <= now() {
                record.forget_client(&pending.grant.client);
            } else if let Some(outcome) = self.take_over(pending, &turn) {
                return outcome;
            }
        }
        let Prepared { pending, callback, registration } =
            self.login.prepare(self.issuer, &self.scopes, &record)?;
        self.store.change(&mut |record| {
            record.registration = registration.clone().or(record.registration.take());
            (record.pending, record.failure) = (Some(pending.clone()), None);
        })?;
        (self.show)(&LoginPrompt::new(&pending.page, true));
        self.listen(&pending, callback)
    }

    fn must_pause(&self) -> bool {
        self.pause_at.is_some_and(|at| at <= now())
    }

    fn wait_for_turn(&self) -> Result<Option<Turn>, String> {
        let (start, mut has_waited, mut shown) = (Instant::now(), false, None);
        loop {
            if let Some(lock) = self.store.try_lock_window()? {
                return Ok(Some(Turn { _lock: lock, has_waited, shown }));
            }
            if self.must_pause() {
                return Ok(None);
            }
            if start.elapsed() >= self.login.timeout {
                return Err(TIMED_OUT.into());
            }
            has_waited = true;
            if let Some(pending) = self.store.read()?.pending {
                if shown.as_ref() != Some(&pending.page) {
                    (self.show)(&LoginPrompt::new(&pending.page, self.is_wanted));
                }
                self.pass_on_pasted(&pending);
                shown = Some(pending.page);
            }
            std::thread::sleep(POLL);
        }
    }

    /// To the process that listens, as the browser would have.
    fn pass_on_pasted(&self, pending: &Pending) {
        if let Some((query, _)) = self.pasted_answer(pending)
            && let Ok(listener) = RemoteServer::new(&format!("{}?{query}", pending.redirect_uri))
        {
            // How it went is in the store.
            let _ = self.login.web.send(&listener, &SingleRequest::get);
        }
    }

    /// Goes on with the login of a process that has died. `None` if that cannot be done.
    fn take_over(
        &self,
        mut pending: Pending,
        turn: &Turn,
    ) -> Option<Result<Option<Tokens>, String>> {
        let (grant, redirect) = (&pending.grant, self.login.redirect.as_ref());
        let is_alike = grant.issuer == self.issuer.id
            && grant.scopes.covers(&self.scopes)
            && self.login.fits(grant)
            && redirect.is_none_or(|redirect| redirect.uri == pending.redirect_uri);
        if !is_alike {
            return None;
        }
        if let Some(code) = &pending.code {
            let tokens = self.redeem(&pending, code).ok()?;
            return Some(self.conclude(&pending, Ok(tokens)).map(Some));
        }
        let callback = listen_again(&pending.redirect_uri)?;
        let opens = self.is_abandoned(&pending, turn);
        if opens {
            pending.opened_at = now();
            pending.expires_at = now().saturating_add(super::millis(self.login.timeout));
            self.store.change(&mut |record| record.pending = Some(pending.clone())).ok()?;
        }
        if turn.shown.as_ref() != Some(&pending.page) {
            (self.show)(&LoginPrompt::new(&pending.page, opens));
        }
        Some(self.listen(&pending, callback))
    }

    /// Whether its window has probably been closed.
    fn is_abandoned(&self, pending: &Pending, turn: &Turn) -> bool {
        let is_old = now().saturating_sub(pending.opened_at) > ABANDONED_MS;
        !turn.has_waited && (self.is_wanted || is_old)
    }

    fn listen(&self, pending: &Pending, mut callback: Callback) -> Result<Option<Tokens>, String> {
        let start = Instant::now();
        while now() < pending.expires_at && start.elapsed() < self.login.timeout {
            if let Some((_, answer)) = self.pasted_answer(pending) {
                return self.finish(pending, answer).map(Some);
            }
            let Some(visit) = callback.poll() else {
                if self.must_pause() {
                    // So that it does not pass for abandoned.
                    let watched = Pending { opened_at: now(), ..pending.clone() };
                    self.store.change(&mut |record| record.pending = Some(watched.clone()))?;
                    return Ok(None);
                }
                std::thread::sleep(POLL);
                continue;
            };
            let Some(answer) = pending.read_answer(&visit.query) else {
                visit.answer("400 Bad Request", "This is not the login that mcploop waits for.");
                continue;
            };
            let outcome = self.finish(pending, answer);
            match &outcome {
                Ok(_) => visit.answer("200 OK", "mcploop is logged in. You can close this window."),
                Err(why) => {
                    let text = format!("mcploop is not logged in: {}", as_text(why));
                    visit.answer("400 Bad Request", &text);
                }
            }
            return outcome.map(Some);
        }
        self.conclude(pending, Err(TIMED_OUT.into())).map(Some)
    }

    /// The query of a pasted address, and what it says.
    fn pasted_answer(&self, pending: &Pending) -> Option<(String, Result<String, String>)> {
        let line = self.pasted?.try_recv().ok()?;
        let address = line.trim().trim_matches(['"', '\'', '<', '>']);
        let query = address.split_once('?').map_or(address, |(_, query)| query);
        let query = query.split('#').next().unwrap_or(query);
        // The page's own address has the state too, and is easily pasted by mistake.
        let is_the_page = query.contains("code_challenge=");
        let answer = if is_the_page { None } else { pending.read_answer(query) };
        if answer.is_none() && !address.is_empty() {
            log::warn!("{NOT_OURS}; it begins with {}?", pending.redirect_uri);
        }
        Some((query.into(), answer?))
    }

    fn finish(&self, pending: &Pending, answer: Result<String, String>) -> Result<Tokens, String> {
        let outcome = answer.and_then(|code| {
            // The person is done, also if this process now dies.
            let answered = Pending { code: Some(code.clone()), ..pending.clone() };
            self.store.change(&mut |record| record.pending = Some(answered.clone()))?;
            self.redeem(pending, &code)
        });
        self.conclude(pending, outcome)
    }

    fn redeem(&self, pending: &Pending, code: &str) -> Result<Tokens, String> {
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", &pending.verifier),
            ("redirect_uri", &pending.redirect_uri),
        ];
        self.login.request_tokens(&pending.grant, &fields).map_err(|denial| denial.why)
    }

    /// Tells the processes that wait.
    fn conclude(
        &self,
        pending: &Pending,
        outcome: Result<Tokens, String>,
    ) -> Result<Tokens, String> {
        self.store.change(&mut |record: &mut Record| {
            record.pending = None;
            match &outcome {
                Ok(tokens) => {
                    record.tokens = Some(tokens.clone());
                    // Now it is known to work, and a later login may be given none.
                    if pending.grant.client.is_given {
                        record.registration = Some(Registration {
                            issuer: pending.grant.issuer.clone(),
                            client: pending.grant.client.clone(),
                            redirect_uri: pending.redirect_uri.clone(),
                            scopes: Scopes::default(),
                            expires_at: None,
                        });
                    }
                }
                Err(why) => {
                    record.failure = Some(Failure { at: now(), why: as_text(why) });
                    // It may be why, and nobody would tell us.
                    if pending.has_old_client {
                        record.forget_client(&pending.grant.client);
                    }
                }
            }
        })?;
        outcome
    }
}

/// A dying process may let go of its lock before its port.
fn listen_again(uri: &str) -> Option<Callback> {
    for _ in 0..25 {
        if let Some(callback) = Callback::at(uri) {
            return Some(callback);
        }
        std::thread::sleep(POLL);
    }
    None
}
