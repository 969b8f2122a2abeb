//! Reconnecting never spins: with no new call or reload, a site is tried a few times a second.

use std::collections::BTreeMap;

use mcploop_core::{Event, Time};

use crate::sim::check::{Checker, Verdict, ensure};
use crate::sim::fact::Fact;
use crate::sim::history::History;
use crate::sim::remote::record::{SiteNo, Traffic};

/// What each session or open request may cause at once: connections, redirects and probes.
const BURST: usize = 16;
/// And in each second after that.
const RATE: usize = 16;
const OPENINGS: [&str; 3] = ["\"server/discover\"", "\"initialize\"", "\"subscriptions/listen\""];

#[derive(Debug, Default)]
pub(super) struct Pace {
    /// For each site, when the count of its attempts began, that count, and the most requests that
    /// have been open since. One that is answered has still caused its share.
    attempts: BTreeMap<Option<SiteNo>, (Time, usize, usize)>,
    reloads: usize,
}

impl Checker for Pace {
    fn name(&self) -> &'static str {
        "pace"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        let reloads = history.servers.iter().map(|it| it.changes + it.generation).sum();
        if std::mem::replace(&mut self.reloads, reloads) != reloads {
            self.attempts.clear();
        }
        let site = match *fact {
            Fact::Event(Event::Call(_)) | Fact::Adopted | Fact::NewProcess(_) => {
                self.attempts.clear();
                return Ok(());
            }
            Fact::Remote(Traffic::Dialed { site, .. }) => site,
            // Each page of a list may take a connection.
            Fact::Remote(Traffic::Fetched { site, body, .. }) if body.contains("\"cursor\"") => {
                self.attempts.entry(site).and_modify(|it| it.1 = it.1.saturating_sub(1));
                return Ok(());
            }
            Fact::Remote(Traffic::Fetched { site, head, body })
                if head.starts_with("GET") || OPENINGS.iter().any(|it| body.contains(it)) =>
            {
                site
            }
            _ => return Ok(()),
        };
        let (since, count, open) = self.attempts.entry(site).or_insert((history.now, 0, 0));
        *count += 1;
        *open = history.requests.iter().filter(|request| !request.is_answered).count().max(*open);
        let time = history.now.since(*since);
        let each = BURST + RATE * time.as_millis() as usize / 1000;
        ensure!(
            *count <= each * (2 + history.sessions.len() + *open),
            "site {site:?} has been tried {count} times in {time:?}"
        );
        Ok(())
    }
}
