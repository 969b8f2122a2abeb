//! What a server's refusal asks for.

use http_auth::ChallengeParser;

use super::scopes::Scopes;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Challenge {
    pub(super) metadata_url: Option<String>,
    pub(super) scopes: Scopes,
    /// The token is good, and does not allow enough.
    pub(super) wants_more_scope: bool,
}

impl Challenge {
    /// `None` if no token would help. A 401 whose header is missing or cannot be read may still come
    /// from a server that has its metadata in the usual place.
    pub(super) fn of(status: u16, header: &str) -> Option<Self> {
        let parsed: Vec<_> = ChallengeParser::new(header).map_while(Result::ok).collect();
        let bearer = parsed.iter().find(|it| it.scheme.eq_ignore_ascii_case("bearer"));
        let mut challenge = Self::default();
        for (name, value) in bearer.map_or(&[][..], |bearer| &bearer.params) {
            let value = value.to_unescaped();
            match name.to_ascii_lowercase().as_str() {
                "resource_metadata" => challenge.metadata_url = Some(value),
                "scope" => challenge.scopes = Scopes::parse(&value),
                "error" => challenge.wants_more_scope = value == "insufficient_scope",
                _ => {}
            }
        }
        let wants_token = status == 401 && (bearer.is_some() || parsed.is_empty());
        (wants_token || challenge.wants_more_scope).then_some(challenge)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bearer_challenge_is_found_among_others() {
        let header = r#"Basic realm="a, scope=\"no\"", bearer Scope="a b", resource_metadata="u""#;
        let challenge = Challenge::of(401, header).unwrap();
        assert_eq!(challenge.scopes.to_string(), "a b");
        assert_eq!(challenge.metadata_url.as_deref(), Some("u"));
    }

    #[test]
    fn only_some_refusals_call_for_a_token() {
        for (status, header, calls_for_one) in [
            (401, "", true),
            (401, "Bearer", true),
            (401, "Bearer resource_metadata=https://unquoted.example/", true),
            (401, r#"Basic realm="x""#, false),
            (403, "", false),
            (403, r#"Bearer error="invalid_token""#, false),
            (403, "Bearer error=insufficient_scope", true),
        ] {
            assert_eq!(Challenge::of(status, header).is_some(), calls_for_one, "{status} {header}");
        }
    }
}
