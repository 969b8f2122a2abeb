//! Turns a table of limits into code, so that each limit is named once.

/// Declares `Limits`, its defaults, and the names that the command's flags and the C settings use.
macro_rules! limit_table {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $default:expr, $help:literal;)*) => {
        /// Sizes, counts and times that no peer can exceed. A refusal names the field behind it.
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
