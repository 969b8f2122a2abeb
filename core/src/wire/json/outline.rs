//! What is noted of a large text as it arrives, so that nothing in it need be read twice.

use core::ops::Range;

use super::LARGE;
use crate::util::Map;

/// The keys that are looked up in a result, or in parameters, on the way through. An object may
/// have millions of others. One that is missing here is still found, by reading all of them.
const KEYS: [&str; 46] = [
    "_meta",
    "annotations",
    "arguments",
    "cacheScope",
    "code",
    "content",
    "contents",
    "data",
    "error",
    "id",
    "inputResponses",
    "io.modelcontextprotocol/clientCapabilities",
    "io.modelcontextprotocol/clientInfo",
    "io.modelcontextprotocol/logLevel",
    "io.modelcontextprotocol/protocolVersion",
    "io.modelcontextprotocol/related-task",
    "io.modelcontextprotocol/serverInfo",
    "isError",
    "jsonrpc",
    "level",
    "messages",
    "method",
    "mimeType",
    "name",
    "openai/outputTemplate",
    "params",
    "pollInterval",
    "pollIntervalMs",
    "progress",
    "progressToken",
    "requestState",
    "resource",
    "resourceUri",
    "result",
    "resultType",
    "status",
    "structuredContent",
    "task",
    "taskId",
    "text",
    "ttlMs",
    "type",
    "ui",
    "ui/resourceUri",
    "uri",
    "uriTemplate",
];

/// Places are those in the whole text.
#[derive(Debug, Default)]
pub(in crate::wire) struct Outline {
    /// Where each large value, key or run of white space ends, by where it starts.
    ends: Map<usize, usize>,
    /// For an object and one of [`KEYS`], the last such key that is [`LARGE`] or more into it.
    far_keys: Map<(usize, usize), usize>,
}

/// Where to look for an object's last member of some name.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Whereabouts {
    At(usize),
    /// Its key begins less than [`LARGE`] into the object, if there is one.
    Near,
    Anywhere,
}

impl Outline {
    pub(in crate::wire) fn note_large(&mut self, value: Range<usize>) {
        debug_assert!(value.len() >= LARGE);
        self.ends.insert(value.start, value.end);
    }

    pub(in crate::wire) fn note_far_key(&mut self, object: usize, key: &[u8], at: usize) {
        if let Some(key) = number_of(key) {
            self.far_keys.insert((object, key), at);
        }
    }

    /// The end of what starts here, if that is large.
    pub(super) fn end_of(&self, start: usize) -> Option<usize> {
        self.ends.get(&start).copied()
    }

    /// `object` is the start of one that [`Self::end_of`] knows.
    pub(super) fn find(&self, object: usize, key: &str) -> Whereabouts {
        let Some(key) = number_of(key.as_bytes()) else { return Whereabouts::Anywhere };
        self.far_keys.get(&(object, key)).map_or(Whereabouts::Near, |&at| Whereabouts::At(at))
    }
}

fn number_of(key: &[u8]) -> Option<usize> {
    KEYS.binary_search_by(|known| known.as_bytes().cmp(key)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_of_a_known_key_is_kept() {
        let mut outline = Outline::default();
        for (at, key) in KEYS.iter().chain(&KEYS).chain(&["other"]).enumerate() {
            outline.note_far_key(7, key.as_bytes(), at);
        }
        for (at, key) in KEYS.iter().enumerate() {
            assert_eq!(outline.find(7, key), Whereabouts::At(KEYS.len() + at));
            assert_eq!(outline.find(8, key), Whereabouts::Near);
        }
        assert_eq!(outline.find(7, "other"), Whereabouts::Anywhere);
        assert_eq!(outline.far_keys.len(), KEYS.len());
    }
}
