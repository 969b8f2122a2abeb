//! Values out of JSON, so that a host needs no parser: a call's arguments, and any other text.

use std::mem::MaybeUninit;

use mcploop_core::Json;

use crate::boundary::{Failure, NONE, Result, Status, Text, give, invalid, parse_json};
use crate::server::{Server, enter};
use crate::waiting::Loans;

/// The elements of an array in their order, or the members of an object in the order of their keys.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Items {
    /// Each value, as JSON.
    pub values: *const Text,
    /// Each member's key, without its escapes. Null for an array.
    pub keys: *const Text,
    /// How many there are.
    pub count: usize,
}

/// Where a value is.
enum Place {
    Argument { key: Text },
    Within { json: Text, pointer: Text },
}

/// A type's name for an error, and how to read one.
struct Type<T>(&'static str, fn(&Json, &mut Loans) -> Option<T>);

const STRING: Type<Text> =
    Type("a string", |value, loans| Some(loans.lend(value.decode::<String>().ok()?)));
const INTEGER: Type<i64> = Type("an integer of at most 64 bits", |value, _| integer(value));
const NUMBER: Type<f64> = Type("a number", |value, _| value.decode().ok());
const BOOLEAN: Type<bool> = Type("true or false", |value, _| value.decode().ok());
const ANY: Type<Text> = Type("JSON", |value, loans| Some(loans.lend(value.as_str())));
const ITEMS: Type<Items> = Type("an array or an object", |value, loans| {
    let (keys, values) = loans.lend_items(value)?;
    let keys = if value.as_str().starts_with('{') { keys.as_ptr() } else { std::ptr::null() };
    Some(Items { values: values.as_ptr(), keys, count: values.len() })
});

fn integer(value: &Json) -> Option<i64> {
    // From here up, a double may be a rounding of what was sent.
    const INEXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    let is_whole = |number: &f64| number.fract() == 0.0 && number.abs() < INEXACT;
    value.decode().ok().or_else(|| value.decode().ok().filter(is_whole).map(|n| n as i64))
}

/// Follows a JSON Pointer (RFC 6901). A `serde_json::Value` would do that, but round large numbers.
fn follow(json: Json, pointer: &str) -> Result<Option<Json>> {
    if !pointer.is_empty() && !pointer.starts_with('/') {
        return Err(invalid(format!("the pointer {pointer:?} does not start with /")));
    }
    Ok(pointer.split('/').skip(1).try_fold(json, |parent, step| {
        match parent.decode::<Vec<Json>>() {
            Ok(elements) => elements.into_iter().nth(step.parse().ok()?),
            Err(_) => parent.get(&step.replace("~1", "/").replace("~0", "~")),
        }
    }))
}

/// # Safety
/// The texts of `place` are valid for their lengths.
unsafe fn give_value<T>(
    server: Option<&mut Server>,
    call: u64,
    place: Place,
    Type(expected, convert): Type<T>,
    value: Option<&mut MaybeUninit<T>>,
) -> Status {
    let read = |server: &mut Server| {
        let waiting = server.state.calls.get(call)?;
        let (found, name) = match place {
            Place::Argument { key } => {
                // SAFETY: the caller's condition.
                let key = unsafe { key.read("the key") }?;
                (waiting.arguments.get(&key), key)
            }
            Place::Within { json, pointer } => {
                // SAFETY: the caller's condition.
                let (json, pointer) =
                    unsafe { (json.read("the text")?, pointer.read("the pointer")?) };
                (follow(parse_json(&json, "the text")?, &pointer)?, pointer)
            }
        };
        // Models often send null for what they mean to leave out.
        let found = found.filter(|found| found.as_str() != "null").ok_or(NONE)?;
        let wrong = || Failure(Status::McploopWrongType, format!("`{name}` must be {expected}"));
        convert(&found, &mut waiting.loans).ok_or_else(wrong)
    };
    enter(server, |server| give(value, || read(server)))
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
    unsafe { give_value(server, call, Place::Argument { key }, STRING, value) }
}

/// An integer argument. As in JSON Schema, `2.0` is one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_argument_integer(
    server: Option<&mut Server>,
    call: u64,
    key: Text,
    value: Option<&mut MaybeUninit<i64>>,
) -> Status {
    // SAFETY: the host's pointer is valid for its length.
    unsafe { give_value(server, call, Place::Argument { key }, INTEGER, value) }
}

/// A number argument. It is always finite.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_argument_number(
    server: Option<&mut Server>,
    call: u64,
    key: Text,
    value: Option<&mut MaybeUninit<f64>>,
) -> Status {
    // SAFETY: the host's pointer is valid for its length.
    unsafe { give_value(server, call, Place::Argument { key }, NUMBER, value) }
}

/// A boolean argument.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_argument_boolean(
    server: Option<&mut Server>,
    call: u64,
    key: Text,
    value: Option<&mut MaybeUninit<bool>>,
) -> Status {
    // SAFETY: the host's pointer is valid for its length.
    unsafe { give_value(server, call, Place::Argument { key }, BOOLEAN, value) }
}

/// The value at `pointer` in any `json`, as JSON: a nested argument, a claim, a capability, or part
/// of an answer. `pointer` is a JSON Pointer, such as `/roots/0/uri`. The call is what lends it.
///
/// This and its like parse all of `json` each time. To walk an array or an object, use
/// `mcploop_json_items`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_json_value(
    server: Option<&mut Server>,
    call: u64,
    json: Text,
    pointer: Text,
    value: Option<&mut MaybeUninit<Text>>,
) -> Status {
    // SAFETY: the host's pointers are valid for their lengths.
    unsafe { give_value(server, call, Place::Within { json, pointer }, ANY, value) }
}

/// A `mcploop_json_value` that is an array or an object, taken apart in one pass. Read each of its
/// values with the other `mcploop_json_*`, whose `pointer` is empty for the value itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_json_items(
    server: Option<&mut Server>,
    call: u64,
    json: Text,
    pointer: Text,
    items: Option<&mut MaybeUninit<Items>>,
) -> Status {
    // SAFETY: the host's pointers are valid for their lengths.
    unsafe { give_value(server, call, Place::Within { json, pointer }, ITEMS, items) }
}

/// A `mcploop_json_value`, read as by `mcploop_argument_string`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_json_string(
    server: Option<&mut Server>,
    call: u64,
    json: Text,
    pointer: Text,
    value: Option<&mut MaybeUninit<Text>>,
) -> Status {
    // SAFETY: the host's pointers are valid for their lengths.
    unsafe { give_value(server, call, Place::Within { json, pointer }, STRING, value) }
}

/// A `mcploop_json_value`, read as by `mcploop_argument_integer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_json_integer(
    server: Option<&mut Server>,
    call: u64,
    json: Text,
    pointer: Text,
    value: Option<&mut MaybeUninit<i64>>,
) -> Status {
    // SAFETY: the host's pointers are valid for their lengths.
    unsafe { give_value(server, call, Place::Within { json, pointer }, INTEGER, value) }
}

/// A `mcploop_json_value`, read as by `mcploop_argument_number`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_json_number(
    server: Option<&mut Server>,
    call: u64,
    json: Text,
    pointer: Text,
    value: Option<&mut MaybeUninit<f64>>,
) -> Status {
    // SAFETY: the host's pointers are valid for their lengths.
    unsafe { give_value(server, call, Place::Within { json, pointer }, NUMBER, value) }
}

/// A `mcploop_json_value`, read as by `mcploop_argument_boolean`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_json_boolean(
    server: Option<&mut Server>,
    call: u64,
    json: Text,
    pointer: Text,
    value: Option<&mut MaybeUninit<bool>>,
) -> Status {
    // SAFETY: the host's pointers are valid for their lengths.
    unsafe { give_value(server, call, Place::Within { json, pointer }, BOOLEAN, value) }
}
