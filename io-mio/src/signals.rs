//! SIGINT, SIGTERM and SIGHUP, as events of the loop.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(unix), allow(dead_code))]
pub(crate) enum Signal {
    Stop,
    Hangup,
}

pub(crate) use os::Signals;

#[cfg(unix)]
mod os {
    use std::io;

    use mio::{Interest, Registry, Token};
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

    use super::Signal;

    #[derive(Default)]
    pub(crate) struct Signals(Option<signal_hook_mio::v1_0::Signals>);

    impl Signals {
        pub(crate) fn watch(
            &mut self,
            signal: Signal,
            registry: &Registry,
            token: Token,
        ) -> io::Result<()> {
            let numbers: &[i32] =
                if signal == Signal::Stop { &[SIGINT, SIGTERM] } else { &[SIGHUP] };
            match &self.0 {
                Some(signals) => numbers.iter().try_for_each(|&number| signals.add_signal(number)),
                None => {
                    let signals = self.0.insert(signal_hook_mio::v1_0::Signals::new(numbers)?);
                    registry.register(signals, token, Interest::READABLE)
                }
            }
        }

        pub(crate) fn pending(&mut self) -> Vec<Signal> {
            let numbers = self.0.iter_mut().flat_map(|signals| signals.pending());
            numbers
                .map(|number| if number == SIGHUP { Signal::Hangup } else { Signal::Stop })
                .collect()
        }
    }
}

/// Elsewhere, Ctrl-C keeps its default meaning.
#[cfg(not(unix))]
mod os {
    use mio::{Registry, Token};

    use super::Signal;

    #[derive(Default)]
    pub(crate) struct Signals(());

    impl Signals {
        pub(crate) fn watch(&mut self, _: Signal, _: &Registry, _: Token) -> std::io::Result<()> {
            Ok(())
        }

        pub(crate) fn pending(&mut self) -> Vec<Signal> {
            Vec::new()
        }
    }
}
