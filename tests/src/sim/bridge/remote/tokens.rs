//! The host's side of [`Bridge::poll_token_ask`](mcploop_core::Bridge::poll_token_ask), and the sites
//! that check their tokens. A token ends in the time at which it expires.

use std::time::Duration;

use mcploop_core::AccessToken;

use super::socket::header;
use crate::sim::bridge::Host;
use crate::sim::remote::record::{SECRET, SiteNo, SocketNo};
use crate::sim::servers::Spawned;
use crate::sim::world::World;

impl Host {
    /// A site's issuer stalls and refuses when the site does. False if no ask was answered.
    pub(super) fn give_tokens(&mut self, world: &mut World) -> bool {
        while let Some(ask) = self.bridge.poll_token_ask() {
            let site = world.history.site_of(self.place_of(ask.mount())).expect("it has a URL");
            let is_asking = self.remotes.asks.iter().any(|it| it.0 == site);
            assert!(!is_asking, "site {site} has two asks at once");
            self.remotes.asks.push((site, ask));
        }
        let mut has_worked = false;
        for (site, ask) in std::mem::take(&mut self.remotes.asks) {
            let faults = self.remotes.faults[site];
            if faults.stalls_connects || faults.stalls_reads {
                world.history.reach("a token was slow to come");
                let is_there = |it: &&mut Spawned| it.post.is_some_and(|post| post.site == site);
                for child in world.history.spawned.iter_mut().filter(is_there) {
                    child.has_waited = true;
                }
                self.remotes.asks.push((site, ask));
                continue;
            }
            world.log(format_args!("site {site}: a token for {:?}", ask.need()));
            let answer = match faults.refuses {
                true => Err("its issuer is down".into()),
                false => Ok(Some(issue(world, site))),
            };
            self.bridge.give_token(world.server.endpoint_mut(), ask, answer);
            self.serve_remotes(world);
            has_worked = true;
        }
        has_worked
    }

    /// Answers a request whose token is not good. False if it is.
    pub(super) fn deny(&mut self, world: &World, no: SocketNo, site: SiteNo, head: &str) -> bool {
        // Neither asks for a token. A site that refused them would keep its sessions, and a link to
        // one that was replaced would fail its last calls.
        let is_spared = head.starts_with("DELETE") || world.history.sites[site].replaced.is_some();
        if world.history.sites[site].front.tokens.is_none() || is_spared {
            return false;
        }
        let expiry =
            header(head, "authorization").and_then(|it| it.rsplit_once('.')?.1.parse().ok());
        if expiry.is_some_and(|expiry: u64| world.history.now.as_micros() < expiry) {
            return false;
        }
        world.history.reach("remote refused a token");
        self.remotes.sockets[no].respond(401, "WWW-Authenticate: Bearer\r\n", "");
        true
    }
}

fn issue(world: &World, site: SiteNo) -> AccessToken {
    let tokens = world.history.sites[site].front.tokens.expect("only such a site has asks");
    let life = Duration::from_secs(tokens.life.into());
    let expiry = (world.history.now + life).as_micros();
    AccessToken::new(format!("{SECRET}-{site}-a.{expiry}"), tokens.is_life_told.then_some(life))
}
