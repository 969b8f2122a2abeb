//! The calls that wait for the host.

use std::collections::{BTreeMap, BTreeSet};

use mcploop_core::{
    Call, CallId, Completion, Context, Error, Gone, Json, PromptResult, Reply, ResourceResult,
    ToolResult, both,
};

use crate::boundary::{Failure, Result, Status, Text};
use crate::event::{Event, EventKind};
use crate::server::State;

#[derive(Default)]
pub(crate) struct Calls {
    waiting: BTreeMap<CallId, Waiting>,
    /// Those that the host has asked a question for, since it last polled.
    asking: Vec<CallId>,
}

pub(crate) struct Waiting {
    pub(crate) call: Call,
    pub(crate) arguments: Json,
    pub(crate) reply: AnyReply,
    pub(crate) room: Room,
    pub(crate) loans: Loans,
    tag: u64,
    /// What asks the client, or else why it cannot be asked.
    questions: Option<Error>,
}

pub(crate) enum AnyReply {
    Tool { reply: Reply<ToolResult>, has_output_schema: bool },
    Resource(Reply<ResourceResult>),
    Prompt(Reply<PromptResult>),
    Completion(Reply<Vec<String>>, Box<Completion>),
    Method(Reply<Json>),
}

/// Whether a call's stream takes more notifications, as far as the host has seen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Room {
    Free,
    Full,
    /// It is full, and the host wants to hear when that ends.
    Awaited,
}

/// Text that was made in order to be lent. Each is kept once, however often it is asked for.
#[derive(Default)]
pub(crate) struct Loans {
    texts: BTreeSet<String>,
    /// The keys and the values of each array or object that was taken apart, by its text.
    items: BTreeMap<String, (Vec<Text>, Vec<Text>)>,
}

impl Loans {
    pub(crate) fn lend(&mut self, text: impl Into<String>) -> Text {
        let text = text.into();
        if let Some(lent) = self.texts.get(&text) {
            return Text::lend(lent);
        }
        // Moving a `String` leaves its bytes where they are.
        let lent = Text::lend(&text);
        self.texts.insert(text);
        lent
    }

    /// The keys and the values of an object. An array has only values, and anything else neither.
    pub(crate) fn lend_items(&mut self, json: &Json) -> Option<&(Vec<Text>, Vec<Text>)> {
        if !self.items.contains_key(json.as_str()) {
            let (keys, values): (Vec<String>, Vec<Json>) = match json.decode() {
                Ok(elements) => (Vec::new(), elements),
                Err(_) => json.decode::<BTreeMap<String, Json>>().ok()?.into_iter().unzip(),
            };
            let keys = keys.into_iter().map(|key| self.lend(key)).collect();
            let values = values.iter().map(|value| self.lend(value.as_str())).collect();
            self.items.insert(json.as_str().into(), (keys, values));
        }
        self.items.get(json.as_str())
    }
}

impl AnyReply {
    pub(crate) fn fail(self, error: Error) {
        match self {
            Self::Tool { reply, .. } => reply.send(Err(error)),
            Self::Resource(reply) => reply.send(Err(error)),
            Self::Prompt(reply) => reply.send(Err(error)),
            Self::Completion(reply, _) => reply.send(Err(error)),
            Self::Method(reply) => reply.send(Err(error)),
        }
    }
}

/// Keeps a call for the host, and tells the host of it.
pub(crate) fn hold(cx: &mut Context<'_, State>, tag: u64, arguments: Json, reply: AnyReply) {
    let (id, call) = (cx.id(), Call::clone(cx));
    let kind = match reply {
        AnyReply::Completion(..) => EventKind::McploopComplete,
        _ => EventKind::McploopCall,
    };
    let (room, loans) = (Room::Free, Loans::default());
    let waiting = Waiting { call, arguments, reply, room, loans, tag, questions: None };
    cx.state.calls.waiting.insert(id, waiting);
    cx.state.events.push_back(Event::new(kind, id.to_bits(), tag));
    cx.when_cancelled(move |scope| {
        // The host may have answered while the cancellation was on its way.
        if scope.state.calls.waiting.remove(&id).is_some() {
            scope.state.events.push_back(Event::new(
                EventKind::McploopCancelled,
                id.to_bits(),
                tag,
            ));
        }
    });
}

impl Calls {
    pub(crate) fn get(&mut self, call: u64) -> Result<&mut Waiting> {
        Ok(CallId::from_bits(call).and_then(|id| self.waiting.get_mut(&id)).ok_or(Gone)?)
    }

    /// Ends the host's part in a call.
    pub(crate) fn take(&mut self, call: u64) -> Result<Waiting> {
        let waiting = self.get(call)?;
        if waiting.questions.is_some() {
            return Err(Failure(
                Status::McploopGone,
                "mcploop_ask has taken this call over".into(),
            ));
        }
        let id = waiting.call.id();
        Ok(self.waiting.remove(&id).ok_or(Gone)?)
    }

    /// Adds to the questions of a call's next round.
    pub(crate) fn ask(&mut self, call: u64, question: Error) -> Result {
        let waiting = self.get(call)?;
        let earlier = waiting.questions.take().map_or(Ok(()), Err);
        waiting.questions = both(earlier, Err::<(), _>(question)).err();
        let id = waiting.call.id();
        self.asking.push(id);
        Ok(())
    }

    pub(crate) fn send_questions(&mut self) {
        for id in self.asking.drain(..) {
            if let Some(Waiting { reply, questions: Some(questions), .. }) =
                self.waiting.remove(&id)
            {
                reply.fail(questions);
            }
        }
    }

    /// A call's stream has room again. Returns the event, if the host asked for one.
    pub(crate) fn note_room(&mut self, call: CallId) -> Option<Event> {
        let waiting = self.waiting.get_mut(&call)?;
        let was_awaited = std::mem::replace(&mut waiting.room, Room::Free) == Room::Awaited;
        was_awaited.then(|| Event::new(EventKind::McploopWritable, call.to_bits(), waiting.tag))
    }
}
