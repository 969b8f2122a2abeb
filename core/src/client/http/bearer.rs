//! The token that all links to one server share, and when the host is asked for another.
//!
//! An ask about a refusal may put a window in front of a person. So there is one ask at a time, and
//! those have to be paid for: by a client's request, or by a stream that has ended. Any other
//! refusal leads to a recheck, which bothers nobody and is limited by time.

use core::time::Duration;

use super::token::{AccessToken, TokenNeed};
use crate::util::{Time, prelude::*};

/// For one request of a client, with the probe and the handshake that it waits for.
pub(super) const MOST_ASKS: u8 = 3;
/// Otherwise those who have waited for a token could find it stale, again and again.
const SHORTEST_FRESHNESS: Duration = Duration::from_secs(1);
/// From an error or an answer about a refusal to the next recheck.
const RECHECK_PAUSE: Duration = Duration::from_secs(60);

pub(crate) struct Bearer {
    secret: Option<String>,
    /// Counts the changes of `secret`.
    edition: u64,
    fresh_until: Time,
    /// The ask that is in flight, and whether the host is yet to hear of it.
    asking: Option<TokenNeed>,
    is_untold: bool,
    answers: u64,
    last: Option<(TokenNeed, Answer)>,
    /// The last error, until a later answer has settled it.
    error: Option<String>,
    recheck_at: Time,
    /// The asks that are left until a client's next request.
    allowance: u8,
    /// A server ends a stream when its token expires, so that pays for the next 401.
    may_have_expired: bool,
}
brief_debug!(Bearer, asking);

enum Answer {
    Token,
    Nothing,
    Error,
}

/// A response with 401 or 403.
pub(super) struct Denial {
    pub(super) status: u16,
    pub(super) challenge: String,
}
brief_debug!(Denial, status);

/// What becomes of a request that is held.
pub(super) enum Verdict {
    Send,
    /// It waits for an ask about its denial, which counts against it.
    Ask,
    /// It waits for any other.
    Wait,
    KeepDenial,
    Fail(String),
}

impl Bearer {
    pub(crate) fn new() -> Self {
        Self {
            secret: None,
            edition: 0,
            fresh_until: Time::ZERO,
            asking: None,
            is_untold: false,
            answers: 0,
            last: None,
            error: None,
            recheck_at: Time::ZERO,
            allowance: MOST_ASKS,
            may_have_expired: false,
        }
    }

    pub(crate) fn secret(&self) -> Option<&str> {
        self.secret.as_deref()
    }

    pub(super) fn edition(&self) -> u64 {
        self.edition
    }

    pub(super) fn answers(&self) -> u64 {
        self.answers
    }

    /// A client wants something of the server.
    pub(crate) fn allow_asks(&mut self) {
        self.allowance = MOST_ASKS;
    }

    /// Those who wanted something have been turned away.
    pub(crate) fn stop_asking(&mut self) {
        (self.allowance, self.may_have_expired) = (0, false);
    }

    pub(crate) fn expire(&mut self) {
        self.fresh_until = Time::ZERO;
        self.allow_asks();
    }

    pub(super) fn note_stream_end(&mut self) {
        self.may_have_expired = true;
    }

    /// What the host is to be asked, once.
    pub(crate) fn poll_ask(&mut self) -> Option<TokenNeed> {
        if core::mem::take(&mut self.is_untold) { self.asking.clone() } else { None }
    }

    pub(crate) fn take_answer(&mut self, now: Time, answer: Result<Option<AccessToken>, String>) {
        let Some(need) = expected!(self.asking.take()) else { return };
        let (edition, is_paid_for) = (self.edition, matches!(need, TokenNeed::Refused { .. }));
        let answer = match answer {
            Ok(Some(token)) => {
                let fresh_for = token.fresh_for().map(|it| it.max(SHORTEST_FRESHNESS));
                self.replace(Some(token.secret()), fresh_for.map_or(Time::NEVER, |it| now + it));
                Answer::Token
            }
            Ok(None) => {
                if need == TokenNeed::Request {
                    self.replace(None, Time::NEVER);
                }
                Answer::Nothing
            }
            Err(why) => {
                // A person may have said no.
                if is_paid_for {
                    self.stop_asking();
                }
                self.error = Some(why);
                Answer::Error
            }
        };
        let is_settled = match answer {
            Answer::Token => is_paid_for || edition != self.edition,
            Answer::Nothing => is_paid_for,
            Answer::Error => false,
        };
        self.error.take_if(|_| is_settled);
        // A host whose tokens are fresh only briefly is asked before each probe, and would
        // otherwise never hear that they are refused.
        if need != TokenNeed::Request || matches!(answer, Answer::Error) {
            self.recheck_at = now + RECHECK_PAUSE;
        }
        self.answers += 1;
        self.last = Some((need, answer));
    }

    fn replace(&mut self, secret: Option<&str>, fresh_until: Time) {
        self.edition += u64::from(self.secret() != secret);
        (self.secret, self.fresh_until) = (secret.map(Into::into), fresh_until);
    }

    /// Whether a request that is about to be sent has to wait for an ask, which this may begin.
    pub(super) fn must_wait(&mut self, now: Time) -> bool {
        match &self.asking {
            Some(TokenNeed::Request) => true,
            // After a 403 the token is still good for other requests, and having none may be too.
            Some(
                TokenNeed::Refused { status, token, .. } | TokenNeed::Recheck { status, token, .. },
            ) => *status == 401 && token.is_some(),
            None if now < self.fresh_until => false,
            None if self.allowance == 0 && matches!(self.last, Some((_, Answer::Error))) => false,
            None => {
                self.ask(TokenNeed::Request);
                true
            }
        }
    }

    /// Decides on a request that was denied with this `edition` of the token.
    pub(super) fn judge(
        &mut self,
        now: Time,
        denial: &Denial,
        edition: u64,
        may_ask: bool,
    ) -> Verdict {
        if edition != self.edition {
            return Verdict::Send;
        }
        match self.asking {
            // A person may be at that one for minutes, and this names nothing that they could give.
            Some(TokenNeed::Refused { status: 403, .. })
                if denial.status == 403 && denial.challenge.is_empty() =>
            {
                return Verdict::KeepDenial;
            }
            Some(_) => return Verdict::Wait,
            None => {}
        }
        let has_expired = denial.status == 401 && self.may_have_expired;
        if !may_ask || (self.allowance == 0 && !has_expired) {
            return self.recheck(now, denial);
        }
        self.may_have_expired &= !has_expired;
        let Denial { status, challenge } = denial;
        let (challenge, token) = (challenge.clone(), self.secret.clone());
        self.ask(TokenNeed::Refused { status: *status, challenge, token });
        Verdict::Ask
    }

    /// The token may have expired, an issuer may be back, or the operator may have logged in. With no
    /// client to find that out, streams would stay closed and the server failed.
    fn recheck(&mut self, now: Time, Denial { status, challenge }: &Denial) -> Verdict {
        if now < self.recheck_at {
            return self.error.clone().map_or(Verdict::KeepDenial, Verdict::Fail);
        }
        let (challenge, token) = (challenge.clone(), self.secret.clone());
        self.ask(TokenNeed::Recheck { status: *status, challenge, token });
        Verdict::Wait
    }

    /// What the last answer means for a request that has waited for it. `None` if it was about
    /// something else.
    pub(super) fn answer_for(&self, denial: Option<&Denial>) -> Option<Verdict> {
        let (need, answer) = self.last.as_ref()?;
        let was_asked = |it: &Denial| {
            matches!(need, TokenNeed::Refused { status, challenge, .. }
                if *status == it.status && *challenge == it.challenge)
        };
        match (answer, denial) {
            (Answer::Error, _) => self.error.clone().map(Verdict::Fail),
            (_, Some(denial)) if !was_asked(denial) => None,
            (Answer::Nothing, Some(_)) => Some(Verdict::KeepDenial),
            _ => Some(Verdict::Send),
        }
    }

    fn ask(&mut self, need: TokenNeed) {
        self.allowance = self.allowance.saturating_sub(1);
        (self.asking, self.is_untold) = (Some(need), true);
    }
}
