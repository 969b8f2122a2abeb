//! Enums whose variants have names.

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

            /// The name used on the wire, in logs and in metrics.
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
