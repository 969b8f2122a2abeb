//! Questions to the client.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;

use mcploop_core::{Call, Content, Elicited, Json, Sampling};

use crate::boundary::{Failure, Result, Status, TAKEN, Text, give, invalid, parse_object};
use crate::server::{Server, enter};
use crate::waiting::AnyReply;

/// Has the user fill in a form. `text` is the message, and `detail` the form's JSON Schema. The
/// answer has the fields under `/content`, and is not checked against the schema.
pub const MCPLOOP_ASK_FORM: u32 = 1;
/// Has the user visit the URL in `detail`. `text` is the message.
pub const MCPLOOP_ASK_URL: u32 = 2;
/// Has the client's model write something, which is at `/content`. `text` is the prompt, and
/// `detail` a JSON object of the other parameters, with `maxTokens`. For a conversation, leave
/// `text` empty and give `messages` there.
pub const MCPLOOP_ASK_MODEL: u32 = 3;
/// Asks for the client's roots, which are at `/roots`. `text` and `detail` are empty.
pub const MCPLOOP_ASK_ROOTS: u32 = 4;

/// `Err` inside is the core's: the question to put, or why the call fails.
type Asked = Result<mcploop_core::Result<Elicited<()>>>;

fn ask(call: &Call, kind: u32, key: &str, text: &str, detail: &str) -> Asked {
    Ok(match kind {
        MCPLOOP_ASK_FORM => {
            let form = parse_object(detail, "the form")?;
            if form.get("properties").is_none()
                || string_at(&form, "type").as_deref() != Some("object")
            {
                return Err(invalid("the form needs \"type\": \"object\" and `properties`"));
            }
            call.elicit_with_schema(key, text, form).map(|elicited| match elicited {
                Elicited::<Json>::Accepted(_) => Elicited::Accepted(()),
                Elicited::Declined => Elicited::Declined,
                Elicited::Cancelled => Elicited::Cancelled,
            })
        }
        MCPLOOP_ASK_URL if !detail.contains(':') => return Err(invalid("the detail is not a URL")),
        MCPLOOP_ASK_URL => call.elicit_url(key, text, detail),
        MCPLOOP_ASK_MODEL => {
            call.sample(key, &sampling(text, detail)?).map(|_| Elicited::Accepted(()))
        }
        MCPLOOP_ASK_ROOTS if text.is_empty() && detail.is_empty() => {
            call.roots(key).map(|_| Elicited::Accepted(()))
        }
        MCPLOOP_ASK_ROOTS => return Err(invalid("a question for roots has no text or detail")),
        _ => return Err(invalid(format!("there is no kind of question {kind}"))),
    })
}

fn sampling(prompt: &str, params: &str) -> Result<Sampling> {
    let params = parse_object(params, "the detail")?;
    let mut params: BTreeMap<String, Json> = params.decode().map_err(invalid)?;
    let most_tokens = params.remove("maxTokens").and_then(|tokens| tokens.decode().ok());
    let most_tokens =
        most_tokens.ok_or_else(|| invalid("the detail needs `maxTokens`, a whole number"))?;
    let request = match params.remove("messages") {
        None => Sampling::new(prompt, most_tokens),
        Some(_) if !prompt.is_empty() => return Err(invalid("give either a text or `messages`")),
        Some(messages) => conversation(&messages, most_tokens).ok_or_else(|| {
            invalid("`messages` must each have `content`, and go from user to assistant to user")
        })?,
    };
    Ok(params.into_iter().fold(request, |request, (key, value)| request.member(&key, value)))
}

fn conversation(messages: &Json, most_tokens: u32) -> Option<Sampling> {
    let content = |message: &Json, role| {
        if string_at(message, "role")? == role {
            message.get("content").map(Content::raw)
        } else {
            None
        }
    };
    let messages: Vec<Json> = messages.decode().ok()?;
    let (first, turns) = messages.split_first()?;
    let mut request = Sampling::new(content(first, "user")?, most_tokens);
    for turn in turns.chunks(2) {
        request = request.then(content(&turn[0], "assistant")?, content(turn.get(1)?, "user")?);
    }
    Some(request)
}

fn string_at(object: &Json, key: &str) -> Option<String> {
    object.get(key)?.decode().ok()
}

/// Gives the client's answer to a `MCPLOOP_ASK_*`, as JSON that is lent like a field. It works in
/// every era, for the call of a tool, resource or prompt.
///
/// If there is no answer under `key` yet, this returns `MCPLOOP_TAKEN`: forget the call. The client
/// is asked at the next `mcploop_poll`, together with whatever else was asked for the call by then.
/// When it has answered, **the call arrives again**, perhaps under another number. So ask before
/// any side effect. If the client cannot answer, the call fails and does not come back. A form or a
/// URL may also give `MCPLOOP_DECLINED` or `MCPLOOP_DISMISSED`.
///
/// An answer counts only for the question that was shown. If that holds a clock or a nonce, put
/// all that the user agrees to in `subject`, which is then compared in its place. Otherwise leave
/// `subject` empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_ask(
    server: Option<&mut Server>,
    call: u64,
    kind: u32,
    key: Text,
    text: Text,
    detail: Text,
    subject: Text,
    answer: Option<&mut MaybeUninit<Text>>,
) -> Status {
    let read = |server: &mut Server| {
        // SAFETY: the host's pointers are valid for their lengths.
        let (key, text, detail, subject) = unsafe {
            let (key, text) = (key.read("the key")?, text.read("the text")?);
            (key, text, detail.read("the detail")?, subject.read("the subject")?)
        };
        let waiting = server.state.calls.get(call)?;
        if matches!(waiting.reply, AnyReply::Completion(..) | AnyReply::Method(_)) {
            return Err(invalid("only a tool, a resource or a prompt can ask the client"));
        }
        let asker =
            if subject.is_empty() { &waiting.call } else { &waiting.call.asking_about(&subject) };
        let status = match ask(asker, kind, &key, &text, &detail)? {
            Ok(Elicited::Accepted(())) => {
                return Ok(Text::lend(waiting.call.answer(&key).map_or("{}", Json::as_str)));
            }
            Ok(Elicited::Declined) => Status::McploopDeclined,
            Ok(Elicited::Cancelled) => Status::McploopDismissed,
            Err(question) => return server.state.calls.ask(call, question).and(Err(TAKEN)),
        };
        Err(Failure(status, String::new()))
    };
    enter(server, |server| give(answer, || read(server)))
}
