//! One record as one line. A peer's text can neither end the line nor reach a terminal as a command.

use std::borrow::Cow;
use std::fmt::Write;

use log::Record;
use log::kv::{self, Key, Value, VisitSource};
use mcploop_core::Time;

/// How log lines are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LogFormat {
    /// `TIME LEVEL message key=value ...`, with values quoted where they need it.
    #[default]
    Text,
    /// An object with `time`, `level`, `message` and the record's own keys.
    Json,
}

pub(super) fn write_line(line: &mut String, format: LogFormat, time: Time, record: &Record<'_>) {
    let level = ["error", "warn", "info", "debug", "trace"][record.level() as usize - 1];
    let (time, message) = (time.to_rfc3339(), record.args());
    let message = message.as_str().map_or_else(|| message.to_string().into(), Cow::from);
    match format {
        LogFormat::Text => {
            line.extend([&time, " ", level, " "]);
            push_escaped(line, &message, false);
        }
        LogFormat::Json => {
            line.extend([r#"{"time":""#, &time, r#"","level":""#, level, r#"","message":""#]);
            push_escaped(line, &message, true);
            line.push('"');
        }
    }
    let _ = record.key_values().visit(&mut Fields { line, format });
    line.push_str(if format == LogFormat::Json { "}\n" } else { "\n" });
}

struct Fields<'a> {
    line: &'a mut String,
    format: LogFormat,
}

impl<'kv> VisitSource<'kv> for Fields<'_> {
    fn visit_pair(&mut self, key: Key<'kv>, value: Value<'kv>) -> Result<(), kv::Error> {
        let text = value.to_borrowed_str().map_or_else(|| value.to_string().into(), Cow::from);
        let is_word = !text.is_empty()
            && text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\=".contains(&byte));
        let (before_key, after_key, is_bare) = match self.format {
            LogFormat::Text => (" ", "=", is_word),
            LogFormat::Json => (",\"", "\":", value.to_i64().is_some()),
        };
        let quote = if is_bare { "" } else { "\"" };
        self.line.push_str(before_key);
        push_escaped(self.line, key.as_str(), true);
        self.line.extend([after_key, quote]);
        if is_word {
            self.line.push_str(&text);
        } else {
            push_escaped(self.line, &text, true);
        }
        self.line.push_str(quote);
        Ok(())
    }
}

/// JSON's escapes, also for what JSON lets pass: C1 controls, and the characters that break a line
/// or turn its direction.
fn push_escaped(line: &mut String, text: &str, is_quoted: bool) {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'"' && byte != b'\\') {
        return line.push_str(text);
    }
    for character in text.chars() {
        match character {
            '"' | '\\' if is_quoted => line.extend(['\\', character]),
            '\n' => line.push_str("\\n"),
            '\t' => line.push_str("\\t"),
            '\0'..='\x1f'
            | '\x7f'..='\u{9f}'
            | '\u{61c}'
            | '\u{200e}'
            | '\u{200f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}' => {
                let _ = write!(line, "\\u{:04x}", u32::from(character));
            }
            _ => line.push(character),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hostile_value_stays_one_value() {
        let fields = [("client", "a\"\n\u{1b}[2J\u{9b}\u{2028} x=1"), ("plain", "word")];
        let [text, json] = [LogFormat::Text, LogFormat::Json].map(|format| {
            let mut line = String::new();
            let record = Record::builder().args(format_args!("opened")).key_values(&fields).build();
            write_line(&mut line, format, Time::ZERO, &record);
            line
        });
        let escaped = r#""a\"\n\u001b[2J\u009b\u2028 x=1""#;
        assert_eq!(
            text,
            format!("1970-01-01T00:00:00.000Z info opened client={escaped} plain=word\n")
        );
        let json: serde_json::Value = serde_json::from_str(&json).unwrap();
        assert_eq!(
            (json["client"].as_str(), json["message"].as_str()),
            (Some(fields[0].1), Some("opened"))
        );
    }
}
