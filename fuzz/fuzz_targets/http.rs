//! Any bytes on an HTTP connection.
//!
//! The responses must be well formed, must not depend on how the bytes were split, and must leave
//! nothing behind. `$S` in the input stands for the id of a session that is open.

#![no_main]

use mcploop_core::{
    Config, ConnectionId, Event, Io, Json, Limits, ProtectedResource, Server, Time, Usage, Wire,
};
use mcploop_tests::request::Request;
use mcploop_tests::response::{Response, ResponseReader};
use mcploop_tests::rpc;
use mcploop_tests::sim::Source;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let whole = converse(bytes, |length| length);
    let mut splits = Source::Seed(bytes.len() as u64);
    let split = converse(bytes, |length| {
        let longest = splits.pick(&[1, 8, length]).min(length);
        1 + splits.below(longest)
    });

    // Nothing in a response says that it answers HEAD, and so has no body.
    if bytes.windows(4).any(|word| word == b"HEAD") {
        let statuses = |output: &[u8]| {
            let heads = output.windows(12).filter(|line| line.starts_with(b"HTTP/1.1 "));
            heads.map(<[u8]>::to_vec).collect::<Vec<_>>()
        };
        return assert_eq!(statuses(&whole), statuses(&split));
    }
    let (whole, split) = (read(&whole), read(&split));
    assert_eq!(whole.len(), split.len(), "{whole:#?} against {split:#?}");
    for (whole, split) in whole.iter().zip(&split) {
        // A head that is both malformed and cut short may be refused for either.
        let is_last_refusal = whole.status == 400 && whole.header("connection") == Some("close");
        // The metrics count the bytes that are buffered.
        let may_differ = is_last_refusal || whole.body.starts_with(b"# HELP");
        assert!(
            whole == split || (may_differ && whole.status == split.status),
            "{whole:?} against {split:?}"
        );
        assert_ne!(whole.status, 500);
        if whole.header("content-type") == Some("application/json") {
            serde_json::from_slice::<serde::de::IgnoredAny>(&whole.body).expect("a JSON body");
        }
    }
});

fn read(output: &[u8]) -> Vec<Response> {
    let mut reader = ResponseReader::default();
    reader.feed(output);
    reader.feed_eof();
    let mut responses: Vec<_> = std::iter::from_fn(|| reader.take()).collect();
    responses.extend(reader.current().cloned());
    responses
}

/// All that the server says to `input`, which arrives in pieces and is followed by EOF.
fn converse(input: &[u8], mut next_piece: impl FnMut(usize) -> usize) -> Vec<u8> {
    let mut config = Config::default();
    config.limits = Limits::small();
    (config.limits.head_bytes, config.limits.body_bytes) = (512, 1024);
    config.protected_resource =
        Some(ProtectedResource::new("http://localhost/mcp", "http://localhost"));
    let mut server = Server::new(config, [0; 32]);
    let input = with_session(&mut server, input);

    let (connection, mut output) = (server.open(Time::ZERO, Wire::Http), Vec::new());
    let mut rest = &input[..];
    while !rest.is_empty() {
        let piece;
        (piece, rest) = rest.split_at(next_piece(rest.len()));
        server.receive(Time::ZERO, connection, piece);
        settle(&mut server, connection, &mut output);
    }
    server.receive_eof(Time::ZERO, connection);
    settle(&mut server, connection, &mut output);

    // A stream that began after the EOF stays until a write to it fails.
    server.close(Time::ZERO, connection);
    for _ in 0..16 {
        settle(&mut server, connection, &mut output);
        server.next_deadline().inspect(|&deadline| server.handle_timeout(deadline));
    }
    assert_eq!((server.next_deadline(), server.endpoint().usage()), (None, Usage::default()));
    output
}

/// Opens a session if the input asks for one, and puts its id in.
fn with_session(server: &mut Server, input: &[u8]) -> Vec<u8> {
    if !input.windows(2).any(|pair| pair == b"$S") {
        return input.to_vec();
    }
    let (connection, mut output) = (server.open(Time::ZERO, Wire::Http), Vec::new());
    let initialize = Request::post(rpc::initialize(rpc::V2025_11, serde_json::json!({})));
    server.receive(Time::ZERO, connection, &initialize.to_bytes());
    settle(server, connection, &mut output);
    server.close(Time::ZERO, connection);
    let opened = read(&output).remove(0);

    let mut filled = Vec::new();
    for &byte in input {
        match byte {
            b'S' if filled.pop_if(|last| *last == b'$').is_some() => {
                filled.extend(opened.header("mcp-session-id").expect("a session id").bytes());
            }
            byte => filled.push(byte),
        }
    }
    filled
}

/// Answers every call with its own parameters, and reads all that is written.
fn settle(server: &mut Server, connection: ConnectionId, output: &mut Vec<u8>) {
    loop {
        while let Some(io) = server.poll_io() {
            while io == Io::Write(connection)
                && let bytes @ [_, ..] = server.output(connection)
            {
                output.extend_from_slice(bytes);
                server.written(connection, bytes.len());
            }
        }
        if !server.endpoint().has_events() {
            return;
        }
        let endpoint = server.endpoint_mut();
        while let Some(event) = endpoint.poll_event() {
            let Event::Call(call) = event else { continue };
            let _ = endpoint.progress(call.id(), 1.0, None, call.header("user-agent"));
            let _ = endpoint.respond(call.id(), Ok(call.params().unwrap_or(Json::empty())));
        }
    }
}
