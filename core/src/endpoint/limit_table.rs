//! Turns a table of limits into code, so that each limit is named once.

/// Declares `Limits`, its defaults, and the names that the command's flags and the C settings use.
macro_rules! limit_table {
    (
        amounts { $($(#[$amount_doc:meta])* $amount:ident = $most:expr, $bounds:literal;)* }
        durations { $($(#[$time_doc:meta])* $time:ident = $longest:expr, $of:literal;)* }
    ) => {
        /// Sizes, counts and times that no peer can exceed. A refusal names the field that caused it.
        ///
        /// `Duration::MAX` turns a timeout off.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Limits {
            $($(#[$amount_doc])* pub $amount: usize,)*
            $($(#[$time_doc])* pub $time: Duration,)*
        }

        impl Default for Limits {
            fn default() -> Self {
                Self { $($amount: $most,)* $($time: $longest,)* }
            }
        }

        impl Limits {
            /// Each size and count, for a host that reads its settings by name: the field's name,
            /// a few words for a help text, and the field. The name of a size ends in `_bytes`.
            ///
            /// ```
            /// let mut limits = mcploop_core::Limits::default();
            /// let (_, _, value) = limits.amounts_mut().find(|(name, ..)| *name == "calls").unwrap();
            /// *value = 8;
            /// assert_eq!(limits.calls, 8);
            /// ```
            pub fn amounts_mut(
                &mut self,
            ) -> impl Iterator<Item = (&'static str, &'static str, &mut usize)> {
                [$((stringify!($amount), $bounds, &mut self.$amount)),*].into_iter()
            }

            /// Each time, in the form of [`amounts_mut`](Self::amounts_mut).
            pub fn durations_mut(
                &mut self,
            ) -> impl Iterator<Item = (&'static str, &'static str, &mut Duration)> {
                [$((stringify!($time), $of, &mut self.$time)),*].into_iter()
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
