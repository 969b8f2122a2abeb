//! Gives a running [`Supervisor`](super::Supervisor) other servers.

use std::io;
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use super::entry::ServerEntry;
use crate::mailbox::Mailbox;

/// Changes what a [`Supervisor`](super::Supervisor) serves, from any thread or between steps.
#[derive(Clone, Debug)]
pub struct SupervisorHandle(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    lists: Mailbox<Vec<ServerEntry>>,
    /// Set once there is a loop.
    waker: OnceLock<Waker>,
}

impl SupervisorHandle {
    pub(super) fn new() -> Self {
        Self(Arc::new(Shared { lists: Mailbox::new(), waker: OnceLock::new() }))
    }

    /// Serves these, and no others, from the loop's next turn. The log sums up what changed.
    ///
    /// A server is known by its path, whatever its place in the list. A new one starts. One that is
    /// left out finishes its running calls, and then its sessions close. One whose program,
    /// arguments, variables, working directory, `share` or `stateful` differ is restarted, and its
    /// sessions go on unless it is stateful. What a [`Command`](std::process::Command) does not
    /// reveal, such as its user, only applies to later children. Every other server goes on
    /// untouched, with its new settings.
    ///
    /// Of several lists that come before a turn, the last counts. Once a stop has begun none does.
    /// It fails, and changes nothing, if two servers have the same path.
    ///
    /// ```no_run
    /// use std::process::Command;
    /// use mcploop_mio::{BridgeConfig, ServerEntry, Supervisor};
    ///
    /// let supervisor = Supervisor::new([Command::new("my-mcp-server")], BridgeConfig::default());
    /// let handle = supervisor.handle();
    /// // Later, while a runner runs it:
    /// handle.set_servers([
    ///     ServerEntry::new("mine", "", Command::new("my-mcp-server")),
    ///     ServerEntry::new("git", "/servers/git", Command::new("mcp-server-git")),
    /// ])?;
    /// # std::io::Result::Ok(())
    /// ```
    pub fn set_servers(&self, servers: impl IntoIterator<Item = ServerEntry>) -> io::Result<()> {
        let mut list = Vec::<ServerEntry>::new();
        for server in servers {
            if list.iter().any(|other| other.path == server.path) {
                let message = format!("two servers have the path {:?}", server.path);
                return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
            }
            list.push(server);
        }
        self.0.lists.put(list);
        if let Some(waker) = self.0.waker.get() {
            waker.wake_by_ref();
        }
        Ok(())
    }

    pub(super) fn set_waker(&self, waker: Waker) {
        self.0.waker.get_or_init(|| waker);
    }

    pub(super) fn take_newest(&self) -> Option<Vec<ServerEntry>> {
        self.0.lists.take().pop()
    }
}
