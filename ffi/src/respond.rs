//! The ways to answer a call. One that does not suit the call is refused, and the call waits on.

use mcploop_core::{Content, Contents, Json, Outcome, RpcError, ToolResult};
use serde_json::json;

use crate::boundary::{Result, Status, Text, invalid, parse_json, parse_object, slice};
use crate::server::{Server, enter};
use crate::waiting::{AnyReply, Waiting};

const RESOURCE_NOT_FOUND: i64 = -32002;

const NEEDS_STRUCTURE: &str = "the tool has an outputSchema: use mcploop_respond_structured";

/// Refuses a call whose result is not made of text or bytes.
fn check_takes_content(reply: &AnyReply) -> Result {
    Err(invalid(match reply {
        AnyReply::Tool { has_output_schema: true, .. } => NEEDS_STRUCTURE,
        AnyReply::Completion(..) => "a completion is answered with mcploop_respond_values",
        AnyReply::Method(_) => "a method is answered with mcploop_respond_json",
        _ => return Ok(()),
    }))
}

/// Refuses a result that lacks what every client looks for.
fn check_result(reply: &AnyReply, result: &Json) -> Result {
    let needed = match reply {
        AnyReply::Tool { has_output_schema: true, .. } => {
            let is_error = result.get("isError").is_some_and(|flag| flag.as_str() == "true");
            if is_error { return Ok(()) } else { "structuredContent" }
        }
        AnyReply::Resource(_) => "contents",
        AnyReply::Prompt(_) => "messages",
        AnyReply::Completion(..) => "completion",
        AnyReply::Tool { .. } | AnyReply::Method(_) => return Ok(()),
    };
    result.get(needed).map(drop).ok_or_else(|| invalid(format!("the result lacks `{needed}`")))
}

/// Answers a tool or a resource with text, or a prompt with one message from the user.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_respond_text(
    server: Option<&mut Server>,
    call: u64,
    text: Text,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let text = unsafe { text.read("the text") }?;
        check_takes_content(&server.state.calls.get(call)?.reply)?;
        match server.state.calls.take(call)?.reply {
            AnyReply::Resource(reply) => reply.send(Ok(text.into())),
            reply => send_block(reply, text.into()),
        }
        Ok(())
    })
}

/// Answers a resource with any bytes, or a tool or a prompt with an image or a sound. For a
/// resource, an empty `mime_type` means the one in its definition.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_respond_bytes(
    server: Option<&mut Server>,
    call: u64,
    data: *const u8,
    len: usize,
    mime_type: Text,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointers are valid for their lengths.
        let (data, mime_type) =
            unsafe { (slice(data, len, "the data")?, mime_type.read("the type")?) };
        let reply = &server.state.calls.get(call)?.reply;
        check_takes_content(reply)?;
        // The bytes are copied before the call is taken, since it may have lent them.
        if let AnyReply::Resource(_) = reply {
            let mut contents = Contents::from(data.to_vec());
            if !mime_type.is_empty() {
                contents = contents.mime_type(&mime_type);
            }
            if let AnyReply::Resource(reply) = server.state.calls.take(call)?.reply {
                reply.send(Ok(contents.into()));
            }
            return Ok(());
        }
        let block = match mime_type.split_once('/') {
            Some(("image", _)) => Content::image(data, &mime_type),
            Some(("audio", _)) => Content::audio(data, &mime_type),
            _ => {
                return Err(invalid(
                    "the type must be an image or audio one, except for a resource",
                ));
            }
        };
        send_block(server.state.calls.take(call)?.reply, block);
        Ok(())
    })
}

fn send_block(reply: AnyReply, block: Content) {
    match reply {
        AnyReply::Tool { reply, .. } => reply.send(Ok(ToolResult::new().content(block))),
        AnyReply::Prompt(reply) => reply.send(Ok(block.into())),
        _ => debug_assert!(false, "only tools and prompts have blocks"),
    }
}

/// Answers a tool with a JSON `value`, as `structuredContent` and also as text, in the form that
/// the client's revision has. It is not checked against the tool's `outputSchema`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_respond_structured(
    server: Option<&mut Server>,
    call: u64,
    value: Text,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let value = parse_json(&unsafe { value.read("the value") }?, "the value")?;
        if let AnyReply::Tool { .. } = server.state.calls.get(call)?.reply
            && let AnyReply::Tool { reply, .. } = server.state.calls.take(call)?.reply
        {
            reply.send(Ok(ToolResult::new().content(value.as_str()).structured(value)));
            return Ok(());
        }
        Err(invalid("only a tool has a structured result"))
    })
}

/// Answers a `MCPLOOP_COMPLETE` with suggestions, the best first. The first 100 are sent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_respond_values(
    server: Option<&mut Server>,
    call: u64,
    values: *const Text,
    count: usize,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointers are valid for their lengths.
        let values = unsafe {
            let values = slice(values, count, "the values")?.iter();
            values.map(|value| value.read("a value")).collect::<Result<_>>()?
        };
        if let AnyReply::Completion(..) = server.state.calls.get(call)?.reply
            && let AnyReply::Completion(reply, _) = server.state.calls.take(call)?.reply
        {
            reply.send(Ok(values));
            return Ok(());
        }
        Err(invalid("only a completion is answered with values"))
    })
}

/// Answers any call with its whole `result`, a JSON object: a `CallToolResult` for a tool, say. It
/// is sent as it is, so it must suit the call's `MCPLOOP_FIELD_REVISION`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_respond_json(
    server: Option<&mut Server>,
    call: u64,
    result: Text,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let result = parse_object(&unsafe { result.read("the result") }?, "the result")?;
        check_result(&server.state.calls.get(call)?.reply, &result)?;
        let Waiting { call, reply, .. } = server.state.calls.take(call)?;
        match reply {
            AnyReply::Tool { reply, .. } => reply.send(Ok(ToolResult::raw(result))),
            AnyReply::Method(reply) => reply.send(Ok(result)),
            // The other replies have no raw form. The failure that their drop sends finds the call
            // answered, and only has the app forget it.
            _ => server.endpoint().respond(call.id(), Outcome::Done(result)).unwrap_or_default(),
        }
        Ok(())
    })
}

/// Fails a call. A tool's failure is a result that the model reads, and any other is error -32603.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_respond_error(
    server: Option<&mut Server>,
    call: u64,
    message: Text,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let message = unsafe { message.read("the message") }?;
        server.state.calls.take(call)?.reply.fail(message.into());
        Ok(())
    })
}

/// Fails any call with this JSON-RPC error, such as -32602 for bad arguments. For a resource that
/// does not exist use -32002, which is sent in the form that the client's revision has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_respond_rpc_error(
    server: Option<&mut Server>,
    call: u64,
    code: i64,
    message: Text,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let mut error = RpcError::new(code, &unsafe { message.read("the message") }?);
        let Waiting { call, reply, .. } = server.state.calls.take(call)?;
        if code == RESOURCE_NOT_FOUND && matches!(reply, AnyReply::Resource(_)) {
            error = error.with_data(&json!({ "uri": call.name() }).into());
        }
        reply.fail(error.into());
        Ok(())
    })
}
