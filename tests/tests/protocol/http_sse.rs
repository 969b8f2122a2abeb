//! The HTTP+SSE transport of 2024-11-05.

use crate::rig::*;

/// Resolves a relative reference against a path, as RFC 3986 does.
fn resolve(base: &str, reference: &str) -> String {
    let directory = &base[..base.rfind('/').unwrap()];
    match reference.strip_prefix("../") {
        Some(rest) => resolve(directory, rest),
        None if reference.starts_with('/') => reference.into(),
        None => format!("{directory}/{reference}"),
    }
}

#[test]
fn the_endpoint_event_resolves_behind_a_path_prefix() {
    let mut rig = Rig::with(|config| config.mounts.push("/mounted".into()));
    for path in ["/sse", "/sse/", "/mounted/sse"] {
        let stream = rig.start(&Request::sse().target(path));
        let event = rig.seen(stream).events.remove(0);
        assert_eq!(event.name.as_deref(), Some("endpoint"));
        let public = resolve(&format!("/proxy/v1{path}"), &event.data.unwrap());
        let forwarded = public.strip_prefix("/proxy/v1").expect("the prefix is kept");
        assert_eq!(rig.ask(&Request::post(rpc::ping(1)).target(forwarded)).status, 202);
        assert_eq!(rig.drain(stream), [rpc::result(1, json!({}))]);
    }
}

#[test]
fn discover_gets_an_answer_that_lets_the_client_go_on() {
    let mut rig = Rig::new();
    let stream = rig.start(&Request::sse());
    let url = format!("/{}", rig.seen(stream).events[0].data.as_ref().unwrap());
    let discover = Request::stateless(rpc::request(1, "server/discover", json!({})));
    assert_eq!(rig.ask(&discover.target(&url)).status, 202);
    assert_eq!(rig.drain(stream)[0]["error"]["code"], -32601);
    rig.ask(&initialize(V2025_11).target(&url));
    assert_eq!(rig.drain(stream)[0]["result"]["protocolVersion"], V2025_11);
}

#[test]
fn the_session_lives_exactly_as_long_as_its_get() {
    let mut rig = Rig::new();
    let (stream, url) = rig.sse_session(V2024_11, json!({}));
    rig.wait(seconds(2 * 3600));
    let (_, call) = rig.hold(&Request::sse_post(&url, slow(1)));
    rig.half_close(stream);
    assert_eq!((rig.cancelled(), rig.closes()), (vec![call], vec![CloseReason::Disconnected]));
    assert_eq!(rig.ask(&Request::sse_post(&url, rpc::ping(2))).status, 404);
}

#[test]
fn ids_do_not_cross_between_transports() {
    let mut rig = Rig::new();
    let streamable = rig.session(V2025_11);
    let (_, url) = rig.sse_session(V2024_11, json!({}));
    let (prefix, id) = url.split_once('=').unwrap();
    assert_eq!(rig.ask(&Request::delete(id)).status, 404);
    let crossed = format!("{prefix}={}", streamable.id);
    assert_eq!(rig.ask(&Request::sse_post(&crossed, rpc::ping(1))).status, 404);
    assert_eq!(rig.ask(&Request::sse_post("messages", rpc::ping(1))).status, 400);
    assert_error(&rig.ask(&Request::sse_post(&url, "{")), 400, -32700);
}

#[test]
fn a_client_that_is_behind_on_its_stream_can_still_call_and_cancel() {
    let mut rig = Rig::new();
    let (stream, url) = rig.sse_session(V2024_11, json!({}));
    let (_, call) = rig.hold(&Request::sse_post(&url, slow(1)));
    rig.stop_reading(stream);
    let mut expected = rig.fill(call);
    assert_eq!(rig.ask(&Request::sse_post(&url, echo(2, "next"))).status, 202);
    assert_eq!(rig.ask(&Request::sse_post(&url, rpc::cancel(1))).status, 202);
    assert_eq!(rig.cancelled(), [call]);
    rig.read_again(stream);
    expected.push("next".into());
    assert_eq!(said(rig.drain(stream)), expected);
}

#[test]
fn a_client_that_never_reads_cannot_queue_replies_without_end() {
    let mut rig = Rig::with(|config| config.limits.stream_bytes = 4 * KIB);
    let (stream, url) = rig.sse_session(V2024_11, json!({}));
    rig.stop_reading(stream);
    let ping = Request::sse_post(&url, rpc::ping(1));
    let refusal = (0..1000).map(|_| rig.ask(&ping)).find(|response| response.status != 202);
    assert_limit(&refusal.unwrap(), 429, "stream_bytes");
    assert!(rig.usage().buffered_bytes < 24 * KIB);
    assert_eq!(rig.ask(&Request::sse_post(&url, rpc::cancel(1))).status, 202);
    rig.read_again(stream);
    assert_eq!(rig.ask(&ping).status, 202);
}
