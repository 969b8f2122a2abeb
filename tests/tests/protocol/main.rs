//! The core through its public API, on a virtual clock. Each test is a script of what clients
//! send, what the application does and what must come out.

mod addresses;
mod audit;
mod authentication;
mod batches;
mod budgets;
mod clocks;
mod drain;
mod endpoint;
mod era_choice;
mod expiry;
mod handles;
mod header_fields;
mod http;
mod http_sse;
mod layers;
mod limit_names;
mod limits;
mod not_found;
mod observability;
mod pressure;
mod promises;
mod questions;
mod restart;
mod rig;
mod sessions;
mod slices;
mod sources;
mod spellings;
mod stateless;
mod stdio;
mod streams;
mod subscriptions;
mod tasks;
