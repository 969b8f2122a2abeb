//! Lists as clients get them, in one page. Each is built once, for all who would get the same.

use super::listing::{Catalog, Item, Listing};
use super::servers::{Rule, Server, Servers};
use super::tags;
use crate::mcp::Method;
use crate::mcp::stateless::{self, CacheHint};
use crate::mcp::translate::OWN_INFO;
use crate::util::{Arc, Map, Set, prelude::*};
use crate::wire::{Json, Object, json, meta_key};

/// Of one list for one rule. Kinds of client differ a little, and so do a list's older states.
const MOST_VARIANTS: usize = 4;

/// All that a page depends on, besides its listings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Audience {
    pub(super) catalog: Catalog,
    pub(super) rule: Rule,
    pub(super) mount: usize,
    pub(super) is_merged: bool,
    pub(super) is_stateless: bool,
}

/// What each server contributes.
pub(super) type Sources<'a> = [(&'a Server, Arc<Listing>)];

#[derive(Debug)]
struct Page {
    audience: Audience,
    listings: Vec<Arc<Listing>>,
    result: Json,
}

/// Least recently used first.
#[derive(Debug, Default)]
pub(super) struct Pages(Vec<Page>);

/// An item whose name another has too, and the name that it got. `None` if it is left out.
pub(super) struct Collision<'a> {
    pub(super) server: &'a Server,
    pub(super) item: &'a Item,
    pub(super) listed_as: Option<String>,
}

impl Pages {
    pub(super) fn get(&mut self, audience: &Audience, sources: &Sources) -> Option<Json> {
        let is_same = |page: &Page| {
            page.audience == *audience
                && page.listings.len() == sources.len()
                && page.listings.iter().zip(sources).all(|(old, (_, new))| Arc::ptr_eq(old, new))
        };
        let page = self.0.remove(self.0.iter().rposition(is_same)?);
        self.0.push(page);
        self.0.last().map(|page| page.result.clone())
    }

    pub(super) fn keep(
        &mut self,
        audience: Audience,
        sources: &Sources,
        result: Json,
        most_bytes: usize,
    ) {
        if self.0.iter().filter(|page| page.audience == audience).count() >= MOST_VARIANTS
            && let Some(oldest) = self.0.iter().position(|page| page.audience == audience)
        {
            self.0.remove(oldest);
        }
        let mut bytes = result.len() + self.0.iter().map(|page| page.result.len()).sum::<usize>();
        while !self.0.is_empty() && (bytes > most_bytes || self.0.len() >= 1024) {
            bytes -= self.0.remove(0).result.len();
        }
        let listings = sources.iter().map(|(_, listing)| listing.clone()).collect();
        self.0.push(Page { audience, listings, result });
    }
}

/// Returns the result, and the items whose names collide.
pub(super) fn build<'a>(
    servers: &Servers,
    audience: &Audience,
    sources: &'a Sources,
) -> (Json, Vec<Collision<'a>>) {
    let &Audience { catalog, ref rule, is_merged, .. } = audience;
    let mut shown = Vec::new();
    for (server, listing) in sources {
        let items = listing.items().iter().filter(|it| servers.shows(server, rule, catalog, it));
        shown.extend(items.map(|item| (*server, item)));
    }
    // A hidden tool must not show by the name that it would cost another.
    let mut uses = Map::<String, usize>::default();
    if is_merged && catalog.has_names() {
        for (_, item) in &shown {
            *uses.get_or_insert_with(item.shown.clone(), || 0) += 1;
        }
    }
    let (mut array, mut collisions, mut owned) = (String::from("["), Vec::new(), Set::default());
    for (server, item) in shown {
        let mut text = item.text.clone();
        if is_merged {
            text = tags::add_to_all(&text, &server.tag, None).unwrap_or(text);
        }
        let name = match uses.get(&item.shown) {
            None => None,
            Some(1) => Some(item.shown.clone()),
            // It is that tool's hash, which another server has copied.
            Some(_)
                if server.namer.hashed(&item.own) == item.shown
                    && owned.insert(item.shown.clone()) =>
            {
                Some(item.shown.clone())
            }
            // Neither keeps the name, or it would mean the other whenever one of them is down.
            Some(_) => {
                let hashed =
                    Some(server.namer.hashed(&item.own)).filter(|it| !uses.contains_key(it));
                collisions.push(Collision { server, item, listed_as: hashed.clone() });
                let Some(hashed) = hashed else { continue };
                uses.insert(hashed.clone(), 2);
                Some(hashed)
            }
        };
        if let Some(name) = name {
            text = text.with(&[("name", Some(&json::quote(&name)))]);
        }
        json::push_element(&mut array, text.as_str());
    }
    array.push(']');
    (wrap(audience, sources, &array), collisions)
}

fn wrap(audience: &Audience, sources: &Sources, array: &str) -> Json {
    let mut result = Object::with_capacity(array.len() + 256);
    result.raw(audience.catalog.member(), array);
    let mut meta = None;
    if !audience.is_merged {
        meta = sources.first().and_then(|(_, listing)| listing.first_page()?.get("_meta"));
    }
    if let Some(meta) = meta.or_else(|| audience.is_stateless.then(own_meta)) {
        result.raw("_meta", meta.as_str());
    }
    if audience.is_stateless {
        // It depends on who asks, so no cache may share it.
        stateless::complete_own_result(Method::ListTools, &mut result, CacheHint::default());
    }
    result.finish()
}

/// The `_meta` that names the gateway.
pub(super) fn own_meta() -> Json {
    Object::new().raw(meta_key::SERVER_INFO, OWN_INFO).finish()
}
