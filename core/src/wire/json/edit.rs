//! Changes to a value. What they do not name keeps its bytes and its order.
//!
//! A small value is copied. All but [`Json::with`] leave a large one where it is.

use core::panic::RefUnwindSafe;

use super::large::{Edit, ValueEdit};
use super::raw::raw_members;
use super::{Json, Object, string};
use crate::util::{Arc, prelude::*};

impl Json {
    /// This object with members set (`Some` of raw JSON) or removed (`None`). Anything but an
    /// object counts as an empty one.
    pub(crate) fn with(&self, edits: &[(&str, Option<&str>)]) -> Self {
        let mut object = Object::with_capacity(self.len() + 64);
        for (key, value) in raw_members(self.as_str()) {
            let name = string(key);
            if !edits.iter().any(|(edited, _)| name.as_deref() == Some(edited)) {
                object.separate();
                object.0.extend([key, ":", value]);
            }
        }
        for (key, value) in edits {
            if let Some(value) = value {
                object.raw(key, value);
            }
        }
        object.finish()
    }

    /// The same for one member, where either it or this object may be large.
    pub(crate) fn set(&self, key: &str, value: Option<Self>) -> Self {
        if self.is_large() || value.as_ref().is_some_and(Self::is_large) {
            return self.edited(Edit::Member(key.into(), value));
        }
        self.with(&[(key, value.as_ref().map(Self::as_str))])
    }

    /// This object with the members that `add` writes, none of which it has yet.
    pub(crate) fn extended(&self, add: &dyn Fn(&mut Object)) -> Self {
        let is_large = self.is_large();
        let reopened = if is_large { None } else { Object::reopen(self) };
        let mut members = reopened.unwrap_or_else(Object::new);
        add(&mut members);
        let members = members.finish();
        if !is_large {
            return members;
        }
        super::members(members.as_str())
            .fold(self.clone(), |object, (key, value)| object.set(&key, Some(members.slice(value))))
    }

    /// This array with what `edit` makes of each element. `None` if it is known that `edit` makes
    /// nothing of any.
    #[cfg_attr(not(feature = "bridge"), allow(dead_code))]
    pub(crate) fn map_elements(
        &self,
        edit: impl Fn(&Self) -> Option<Self> + Send + Sync + RefUnwindSafe + 'static,
    ) -> Option<Self> {
        if self.is_large() {
            return self.is_array().then(|| self.with_values(edit));
        }
        let (mut list, mut has_changed) = (String::from("["), false);
        for raw in super::each_element(self.as_str()) {
            let edited = edit(&self.slice(raw));
            has_changed |= edited.is_some();
            super::push_element(&mut list, edited.as_ref().map_or(raw, Self::as_str));
        }
        has_changed.then(|| Self::trusted(list + "]"))
    }

    /// This large array or object, with what `edit` makes of each value in it.
    #[cfg_attr(not(feature = "bridge"), allow(dead_code))]
    pub(crate) fn with_values(
        &self,
        edit: impl Fn(&Self) -> Option<Self> + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        debug_assert!(self.is_large() && (self.is_array() || self.is_object()));
        // From a `Box`, since `portable-atomic` has an `Arc` that does not coerce.
        self.edited(Edit::Values(Arc::from(Box::new(edit) as Box<ValueEdit>)))
    }

    /// This array with one more element. Anything but an array counts as an empty one.
    #[cfg(feature = "bridge")]
    pub(crate) fn appended(&self, last: Self) -> Self {
        match self {
            array if !array.is_array() => Self::from_static("[]").appended(last),
            array if array.is_large() || last.is_large() => array.edited(Edit::Append(last)),
            array => {
                let elements = super::each_element(array.as_str()).chain([last.as_str()]);
                Self::trusted(super::array(elements))
            }
        }
    }

    /// Each element of this array. Other values have none.
    #[cfg(any(feature = "app", feature = "bridge"))]
    pub(crate) fn elements(&self) -> impl Iterator<Item = Self> + use<> {
        self.entries().map_while(|(key, element)| key.is_none().then_some(element))
    }

    /// This value's text, as a string.
    #[cfg(any(feature = "app", feature = "bridge"))]
    pub(crate) fn quoted(&self) -> Self {
        if self.is_large() {
            return self.edited(Edit::Quote);
        }
        Self::trusted(super::quote(self.as_str()))
    }
}
