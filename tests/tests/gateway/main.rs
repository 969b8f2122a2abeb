//! The gateway on a virtual clock, between HTTP bytes and the bytes of fake children.

#[allow(dead_code, reason = "the bridge's tests use the rest")]
#[path = "../bridge/caller.rs"]
mod caller;
#[allow(dead_code, reason = "the bridge's tests use the rest")]
#[path = "../bridge/rig.rs"]
mod rig;
#[path = "../bridge/tally.rs"]
mod tally;

mod connecting;
mod crossing;
mod local;
mod names;
mod notices;
mod pages;
mod personal;
mod reload;
mod resources;
mod restart;
mod revoking;
mod rights;
mod roles;
mod scale;
mod scripted;
mod seeing;
mod stateful;
mod tasks;
mod team;
mod tricks;
mod trouble;
mod verbs;
