use bytes::Bytes;

use super::EventKind::{Endpoint, Message, Other};
use super::*;

type Event = (EventKind, Bytes);
/// Each event with the id as of its end, and then the id and the retry time at the stream's end.
type Reading = (Vec<(Result<Event, TooLong>, Option<String>)>, Option<String>, Option<u128>);

fn plain(event: Result<ServerEvent, TooLong>) -> Result<Event, TooLong> {
    event.map(|it| (it.kind, it.data.bytes().clone()))
}

fn read_pieces<'a>(pieces: impl IntoIterator<Item = &'a [u8]>, most_bytes: usize) -> Reading {
    let (mut reader, mut events) = (EventReader::default(), Vec::new());
    for mut piece in pieces {
        while let Some(event) = reader.next(&mut piece, most_bytes) {
            events.push((plain(event), reader.last_id().map(String::from)));
        }
        assert!(piece.is_empty());
        assert!(reader.buffered_bytes() <= most_bytes + LONGEST_ID);
    }
    (events, reader.last_id().map(String::from), reader.retry().map(|retry| retry.as_millis()))
}

/// Also checks that it makes no difference where the stream is split.
fn read(stream: impl AsRef<[u8]>, most_bytes: usize) -> Reading {
    let stream = stream.as_ref();
    let whole = read_pieces([stream], most_bytes);
    assert_eq!(read_pieces(stream.chunks(1), most_bytes), whole);
    for at in 0..stream.len().min(200) {
        assert_eq!(read_pieces([&stream[..at], &stream[at..]], most_bytes), whole, "at {at}");
    }
    whole
}

fn event(kind: EventKind, data: &'static str) -> Result<Event, TooLong> {
    Ok((kind, data.into()))
}

fn events(stream: &str, most_bytes: usize) -> Vec<Result<Event, TooLong>> {
    read(stream, most_bytes).0.into_iter().map(|(event, _)| event).collect()
}

#[test]
fn every_spelling_of_a_stream_reads_the_same() {
    let lines =
        ["id: 7", "data: a", "data: b:c", "", "retry: 50", "event: endpoint", "data: /m", ""];
    let id = || Some(String::from("7"));
    let expected =
        (vec![(event(Message, "a\nb:c"), id()), (event(Endpoint, "/m"), id())], id(), Some(50));
    for ending in ["\n", "\r", "\r\n"] {
        for colon in [": ", ":"] {
            for start in ["", "\u{FEFF}", "\u{FEFF}\r\n", ": hello\n\n"] {
                for noise in ["", ":\r", "datum: x\r\n", "Data: x\r", "data : x\r", "x\r"] {
                    let spelled = lines.map(|line| noise.to_string() + &line.replace(": ", colon));
                    // An LF after a CR would be part of the same line ending.
                    if ending == "\n" && noise.ends_with('\r') {
                        continue;
                    }
                    let stream = format!("{start}{}{ending}", spelled.join(ending));
                    assert_eq!(read(&stream, 100), expected, "{stream:?}");
                }
            }
        }
    }
}

#[test]
fn data_is_what_the_standard_says() {
    for (stream, expected) in [
        ("data\n\ndata\ndata\n\ndata:", vec![event(Message, ""), event(Message, "\n")]),
        ("data:  a \n\n", vec![event(Message, " a ")]),
        ("data: \n\n", vec![event(Message, "")]),
        ("data: a\n", vec![]),
        ("data: a\n\r", vec![event(Message, "a")]),
        ("data: a\u{2028}b\u{85}\n\n", vec![event(Message, "a\u{2028}b\u{85}")]),
        ("event: ping\n\ndata: a\n\n", vec![event(Message, "a")]),
        ("data: a\nevent: Message\n\n", vec![event(Other, "a")]),
        ("event: ping\nevent\ndata: a\n\n", vec![event(Message, "a")]),
        ("\u{FEFF}\u{FEFF}data: a\n\n\u{FEFF}data: b\n\n", vec![]),
    ] {
        assert_eq!(events(stream, 100), expected, "{stream:?}");
    }
}

#[test]
fn an_id_counts_once_its_event_is_whole_and_only_if_a_header_can_carry_it() {
    let (longest, too_long) = ("x".repeat(LONGEST_ID), "x".repeat(LONGEST_ID + 1));
    for (rest, expected) in [
        ("id: 2\n\n", Some("2")),
        ("id: 2\ndata: a\n", Some("1")),
        ("data: a\n\n", Some("1")),
        ("id: 2\nid: 3\0\n\n", Some("2")),
        ("id: \u{e9} 2\n\n", Some("\u{e9} 2")),
        ("id\n\n", None),
        ("id: a\x0Bb\n\n", None),
        (&format!("id: {longest}\n\n"), Some(&longest)),
        (&format!("id: {too_long}\n\n"), None),
    ] {
        assert_eq!(read(format!("id: 1\n\n{rest}"), 10_000).1.as_deref(), expected, "{rest:?}");
    }
    assert_eq!(read(b"id: 1\n\nid: \xFF\n\n", 100).1, None);
}

#[test]
fn a_retry_time_is_digits_alone() {
    for (value, expected) in [
        ("0", 0),
        ("0070", 70),
        ("99999999999999999999999", u64::MAX.into()),
        ("", 5),
        ("+1", 5),
        ("1.5", 5),
        ("1 ", 5),
    ] {
        assert_eq!(read(format!("retry: 5\nretry: {value}\n"), 100).2, Some(expected), "{value}");
    }
}

#[test]
fn an_event_that_is_too_long_is_reported_once_and_skipped() {
    assert_eq!(events("data: ab\ndata: c\n\n", 4), [event(Message, "ab\nc")]);
    let comment = format!(":{}\ndata: a\n", "x".repeat(LONGEST_ID + 1));
    for long in ["data: abcde\ndata: abcde\n", "data: abcd\ndata\n", &"data\n".repeat(9), &comment]
    {
        let stream = format!("{long}\ndata: next\n\n");
        assert_eq!(events(&stream, 4), [Err(TooLong), event(Message, "next")]);
    }
    assert_eq!(events("data: abcde", 4), [Err(TooLong)]);
}

#[test]
fn a_new_connection_keeps_only_the_id_and_the_retry_time() {
    let mut reader = EventReader::default();
    assert!(reader.next(&mut &b"id: 1\nretry: 9\n\nid: 2\nevent: x\ndata: cu"[..], 100).is_none());
    reader.restart();
    assert_eq!(reader.buffered_bytes(), 0);
    let mut rest = "\u{FEFF}data: a\n\nrest".as_bytes();
    assert_eq!(reader.next(&mut rest, 100).map(plain), Some(event(Message, "a")));
    assert_eq!(rest, b"rest");
    assert_eq!((reader.last_id(), reader.retry()), (Some("1"), Some(Duration::from_millis(9))));
}
