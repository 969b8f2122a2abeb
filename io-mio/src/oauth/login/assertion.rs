//! The signed JWT by which a client proves itself (RFC 7523).

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair,
    RSA_PKCS1_SHA256, RsaKeyPair,
};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use super::{now, random_text};

const LIFETIME_SECONDS: u64 = 120;

/// `jsonwebtoken` takes RSA keys only as PKCS #1 and others only as PKCS #8, unless it links an ASN.1
/// parser of its own. Its back end reads them all.
pub(super) enum SigningKey {
    Rsa(RsaKeyPair),
    /// With the name of its algorithm.
    Curve(EcdsaKeyPair, &'static str),
}

impl SigningKey {
    pub(super) fn from_pem(pem: &[u8]) -> Result<Self, &'static str> {
        let key = crate::tls::private_key(pem)?;
        let der = key.secret_der();
        for (curve, name) in [
            (&ECDSA_P256_SHA256_FIXED_SIGNING, "ES256"),
            (&ECDSA_P384_SHA384_FIXED_SIGNING, "ES384"),
        ] {
            if let Ok(pair) = EcdsaKeyPair::from_private_key_der(curve, der) {
                return Ok(Self::Curve(pair, name));
            }
        }
        let pair = RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der));
        pair.map(Self::Rsa)
            .or(Err("has a key that is not P-256, P-384, or RSA of 2048 bits or more"))
    }

    pub(super) fn assertion(&self, client: &str, issuer: &str) -> Result<String, String> {
        let algorithm = match self {
            Self::Rsa(_) => "RS256",
            Self::Curve(_, name) => name,
        };
        let seconds = now() / 1000;
        let header = json!({"alg": algorithm, "typ": "JWT"});
        let claims = json!({
            "iss": client, "sub": client, "aud": issuer, "jti": random_text()?,
            "iat": seconds, "exp": seconds + LIFETIME_SECONDS,
        });
        let signed =
            [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = self.sign(signed.as_bytes()).ok_or("the client's key cannot sign")?;
        Ok([signed, URL_SAFE_NO_PAD.encode(signature)].join("."))
    }

    fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        let random = SystemRandom::new();
        match self {
            Self::Curve(pair, _) => Some(pair.sign(&random, message).ok()?.as_ref().into()),
            Self::Rsa(pair) => {
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(&RSA_PKCS1_SHA256, &random, message, &mut signature).ok()?;
                Some(signature)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::encoding::AsDer;
    use aws_lc_rs::rsa::KeySize;
    use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    #[test]
    fn an_rsa_key_as_openssl_writes_it_signs() {
        let pair = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
        let body = STANDARD.encode(pair.as_der().unwrap().as_ref());
        let pem = format!("-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n");
        let jwt = SigningKey::from_pem(pem.as_bytes()).unwrap().assertion("a", "b").unwrap();
        let (signed, signature) = jwt.rsplit_once('.').unwrap();
        let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, pair.public_key());
        public.verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).unwrap()).unwrap();
        assert!(signed.starts_with(&URL_SAFE_NO_PAD.encode(r#"{"alg":"RS256","#)));
    }
}
