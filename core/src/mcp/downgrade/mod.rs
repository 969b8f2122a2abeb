//! Says in an earlier revision what a later one has its own types for.
//!
//! A member that a revision does not know is valid in it, and stays. Each function returns `None`
//! if its input is fit as it is, and keeps the bytes of whatever it does not have to change.

pub(crate) mod content;
#[cfg(any(all(feature = "app", feature = "schemars"), feature = "bridge"))]
pub(crate) mod form;
#[cfg(feature = "bridge")]
pub(crate) mod multiple_choice;
#[cfg(feature = "bridge")]
pub(crate) mod sampling;
pub(crate) mod tool;

#[cfg(feature = "bridge")]
use crate::util::prelude::*;
use crate::wire::Json;
#[cfg(any(all(feature = "app", feature = "schemars"), feature = "bridge"))]
use crate::wire::json;

/// The elements of the array at `key`.
#[cfg(any(all(feature = "app", feature = "schemars"), feature = "bridge"))]
fn list_at<'a>(object: &'a str, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    json::each_element(json::member(object, key).unwrap_or_default())
}

/// `object` with its member `key` replaced by what `edit` makes of it.
fn edit_member(object: &Json, key: &str, edit: &dyn Fn(&Json) -> Option<Json>) -> Option<Json> {
    let edited = edit(&object.get(key)?)?;
    Some(object.set(key, Some(edited)))
}

/// `object` with some elements of its array `key` replaced, each by any number of others. `edit`
/// adds those to the array that is being written, and returns `None` to keep an element.
#[cfg(feature = "bridge")]
pub(crate) fn edit_list(
    object: &Json,
    key: &str,
    edit: &mut dyn FnMut(&Json, &mut String) -> Option<()>,
) -> Option<Json> {
    let (mut list, mut has_changed) = (String::from("["), false);
    for raw in list_at(object.as_str(), key) {
        match edit(&object.slice(raw), &mut list) {
            Some(()) => has_changed = true,
            None => json::push_element(&mut list, raw),
        }
    }
    list.push(']');
    has_changed.then(|| object.with(&[(key, Some(&list))]))
}

/// Like [`edit_list`], one for one.
#[cfg(feature = "bridge")]
fn edit_each(object: &Json, key: &str, edit: &dyn Fn(&Json) -> Option<Json>) -> Option<Json> {
    edit_list(object, key, &mut |element, list| {
        json::push_element(list, edit(element)?.as_str());
        Some(())
    })
}
