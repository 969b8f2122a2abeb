//! What a request, a refusal or a person's command calls for.

use std::sync::mpsc::Receiver;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};
use std::time::{Duration, Instant};

use super::challenge::Challenge;
use super::grant::Cause;
use super::issuer::Issuer;
use super::record::{Grant, Record, Tokens};
use super::scopes::Scopes;
use super::store::Store;
use super::window::{PAUSE_MS, Window};
use super::{Login, as_text, now};
use crate::{AccessToken, TokenNeed, TokenSource};

/// The store is read again after this, so that a logout or a new login elsewhere takes hold.
const REREAD: Duration = Duration::from_secs(30);
/// A server that refuses so young a login would refuse the next one too.
const YOUNG_MS: u64 = 60_000;
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// For so long a server that has shown no OAuth is not searched again, since each search sends the key
/// that it has just refused.
const NO_OAUTH_PAUSE: Duration = Duration::from_secs(60);

/// Whether the process is about to end. Each refresh holds it for reading, until the outcome is saved.
pub(super) static IS_ENDING: RwLock<bool> = RwLock::new(false);

/// Requests go on coming after a failure, and not each may open a window.
#[derive(Default)]
pub(super) struct Restraint {
    pause: Duration,
    last_failure: Option<(Instant, String)>,
    /// When the stored login was made, at that failure.
    login: Option<u64>,
    found_no_oauth_at: Option<Instant>,
}

impl Restraint {
    /// A new `login` wipes the slate.
    fn check(&mut self, login: Option<u64>) -> Result<(), String> {
        if login.is_some() && login != self.login {
            *self = Self::default();
        }
        self.login = login;
        match &self.last_failure {
            Some((at, why)) if at.elapsed() < self.pause => Err(why.clone()),
            _ => Ok(()),
        }
    }

    fn note(&mut self, why: &str) {
        self.pause = (self.pause * 4).clamp(Duration::from_millis(PAUSE_MS), LONGEST_PAUSE);
        self.last_failure = Some((Instant::now(), why.into()));
    }
}

impl TokenSource for Login {
    fn token(&self, need: &TokenNeed) -> Result<Option<AccessToken>, String> {
        let outcome = match (need, &self.machine) {
            (TokenNeed::Request, Some(machine)) => locked(machine).current(self),
            (TokenNeed::Request, None) => self.without_person(None),
            (
                TokenNeed::Refused { status, challenge, token, .. }
                | TokenNeed::Recheck { status, challenge, token, .. },
                machine,
            ) => {
                let may_prompt = matches!(need, TokenNeed::Refused { .. });
                let Some(challenge) = Challenge::of(*status, challenge) else { return Ok(None) };
                match machine {
                    Some(machine) => locked(machine).answer(self, &challenge),
                    None if may_prompt => self.after_refusal(&challenge, token.as_deref()),
                    // A refresh brings no more scope.
                    None if challenge.wants_more_scope => self.without_person(None),
                    None => self.without_person(token.as_deref()),
                }
            }
            _ => Ok(None),
        };
        outcome.map_err(|why| as_text(&why))
    }
}

impl Login {
    fn without_person(&self, refused: Option<&str>) -> Result<Option<AccessToken>, String> {
        // A server that wants no login must not fail for the store. One that does will say so.
        let Ok(store) = self.store() else { return Ok(None) };
        let Ok(record) = store.read() else { return Ok(None) };
        self.stored(&store, &record, refused).or_else(|why| {
            // The server may have another issuer by now, or none. Only its answer can tell.
            let old = record.tokens.as_ref().filter(|it| !it.access_token.is_empty()).ok_or(why)?;
            Ok(Some(AccessToken::new(&old.access_token, Some(REREAD))))
        })
    }

    /// Like [`Self::find_issuer`], for a server that may refuse again and again.
    fn find_issuer_again(
        &self,
        challenge: &Challenge,
        preferred: Option<&str>,
    ) -> Result<Option<Issuer>, String> {
        let last = locked(&self.restraint).found_no_oauth_at;
        if challenge.metadata_url.is_none() && last.is_some_and(|at| at.elapsed() < NO_OAUTH_PAUSE)
        {
            return Ok(None);
        }
        let issuer = self.find_issuer(challenge, preferred)?;
        locked(&self.restraint).found_no_oauth_at = issuer.is_none().then(Instant::now);
        Ok(issuer)
    }

    fn after_refusal(
        &self,
        challenge: &Challenge,
        refused: Option<&str>,
    ) -> Result<Option<AccessToken>, String> {
        let (record, store) = match self.store().and_then(|store| Ok((store.read()?, store))) {
            Ok(both) => both,
            // That is no matter to a server which wants a key of its own.
            Err(why) => return self.find_issuer(challenge, None)?.map_or(Ok(None), |_| Err(why)),
        };
        let is_enough = |tokens: &Tokens| {
            let has_scope = tokens.grant.scopes.covers(&challenge.scopes);
            self.fits(&tokens.grant) && (has_scope || !challenge.wants_more_scope)
        };
        let tokens = record.tokens.as_ref().filter(|tokens| is_enough(tokens));
        let is_refused = |tokens: &Tokens| Some(tokens.access_token.as_str()) == refused;
        if tokens.is_some_and(|tokens| !is_refused(tokens)) {
            if let Some(token) = self.stored(&store, &record, refused)? {
                return Ok(Some(token));
            }
        } else if tokens.is_some() && challenge.wants_more_scope {
            // That was asked for, and not granted.
            return Ok(None);
        }
        let before = record.tokens.as_ref().map(|tokens| &tokens.grant);
        let known = record.tokens.as_ref().map(|tokens| tokens.logged_in_at);
        let issuer = self.find_issuer_again(challenge, before.map(|grant| grant.issuer.as_str()));
        let has_moved = |grant: &Grant| match &issuer {
            Ok(Some(issuer)) => issuer.id != grant.issuer || issuer.resource != grant.resource,
            _ => false,
        };
        if let Some(tokens) = tokens.filter(|it| is_refused(it) && !has_moved(&it.grant)) {
            if let Some(token) = self.stored(&store, &record, refused)? {
                return Ok(Some(token));
            }
            let is_young = now().saturating_sub(tokens.logged_in_at) < YOUNG_MS;
            if is_young && tokens.refresh_token.is_none() && !tokens.has_expired() {
                let why = "it refuses the token that its issuer has just given";
                let mut restraint = locked(&self.restraint);
                if restraint.check(known).is_ok() {
                    restraint.note(why);
                }
                return Err(self.advise(why, ""));
            }
        }
        let Some(issuer) = issuer? else { return Ok(None) };
        let scopes = self.scopes_for(challenge, &issuer, before);
        self.check_issuer(&issuer, &record)?;
        let more = if challenge.wants_more_scope { scopes.to_string() } else { String::new() };
        let Some(show) = &self.prompt else {
            let why = match (tokens, before) {
                (Some(_), _) => "the stored login has ended",
                (None, Some(_)) => "the stored login has too little scope, or another client",
                (None, None) => "no login is stored",
            };
            return Err(self.advise(why, &more));
        };
        // Each of two programs would otherwise replace the other's login, again and again.
        if let Some(tokens) = record.tokens.as_ref().filter(|it| !it.access_token.is_empty())
            && tokens.grant.client.is_given
            && self.given.id.as_ref().is_some_and(|id| *id != tokens.grant.client.id)
        {
            let why = "the stored login is another client's: give each an account, or replace it";
            return Err(self.advise(why, &more));
        }
        locked(&self.restraint).check(known).map_err(|why| self.advise(&why, &more))?;
        let pause_at = match &record.tokens {
            Some(in_use)
                if challenge.wants_more_scope
                    && is_refused(in_use)
                    && in_use.refresh_token.is_some() =>
            {
                in_use.expires_at
            }
            _ => None,
        };
        let window = Window {
            login: self,
            store: &store,
            issuer: &issuer,
            scopes,
            show,
            pasted: None,
            is_wanted: false,
            pause_at,
            accepts: &|tokens| is_enough(tokens) && Some(tokens.logged_in_at) != known,
        };
        let outcome = window.run().map_err(|why| {
            locked(&self.restraint).note(&why);
            self.advise(&why, &more)
        });
        // Other requests need the next token. This one is refused again, and the wait goes on.
        let Some(tokens) = outcome? else { return self.stored(&store, &store.read()?, refused) };
        Ok(Some(tokens.bearer(REREAD)))
    }

    /// The stored token, which is refreshed if it is old or `refused`. `None` if it takes a new login.
    fn stored(
        &self,
        store: &Store,
        record: &Record,
        refused: Option<&str>,
    ) -> Result<Option<AccessToken>, String> {
        let lasts = |it: &Tokens| !it.has_expired() && Some(it.access_token.as_str()) != refused;
        let as_it_is = |tokens: Option<&Tokens>| {
            tokens.filter(|it| self.fits(&it.grant) && lasts(it)).map(|it| it.bearer(REREAD))
        };
        let due = |record: &Record| {
            let tokens = record.tokens.as_ref().filter(|tokens| self.fits(&tokens.grant))?;
            if tokens.fresh_for().is_some() && lasts(tokens) {
                return None;
            }
            Some((tokens.clone(), tokens.refresh_token.clone()?))
        };
        if due(record).is_none() {
            return Ok(as_it_is(record.tokens.as_ref()));
        }
        // Another process may have been first, and a second use of a refresh token ends the login.
        let mut locked = store.lock()?;
        let Some((old, refresh_token)) = due(&locked.record) else {
            return Ok(as_it_is(locked.record.tokens.as_ref()));
        };
        let is_ending = IS_ENDING.read().unwrap_or_else(PoisonError::into_inner);
        if *is_ending {
            return Err("the program is ending".into());
        }
        // If the new one could not be saved, the old one would be used again.
        let outcome = match locked.save() {
            Ok(()) => self.refresh(&old, &refresh_token),
            Err(why) => Err(why.into()),
        };
        let denial = match outcome {
            Ok(new) => {
                let token = locked.record.tokens.insert(new).bearer(REREAD);
                return locked.save().map(|()| Some(token));
            }
            Err(denial) => denial,
        };
        let (server, why) = (self.origin.to_string(), as_text(&denial.why));
        // A wrong secret can be put right, and the login is then as good as before.
        let is_final = match denial.cause {
            Cause::Grant => true,
            Cause::Client => !old.grant.client.is_given,
            Cause::Trouble => false,
        };
        if !is_final {
            let token = as_it_is(Some(&old))
                .ok_or_else(|| format!("the login cannot be renewed: {why}"))?;
            log::warn!(server = &*server, why = &*why; "the login cannot be renewed yet");
            return Ok(Some(token));
        }
        log::warn!(server = &*server, why = &*why; "the login has ended");
        if denial.cause == Cause::Client {
            locked.record.forget_client(&old.grant.client);
        }
        // Its scopes are kept for the next one.
        locked.record.tokens =
            Some(Tokens { access_token: String::new(), refresh_token: None, ..old });
        locked.save().map(|()| None)
    }

    /// Whether a stored login is one that these settings could have made.
    pub(super) fn fits(&self, grant: &Grant) -> bool {
        self.given.id.as_ref().is_none_or(|id| *id == grant.client.id)
            && self.admit_issuer(&grant.issuer).is_ok()
            && grant.scopes.covers(&self.scopes)
    }

    /// What to ask for. Nothing that was asked for `before` is lost.
    pub(super) fn scopes_for(
        &self,
        challenge: &Challenge,
        issuer: &Issuer,
        before: Option<&Grant>,
    ) -> Scopes {
        let needed = if challenge.wants_more_scope {
            &self.scopes.with(&challenge.scopes)
        } else if !self.scopes.is_empty() {
            &self.scopes
        } else if !challenge.scopes.is_empty() {
            &challenge.scopes
        } else {
            &issuer.resource_scopes
        };
        match before {
            Some(grant) if grant.issuer == issuer.id => grant.scopes.with(needed),
            _ => needed.clone(),
        }
    }

    fn advise(&self, why: &str, scope: &str) -> String {
        self.advice
            .as_ref()
            .map_or_else(|| why.into(), |advise| format!("{why}; {}", advise(scope)))
    }

    pub(super) fn log_in_anew(&self, pasted: Option<&Receiver<String>>) -> Result<(), String> {
        if let Some(machine) = &self.machine {
            return locked(machine).answer(self, &self.provoke_challenge()?).map(drop);
        }
        let (store, show) = (self.store()?, self.prompt.as_ref().ok_or("nobody can be asked")?);
        let record = store.read()?;
        let before = record.tokens.as_ref().map(|tokens| &tokens.grant);
        let challenge = self.provoke_challenge()?;
        let issuer = self.find_issuer(&challenge, before.map(|grant| grant.issuer.as_str()))?;
        let issuer = issuer.ok_or("it offers no login: it has no OAuth metadata")?;
        self.check_issuer(&issuer, &record)?;
        let known = record.tokens.as_ref().map(|tokens| tokens.logged_in_at);
        // A person who names scopes may want fewer than before.
        let kept = if self.scopes.is_empty() { before } else { None };
        let window = Window {
            login: self,
            store: &store,
            issuer: &issuer,
            scopes: self.scopes_for(&challenge, &issuer, kept),
            show,
            pasted,
            is_wanted: true,
            pause_at: None,
            accepts: &|tokens| self.fits(&tokens.grant) && Some(tokens.logged_in_at) != known,
        };
        window.run().map(drop)
    }

    pub(super) fn forget(&self) -> Result<bool, String> {
        let store = self.store()?;
        if !store.exists() {
            return Ok(false);
        }
        let Some(tokens) = store.lock()?.remove()?.tokens else { return Ok(false) };
        if let Err(why) = self.revoke(&tokens) {
            let (issuer, why) = (&tokens.grant.issuer, as_text(&why));
            log::warn!(issuer = &**issuer, why = &*why; "the issuer has not revoked the tokens");
        }
        Ok(true)
    }
}

fn locked<T>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
