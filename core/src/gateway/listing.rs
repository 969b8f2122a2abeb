//! One list of one server, read whole: the table by which names are routed.

use super::names::Namer;
use super::rights::fits;
use crate::mcp::{List, Method};
use crate::util::{Arc, Map, prelude::*};
use crate::wire::{Json, Object, json};

/// What each item and each entry of the table cost, besides their text.
const ITEM_BYTES: usize = 256;
/// Of one list. A tiny item costs many times its text.
const MOST_ITEMS: usize = 50_000;
/// A server whose cursors never end must not be asked for ever.
const MOST_PAGES: usize = 1000;
/// A URI is compared with each template, so a longer one needs its tag.
const LONGEST_MATCHED_URI: usize = 8192;
/// For one server. A team's clients see a few, but a server may list anew for each of them.
const MOST_LISTINGS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Catalog {
    Of(List),
    /// Those of 2025-11-25.
    Tasks,
}

impl Catalog {
    pub(super) const TOOLS: Self = Self::Of(List::Tools);
    pub(super) const PROMPTS: Self = Self::Of(List::Prompts);
    pub(super) const RESOURCES: Self = Self::Of(List::Resources);
    pub(super) const TEMPLATES: Self = Self::Of(List::Templates);
    pub(super) const COUNT: usize = List::ALL.len() + 1;

    pub(super) fn asked_by(method: Method, name: &str) -> Option<Self> {
        List::of(method).map(Self::Of).or((name == Self::Tasks.method()).then_some(Self::Tasks))
    }

    pub(super) fn index(self) -> usize {
        if let Self::Of(list) = self { list as usize } else { List::ALL.len() }
    }

    pub(super) fn method(self) -> &'static str {
        if let Self::Of(list) = self { list.method().as_str() } else { "tasks/list" }
    }

    /// The member of a result that holds the items.
    pub(super) fn member(self) -> &'static str {
        if let Self::Of(list) = self { list.member() } else { "tasks" }
    }

    /// Whether its items have names, and not URIs or ids.
    pub(super) fn has_names(self) -> bool {
        matches!(self, Self::TOOLS | Self::PROMPTS)
    }

    fn items_in(self, page: &Json) -> impl Iterator<Item = &str> {
        json::each_element(json::member(page.as_str(), self.member()).unwrap_or_default())
    }

    fn key(self) -> &'static str {
        match self {
            Self::TOOLS | Self::PROMPTS => "name",
            Self::RESOURCES => "uri",
            Self::TEMPLATES => "uriTemplate",
            Self::Tasks => "taskId",
        }
    }
}

/// The pages of a list that have come so far.
#[derive(Debug, Default)]
pub(super) struct Draft {
    pub(super) pages: Vec<Json>,
    bytes: usize,
}

impl Draft {
    /// Keeps as many of a page's items as fit into `most_bytes`. False if that is not all of them.
    pub(super) fn add(&mut self, catalog: Catalog, page: &Json, most_bytes: usize) -> bool {
        let room = most_bytes.saturating_sub(self.bytes);
        self.bytes += page.len();
        if page.len() <= room {
            self.pages.push(page.clone());
            return true;
        }
        let mut bytes = 0;
        let items = json::array(catalog.items_in(page).take_while(|item| {
            bytes += item.len() + 1;
            bytes <= room
        }));
        self.pages.push(Object::new().raw(catalog.member(), &items).finish());
        false
    }

    pub(super) fn takes_more(&self) -> bool {
        self.pages.len() < MOST_PAGES
    }
}

#[derive(Debug)]
pub(super) struct Item {
    /// As its server wrote it.
    pub(super) text: Json,
    /// Its server's name for it, or its URI.
    pub(super) own: String,
    /// What clients call it, unless that collides.
    pub(super) shown: String,
    pub(super) is_read_only: bool,
}

#[derive(Debug)]
pub(super) struct Listing {
    catalog: Catalog,
    /// `None` for a server's own route.
    namer: Option<Namer>,
    pages: Vec<Json>,
    items: Vec<Item>,
    by_shown: Map<String, Vec<usize>>,
}

impl Listing {
    fn read(catalog: Catalog, namer: Option<&Namer>, pages: Vec<Json>) -> Self {
        let (mut items, mut by_shown) = (Vec::<Item>::new(), Map::<_, Vec<usize>>::default());
        let mut by_own = Map::default();
        let renamer = if catalog.has_names() { namer } else { None };
        for page in &pages {
            for text in catalog.items_in(page) {
                if items.len() == MOST_ITEMS {
                    break;
                }
                let Some(own) = json::string_member(text, catalog.key()) else { continue };
                let annotations = json::member(text, "annotations").unwrap_or_default();
                let is_read_only = json::member(annotations, "readOnlyHint") == Some("true");
                let own = own.into_owned();
                let at = *by_own.get_or_insert_with(own.clone(), || items.len());
                if let Some(first) = items.get_mut(at) {
                    // Nothing says which of the two a call would run.
                    first.is_read_only &= is_read_only;
                    continue;
                }
                let shown = renamer.map_or_else(|| own.clone(), |namer| namer.plain(&own));
                by_shown.get_or_insert_with(shown.clone(), Vec::new).push(at);
                items.push(Item { text: page.slice(text), own, shown, is_read_only });
            }
        }
        Self { catalog, namer: namer.cloned(), pages, items, by_shown }
    }

    pub(super) fn items(&self) -> &[Item] {
        &self.items
    }

    pub(super) fn shown_as(&self, name: &str) -> impl Iterator<Item = &Item> {
        self.by_shown.get(name).into_iter().flatten().map(|&at| &self.items[at])
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.by_shown.contains_key(name)
    }

    /// Whether a URI could be one of these templates, filled in or not.
    pub(super) fn has_template_for(&self, uri: &str) -> bool {
        let is_made_from = |template: &str| {
            let mut pieces = template.split('{').map(|it| it.split_once('}').map_or(it, |it| it.1));
            fits(&mut pieces, uri)
        };
        self.has(uri)
            || (uri.len() <= LONGEST_MATCHED_URI
                && self.items.iter().any(|template| is_made_from(&template.own)))
    }

    /// Whether its pages may have items that it has not.
    pub(super) fn is_full(&self) -> bool {
        self.items.len() == MOST_ITEMS
    }

    pub(super) fn first_page(&self) -> Option<&Json> {
        self.pages.first()
    }

    fn bytes(&self) -> usize {
        self.pages.iter().map(Json::len).sum::<usize>() + self.items.len() * ITEM_BYTES
    }
}

/// The listings that are in use, so that clients who are told the same share one.
#[derive(Debug, Default)]
pub(super) struct Listings {
    by_mount: Map<usize, Vec<Arc<Listing>>>,
    bytes: usize,
}

impl Listings {
    pub(super) fn share(
        &mut self,
        mount: usize,
        catalog: Catalog,
        namer: Option<&Namer>,
        Draft { pages, .. }: Draft,
    ) -> Arc<Listing> {
        let known = self.by_mount.get_or_insert_with(mount, Vec::new);
        let is_same = |it: &&Arc<Listing>| {
            (it.catalog, it.namer.as_ref()) == (catalog, namer) && it.pages == pages
        };
        if let Some(same) = known.iter().find(is_same) {
            return same.clone();
        }
        for unused in known.extract_if(.., |listing| Arc::strong_count(listing) == 1) {
            self.bytes -= unused.bytes();
        }
        let listing = Arc::new(Listing::read(catalog, namer, pages));
        self.bytes += listing.bytes();
        known.push(listing.clone());
        listing
    }

    pub(super) fn mounts(&self) -> impl Iterator<Item = usize> {
        self.by_mount.iter().map(|(&mount, _)| mount)
    }

    pub(super) fn forget(&mut self, mount: usize) {
        for listing in self.by_mount.remove(&mount).unwrap_or_default() {
            self.bytes -= listing.bytes();
        }
    }

    /// Whether those who hold listings should let go of them, and this be started anew.
    pub(super) fn is_overfull(&self, mount: usize, most_bytes: usize) -> bool {
        self.bytes > most_bytes
            || self.by_mount.get(&mount).is_some_and(|it| it.len() > MOST_LISTINGS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pages(texts: &[&str]) -> Vec<Json> {
        texts.iter().map(|text| text.parse().unwrap()).collect()
    }

    #[test]
    fn a_tool_that_is_listed_twice_is_read_only_if_both_say_so() {
        let first =
            r#"{"tools":[{"name":"a.b","annotations":{"readOnlyHint":true}},7,{"name":"a_b"}]}"#;
        let namer = Namer::new("s", None, 48);
        let read = |texts: &[&str]| Listing::read(Catalog::TOOLS, Some(&namer), pages(texts));
        let found = |listing: Listing| -> Vec<_> {
            listing.shown_as("s__a_b").map(|it| (it.own.clone(), it.is_read_only)).collect()
        };
        assert_eq!(found(read(&[first])), [("a.b".into(), true), ("a_b".into(), false)]);
        let both = [first, r#"{"tools":[{"name":"a.b"}]}"#];
        assert_eq!(found(read(&both)), [("a.b".into(), false), ("a_b".into(), false)]);
    }

    #[test]
    fn equal_lists_are_kept_once_and_only_while_they_are_held() {
        let mut listings = Listings::default();
        let draft = |text| Draft { pages: pages(&[text]), bytes: 0 };
        let mut share = |text| listings.share(0, Catalog::TOOLS, None, draft(text));
        let held = share("{}");
        assert!(Arc::ptr_eq(&held, &share("{}")));
        for text in [r#"{"a":1}"#, r#"{"a":2}"#] {
            share(text);
        }
        assert_eq!(listings.bytes, r#"{}{"a":2}"#.len());
    }
}
