//! What a 404 says. The servers' names are for those who could call them.

use super::path;
use crate::endpoint::{Bearer, Endpoint, PublicUrl};
use crate::util::prelude::*;
use crate::wire::RpcError;

const MOST_LISTED: usize = 20;

impl Endpoint {
    /// False for the default path, which is no secret.
    pub(super) fn has_paths_to_list(&self) -> bool {
        self.config.mounts != [""] || self.mounts.is_retired(0)
    }

    /// For anyone.
    pub(super) fn no_such_path(&self) -> RpcError {
        not_found(match self.has_paths_to_list() {
            true => "No server is mounted at this path",
            false => "MCP is served at /mcp, and HTTP+SSE at /sse",
        })
    }

    /// For a caller whose credential is good.
    pub(super) fn list_paths(&self, who: Bearer) -> RpcError {
        let prefix = self.config.public_url.as_ref().map_or("", PublicUrl::path);
        let mounts = 0..self.config.mounts.len() as u32;
        let single =
            mounts.filter(|&it| !self.mounts.is_merged(it) && self.mounts.is_shown(it, who));
        let mut served = self.mounts.merged().into_iter().chain(single);
        let mut list = String::new();
        for mount in served.by_ref().take(MOST_LISTED) {
            let separator = if list.is_empty() { "" } else { ", " };
            list += &[separator, prefix, &path::of_mount(&self.config, mount), "/mcp"].concat();
        }
        if list.is_empty() {
            return not_found("No server is mounted at any path");
        }
        if let more @ 1.. = served.count() {
            list += &format!(" and {more} more");
        }
        not_found(&format!("MCP is served at {list}. For HTTP+SSE, put /sse in place of /mcp"))
    }
}

pub(in crate::endpoint) fn server_removed() -> RpcError {
    not_found("The server at this path was removed")
}

fn not_found(detail: &str) -> RpcError {
    RpcError::refuse(404, "path", &["Not found. ", detail].concat())
}
