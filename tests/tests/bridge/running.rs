//! A server with settings of its own, and a call that its child leaves to the test.

use mcploop_core::{ServerSettings, Share};
use mcploop_tests::fake_child::{Era, text};
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::caller::{Caller, Kind, Ticket, tool};
use crate::rig::{Rig, Setup};

pub const ERAS: [Era; 3] = [Era::Handshake, Era::Stateless, Era::Dual];
pub const KINDS: [Kind; 3] = [Kind::Sse, Kind::Session, Kind::Stateless];
const SHARES: [Share; 3] = [Share::Session, Share::Principal, Share::Everyone];

/// Each era of server with each kind of client.
pub fn pairs() -> impl Iterator<Item = (Era, Kind)> {
    ERAS.into_iter()
        .flat_map(|era| KINDS.map(|kind| (era, kind)))
        .inspect(|pair| println!("{pair:?}"))
}

/// The same, under each way of sharing.
pub fn triples() -> impl Iterator<Item = (Era, Kind, Share)> {
    let triples = pairs().flat_map(|(era, kind)| SHARES.map(|share| (era, kind, share)));
    // Only a test that fails shows this.
    triples.inspect(|triple| println!("{triple:?}"))
}

/// A rig that lets in `alice` and `bob`.
pub fn serving(
    era: Era,
    share: Share,
    configure: impl FnOnce(&mut ServerSettings, &mut Setup),
) -> Rig {
    Rig::with(era, |setup| {
        let mut settings = ServerSettings::default();
        (settings.share, setup.has_users) = (share, true);
        configure(&mut settings, setup);
        setup.bridge.servers = vec![settings; setup.config.mounts.len()];
    })
}

/// A call that its child has read, and does not answer by itself.
pub struct Running {
    pub ticket: Ticket,
    pub child: usize,
    /// As the child has read it.
    pub read: Value,
    own_id: Value,
}

impl Running {
    /// With the progress token `t`.
    #[track_caller]
    pub fn start(rig: &mut Rig, caller: &Caller, id: u64) -> Self {
        Self::of(rig, caller, rpc::with_meta(tool(id, "hang", ""), "progressToken", "t"))
    }

    #[track_caller]
    pub fn of(rig: &mut Rig, caller: &Caller, request: Value) -> Self {
        let method = request["method"].as_str().unwrap();
        let count = |rig: &Rig, child| rig.received(child, method).len();
        let before: Vec<_> = (0..rig.processes.len()).map(|child| count(rig, child)).collect();
        let ticket = caller.send(rig, request.clone());
        let child = (0..rig.processes.len())
            .find(|&child| count(rig, child) > before.get(child).copied().unwrap_or(0))
            .expect("a child that has read the call");
        let read = rig.received(child, method).pop().unwrap();
        Self { ticket, child, read, own_id: request["id"].clone() }
    }

    pub fn cancel(&self, rig: &mut Rig, caller: &Caller) {
        match caller.kind {
            Kind::Stateless => rig.disconnect(self.ticket.0),
            _ => drop(caller.send(rig, rpc::cancel(self.own_id.clone()))),
        }
    }

    pub fn progress(&self, message: &str) -> Value {
        let token = &self.read["params"]["_meta"]["progressToken"];
        let params = json!({"progressToken": token, "progress": 1, "message": message});
        rpc::notification("notifications/progress", params)
    }

    pub fn result(&self, said: &str) -> Value {
        rpc::result(self.read["id"].clone(), text(&said.into()))
    }

    /// The response that its client has, if any.
    pub fn reply(&self, rig: &Rig) -> Option<Value> {
        let is_reply = |it: &Value| it["id"] == self.own_id && it.get("method").is_none();
        self.ticket.messages(rig).into_iter().find(is_reply)
    }

    #[track_caller]
    pub fn error(&self, rig: &Rig) -> String {
        let reply = self.reply(rig).expect("a reply");
        reply["error"]["message"].as_str().unwrap_or_else(|| panic!("{reply}")).into()
    }
}
