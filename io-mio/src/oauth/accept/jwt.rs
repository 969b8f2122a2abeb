//! Signed tokens, and the keys that an issuer publishes for them.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER;
use jsonwebtoken::{Algorithm, DecodingKey};
use serde_json::Value;

use super::claims::quote;

/// A token with no `kid` is tried against each key, and anyone can send one.
const MOST_KEYS_TRIED: usize = 8;

/// A token that has the form of a JWT. Nothing in it is verified.
#[derive(Debug)]
pub(super) struct Jwt<'a> {
    signed: &'a str,
    signature: Vec<u8>,
    header: Value,
    algorithm: Algorithm,
    pub(super) claims: Value,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Signature {
    Good,
    Bad,
    /// The key may be newer than those that are known.
    KeyUnknown,
}

/// Whether it is checked here, and not by the issuer. An opaque token may have three parts too.
pub(super) fn is_jwt(token: &str) -> bool {
    let mut parts = token.split('.');
    let header =
        parts.next().and_then(|part| URL_SAFE_NO_PAD.decode(part).ok()).unwrap_or_default();
    parts.count() == 2 && matches!(header.trim_ascii(), [b'{', .., b'}'])
}

impl<'a> Jwt<'a> {
    /// An error says why the token is refused.
    pub(super) fn parse(token: &'a str) -> Result<Self, String> {
        let malformed = || String::from("it is a malformed JWT");
        let decode = |part| URL_SAFE_NO_PAD.decode(part).map_err(|_| malformed());
        let object = |part| {
            serde_json::from_slice(&decode(part)?)
                .ok()
                .filter(Value::is_object)
                .ok_or_else(malformed)
        };
        let (signed, signature) = token.rsplit_once('.').ok_or_else(malformed)?;
        let (header, claims) = signed.split_once('.').ok_or_else(malformed)?;
        let (header, claims, signature) = (object(header)?, object(claims)?, decode(signature)?);
        let algorithm = algorithm(&header["alg"]).filter(|it| key_type(*it).is_some());
        let Some(algorithm) = algorithm else {
            return Err(format!("its algorithm {} is not accepted", quote(&header["alg"])));
        };
        // `jku`, `x5u` and `x5c` are never read. Some issuers name their published key by them.
        if header.get("jwk").is_some() {
            return Err("it brings its own key".into());
        }
        if header.get("crit").is_some() {
            return Err("it has an extension that must be understood".into());
        }
        // The same key signs other things, such as `logout+jwt`.
        let kind = header["typ"].as_str().unwrap_or("").to_ascii_lowercase();
        if kind.ends_with("+jwt") && kind.trim_start_matches("application/") != "at+jwt" {
            return Err(format!("its type is {}, and no access token", quote(&header["typ"])));
        }
        Ok(Self { signed, signature, header, algorithm, claims })
    }

    pub(super) fn verify(&self, keys: &[Key]) -> Signature {
        let id = &self.header["kid"];
        let named = || keys.iter().filter(|key| id.is_null() || key.jwk["kid"] == *id);
        let mut fitting = named().filter(|key| key.is_for(self.algorithm)).take(MOST_KEYS_TRIED);
        if fitting.any(|key| self.is_signed_by(key)) {
            Signature::Good
        } else if id.is_null() || named().next().is_none() {
            Signature::KeyUnknown
        } else {
            Signature::Bad
        }
    }

    fn is_signed_by(&self, key: &Key) -> bool {
        // Not the crate's `decode`, which panics in a program that has both of its back ends.
        (DEFAULT_PROVIDER.verifier_factory)(&self.algorithm, &key.public)
            .is_ok_and(|verifier| verifier.verify(self.signed.as_bytes(), &self.signature).is_ok())
    }
}

/// A public key for signatures.
#[derive(Debug)]
pub(super) struct Key {
    jwk: Value,
    public: DecodingKey,
}

impl Key {
    /// `None` for a key of another kind or use, which a set may well have beside the others.
    pub(super) fn read(jwk: &Value) -> Option<Self> {
        let may_verify = |uses: &Vec<Value>| uses.iter().any(|it| it == "verify");
        if jwk.get("use").is_some_and(|it| it != "sig")
            || !jwk["key_ops"].as_array().is_none_or(may_verify)
        {
            return None;
        }
        // Some pad their base64.
        let part = |name: &str| Some(jwk[name].as_str()?.trim_end_matches('='));
        let public = match jwk["kty"].as_str()? {
            "RSA" => DecodingKey::from_rsa_components(part("n")?, part("e")?),
            "EC" => DecodingKey::from_ec_components(part("x")?, part("y")?),
            "OKP" => DecodingKey::from_ed_components(part("x")?),
            _ => return None,
        };
        Some(Self { jwk: jwk.clone(), public: public.ok()? })
    }

    /// A key that names no algorithm is for each of its type.
    fn is_for(&self, used: Algorithm) -> bool {
        key_type(used).is_some_and(|kind| self.jwk["kty"] == kind)
            && self.jwk.get("alg").is_none_or(|named| algorithm(named) == Some(used))
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.jwk == other.jwk
    }
}

fn algorithm(name: &Value) -> Option<Algorithm> {
    match name.as_str()? {
        "Ed25519" => Some(Algorithm::EdDSA),
        name => name.parse().ok(),
    }
}

/// `None` for an algorithm with a shared secret, which a public key could be passed off as.
fn key_type(algorithm: Algorithm) -> Option<&'static str> {
    use Algorithm::*;
    match algorithm {
        RS256 | RS384 | RS512 | PS256 | PS384 | PS512 => Some("RSA"),
        ES256 | ES384 => Some("EC"),
        EdDSA => Some("OKP"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jwt_is_known_by_its_header_however_that_is_spaced() {
        for (header, expected) in
            [(r#"{"alg":"a"}"#, true), ("{ \"alg\": 1 }\n", true), ("v4", false)]
        {
            let header = URL_SAFE_NO_PAD.encode(header);
            assert_eq!(is_jwt(&format!("{header}.a.b")), expected);
            assert!(!is_jwt(&format!("{header}.a.b.c.d")), "only its issuer can decrypt it");
        }
    }
}
