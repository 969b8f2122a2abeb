//! The way from a 401 to a token, on each route.

use mcploop_tests::client::Client;
use mcploop_tests::process::ServerProcess;
use mcploop_tests::request::Request;
use serde_json::json;

use crate::mock::Mock;
use crate::signer::Signer;
use crate::{PUBLIC, demo, hello, mcploop, write_file};

#[test]
fn each_route_leads_to_its_own_resource_and_takes_a_token_for_that_or_for_all() {
    let signer = Signer::new("ES256", "1");
    let issuer = Mock::start(&[&signer]);
    let config = write_file(
        "routes.json",
        json!({"mcpServers": {"a b": {"command": if cfg!(windows) { "cmd" } else { "/bin/cat" }}}})
            .to_string(),
    );
    let public = format!("{PUBLIC}/tools");
    let mut command =
        mcploop(&["serve", "--port", "0", "--config", &config, "--public-url", &public]);
    command.args(["--oauth-issuer", &issuer.url(), "--oauth-audience", "api://one"]);
    let server = ServerProcess::start(&mut command);
    let routes = ["/mcp", "/sse", "/servers/a%20b/mcp", "/servers/a%20b/sse"];
    let get = |path: &str| Request::new("GET", path).header("Accept", "text/event-stream");
    for (route, prefix) in routes.into_iter().flat_map(|it| [(it, ""), (it, "/tools")]) {
        let request = get(&[prefix, route].concat());
        let refused = server.exchange(&request);
        let document = format!("/.well-known/oauth-protected-resource/tools{route}");
        let challenge = format!(r#"Bearer realm="mcp", resource_metadata="{PUBLIC}{document}""#);
        assert_eq!((refused.status, refused.header("www-authenticate")), (401, Some(&*challenge)));
        let metadata = server.exchange(&get(&document)).json();
        assert_eq!(metadata["resource"], format!("{public}{route}"));
        assert_eq!(metadata["authorization_servers"], json!([issuer.url()]));

        let passes = |audience: &str| {
            let token = signer.sign(&issuer.claims(json!({"aud": audience})));
            Client::start(server.address(), &request.clone().bearer(&token)).head().status != 401
        };
        for other in routes {
            assert_eq!(passes(&format!("{public}{other}")), other == route, "{other} at {route}");
        }
        assert_eq!([&public, "api://one", PUBLIC].map(passes), [true, true, false]);
    }
}

#[test]
fn the_messages_of_http_sse_take_the_token_of_their_stream() {
    let signer = Signer::new("ES256", "1");
    let issuer = Mock::start(&[&signer]);
    let server = demo(&issuer, &[]);
    let token = signer.sign(&issuer.claims(json!({"aud": format!("{PUBLIC}/sse")})));
    let mut stream = Client::start(server.address(), &Request::sse().bearer(&token));
    let url = stream.event().data.unwrap();
    let post = Request::post(mcploop_tests::rpc::ping(1)).target(url.strip_prefix(PUBLIC).unwrap());
    assert_eq!(server.exchange(&post.bearer(&token)).status, 202);
    assert_eq!(stream.message()["result"], json!({}));
}

#[test]
fn a_missing_scope_gets_403_and_each_challenge_names_what_to_ask_for() {
    let signer = Signer::new("ES256", "1");
    let issuer = Mock::start(&[&signer]);
    let token = |scopes| signer.sign(&issuer.claims(json!({"scp": scopes})));
    let required = ["--oauth-scope", "a", "--oauth-scope", "b"];
    for (flags, asked) in [
        (&[][..], "a b"),
        (&["--oauth-ask-scope", "c"], "c a b"),
        (&["--oauth-ask-scope", "api://x/a api://x/b"], "api://x/a api://x/b"),
    ] {
        let server = demo(&issuer, &[&required, flags].concat());
        for (token, status, error) in
            [("x".into(), 401, "invalid_token"), (token("b"), 403, "insufficient_scope")]
        {
            let response = server.exchange(&hello(&token));
            let challenge = response.header("www-authenticate").unwrap();
            assert_eq!(response.status, status);
            let expected = format!(r#"error="{error}", scope="{asked}", resource_metadata="#);
            assert!(challenge.contains(&expected), "{challenge}");
        }
        assert_eq!(server.exchange(&hello(&token("b c a"))).status, 200);
        let metadata =
            server.exchange(&Request::new("GET", "/.well-known/oauth-protected-resource"));
        assert_eq!(
            metadata.json()["scopes_supported"],
            json!(asked.split(' ').collect::<Vec<_>>())
        );
    }
}
