//! What an issuer publishes, and when that is fetched again.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use mcploop_core::Time;
use serde_json::Value;

use super::jwt::Key;
use crate::oauth::discovery::discover_best;
use crate::oauth::web::Web;

/// From the end of one fetch to the next, since anyone can send an unknown `kid`.
const PAUSE: Duration = Duration::from_secs(5);
/// A key that the issuer has withdrawn is noticed by the first request after so long.
const LIFETIME: Duration = Duration::from_secs(300);
const MOST_KEYS: usize = 1024;

#[derive(Debug)]
pub(super) struct Published {
    pub(super) metadata: Value,
    pub(super) keys: Vec<Key>,
}

impl Published {
    pub(super) fn fetch(web: &Web, issuer: &str) -> Result<Self, String> {
        let metadata =
            discover_best(web, issuer, &|it| it["jwks_uri"].is_string())?.ok_or_else(|| {
                format!("{issuer} has neither OAuth metadata nor an OpenID configuration")
            })?;
        // An issuer of opaque tokens needs none.
        let Some(url) = metadata["jwks_uri"].as_str() else {
            return Ok(Self { metadata, keys: Vec::new() });
        };
        let response = web.get(url)?;
        let set = response.object().unwrap_or_default();
        let (200, Some(keys)) = (response.status, set["keys"].as_array()) else {
            return Err(format!("its jwks_uri answered HTTP {} with no keys", response.status));
        };
        let keys = keys.iter().filter_map(Key::read).take(MOST_KEYS).collect();
        Ok(Self { metadata, keys })
    }
}

/// The latest that was fetched, and the jobs that wait for something newer.
#[derive(Debug)]
pub(super) struct Latest<T> {
    pub(super) published: Option<Arc<Published>>,
    /// How often a key was withdrawn. What was verified before that must be again.
    pub(super) withdrawals: u64,
    pub(super) has_failed: bool,
    may_fetch_at: Time,
    is_old_at: Time,
    /// There is a worker, which fetches or waits until it may.
    has_worker: bool,
    waiting: Vec<T>,
    most_waiting: usize,
}

impl<T> Latest<T> {
    pub(super) fn new(most_waiting: usize) -> Self {
        Self {
            published: None,
            withdrawals: 0,
            has_failed: false,
            may_fetch_at: Time::ZERO,
            is_old_at: Time::ZERO,
            has_worker: false,
            waiting: Vec::new(),
            most_waiting,
        }
    }

    /// If a worker must be started, how long it is to wait before it calls `begin`.
    pub(super) fn want(&mut self, now: Time) -> Option<Duration> {
        (!mem::replace(&mut self.has_worker, true)).then(|| self.may_fetch_at.since(now))
    }

    pub(super) fn want_if_old(&mut self, now: Time) -> Option<Duration> {
        if now < self.is_old_at { None } else { self.want(now) }
    }

    /// Keeps a job for the next fetch. It is given back if there is no room, or no hope.
    pub(super) fn wait(&mut self, now: Time, job: T) -> Result<Option<Duration>, T> {
        if self.waiting.len() >= self.most_waiting || (self.has_failed && now < self.may_fetch_at) {
            return Err(job);
        }
        self.waiting.push(job);
        Ok(self.want(now))
    }

    /// A fetch begins. Returns the jobs that came before it, for which it has the last word.
    pub(super) fn begin(&mut self) -> Vec<T> {
        mem::take(&mut self.waiting)
    }

    /// It has ended. What was known stays if it has failed. Returns the jobs that came meanwhile.
    pub(super) fn end(&mut self, now: Time, fetched: Option<Published>) -> Vec<T> {
        (self.has_worker, self.has_failed) = (false, fetched.is_none());
        self.may_fetch_at = now + PAUSE;
        if let Some(new) = fetched {
            let mut old_keys = self.published.iter().flat_map(|old| &old.keys);
            if old_keys.any(|key| !new.keys.contains(key)) {
                self.withdrawals += 1;
            }
            (self.published, self.is_old_at) = (Some(Arc::new(new)), now + LIFETIME);
        }
        mem::take(&mut self.waiting)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(seconds: u64) -> Time {
        Time::ZERO + Duration::from_secs(seconds)
    }

    fn with_keys(ids: &[&str]) -> Option<Published> {
        let key = |id| Key::read(&json!({"kty": "RSA", "n": "AQAB", "e": "AQAB", "kid": id}));
        Some(Published { metadata: Value::Null, keys: ids.iter().filter_map(key).collect() })
    }

    #[test]
    fn unknown_keys_share_one_fetch_which_keeps_its_pause() {
        let mut latest = Latest::new(2);
        assert_eq!(latest.want_if_old(at(0)), Some(Duration::ZERO));
        assert_eq!((latest.begin(), latest.wait(at(0), 'a')), (vec![], Ok(None)));
        assert_eq!(latest.end(at(1), with_keys(&["1"])), ['a']);

        let waits = ['b', 'c', 'd'].map(|job| latest.wait(at(2), job));
        assert_eq!(waits, [Ok(Some(Duration::from_secs(4))), Ok(None), Err('d')]);
        assert_eq!(latest.begin(), ['b', 'c']);
    }

    #[test]
    fn keys_outlast_an_outage_in_which_nobody_waits_for_the_pause() {
        let mut latest = Latest::new(2);
        latest.end(at(0), with_keys(&["1"]));
        assert_eq!(
            [299, 300, 300].map(|now| latest.want_if_old(at(now))),
            [None, Some(Duration::ZERO), None]
        );
        latest.end(at(300), None);
        assert_eq!(latest.published.as_ref().map(|it| it.keys.len()), Some(1));
        assert_eq!(latest.wait(at(304), 'a'), Err('a'));
        assert_eq!(latest.wait(at(305), 'a'), Ok(Some(Duration::ZERO)));
    }

    #[test]
    fn only_a_key_that_is_gone_counts_as_withdrawn() {
        let mut latest = Latest::<()>::new(0);
        let counts = [&["1"][..], &["2", "1"], &["2"]].map(|ids| {
            latest.end(at(0), with_keys(ids));
            latest.withdrawals
        });
        assert_eq!(counts, [0, 0, 1]);
    }
}
