//! The core's notion of time. The host reads the clock; the core only compares.

use alloc::format;
use alloc::string::String;
use core::ops::Add;
use core::time::Duration;

/// A moment, in microseconds. The host passes it in, and it should never run backwards.
///
/// A host with a calendar counts from the Unix epoch, by adding a monotonic clock to the wall
/// time at start. Then responses carry `Date`, tasks have true timestamps, and replicas agree on
/// when a `requestState` expires. A host without one counts from zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

impl Time {
    /// The first moment.
    pub const ZERO: Self = Self(0);
    pub(crate) const NEVER: Self = Self(u64::MAX);

    /// The moment `micros` microseconds after [`Time::ZERO`].
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    /// Microseconds since [`Time::ZERO`].
    pub const fn as_micros(self) -> u64 {
        self.0
    }

    /// The time since `earlier`, or zero if that is later.
    pub const fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }

    /// This moment as `2026-07-28T09:30:00.000Z`.
    pub fn to_rfc3339(self) -> String {
        let (year, month, day) = self.date();
        let millis = self.0 / 1000 % 1000;
        format!("{year:04}-{month:02}-{day:02}T{}.{millis:03}Z", self.time_of_day())
    }

    /// The value of an HTTP `Date` header, unless the host plainly has no calendar.
    pub(crate) fn to_http_date(self) -> Option<String> {
        const WEEKDAYS: [&str; 7] = ["Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"];
        const MONTHS: [&str; 12] =
            ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
        let (year, month, day) = self.date();
        let weekday = WEEKDAYS[(self.seconds() / 86_400 % 7) as usize];
        let month = MONTHS[month as usize - 1];
        (year >= 2024)
            .then(|| format!("{weekday}, {day:02} {month} {year} {} GMT", self.time_of_day()))
    }

    pub(crate) fn seconds(self) -> u64 {
        self.0 / 1_000_000
    }

    fn time_of_day(self) -> String {
        let seconds = self.seconds();
        format!("{:02}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60)
    }

    fn date(self) -> (u64, u64, u64) {
        const DAYS_IN_400_YEARS: u64 = 146_097;
        let is_leap =
            |y: u64| y.is_multiple_of(4) && (!y.is_multiple_of(100) || y.is_multiple_of(400));
        let days = self.seconds() / 86_400;
        let (mut year, mut day) = (1970 + days / DAYS_IN_400_YEARS * 400, days % DAYS_IN_400_YEARS);
        while let Some(rest) = day.checked_sub(365 + u64::from(is_leap(year))) {
            (year, day) = (year + 1, rest);
        }
        let mut month = 1;
        for length in [31, 28 + u64::from(is_leap(year)), 31, 30, 31, 30, 31, 31, 30, 31, 30] {
            let Some(rest) = day.checked_sub(length) else { break };
            (month, day) = (month + 1, rest);
        }
        (year, month, day + 1)
    }
}

/// Saturates, so `Duration::MAX` is a way to say "never".
impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        let micros = duration.as_secs().saturating_mul(1_000_000);
        Self(self.0.saturating_add(micros).saturating_add(duration.subsec_micros().into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_follow_the_calendar() {
        let at = |seconds: u64| Time::from_micros(seconds * 1_000_000 + 7000);
        assert_eq!(at(0).to_rfc3339(), "1970-01-01T00:00:00.007Z");
        assert_eq!(at(1_709_251_199).to_rfc3339(), "2024-02-29T23:59:59.007Z");
        assert_eq!(at(4_107_542_400).to_rfc3339(), "2100-03-01T00:00:00.007Z");
        assert_eq!(at(1_798_761_599).to_http_date().unwrap(), "Thu, 31 Dec 2026 23:59:59 GMT");
        assert_eq!(at(5).to_http_date(), None);
        assert_eq!(at(5) + Duration::MAX, Time::NEVER);
    }
}
