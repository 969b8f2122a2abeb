//! Who may use what: patterns over `SERVER__NAME`.

use super::names::clean;
use crate::endpoint::{Reach, Role, Standing};
use crate::util::prelude::*;

/// What one principal may use. Start from [`Rights::new`], which allows nothing.
///
/// A pattern is matched against a server's name, `__`, and that server's own name for a tool or
/// prompt, whatever prefix clients see. `*` stands for any text. A pattern that spells out its
/// server is about that one only, so `a__*` says nothing of a server named `a__b`.
///
/// Where several apply to a caller, it may use what any of them allows and none denies.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rights {
    /// Whose they are. `scope:NAME` and `group:NAME` are for each caller whose
    /// [`Grant`](crate::Grant) has that, and `*` is for those to whom no others apply.
    pub principal: String,
    /// What may be used.
    pub allow: Vec<String>,
    /// What may not, whatever `allow` says.
    pub deny: Vec<String>,
    /// Of what `allow` names, keeps only the tools that have `readOnlyHint`, and no method that MCP
    /// does not define.
    pub read_only: bool,
}

impl Rights {
    /// Rights to nothing.
    pub fn new(principal: impl Into<String>) -> Self {
        Self { principal: principal.into(), allow: Vec::new(), deny: Vec::new(), read_only: false }
    }

    /// Whether they are for a scope or a group, and so for many principals.
    #[doc(hidden)]
    pub fn is_for_role(&self) -> bool {
        Role::named(&self.principal).is_some()
    }

    /// How much of a server these rights reach.
    pub fn reach(&self, server: &str) -> Reach {
        self.standing(server).reach()
    }

    pub(super) fn standing(&self, server: &str) -> Standing {
        let covers = |pattern: &String| pattern.ends_with('*') && matches(pattern, server, "");
        if self.deny.iter().any(covers) {
            Standing::Denied
        } else if self.allow.iter().any(covers) {
            Standing::All
        } else if self.allow.iter().any(|pattern| Self::is_about(pattern, server)) {
            Standing::Part
        } else {
            Standing::Nothing
        }
    }

    /// Whether a pattern could match any name of a server.
    #[doc(hidden)]
    pub fn is_about(pattern: &str, server: &str) -> bool {
        let (head, start) =
            (pattern.split('*').next().unwrap_or_default(), [server, "__"].concat());
        if head.contains("__") {
            return head.starts_with(&start) && pattern.len() > start.len();
        }
        head.len() < pattern.len() && start.starts_with(head)
    }

    pub(super) fn allows(&self, server: &str, name: &str) -> bool {
        self.allow.iter().any(|pattern| matches(pattern, server, name))
    }

    /// `shown` are its merged names, one of which an operator may well have copied into `deny`.
    pub(super) fn denies(&self, server: &str, name: &str, shown: &[String]) -> bool {
        self.deny.iter().any(|pattern| denies(pattern, server, name, shown))
    }
}

pub(super) fn denies(pattern: &String, server: &str, name: &str, shown: &[String]) -> bool {
    shown.contains(pattern)
        || matches(pattern, server, name)
        || matches(pattern, server, &clean(name))
}

fn matches(pattern: &str, server: &str, name: &str) -> bool {
    Rights::is_about(pattern, server)
        && fits(&mut pattern.split('*'), &[server, "__", name].concat())
}

/// Whether `text` is these pieces, with some text between each and the next.
pub(super) fn fits(pieces: &mut dyn DoubleEndedIterator<Item = &str>, text: &str) -> bool {
    let Some(mut rest) = text.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    for piece in pieces {
        match memchr::memmem::find(rest.as_bytes(), piece.as_bytes()) {
            Some(at) => rest = &rest[at + piece.len()..],
            None => return false,
        }
    }
    rest.ends_with(last)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rights(allow: &str, deny: &str) -> Rights {
        let list = |text: &str| text.split_whitespace().map(String::from).collect();
        Rights { allow: list(allow), deny: list(deny), ..Rights::new("ann") }
    }

    #[test]
    fn a_pattern_matches_whole_names_and_only_of_the_server_that_it_spells_out() {
        for (pattern, server, name, is_match) in [
            ("*", "a", "x", true),
            ("a__x", "a", "x", true),
            ("a__x", "a", "xy", false),
            ("a__*", "ab", "x", false),
            ("a__*", "a__b", "x", false),
            ("a__b__*", "a__b", "x", true),
            ("a__b__*", "a", "b__x", true),
            ("a*", "ab", "x", true),
            ("*__get_*", "a", "get_x", true),
            ("*delete*", "a", "undelete", true),
            ("*b__x", "a", "b__x", true),
            ("a__x*x", "a", "x", false),
            ("a", "a", "x", false),
        ] {
            assert_eq!(matches(pattern, server, name), is_match, "{pattern} {server} {name}");
        }
    }

    #[test]
    fn a_name_as_it_is_cleaned_for_clients_can_deny_but_not_allow() {
        assert!(rights("*", "a__admin_*").denies("a", "admin.delete", &[]));
        assert!(!rights("*", "a__admin_*").denies("a", "admin-delete", &[]));
        assert!(!rights("a__admin_*", "").allows("a", "admin.delete"));
    }

    #[test]
    fn only_an_allow_that_covers_every_name_reaches_all_of_a_server() {
        for (allow, deny, reach) in [
            ("*", "", Reach::All),
            ("g*", "git__reset", Reach::All),
            ("*__*", "", Reach::All),
            ("git__log git__d*", "", Reach::Part),
            ("*log", "", Reach::Part),
            ("*", "git__*", Reach::Nothing),
            ("git github__* git__", "", Reach::Nothing),
        ] {
            assert_eq!(rights(allow, deny).reach("git"), reach, "{allow} but {deny}");
        }
    }
}
