//! What tools, resources and prompts have in common.

use crate::wire::{Json, Object, json};

/// An image for a client to show beside a server, tool, resource or prompt.
#[derive(Clone, Debug)]
pub struct Icon(Json);

impl Icon {
    /// `src` is an `https:` or `data:` URI.
    pub fn new(src: &str) -> Self {
        Self(Object::new().text("src", src).finish())
    }

    /// Such as `image/png`.
    #[must_use]
    pub fn mime_type(self, mime_type: &str) -> Self {
        Self(with_text(&self.0, "mimeType", mime_type))
    }

    /// Such as `48x48`, or `any`.
    #[must_use]
    pub fn sizes(self, sizes: &[&str]) -> Self {
        let sizes = json::array(sizes.iter().map(|size| json::quote(size)));
        Self(self.0.with(&[("sizes", Some(&sizes))]))
    }

    /// The background that it is made for: `light` or `dark`.
    #[must_use]
    pub fn theme(self, theme: &str) -> Self {
        Self(with_text(&self.0, "theme", theme))
    }

    pub(super) fn add_to(&self, owner: &Json) -> Json {
        let listed = json::member(owner.as_str(), "icons").unwrap_or_default();
        let mut icons = json::elements(listed, usize::MAX).unwrap_or_default();
        icons.push(self.0.as_str());
        owner.with(&[("icons", Some(&json::array(icons)))])
    }
}

pub(super) fn with_text(object: &Json, key: &str, text: &str) -> Json {
    object.with(&[(key, Some(&json::quote(text)))])
}

/// The builder methods of anything that is listed. `self.listing` is its entry in the list.
macro_rules! listing_methods {
    () => {
        /// A name for people to read.
        #[must_use]
        pub fn title(self, title: &str) -> Self {
            let listing = $crate::app::describe::with_text(&self.listing, "title", title);
            Self { listing, ..self }
        }

        /// Adds an icon.
        #[must_use]
        pub fn icon(self, icon: &$crate::app::Icon) -> Self {
            Self { listing: icon.add_to(&self.listing), ..self }
        }

        /// Sets any other member of its entry in the list, such as `_meta` or `annotations`.
        #[must_use]
        pub fn member(self, key: &str, value: impl Into<$crate::wire::json::Json>) -> Self {
            Self { listing: self.listing.with(&[(key, Some(value.into().as_str()))]), ..self }
        }
    };
}
pub(super) use listing_methods;
