//! Change notices: `subscriptions/listen`, and the listening streams of sessions.

use crate::rig::*;

const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
const TOOLS: &str = "notifications/tools/list_changed";
const UPDATED: &str = "notifications/resources/updated";

fn publish_everything(rig: &mut Rig) {
    let resources = ["a:1", "a:2"].map(|uri| Topic::Resource(uri.into()));
    for topic in [Topic::Tools, Topic::Prompts].iter().chain(&resources) {
        rig.app(|endpoint| endpoint.publish(topic));
    }
}

#[test]
fn a_listen_is_acknowledged_first_and_hears_only_what_was_agreed() {
    let mut rig = Rig::new();
    let filter = json!({"toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": false,
        "resourceSubscriptions": ["a:1", "a:1"]});
    let stream = rig.start(&Request::stateless(listen("s", filter)));
    publish_everything(&mut rig);
    let messages = rig.drain(stream);
    let agreed = json!({"toolsListChanged": true, "resourceSubscriptions": ["a:1"]});
    assert_eq!(messages[0]["params"]["notifications"], agreed);
    assert_eq!(messages[2]["params"]["uri"], "a:1");
    assert!(messages.iter().all(|message| message["params"]["_meta"][SUBSCRIPTION] == "s"));
    assert_eq!(said(messages), ["notifications/subscriptions/acknowledged", TOOLS, UPDATED]);
    rig.disconnect(stream);
    assert_eq!((rig.cancelled().len(), rig.usage()), (1, Usage::default()));
}

#[test]
fn a_change_that_has_overflowed_one_get_still_reaches_the_next() {
    let mut rig = Rig::with(|config| config.limits.stream_bytes = 1);
    let session = rig.session(V2025_03);
    let [older, _newer] = [(); 2].map(|()| rig.start(&Request::listen(&session.id)));
    rig.app(|endpoint| {
        // The second finds the newer one full, which ends it.
        for topic in [Topic::Prompts, Topic::Tools, Topic::Tools] {
            endpoint.publish(&topic);
        }
    });
    assert_eq!(said(rig.drain(older)), [TOOLS]);
}

#[test]
fn a_listen_that_is_malformed_or_takes_no_stream_is_refused() {
    let mut rig = Rig::new();
    for filter in [
        json!(null),
        json!([]),
        json!({"resourceSubscriptions": "a:1"}),
        json!({"resourceSubscriptions": [1]}),
    ] {
        assert_eq!(
            rig.ask(&Request::stateless(listen(1, filter))).reply()["error"]["code"],
            -32602
        );
    }
    let json_only = Request::stateless(listen(1, json!({}))).header("Accept", "application/json");
    assert_eq!(rig.ask(&json_only).status, 406);
}

#[test]
fn listens_on_stdio_are_told_apart_and_cancelled_by_id() {
    let mut rig = Rig::new();
    let stdio = rig.connect_stdio();
    for id in [1, 2] {
        rig.send_line(stdio, rpc::stateless(listen(id, json!({"toolsListChanged": true}))));
    }
    rig.send_line(stdio, rpc::cancel(1));
    publish_everything(&mut rig);
    let ids: Vec<_> =
        rig.drain(stdio).iter().map(|m| m["params"]["_meta"][SUBSCRIPTION].clone()).collect();
    assert_eq!(ids, [1, 2, 2]);
}

#[test]
fn a_session_hears_of_every_list_and_of_the_resources_that_it_subscribed_to() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    let get = rig.start(&Request::listen(&session.id));
    let (legacy, _) = rig.sse_session(V2024_11, json!({}));
    for (method, uri) in
        [("subscribe", "a:1"), ("subscribe", "a:2"), ("subscribe", "a:2"), ("unsubscribe", "a:1")]
    {
        rig.ask(&session.post(rpc::request(
            1,
            &format!("resources/{method}"),
            json!({"uri": uri}),
        )));
    }
    publish_everything(&mut rig);
    let (heard, prompts) = (rig.drain(get), "notifications/prompts/list_changed");
    assert_eq!(heard[2]["params"], json!({"uri": "a:2"}));
    assert_eq!(said(heard), [TOOLS, prompts, UPDATED]);
    assert_eq!(said(rig.drain(legacy)), [TOOLS, prompts]);
}

#[test]
fn a_listener_that_falls_far_behind_is_cut_off_and_the_others_miss_nothing() {
    let mut rig = Rig::with(|config| config.limits.stream_bytes = 4 * KIB);
    let uris: Vec<_> = (0..500).map(|n| format!("a:{n}")).collect();
    let request = Request::stateless(listen(1, json!({"resourceSubscriptions": uris})));
    let (stalled, healthy) = (rig.start(&request), rig.start(&request));
    rig.stop_reading(stalled);
    for uri in uris {
        rig.app(|endpoint| endpoint.publish(&Topic::Resource(uri)));
    }
    rig.read_again(stalled);
    assert!(rig.is_closed(stalled) && !rig.seen(stalled).complete);
    assert_eq!(rig.drain(healthy).len(), 501);
}
