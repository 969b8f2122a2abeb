//! Calls that wait for the host: reading them, and answering them.

use std::collections::{BTreeMap, VecDeque};
use std::mem::MaybeUninit;

use mcploop_core::{
    Call, CallId, Context, Gone, Handler, Json, Reply, RpcError, SessionId, ToolResult,
};

use crate::boundary::{Failure, NONE, Result, Status, Text, give, invalid};
use crate::event::{Event, EventKind};
use crate::server::{Server, enter};

/// The JSON-RPC method: `tools/call`, or one that was given to `mcploop_add_method`.
pub const MCPLOOP_FIELD_METHOD: u32 = 1;
/// The tool's name. The call of a method has none.
pub const MCPLOOP_FIELD_TOOL: u32 = 2;
/// All the arguments, as the JSON object that was sent.
pub const MCPLOOP_FIELD_ARGUMENTS: u32 = 3;
/// Whose token the client showed. Without tokens there is none.
pub const MCPLOOP_FIELD_PRINCIPAL: u32 = 4;
/// The protocol revision in use, such as `2026-07-28`.
pub const MCPLOOP_FIELD_REVISION: u32 = 5;

/// The app's state. Its handlers only note what the host must be told.
#[derive(Default)]
pub(crate) struct Calls {
    pub(crate) events: VecDeque<Event>,
    /// The tag of each method that the host takes.
    pub(crate) methods: BTreeMap<String, u64>,
    waiting: BTreeMap<CallId, Waiting>,
}

struct Waiting {
    call: Call,
    tool: Option<String>,
    arguments: Json,
    /// String arguments that were lent, by key. They are kept here without their escapes.
    strings: BTreeMap<String, String>,
    reply: AnyReply,
}

enum AnyReply {
    Tool(Reply<ToolResult>),
    Method(Reply<Json>),
}

pub(crate) fn tool_handler(tag: u64) -> Handler<Calls, Json, ToolResult> {
    Handler::deferred(move |cx, arguments, reply| hold(cx, tag, arguments, AnyReply::Tool(reply)))
}

pub(crate) fn method_handler() -> Handler<Calls, Json, Json> {
    Handler::<Calls, _, _>::deferred(|cx, params, reply| match cx.state.methods.get(cx.method()) {
        Some(&tag) => hold(cx, tag, params, AnyReply::Method(reply)),
        None => reply.send(Err(RpcError::method_not_found(cx.method()).into())),
    })
}

fn hold(cx: &mut Context<'_, Calls>, tag: u64, arguments: Json, reply: AnyReply) {
    let (id, call) = (cx.id(), Call::clone(cx));
    let tool = match reply {
        AnyReply::Tool(_) => call.name().map(String::from),
        AnyReply::Method(_) => None,
    };
    cx.state.waiting.insert(id, Waiting { call, tool, arguments, strings: BTreeMap::new(), reply });
    cx.state.events.push_back(Event { id: id.to_bits(), tag, kind: EventKind::McploopCall });
    cx.when_cancelled(move |scope| {
        // The host may have answered while the cancellation was on its way.
        if scope.state.waiting.remove(&id).is_some() {
            let cancelled = Event { id: id.to_bits(), tag, kind: EventKind::McploopCancelled };
            scope.state.events.push_back(cancelled);
        }
    });
}

impl Calls {
    fn get(&mut self, call: u64) -> Result<&mut Waiting> {
        Ok(CallId::from_bits(call).and_then(|id| self.waiting.get_mut(&id)).ok_or(Gone)?)
    }

    fn take(&mut self, call: u64) -> Result<AnyReply> {
        Ok(CallId::from_bits(call).and_then(|id| self.waiting.remove(&id)).ok_or(Gone)?.reply)
    }
}

impl Waiting {
    /// Reads one argument. Models often send null for one that they mean to leave out.
    fn argument<T>(&self, key: &str, expected: &str, convert: fn(&Json) -> Option<T>) -> Result<T> {
        let value = self.arguments.get(key).filter(|value| value.as_str() != "null").ok_or(NONE)?;
        let wrong = || Failure(Status::McploopWrongType, format!("`{key}` must be {expected}"));
        convert(&value).ok_or_else(wrong)
    }

    fn lend_string(&mut self, key: &str) -> Result<Text> {
        if let Some(lent) = self.strings.get(key) {
            return Ok(Text::lend(lent));
        }
        let text = self.argument(key, "a string", |value| value.decode().ok())?;
        Ok(Text::lend(self.strings.entry(key.into()).or_insert(text)))
    }
}

/// # Safety
/// `key` is valid for its length.
unsafe fn give_argument<T>(
    server: Option<&mut Server>,
    (call, key): (u64, Text),
    value: Option<&mut MaybeUninit<T>>,
    read: impl FnOnce(&mut Waiting, &str) -> Result<T>,
) -> Status {
    enter(server, |server| {
        // SAFETY: the caller's condition.
        let key = unsafe { key.read("the key") }?;
        give(value, || read(server.calls.get(call)?, &key))
    })
}

/// One `MCPLOOP_FIELD_*` of a call, or `MCPLOOP_NONE` if the call lacks it. The text is lent until
/// the call is answered, or `mcploop_poll` reports that it was cancelled.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_call_field(
    server: Option<&mut Server>,
    call: u64,
    field: u32,
    value: Option<&mut MaybeUninit<Text>>,
) -> Status {
    enter(server, |server| {
        let Waiting { call, tool, arguments, .. } = server.calls.get(call)?;
        let text = match field {
            MCPLOOP_FIELD_METHOD => Some(call.method()),
            MCPLOOP_FIELD_TOOL => tool.as_deref(),
            MCPLOOP_FIELD_ARGUMENTS => Some(arguments.as_str()),
            MCPLOOP_FIELD_PRINCIPAL => call.peer().principal(),
            MCPLOOP_FIELD_REVISION => Some(call.peer().version().as_str()),
            _ => return Err(invalid(format!("there is no field {field}"))),
        };
        give(value, || text.map(Text::lend).ok_or(NONE))
    })
}

/// A call's session, or `MCPLOOP_NONE` for a stateless client.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_call_session(
    server: Option<&mut Server>,
    call: u64,
    session: Option<&mut MaybeUninit<u64>>,
) -> Status {
    enter(server, |server| {
        give(session, || server.calls.get(call)?.call.session().map(SessionId::to_bits).ok_or(NONE))
    })
}

/// A string argument, without its escapes. It may hold NUL bytes. It is lent for as long as a
/// `mcploop_call_field`. An argument that is absent or null gives `MCPLOOP_NONE`, here and below.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_argument_string(
    server: Option<&mut Server>,
    call: u64,
    key: Text,
    value: Option<&mut MaybeUninit<Text>>,
) -> Status {
    // SAFETY: the host's pointer is valid for its length.
    unsafe { give_argument(server, (call, key), value, Waiting::lend_string) }
}

/// An integer argument. As in JSON Schema, `2.0` is one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_argument_integer(
    server: Option<&mut Server>,
    call: u64,
    key: Text,
    value: Option<&mut MaybeUninit<i64>>,
) -> Status {
    let convert = |value: &Json| {
        // From here up, a double may be a rounding of what was sent.
        const INEXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
        let is_whole = |number: &f64| number.fract() == 0.0 && number.abs() < INEXACT;
        value.decode().ok().or_else(|| value.decode().ok().filter(is_whole).map(|n| n as i64))
    };
    let expected = "an integer of at most 64 bits";
    let read = |call: &mut Waiting, key: &str| call.argument(key, expected, convert);
    // SAFETY: the host's pointer is valid for its length.
    unsafe { give_argument(server, (call, key), value, read) }
}

/// A number argument. It is always finite.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_argument_number(
    server: Option<&mut Server>,
    call: u64,
    key: Text,
    value: Option<&mut MaybeUninit<f64>>,
) -> Status {
    let read =
        |call: &mut Waiting, key: &str| call.argument(key, "a number", |it| it.decode().ok());
    // SAFETY: the host's pointer is valid for its length.
    unsafe { give_argument(server, (call, key), value, read) }
}

/// A boolean argument.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_argument_boolean(
    server: Option<&mut Server>,
    call: u64,
    key: Text,
    value: Option<&mut MaybeUninit<bool>>,
) -> Status {
    let read =
        |call: &mut Waiting, key: &str| call.argument(key, "true or false", |it| it.decode().ok());
    // SAFETY: the host's pointer is valid for its length.
    unsafe { give_argument(server, (call, key), value, read) }
}

/// Reports a call's progress, if its client asked for that. `total` is 0 if it is not known, and
/// `message` may be empty. After `MCPLOOP_FULL`, just report again later.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_progress(
    server: Option<&mut Server>,
    call: u64,
    progress: f64,
    total: f64,
    message: Text,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let message = unsafe { message.read("the message") }?;
        if !progress.is_finite() || !total.is_finite() {
            return Err(invalid("progress and total must be finite"));
        }
        let call = server.calls.get(call)?.call.id();
        let message = Some(message.as_str()).filter(|message| !message.is_empty());
        Ok(server.endpoint().progress(call, progress, (total != 0.0).then_some(total), message)?)
    })
}

/// Answers the call of a tool with text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_respond_text(
    server: Option<&mut Server>,
    call: u64,
    text: Text,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let text = unsafe { text.read("the text") }?;
        if server.calls.get(call)?.tool.is_some()
            && let AnyReply::Tool(reply) = server.calls.take(call)?
        {
            reply.send(Ok(ToolResult::new().content(text)));
            return Ok(());
        }
        Err(invalid("only a tool is answered with text: use mcploop_respond_json"))
    })
}

/// Answers a call with its whole `result`, a JSON object. For a tool that is a `CallToolResult`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_respond_json(
    server: Option<&mut Server>,
    call: u64,
    result: Text,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let result = unsafe { result.read_object("the result") }?;
        match server.calls.take(call)? {
            AnyReply::Tool(reply) => reply.send(Ok(ToolResult::raw(result))),
            AnyReply::Method(reply) => reply.send(Ok(result)),
        }
        Ok(())
    })
}

/// Fails a call. A tool's failure is a result that the model reads, and a method's is error -32603.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_respond_error(
    server: Option<&mut Server>,
    call: u64,
    message: Text,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let message = unsafe { message.read("the message") }?;
        match server.calls.take(call)? {
            AnyReply::Tool(reply) => reply.send(Err(message.into())),
            AnyReply::Method(reply) => reply.send(Err(message.into())),
        }
        Ok(())
    })
}
