//! Calls that outlive their request, and that the client polls for.

use crate::boundary::{NONE, Status, TAKEN, invalid};
use crate::server::{Server, enter};
use crate::waiting::AnyReply;

/// Makes the call of a tool a task (`io.modelcontextprotocol/tasks`), which needs the setting
/// `offer`. The library answers the client's polls, and the host goes on as with any call.
///
/// For a client without that extension it stays an ordinary call, and this returns `MCPLOOP_NONE`.
/// But with `is_required`, it then fails with -32021, and this returns `MCPLOOP_TAKEN`.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_start_task(
    server: Option<&mut Server>,
    call: u64,
    is_required: bool,
) -> Status {
    enter(server, |server| {
        if !server.state.catalog.offers.tasks {
            return Err(invalid("clients are not told of tasks: set offer to tasks"));
        }
        let AnyReply::Tool { reply, .. } = &server.state.calls.get(call)?.reply else {
            return Err(invalid("only the call of a tool can be a task"));
        };
        match reply.start_task() {
            Ok(()) => Ok(()),
            Err(_) if !is_required => Err(NONE),
            Err(refusal) => {
                server.state.calls.take(call)?.reply.fail(refusal);
                Err(TAKEN)
            }
        }
    })
}
