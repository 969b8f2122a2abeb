//! Values of a host's or an author's own types, which travel with a request.

use core::any::Any;
use core::panic::AssertUnwindSafe;

use super::{Arc, prelude::*};

/// A list whose clones share its links, so a request that has none pays for one empty pointer.
#[derive(Clone, Default)]
pub(crate) struct Attachments(Option<Arc<Link>>);

struct Link {
    value: AssertUnwindSafe<Box<dyn Any + Send + Sync>>,
    earlier: Attachments,
}

impl Attachments {
    pub(crate) fn add(&mut self, value: Box<dyn Any + Send + Sync>) {
        let earlier = core::mem::take(self);
        self.0 = Some(Arc::new(Link { value: AssertUnwindSafe(value), earlier }));
    }

    /// The `T` that was added last.
    pub(crate) fn get<T: Any>(&self) -> Option<&T> {
        let mut links = core::iter::successors(self.0.as_deref(), |link| link.earlier.0.as_deref());
        links.find_map(|link| link.value.0.downcast_ref())
    }
}

brief_debug!(Attachments);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_of_a_type_is_found_and_a_clone_keeps_what_it_had() {
        let mut attachments = Attachments::default();
        attachments.add(Box::new(1_u8));
        attachments.add(Box::new("text"));
        let before = attachments.clone();
        attachments.add(Box::new(2_u8));
        assert_eq!((attachments.get(), attachments.get()), (Some(&2_u8), Some(&"text")));
        assert_eq!((before.get(), before.get::<u16>()), (Some(&1_u8), None));
    }
}
