//! What a client can be asked, by the capabilities that it declared.

use super::method::{ELICIT_METHOD, ROOTS_METHOD, SAMPLE_METHOD};
use crate::wire::{Json, json};

/// Whether `capabilities` has the one at `path`, such as `["sampling", "tools"]`.
pub(super) fn declares(capabilities: &str, path: &[&str]) -> bool {
    path.iter()
        .try_fold(capabilities, |object, key| json::member(object, key))
        .is_some_and(|value| !matches!(value, "null" | "false"))
}

/// The questions that a client can answer. There are few such sets, whatever clients declare.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Abilities {
    forms: bool,
    urls: bool,
    sampling: bool,
    sampling_tools: bool,
    roots: bool,
}

impl Abilities {
    pub(crate) const NONE: Self =
        Self { forms: false, urls: false, sampling: false, sampling_tools: false, roots: false };

    pub(crate) fn of(capabilities: &str) -> Self {
        let mut abilities = Self::NONE;
        for (name, value) in json::members(capabilities) {
            let has = |path| declares(value, path);
            match &*name {
                "elicitation" => {
                    abilities.urls = has(&["url"]);
                    // A capability that names no mode means forms.
                    abilities.forms = has(&["form"]) || (has(&[]) && !abilities.urls);
                }
                "sampling" => {
                    abilities.sampling = has(&[]);
                    abilities.sampling_tools = has(&["tools"]);
                }
                "roots" => abilities.roots = has(&[]),
                _ => {}
            }
        }
        abilities
    }

    /// The capabilities that the client would have to add in order to be sent this request.
    pub(super) fn missing_for(self, method: &str, params: Option<&Json>) -> Option<Json> {
        let param = |key| json::present_member(params?.as_str(), key);
        let is_url = || param("mode").and_then(json::string).as_deref() == Some("url");
        let (is_able, required) = match method {
            ROOTS_METHOD => (self.roots, r#"{"roots":{}}"#),
            SAMPLE_METHOD if self.sampling && param("tools").or(param("toolChoice")).is_some() => {
                (self.sampling_tools, r#"{"sampling":{"tools":{}}}"#)
            }
            SAMPLE_METHOD => (self.sampling, r#"{"sampling":{}}"#),
            ELICIT_METHOD if is_url() => (self.urls, r#"{"elicitation":{"url":{}}}"#),
            ELICIT_METHOD if self.urls => (self.forms, r#"{"elicitation":{"form":{}}}"#),
            ELICIT_METHOD => (self.forms, r#"{"elicitation":{}}"#),
            _ => return None,
        };
        if is_able { None } else { Some(Json::from_static(required)) }
    }
}

#[cfg(feature = "bridge")]
impl Abilities {
    pub(crate) fn without_roots(self) -> Self {
        Self { roots: false, ..self }
    }

    /// As much of `capabilities` as could be said before 2025-11-25, if that is less.
    pub(crate) fn in_older_spelling(capabilities: &Json) -> Option<Json> {
        let declared = Self::of(capabilities.as_str());
        let older = Self { urls: false, sampling_tools: false, ..declared };
        (older != declared).then(|| older.to_capabilities())
    }

    /// The capabilities that declare these abilities and no more.
    pub(crate) fn to_capabilities(self) -> Json {
        let elicitation = match (self.forms, self.urls) {
            (true, true) => Some(r#"{"form":{},"url":{}}"#),
            // It means the same as `{"form":{}}`, which servers from before that spelling refuse.
            (true, false) => Some("{}"),
            (false, true) => Some(r#"{"url":{}}"#),
            (false, false) => None,
        };
        let sampling = if self.sampling_tools { r#"{"tools":{}}"# } else { "{}" };
        Json::empty().with(&[
            ("elicitation", elicitation),
            ("sampling", self.sampling.then_some(sampling)),
            ("roots", self.roots.then_some("{}")),
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn missing(capabilities: &str, method: &str, params: &'static str) -> Option<Json> {
        Abilities::of(capabilities).missing_for(method, Some(&Json::from_static(params)))
    }

    #[test]
    fn a_question_needs_the_capability_of_its_mode() {
        let (form, url, tools) = ("{}", r#"{"mode":"url"}"#, r#"{"tools":[]}"#);
        let only_urls = r#"{"elicitation":{"url":{}}}"#;
        for (declared, method, params, expected) in [
            ("{}", ELICIT_METHOD, form, Some(r#"{"elicitation":{}}"#)),
            (r#"{"elicitation":{}}"#, ELICIT_METHOD, form, None),
            (r#"{"elicitation":{}}"#, ELICIT_METHOD, url, Some(only_urls)),
            (only_urls, ELICIT_METHOD, url, None),
            (only_urls, ELICIT_METHOD, form, Some(r#"{"elicitation":{"form":{}}}"#)),
            ("{}", SAMPLE_METHOD, tools, Some(r#"{"sampling":{}}"#)),
            (r#"{"sampling":{}}"#, SAMPLE_METHOD, tools, Some(r#"{"sampling":{"tools":{}}}"#)),
            (r#"{"sampling":true}"#, SAMPLE_METHOD, "{}", None),
            (r#"{"roots":null}"#, ROOTS_METHOD, "{}", Some(r#"{"roots":{}}"#)),
            ("{}", "ping", "{}", None),
        ] {
            let found = missing(declared, method, params);
            assert_eq!(found.as_ref().map(Json::as_str), expected, "{declared} {method} {params}");
        }
    }

    #[cfg(feature = "bridge")]
    #[test]
    fn a_server_is_told_of_just_what_its_clients_can_be_asked() {
        let declared = r#"{"roots":true,"sampling":{"tools":{}},"elicitation":false,"other":{}}"#;
        let told = Abilities::of(declared).to_capabilities();
        assert_eq!(told.as_str(), r#"{"sampling":{"tools":{}},"roots":{}}"#);
        assert_eq!(Abilities::of(told.as_str()), Abilities::of(declared));
    }
}
