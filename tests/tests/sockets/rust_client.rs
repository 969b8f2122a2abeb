//! The official Rust client, in each era that it speaks.

use mcploop_tests::client::PATIENCE;
use rmcp::model::{CallToolRequestParams, ClientConfig, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::StreamableHttpClientTransport;

use crate::server::*;

/// Connects, uses the tools and disconnects. Returns the version that was agreed.
async fn visit(server: &TestServer, version: ProtocolVersion, mode: ClientLifecycleMode) -> String {
    let transport =
        StreamableHttpClientTransport::from_uri(format!("http://{}/mcp", server.address));
    let visit = async {
        let config = ClientConfig::default().with_protocol_version(version);
        let client = config.serve_with_lifecycle(transport, mode).await.unwrap();
        assert!(client.list_all_tools().await.unwrap().iter().any(|tool| tool.name == "echo"));
        for name in ["echo", "announce"] {
            let arguments = json!({"text": "é\n\u{2028}"}).as_object().unwrap().clone();
            let result =
                client.call_tool(CallToolRequestParams::new(name).with_arguments(arguments));
            assert_eq!(text_of(&json!({"result": result.await.unwrap()})), "é\n\u{2028}");
        }
        assert!(client.call_tool(CallToolRequestParams::new("unknown")).await.is_err());
        let agreed = client.peer_info().unwrap().protocol_version.to_string();
        client.cancel().await.unwrap();
        agreed
    };
    tokio::time::timeout(PATIENCE, visit).await.unwrap()
}

fn either_era() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: Some(ProtocolVersion::V_2025_11_25),
    }
}

#[tokio::test]
async fn with_a_session_in_each_version() {
    let server = TestServer::start();
    for version in [
        ProtocolVersion::V_2024_11_05,
        ProtocolVersion::V_2025_03_26,
        ProtocolVersion::V_2025_06_18,
        ProtocolVersion::V_2025_11_25,
    ] {
        let agreed = visit(&server, version.clone(), ClientLifecycleMode::Initialize).await;
        assert_eq!(agreed, version.to_string());
    }
    assert_eq!(server.stop(), ["deleted"; 4]);
}

#[tokio::test]
async fn stateless_beside_a_client_whose_offer_is_negotiated_down() {
    let (server, newest) = (TestServer::start(), ProtocolVersion::V_2026_07_28);
    let agreed = tokio::join!(
        visit(&server, newest.clone(), either_era()),
        visit(&server, newest.clone(), ClientLifecycleMode::Initialize),
    );
    assert_eq!(agreed, (rpc::V2026_07.into(), V2025_11.into()));
    assert_eq!(server.stop(), ["deleted"]);
}

#[tokio::test]
async fn falling_back_where_the_server_always_keeps_sessions() {
    let server = TestServer::with(|config| config.sessions = mcploop_mio::Sessions::Always);
    assert_eq!(visit(&server, ProtocolVersion::V_2026_07_28, either_era()).await, V2025_11);
}

#[tokio::test]
async fn with_initialize_where_the_server_keeps_no_sessions() {
    let server = TestServer::with(|config| config.sessions = mcploop_mio::Sessions::Never);
    let agreed =
        visit(&server, ProtocolVersion::V_2025_11_25, ClientLifecycleMode::Initialize).await;
    assert_eq!((agreed.as_str(), server.stop().len()), (V2025_11, 0));
}
