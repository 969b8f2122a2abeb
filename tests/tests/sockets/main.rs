//! The driver and the app layer over real sockets, with the server on a thread of the test.
//!
//! What must not wait is shown by order, never by speed: the test holds one thing back until
//! another has happened.

mod connections;
mod gateway;
mod outgoing;
mod pauses;
mod promises;
mod rust_client;
mod server;
mod supervisor;
mod tls;
mod with_app;
