//! Who may use what, as the manual says it. Nothing here calls the gateway's own matcher.

use mcploop_core::Rights;

use super::goods::{PROMPTS, TOOLS, Thing, only_reads};
use super::plan::{Plan, SERVERS, at, place};

impl Plan {
    /// Whether a principal may see and use a thing of the server at a place.
    pub(in crate::sim) fn allows(&self, who: Option<u8>, place: usize, thing: Thing) -> bool {
        let (server, _) = at(place);
        let Some(entry) = &self.entries[server] else { return false };
        if place != self.place_for(who, server) {
            return false;
        }
        if let Thing::Tool(tool) = thing {
            let is_included =
                entry.include_tools.as_ref().is_none_or(|it| it.contains(&TOOLS[tool]));
            if !is_included || entry.exclude_tools.contains(&TOOLS[tool]) {
                return false;
            }
        }
        let Some(principals) = &self.principals else { return true };
        let rights_of = |name: &str| principals.iter().find(|rights| rights.principal == name);
        let Some(Rights { allow, deny, read_only, .. }) =
            who.and_then(|who| rights_of(&who.to_string())).or(rights_of("*"))
        else {
            return false;
        };
        let has = |patterns: &[String], name: &str| {
            patterns.iter().any(|pattern| matches(pattern, SERVERS[server], name))
        };
        let may_use = |name| has(allow, name) && !has(deny, name);
        // An operator may have copied a merged name into `deny`, or made a pattern of a cleaned one.
        let may_name = |item| {
            !deny.contains(&self.plain_name(server, item))
                && !has(deny, &TOOLS[item].replace('.', "_"))
                && may_use(TOOLS[item])
        };
        // Only a pattern that covers every name matches one that no pattern has a letter of.
        let (any, is_denied) = ("?", has(deny, "?"));
        match thing {
            Thing::Server => !is_denied && allow.iter().any(|it| could_match(it, SERVERS[server])),
            Thing::Tool(tool) => may_name(tool) && (!read_only || only_reads(tool, entry.edition)),
            Thing::Prompt(prompt) => may_name(prompt),
            Thing::Resource => may_use(any),
            Thing::Method => may_use(any) && !read_only,
        }
    }

    /// The server itself, or the copy that stands in for it for this principal.
    pub(in crate::sim) fn place_for(&self, who: Option<u8>, server: usize) -> usize {
        let entry = self.entries[server].as_ref();
        place(server, who.filter(|&who| entry.is_some_and(|it| it.is_personal[usize::from(who)])))
    }

    /// The merged name of a tool or prompt, unless that is too long or taken.
    pub(in crate::sim) fn plain_name(&self, server: usize, item: usize) -> String {
        let entry = self.entries[server].as_ref();
        let name = match entry.and_then(|entry| entry.prefix).unwrap_or(SERVERS[server]) {
            "" => TOOLS[item].into(),
            prefix => format!("{prefix}__{}", TOOLS[item]),
        };
        name.replace('.', "_")
    }

    /// Whether `shown` is the plain name, or that with a hash and with either part cut to fit.
    pub(in crate::sim) fn may_name(&self, server: usize, item: usize, shown: &str) -> bool {
        let plain = self.plain_name(server, item);
        let (prefix, own) = plain.split_at(plain.len() - TOOLS[item].len());
        let is_cut = |head: &str| {
            let stems = (0..prefix.len()).map(|kept| format!("{}__", &prefix[..kept]));
            shown.len() == self.max_name_length
                && stems.chain([prefix.into()]).any(|stem| (stem + own).starts_with(head))
        };
        shown.len() <= self.max_name_length
            && (shown == plain || unhashed(shown).is_some_and(|head| head == plain || is_cut(head)))
    }

    /// Whether a thing has its plain name whichever servers are up, since nothing else could.
    pub(in crate::sim) fn has_plain_name(&self, server: usize, thing: Thing) -> bool {
        let (item, count) = match thing {
            Thing::Tool(item) => (item, TOOLS.len()),
            Thing::Prompt(item) => (item, PROMPTS),
            _ => return true,
        };
        let name = self.plain_name(server, item);
        let servers = (0..SERVERS.len()).filter(|&other| self.entries[other].is_some());
        let names = servers.flat_map(|other| (0..count).map(move |it| self.plain_name(other, it)));
        name.len() <= self.max_name_length && names.filter(|other| *other == name).count() == 1
    }
}

/// What comes before a name's hash, if it has one.
pub(in crate::sim) fn unhashed(name: &str) -> Option<&str> {
    let (head, hash) = name.rsplit_once('_')?;
    (hash.len() == 6 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(head)
}

/// A pattern that spells out a server is about that one only.
fn matches(pattern: &str, server: &str, name: &str) -> bool {
    let spelled = &pattern[..pattern.find('*').unwrap_or(pattern.len())];
    (!spelled.contains("__") || spelled.starts_with(&format!("{server}__")))
        && fits(pattern.as_bytes(), format!("{server}__{name}").as_bytes())
}

/// If any name matches, then so does some end of the pattern itself.
fn could_match(pattern: &str, server: &str) -> bool {
    (0..pattern.len()).any(|at| matches(pattern, server, &pattern[at..]))
}

fn fits(pattern: &[u8], text: &[u8]) -> bool {
    match pattern.split_first() {
        Some((b'*', rest)) => (0..=text.len()).any(|skipped| fits(rest, &text[skipped..])),
        Some((byte, rest)) => text.first() == Some(byte) && fits(rest, &text[1..]),
        None => text.is_empty(),
    }
}
