//! Flows that many programs never need, and so should not link.
//!
//! The linker keeps whatever is named, even behind a branch that is never taken. So a flow that
//! every program has, such as a call's end, does not name these. It finds them here, where the one
//! method that makes their work possible has put them. Until then there is nothing for them to do.

use super::{HttpFlows, RequestFlows, SaveFlows, TaskFlows};
use crate::endpoint::ops::{AuditFlows, ServerFlows};
use crate::endpoint::{Endpoint, SessionId};

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::endpoint) struct Linked {
    /// From the first HTTP request on.
    pub(in crate::endpoint) http: Option<&'static HttpFlows>,
    /// From the first request to a client on.
    pub(in crate::endpoint) requests: Option<&'static RequestFlows>,
    /// From the first task on.
    pub(in crate::endpoint) tasks: Option<&'static TaskFlows>,
    /// Once the host has asked for sessions to be saved.
    pub(in crate::endpoint) save: Option<&'static SaveFlows>,
    /// Once sessions have been restored.
    pub(in crate::endpoint) report_gap: Option<fn(&mut Endpoint, SessionId)>,
    /// From the first bridged server on.
    pub(in crate::endpoint) servers: Option<&'static ServerFlows>,
    /// While the audit log is on.
    pub(in crate::endpoint) audit: Option<&'static AuditFlows>,
}
