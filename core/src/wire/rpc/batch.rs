//! Takes a batch apart as it arrives.
//!
//! Each message gets a buffer of its own, so that one slow call does not pin the whole batch.

use bytes::Bytes;

use super::message::{Malformed, Message, invalid, not_an_object};
use super::reader::PayloadReader;
use crate::util::prelude::*;
use crate::wire::json::{Scanner, Token};
use crate::wire::{RpcError, RpcResult};

/// What is kept, for the log, of an element that is no object.
const EXCERPT_BYTES: usize = 256;

#[derive(Debug)]
pub(crate) struct Element {
    /// If it is no object, only its start.
    #[cfg_attr(not(feature = "bridge"), allow(dead_code))]
    pub(crate) text: Bytes,
    pub(crate) message: Result<Message, Malformed>,
}

/// It is given any text, and what it finds counts only if that turns out to be JSON.
#[derive(Debug, Default)]
pub(super) struct BatchReader {
    scanner: Scanner,
    /// Where the element that is arriving goes on.
    taken_to: usize,
    /// That element, if it is an object.
    object: Option<PayloadReader>,
    elements: Vec<Element>,
    element_bytes: usize,
}

impl BatchReader {
    /// For the array whose bracket is at `start`.
    pub(super) fn starting_at(start: usize) -> Box<Self> {
        Box::new(Self { scanner: Scanner::starting_at(start), ..Self::default() })
    }

    pub(super) fn capacity(&self) -> usize {
        self.element_bytes + self.object.as_ref().map_or(0, PayloadReader::capacity)
    }

    /// Reads what `text` has gained, until it has one element more than `most`.
    pub(super) fn read(&mut self, text: &[u8], most: usize) {
        while self.elements.len() <= most
            && let Some(token) = self.scanner.next(text)
        {
            let place = self.scanner.token();
            match (token, self.scanner.depth()) {
                (Token::Open, 2) => {
                    self.taken_to = place.start;
                    self.object = (text[place.start] == b'{').then(PayloadReader::default);
                }
                (Token::Close, 1) => self.end_element(&text[self.taken_to..place.end]),
                (Token::Scalar, 1) => self.end_element(&text[place]),
                _ => {}
            }
        }
        if let Some(object) = &mut self.object {
            // The scanner may have read no further than the start of a short word.
            let end = self.scanner.token().end;
            object.push(&text[self.taken_to..end], usize::MAX);
            self.taken_to = end;
        }
    }

    /// `text` is the whole batch, and valid JSON.
    pub(super) fn finish(&mut self, text: &[u8], most: usize) -> RpcResult<Vec<Element>> {
        self.read(text, most);
        match self.elements.len() {
            0 => Err(invalid("the batch is empty")),
            count if count > most => Err(RpcError::past_size(400, "calls_per_session", most)),
            _ => Ok(core::mem::take(&mut self.elements)),
        }
    }

    fn end_element(&mut self, rest: &[u8]) {
        let element = match self.object.take() {
            Some(mut object) => {
                object.push(rest, 0);
                let gathered = object.finish();
                let text = gathered.bytes().clone();
                // The depth is judged of the whole batch.
                Element { text, message: gathered.parse_message(usize::MAX) }
            }
            None => {
                let text = Bytes::copy_from_slice(&rest[..rest.len().min(EXCERPT_BYTES)]);
                Element { text, message: Err(not_an_object()) }
            }
        };
        self.element_bytes += element.text.len();
        self.elements.push(element);
    }
}
