//! The bridge on a virtual clock, between its clients' bytes and those of a remote server.

mod detection;
mod outages;
mod pacing;
mod reloads;
mod renewal;
mod repeats;
mod rig;
mod server;
mod sharing;
mod slow_readers;
mod stateless;
mod streams;
mod tasks;
mod token_waits;
mod tokens;
