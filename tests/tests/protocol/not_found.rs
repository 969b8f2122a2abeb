//! What a 404 says of the paths that exist, and to whom.

use crate::rig::*;

const LISTED: &str =
    "Not found. MCP is served at /a/mcp, /b%20c/mcp. For HTTP+SSE, put /sse in place of /mcp";
const BARE: &str = "Not found. No server is mounted at this path";

fn two_mounts() -> Rig {
    Rig::with(|config| config.mounts = vec!["/a".into(), "/b c".into()])
}

#[track_caller]
fn told(response: Response) -> String {
    assert_eq!((response.status, response.header("www-authenticate")), (404, None));
    message_of(&response.reply()).into()
}

#[test]
fn the_paths_are_listed_for_a_caller_who_could_use_them() {
    let mut rig = two_mounts();
    let lost = || initialize(V2025_11);
    assert_eq!(told(rig.ask(&lost())), LISTED);
    assert_eq!(told(rig.ask(&Request::new("GET", "/"))), LISTED);
    for (name, value) in [("Host", "foreign.example"), ("Origin", "https://foreign.example")] {
        let refused = rig.ask(&lost().header(name, value));
        assert!(refused.status == 403 && !refused.text().contains("/a/mcp"), "{refused:?}");
    }
    rig.app(|it| it.set_authentication(Authentication::Tokens(vec![Token::new("ann", "good")])));
    assert_eq!(told(rig.ask(&lost())), BARE);
    assert_eq!(told(rig.ask(&lost().bearer("bad"))), BARE);
    assert_eq!(told(rig.ask(&lost().bearer("good"))), LISTED);
}

#[test]
fn a_hosts_verdict_decides_what_is_listed_and_never_the_status() {
    let mut rig = two_mounts();
    rig.app(|endpoint| endpoint.set_authentication(Authentication::Host));
    assert_eq!(told(rig.ask(&initialize(V2025_11))), BARE);
    for (verdict, expected) in [
        (Verdict::Allow("ann".into()), LISTED),
        (Verdict::Grant(Grant::new("ann")), LISTED),
        (Verdict::Grant(Grant::new("ann").expires(Time::ZERO)), BARE),
        (Verdict::Deny, BARE),
        (Verdict::NeedsScope("read".into()), BARE),
        (Verdict::Unavailable, BARE),
    ] {
        let connection = rig.start(&initialize(V2025_11).bearer("any"));
        let Some(Event::Authenticate(credential)) = rig.events.pop() else { panic!("not asked") };
        rig.app(|endpoint| endpoint.authenticate(credential.exchange(), verdict)).unwrap();
        assert_eq!(told(rig.take(connection)), expected);
    }
}

#[test]
fn many_paths_are_cut_short_and_each_has_the_public_prefix() {
    let mut rig = Rig::with(|config| {
        config.mounts = (0..100).map(|number| format!("/s{number}")).collect();
        config.public_url = Some("https://mcp.example/tools".parse().unwrap());
    });
    let message = told(rig.ask(&initialize(V2025_11)));
    assert!(message.contains("at /tools/s0/mcp, /tools/s1/mcp, "), "{message}");
    assert!(message.contains(", /tools/s19/mcp and 80 more. "), "{message}");
}

#[test]
fn a_program_with_no_bridge_has_no_status_page() {
    let message = told(Rig::new().ask(&Request::new("GET", "/status")));
    assert_eq!(message, "Not found. MCP is served at /mcp, and HTTP+SSE at /sse");
}
