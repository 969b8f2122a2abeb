//! The bridge on a virtual clock, between HTTP bytes and the bytes of fake children.

mod caller;
mod capacity;
mod consent;
mod crossing;
mod eras;
mod everyone;
mod flow;
mod hangs;
mod listens;
mod lost_state;
mod manners;
mod older_children;
mod older_clients;
mod pressure;
mod probing;
mod promises;
mod questions;
mod refused_listens;
mod rig;
mod rounds;
mod running;
mod sharing;
mod starting;
mod supervision;
mod tasks;
mod timeouts;
