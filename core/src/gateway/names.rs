//! The merged names of one server's tools and prompts.
//!
//! A name follows from the server and the tool alone, so it is the same after a restart, on another
//! replica, and whichever other servers are up.

use crate::util::prelude::*;

/// An `_` and six hex digits.
const SUFFIX: usize = 7;
/// How much of its prefix a name keeps when it is cut.
const STEM: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Namer {
    server: String,
    /// Cleaned, and without its `__`.
    prefix: String,
    longest: usize,
}

impl Namer {
    pub(super) fn new(server: &str, prefix: Option<&str>, longest: usize) -> Self {
        let prefix = clean(prefix.unwrap_or(server));
        Self { server: server.into(), prefix, longest: longest.clamp(24, 128) }
    }

    /// The name that a tool has unless another has it too.
    pub(super) fn plain(&self, own: &str) -> String {
        let name = join(&self.prefix, &clean(own));
        // Cleaning leaves nothing of a name in another script.
        let is_good = (1..=self.longest).contains(&name.len()) && own.is_ascii();
        if is_good { name } else { self.hashed(own) }
    }

    /// The name that ends in a hash of the server and the tool.
    pub(super) fn hashed(&self, own: &str) -> String {
        let (tool, room) = (clean(own), self.longest - SUFFIX);
        // The tool's name says more to a model than the server's.
        let kept = room.saturating_sub(tool.len() + 2).max(STEM).min(self.prefix.len());
        let mut name = join(&self.prefix[..kept], &tool);
        name.truncate(room);
        format!("{name}_{:06x}", self.hash(own))
    }

    /// FNV-1a, folded to 24 bits. It must never change, since clients keep approvals by name.
    pub(super) fn hash(&self, own: &str) -> u32 {
        let bytes = self.server.bytes().chain([0]).chain(own.bytes());
        let hash = bytes
            .fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        (hash >> 24) ^ (hash & 0xff_ffff)
    }

    /// Whether `name` could be one of this server's. That only says whose list to look in.
    pub(super) fn may_have_made(&self, name: &str, is_hashed: bool) -> bool {
        let is_whole = || name.strip_prefix(&self.prefix).is_some_and(|it| it.starts_with("__"));
        self.prefix.is_empty()
            || is_whole()
            || (is_hashed && self.prefix.get(..STEM).is_some_and(|stem| name.starts_with(stem)))
    }
}

/// The hash that a name ends in, if it looks as if it did.
pub(super) fn hash_in(name: &str) -> Option<u32> {
    let digits = name.get(name.len().checked_sub(SUFFIX)?..)?.strip_prefix('_')?;
    u32::from_str_radix(digits, 16).ok()
}

pub(super) fn clean(text: &str) -> String {
    text.chars().map(|it| if it.is_ascii_alphanumeric() || it == '-' { it } else { '_' }).collect()
}

fn join(prefix: &str, tool: &str) -> String {
    if prefix.is_empty() { tool.into() } else { [prefix, "__", tool].concat() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_kept_if_it_fits_and_else_loses_its_prefix_first() {
        let namer = Namer::new("github.com/an-organization/tickets", None, 48);
        assert_eq!(namer.plain("get.id"), "github_com_an-organization_tickets__get_id");
        let cut = namer.plain("list_the_open_tickets");
        assert_eq!((&cut[..42], cut.len()), ("github_com_an-orga__list_the_open_tickets_", 48));
        assert!(namer.may_have_made(&cut, true) && !namer.may_have_made("github__x", false));
        assert_eq!(hash_in(&cut), Some(namer.hash("list_the_open_tickets")));
        assert_eq!(Namer::new("git", Some(""), 48).plain("log"), "log");
    }

    #[test]
    fn names_that_cutting_or_cleaning_would_make_equal_stay_apart() {
        let (namer, long) = (Namer::new("a", None, 24), "x".repeat(40));
        assert_ne!(namer.plain(&[&long, "1"].concat()), namer.plain(&[&long, "2"].concat()));
        assert_ne!(namer.plain("読む"), namer.plain("書く"));
        assert_ne!(namer.hashed("b__c"), Namer::new("a__b", None, 24).hashed("c"));
    }

    #[test]
    fn the_hash_is_fnv_1a() {
        // The published value for one zero byte is 0x050c5d1f.
        assert_eq!(Namer::new("", None, 48).hash(""), 0x05 ^ 0x0c_5d1f);
    }
}
