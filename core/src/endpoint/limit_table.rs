//! Turns a table of limits into code, so that each limit is named once.

use core::fmt::{self, Display};
use core::time::Duration;

/// The value of a limit, as a refusal quotes it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Amount {
    Count(usize),
    Time(Duration),
}

impl From<usize> for Amount {
    fn from(count: usize) -> Self {
        Self::Count(count)
    }
}

impl From<Duration> for Amount {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

impl Display for Amount {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (number, unit) = match *self {
            Self::Count(count) => (count as u64, ""),
            // As an operator would type it.
            Self::Time(time) => match (time.as_secs(), time.subsec_millis()) {
                (seconds @ 1.., 0) if seconds % 60 == 0 => (seconds / 60, "m"),
                (seconds, 0) => (seconds, "s"),
                (seconds, ms) => (seconds.saturating_mul(1000).saturating_add(ms.into()), "ms"),
            },
        };
        write!(formatter, "{number}{unit}")
    }
}

/// Declares `Limits`, its defaults, and the names that the command's flags and the C settings use.
macro_rules! limit_table {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $default:expr, $help:literal;)*) => {
        /// Sizes, counts and times that no peer can exceed. A refusal names the field behind it,
        /// and gives its value.
        ///
        /// `Duration::MAX` turns a timeout off.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Limits {
            $($(#[$doc])* pub $name: $type,)*
        }

        impl Default for Limits {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl Limits {
            pub(crate) fn value_of(&self, name: &str) -> Option<Amount> {
                match name {
                    $(stringify!($name) => Some(self.$name.into()),)*
                    _ => None,
                }
            }

            /// The fields that are a `T`.
            fn fields_mut<T: Any>(&mut self) -> impl Iterator<Item = Named<'_, T>> {
                [$((stringify!($name), $help, &mut self.$name as &mut dyn Any)),*]
                    .into_iter()
                    .filter_map(|(name, help, field)| Some((name, help, field.downcast_mut()?)))
            }
        }
    };
}

/// Makes a method from each row, for a bound that has no setting of its own and follows one.
macro_rules! derived_limits {
    ($this:ident: $owner:ty; $($(#[$doc:meta])* $name:ident: $type:ty = $value:expr;)*) => {
        impl $owner {$(
            $(#[$doc])*
            pub(crate) fn $name(&self) -> $type {
                let $this = self;
                $value
            }
        )*}
    };
}

pub(crate) use {derived_limits, limit_table};
