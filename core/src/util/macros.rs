//! Macros that are in scope throughout the crate.

/// Passes on an `Option` that our own invariants make `Some`, and asserts that in debug builds.
/// A release build goes on as it would with a stale handle, so a bug of ours fails one call only.
macro_rules! expected {
    ($option:expr) => {{
        let option = $option;
        debug_assert!(option.is_some(), "expected {}", stringify!($option));
        option
    }};
}

/// Implements `Debug` as a type's name and at most one of its parts. A derive would show a secret,
/// cannot show a closure, and would demand `Debug` of an author's types.
macro_rules! brief_debug {
    ($name:ident $(<$($generic:tt),+>)? $(, $($part:tt)+)?) => {
        impl $(<$($generic),+>)? core::fmt::Debug for $name $(<$($generic),+>)? {
            fn fmt(&self, formatter: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                formatter.debug_tuple(stringify!($name))$(.field(&self.$($part)+))?.finish()
            }
        }
    };
}

/// Declares an enum with a name for each variant, so that no second list can fall out of step.
macro_rules! named_enum {
    ($(#[$meta:meta])* $vis:vis enum $type:ident {
        $($(#[$doc:meta])* $variant:ident = $name:literal,)*
    }) => {
        $(#[$meta])*
        $vis enum $type {
            $($(#[$doc])* $variant,)*
        }

        #[allow(dead_code, reason = "few enums need all of these")]
        impl $type {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];
            pub(crate) const NAMES: &[&str] = &[$($name,)*];

            /// The name that it is written as.
            $vis fn as_str(self) -> &'static str {
                Self::NAMES[self as usize]
            }

            pub(crate) fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}
