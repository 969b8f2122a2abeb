//! Client credentials: tokens that need no person, and so are not stored.

use std::time::Duration;

use super::Login;
use super::challenge::Challenge;
use super::record::{Grant, Tokens};
use crate::AccessToken;

/// After a failure, a token that still lasts is used for so long before the next try.
const RETRY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Machine {
    tokens: Option<Tokens>,
}

impl Machine {
    /// There is none before the server has asked for one.
    pub(super) fn current(&mut self, login: &Login) -> Result<Option<AccessToken>, String> {
        let Some(tokens) = &self.tokens else { return Ok(None) };
        if tokens.fresh_for().is_some() {
            return Ok(Some(tokens.bearer(Duration::MAX)));
        }
        let old = tokens.clone();
        match self.fetch(login, &old.grant) {
            Err(_) if !old.has_expired() => Ok(Some(old.bearer(RETRY))),
            outcome => outcome,
        }
    }

    pub(super) fn answer(
        &mut self,
        login: &Login,
        challenge: &Challenge,
    ) -> Result<Option<AccessToken>, String> {
        let before = self.tokens.as_ref().map(|tokens| &tokens.grant);
        if before
            .is_some_and(|it| challenge.wants_more_scope && it.scopes.covers(&challenge.scopes))
        {
            return Ok(None);
        }
        let issuer = login.find_issuer(challenge, before.map(|grant| grant.issuer.as_str()))?;
        let issuer = issuer.ok_or("it does not say who issues its tokens")?;
        if let Some(Grant { issuer: own, .. }) = before
            && *own != issuer.id
        {
            return Err(format!("its issuer is now {}, and the client is one of {own}", issuer.id));
        }
        let client = login.given.client_at(&issuer).ok_or("client credentials need a client id")?;
        let grant =
            login.grant_at(&issuer, client, login.scopes_for(challenge, &issuer, before))?;
        self.fetch(login, &grant)
    }

    fn fetch(&mut self, login: &Login, grant: &Grant) -> Result<Option<AccessToken>, String> {
        let scope = grant.scopes.to_string();
        let mut fields = vec![("grant_type", "client_credentials")];
        if !scope.is_empty() {
            fields.push(("scope", &scope));
        }
        let tokens = login.request_tokens(grant, &fields).map_err(|denial| denial.why)?;
        Ok(Some(self.tokens.insert(tokens).bearer(Duration::MAX)))
    }
}
