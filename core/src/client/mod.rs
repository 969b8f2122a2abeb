//! The client's side of MCP. It knows neither the endpoint nor processes.
//!
//! | Part | Knows |
//! |---|---|
//! | `session` | what to say to one server, in either era, and what its messages mean |
//! | `http` | how those messages travel as HTTP requests and responses |
//! | `connections` | how those travel as bytes |

#[cfg(feature = "bridge")]
mod connections;
#[cfg_attr(not(feature = "bridge"), allow(dead_code, reason = "a test client needs only some"))]
pub(crate) mod http;
#[cfg(feature = "bridge")]
mod session;

#[cfg(feature = "bridge")]
pub(crate) use self::connections::{FetchId, HttpLimits};
#[cfg(feature = "bridge")]
pub use self::connections::{
    HttpClient, HttpIo, InvalidRemote, Origin, RemoteServer, SingleRequest, SocketId,
};
pub use self::http::RemoteTransport;
#[cfg(feature = "bridge")]
pub use self::http::{AccessToken, TokenNeed};
#[cfg(feature = "bridge")]
pub(crate) use self::session::{
    Awaited, ClientEvent, ClientSession, Era, ProbeStep, Readiness, Received, handshake_params,
    initialize_params, may_be_stateless,
};
