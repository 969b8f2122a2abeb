//! The flags for `Limits`, derived from its table of names. The help shows the true defaults.

use std::time::Duration;

use mcploop_mio::Limits;

use crate::units::{parse_count, parse_duration, parse_size, show_duration, show_size};

/// `--drain-timeout` is among the common flags, and may be 0. The others have no flag.
const LEFT_OUT: [&str; 4] = ["drain_timeout", "streams_per_session", "tasks", "task_ttl"];

enum Field<'a> {
    Count(&'a mut usize),
    Size(&'a mut usize),
    Time(&'a mut Duration),
}

/// Each flag's name without its dashes, its help, and the field that it sets.
fn visit_flags(limits: &mut Limits, mut visit: impl FnMut(&str, &str, Field<'_>)) {
    for (name, help, amount) in limits.amounts_mut().filter(|(name, ..)| !LEFT_OUT.contains(name)) {
        let field =
            if name.ends_with("_bytes") { Field::Size(amount) } else { Field::Count(amount) };
        visit(&format!("max-{}", name.replace('_', "-")), help, field);
    }
    for (name, help, time) in limits.durations_mut().filter(|(name, ..)| !LEFT_OUT.contains(name)) {
        visit(&name.replace('_', "-"), help, Field::Time(time));
    }
}

pub struct LimitFlag(String);

impl LimitFlag {
    pub fn named(name: &str) -> Option<Self> {
        let mut exists = false;
        visit_flags(&mut Limits::default(), |flag, _, _| exists |= flag == name);
        exists.then(|| Self(name.into()))
    }

    pub fn set(&self, limits: &mut Limits, text: &str) -> Result<(), String> {
        let mut outcome = Ok(());
        visit_flags(limits, |flag, _, field| {
            if flag == self.0 {
                outcome = field.set(text);
            }
        });
        outcome
    }
}

impl Field<'_> {
    fn set(self, text: &str) -> Result<(), String> {
        match self {
            Self::Count(count) => *count = parse_count(text)?,
            Self::Size(size) => *size = parse_size(text)?,
            Self::Time(time) => match parse_duration(text)? {
                // Elsewhere 0 often means no limit, and here it would time everything out.
                Duration::ZERO => {
                    return Err("expected more than 0; for no limit, say never".into());
                }
                duration => *time = duration,
            },
        }
        Ok(())
    }
}

pub fn help() -> String {
    let mut lines = String::new();
    visit_flags(&mut Limits::default(), |flag, help, field| {
        let (kind, default) = match field {
            Field::Count(count) => ("N", count.to_string()),
            Field::Size(size) => ("SIZE", show_size(*size)),
            Field::Time(time) => ("TIME", show_duration(*time)),
        };
        lines += &format!("  {:<28}{help} [{default}]\n", format!("--{flag} {kind}"));
    });
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_sets_its_own_field_in_its_own_unit() {
        let (mut limits, mut expected) = (Limits::default(), Limits::default());
        for (flag, text) in [("max-body-bytes", "2k"), ("max-calls", "3"), ("replay-age", "4m")] {
            LimitFlag::named(flag).unwrap().set(&mut limits, text).unwrap();
        }
        (expected.body_bytes, expected.calls) = (2048, 3);
        expected.replay_age = Duration::from_secs(240);
        assert_eq!(limits, expected);
        assert!(LimitFlag::named("max-calls").unwrap().set(&mut limits, "2k").is_err());
        for flag in ["max-tasks", "task-ttl", "max-streams-per-session", "calls", "replay_age"] {
            assert!(LimitFlag::named(flag).is_none(), "{flag}");
        }
    }
}
