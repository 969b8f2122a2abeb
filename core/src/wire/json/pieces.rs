//! A value's text, a piece at a time. The edits that were only noted are made here.

use bytestring::ByteString;

use super::escape::push_escaped;
use super::large::{Each, Edit, Entry, Large};
use super::{Json, LARGE};
use crate::util::prelude::*;

/// About this much is written for one piece.
const PIECE: usize = LARGE / 2;

/// Each piece is either new and short, or a large part of some text that has not changed.
pub(crate) struct Pieces {
    /// What comes next, before more of the innermost of `open`.
    due: Option<Due>,
    open: Vec<Open>,
}

enum Due {
    Value(Json),
    /// The rest of a string, which has yet to be escaped.
    Quoted(ByteString),
}

/// An array or an object that has begun.
struct Open {
    entries: Each<Entry>,
    closing: char,
    is_empty: bool,
}

impl Pieces {
    pub(crate) fn of(value: Json) -> Self {
        Self { due: Some(Due::Value(value)), open: Vec::new() }
    }

    /// Writes the start of a value, or all of it. Gives it back if it is to be a piece of its own.
    fn begin(&mut self, value: Json, out: &mut String) -> Option<Json> {
        match value.as_large() {
            Some(Large::Edited(edited)) if matches!(edited.edit, Edit::Quote) => {
                out.push('"');
                self.due = Some(Due::Quoted(edited.before.text().clone()));
            }
            Some(Large::Edited(_)) => {
                let (opening, closing) = if value.is_object() { ('{', '}') } else { ('[', ']') };
                out.push(opening);
                self.open.push(Open { entries: value.entries(), closing, is_empty: true });
            }
            _ if value.is_large() => return Some(value),
            _ => out.push_str(value.as_str()),
        }
        None
    }

    fn quote_more(&mut self, mut rest: ByteString, out: &mut String) {
        push_escaped(out, &rest.split_to(rest.floor_char_boundary(PIECE)));
        if rest.is_empty() {
            out.push('"');
        } else {
            self.due = Some(Due::Quoted(rest));
        }
    }

    /// Writes what precedes the next entry's value, or a closing bracket. `None` at the very end.
    fn go_on(&mut self, out: &mut String) -> Option<()> {
        let open = self.open.last_mut()?;
        let Some((key, value)) = open.entries.next() else {
            out.push(open.closing);
            return self.open.pop().map(drop);
        };
        if !core::mem::take(&mut open.is_empty) {
            out.push(',');
        }
        if let Some(key) = key {
            out.extend([key.as_str(), ":"]);
        }
        self.due = Some(Due::Value(value));
        Some(())
    }
}

impl Iterator for Pieces {
    type Item = ByteString;

    fn next(&mut self) -> Option<ByteString> {
        let mut out = String::new();
        while out.len() < PIECE {
            match self.due.take() {
                Some(Due::Value(value)) => match self.begin(value, &mut out) {
                    Some(large) if out.is_empty() => return Some(large.text().clone()),
                    Some(large) => {
                        self.due = Some(Due::Value(large));
                        break;
                    }
                    None => {}
                },
                Some(Due::Quoted(rest)) => self.quote_more(rest, &mut out),
                None if self.go_on(&mut out).is_none() => break,
                None => {}
            }
        }
        (!out.is_empty()).then(|| out.into())
    }
}
