//! What is kept for one server, and its JSON. Times are milliseconds since 1970.
//!
//! Files of every earlier version must go on being read. A new key needs no new version.

use serde_json::{Value, json};

use super::scopes::Scopes;

pub(super) const VERSION: u64 = 1;

#[derive(Default)]
pub(super) struct Record {
    pub(super) tokens: Option<Tokens>,
    pub(super) registration: Option<Registration>,
    pub(super) pending: Option<Pending>,
    pub(super) failure: Option<Failure>,
}

#[derive(Clone)]
pub(super) struct Client {
    pub(super) id: String,
    pub(super) secret: Option<String>,
    /// Its `token_endpoint_auth_method`.
    pub(super) method: String,
    /// By the user, who got it from one issuer.
    pub(super) is_given: bool,
}

/// Who gives which client access to what. It is all that a refresh needs to know.
#[derive(Clone)]
pub(super) struct Grant {
    pub(super) issuer: String,
    pub(super) token_endpoint: String,
    pub(super) revocation_endpoint: Option<String>,
    pub(super) resource: String,
    pub(super) client: Client,
    /// Those that were asked for. The issuer may have granted fewer.
    pub(super) scopes: Scopes,
}

#[derive(Clone)]
pub(super) struct Tokens {
    pub(super) grant: Grant,
    /// It is empty once the issuer has ended the login.
    pub(super) access_token: String,
    pub(super) refresh_token: Option<String>,
    pub(super) logged_in_at: u64,
    pub(super) issued_at: u64,
    pub(super) expires_at: Option<u64>,
}

#[derive(Clone)]
pub(super) struct Registration {
    pub(super) issuer: String,
    pub(super) client: Client,
    pub(super) redirect_uri: String,
    /// Empty if the issuer does not hold the client to any.
    pub(super) scopes: Scopes,
    pub(super) expires_at: Option<u64>,
}

/// A login that waits for a person. Any process can finish it.
#[derive(Clone)]
pub(super) struct Pending {
    pub(super) grant: Grant,
    pub(super) page: String,
    pub(super) redirect_uri: String,
    pub(super) state: String,
    pub(super) verifier: String,
    pub(super) needs_iss: bool,
    /// Its client was registered for an earlier login, so the issuer may have forgotten it.
    pub(super) has_old_client: bool,
    pub(super) opened_at: u64,
    pub(super) expires_at: u64,
    /// Once the browser has come back.
    pub(super) code: Option<String>,
}

/// Of the last login.
pub(super) struct Failure {
    pub(super) at: u64,
    pub(super) why: String,
}

/// The string under `key`, unless it is empty.
pub(super) fn text(object: &Value, key: &str) -> Option<String> {
    object[key].as_str().filter(|text| !text.is_empty()).map(String::from)
}

/// `None` if the part is there and cannot be read.
fn optional<T>(part: &Value, read: fn(&Value) -> Option<T>) -> Option<Option<T>> {
    if part.is_null() { Some(None) } else { read(part).map(Some) }
}

/// `json!` would repeat the code that builds a map at each key.
fn object<const N: usize>(members: [(&str, Value); N]) -> Value {
    fn build(members: &[(&str, Value)]) -> Value {
        let mut object = json!({});
        for (key, value) in members.iter().filter(|(_, value)| !value.is_null()) {
            object[key] = value.clone();
        }
        object
    }
    build(&members)
}

impl Record {
    pub(super) fn read(json: &Value) -> Option<Self> {
        Some(Self {
            tokens: optional(&json["tokens"], Tokens::read)?,
            registration: optional(&json["registration"], Registration::read)?,
            pending: optional(&json["pending"], Pending::read)?,
            failure: optional(&json["failure"], Failure::read)?,
        })
    }

    pub(super) fn to_json(&self) -> Value {
        object([
            ("version", VERSION.into()),
            ("tokens", self.tokens.as_ref().map(Tokens::to_json).into()),
            ("registration", self.registration.as_ref().map(Registration::to_json).into()),
            ("pending", self.pending.as_ref().map(Pending::to_json).into()),
            ("failure", self.failure.as_ref().map(Failure::to_json).into()),
        ])
    }

    /// So that the next login registers again.
    pub(super) fn forget_client(&mut self, client: &Client) {
        self.registration.take_if(|registration| registration.client.id == client.id);
    }
}

impl Client {
    fn read(json: &Value) -> Option<Self> {
        Some(Self {
            id: text(json, "id")?,
            secret: text(json, "secret"),
            method: text(json, "method")?,
            is_given: json["given"] == true,
        })
    }

    fn to_json(&self) -> Value {
        object([
            ("id", self.id.as_str().into()),
            ("secret", self.secret.as_deref().into()),
            ("method", self.method.as_str().into()),
            ("given", self.is_given.into()),
        ])
    }
}

impl Grant {
    fn read(json: &Value) -> Option<Self> {
        Some(Self {
            issuer: text(json, "issuer")?,
            token_endpoint: text(json, "token_endpoint")?,
            revocation_endpoint: text(json, "revocation_endpoint"),
            resource: text(json, "resource")?,
            client: Client::read(&json["client"])?,
            scopes: Scopes::parse(json["scope"].as_str()?),
        })
    }

    fn to_json(&self) -> Value {
        object([
            ("issuer", self.issuer.as_str().into()),
            ("token_endpoint", self.token_endpoint.as_str().into()),
            ("revocation_endpoint", self.revocation_endpoint.as_deref().into()),
            ("resource", self.resource.as_str().into()),
            ("client", self.client.to_json()),
            ("scope", self.scopes.to_string().into()),
        ])
    }
}

impl Tokens {
    fn read(json: &Value) -> Option<Self> {
        Some(Self {
            grant: Grant::read(&json["grant"])?,
            access_token: json["access_token"].as_str()?.into(),
            refresh_token: text(json, "refresh_token"),
            logged_in_at: json["logged_in_at"].as_u64()?,
            issued_at: json["issued_at"].as_u64()?,
            expires_at: json["expires_at"].as_u64(),
        })
    }

    fn to_json(&self) -> Value {
        object([
            ("grant", self.grant.to_json()),
            ("access_token", self.access_token.as_str().into()),
            ("refresh_token", self.refresh_token.as_deref().into()),
            ("logged_in_at", self.logged_in_at.into()),
            ("issued_at", self.issued_at.into()),
            ("expires_at", self.expires_at.into()),
        ])
    }
}

impl Registration {
    fn read(json: &Value) -> Option<Self> {
        Some(Self {
            issuer: text(json, "issuer")?,
            client: Client::read(&json["client"])?,
            redirect_uri: text(json, "redirect_uri")?,
            scopes: Scopes::parse(json["scope"].as_str()?),
            expires_at: json["expires_at"].as_u64(),
        })
    }

    fn to_json(&self) -> Value {
        object([
            ("issuer", self.issuer.as_str().into()),
            ("client", self.client.to_json()),
            ("redirect_uri", self.redirect_uri.as_str().into()),
            ("scope", self.scopes.to_string().into()),
            ("expires_at", self.expires_at.into()),
        ])
    }
}

impl Pending {
    fn read(json: &Value) -> Option<Self> {
        Some(Self {
            grant: Grant::read(&json["grant"])?,
            page: text(json, "page")?,
            redirect_uri: text(json, "redirect_uri")?,
            state: text(json, "state")?,
            verifier: text(json, "verifier")?,
            needs_iss: json["needs_iss"].as_bool()?,
            has_old_client: json["old_client"] == true,
            opened_at: json["opened_at"].as_u64()?,
            expires_at: json["expires_at"].as_u64()?,
            code: text(json, "code"),
        })
    }

    fn to_json(&self) -> Value {
        object([
            ("grant", self.grant.to_json()),
            ("page", self.page.as_str().into()),
            ("redirect_uri", self.redirect_uri.as_str().into()),
            ("state", self.state.as_str().into()),
            ("verifier", self.verifier.as_str().into()),
            ("needs_iss", self.needs_iss.into()),
            ("old_client", self.has_old_client.into()),
            ("opened_at", self.opened_at.into()),
            ("expires_at", self.expires_at.into()),
            ("code", self.code.as_deref().into()),
        ])
    }
}

impl Failure {
    fn read(json: &Value) -> Option<Self> {
        Some(Self { at: json["at"].as_u64()?, why: text(json, "why")? })
    }

    fn to_json(&self) -> Value {
        object([("at", self.at.into()), ("why", self.why.as_str().into())])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_client(client: &Client, id: &str, method: &str, is_given: bool) {
        assert_eq!((&*client.id, &*client.method, client.is_given), (id, method, is_given));
        assert_eq!(client.secret, Some(format!("{id}-secret")));
    }

    fn assert_grant(grant: &Grant, issuer: &str, scope: &str) {
        assert_eq!((&*grant.issuer, &*grant.resource), (issuer, "https://mcp.example/mcp"));
        assert_eq!(grant.token_endpoint, format!("{issuer}/token"));
        assert_eq!(grant.revocation_endpoint, Some(format!("{issuer}/revoke")));
        assert_eq!(grant.scopes.to_string(), scope);
    }

    /// The sample has every key, and must never change: it stands for the files that users have.
    #[test]
    fn version_1_is_read_whole() {
        const AT: u64 = 1_700_000_000_000;
        let sample: Value = include_str!("record-v1.json").parse().unwrap();
        let record = Record::read(&sample).unwrap();
        assert_eq!(record.to_json(), sample);

        let tokens = record.tokens.unwrap();
        assert_grant(&tokens.grant, "https://id.example", "read write");
        assert_client(&tokens.grant.client, "given", "client_secret_basic", true);
        assert_eq!(tokens.access_token, "access");
        assert_eq!(tokens.refresh_token.unwrap(), "refresh");
        assert_eq!((tokens.logged_in_at, tokens.issued_at), (AT + 1, AT + 2));
        assert_eq!(tokens.expires_at, Some(AT + 3));

        let registration = record.registration.unwrap();
        assert_eq!(registration.issuer, "https://new.example");
        assert_client(&registration.client, "registered", "client_secret_post", false);
        assert_eq!(registration.redirect_uri, "http://127.0.0.1:40123/callback");
        assert_eq!(registration.scopes.to_string(), "read admin");
        assert_eq!(registration.expires_at, Some(AT + 4));

        let pending = record.pending.unwrap();
        assert_grant(&pending.grant, "https://new.example", "admin");
        assert_client(&pending.grant.client, "registered", "client_secret_post", false);
        assert_eq!(pending.page, "https://new.example/authorize?state=abc");
        assert_eq!(pending.redirect_uri, "http://127.0.0.1:40124/callback");
        assert_eq!([pending.state, pending.verifier, pending.code.unwrap()], ["abc", "def", "ghi"]);
        assert!(pending.needs_iss && pending.has_old_client);
        assert_eq!((pending.opened_at, pending.expires_at), (AT + 5, AT + 6));

        let failure = record.failure.unwrap();
        assert_eq!((failure.at, &*failure.why), (AT + 7, "access_denied"));
    }
}
