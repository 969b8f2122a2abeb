//! How a [`Json`](super::Json) holds its value. Without [`HAS_LARGE`](super::HAS_LARGE) that is
//! always as text, so firmware has no code to tell the two apart.

use bytestring::ByteString;

use super::large::Large;

#[derive(Clone)]
pub(super) enum Form {
    Text(ByteString),
    #[cfg(any(feature = "std", feature = "bridge"))]
    Large(crate::util::Arc<Large>),
}

impl Form {
    pub(super) fn of_large(large: Large) -> Self {
        #[cfg(any(feature = "std", feature = "bridge"))]
        return Self::Large(crate::util::Arc::new(large));
        #[cfg(not(any(feature = "std", feature = "bridge")))]
        unreachable!("nothing is large, and this has {} bytes", large.held_bytes());
    }

    #[inline]
    pub(super) fn as_large(&self) -> Option<&Large> {
        match self {
            Self::Text(_) => None,
            #[cfg(any(feature = "std", feature = "bridge"))]
            Self::Large(large) => Some(large),
        }
    }

    #[inline]
    pub(super) fn text(&self) -> &ByteString {
        match self {
            Self::Text(text) => text,
            #[cfg(any(feature = "std", feature = "bridge"))]
            Self::Large(large) => large.text(self),
        }
    }

    pub(super) fn into_text(self) -> ByteString {
        match self {
            Self::Text(text) => text,
            #[cfg(any(feature = "std", feature = "bridge"))]
            Self::Large(_) => self.text().clone(),
        }
    }
}
