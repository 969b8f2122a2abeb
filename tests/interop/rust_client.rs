//! The official Rust client against a running demo, in both eras that it speaks.
//! `tests/interop/run` starts it beside the TypeScript and Python clients. With `$BOX` set, it
//! calls the real servers of `tests/deploy/merged` instead.

use std::error::Error;

use rmcp::model::{
    CallToolRequestParams, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction,
    ElicitationCapability, FormElicitationCapability, ProtocolVersion,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RequestContext};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::{Value, json};

/// Enough rounds to last while the other clients start and run.
const ROUNDS: usize = 20;

struct Answerer;

impl ClientHandler for Answerer {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.capabilities.elicitation =
            Some(ElicitationCapability::new().with_form(FormElicitationCapability::new()));
        config
    }

    async fn create_elicitation(
        &self,
        _: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        Ok(ElicitResult::new(ElicitationAction::Accept).with_content(json!({ "answer": "Rust" })))
    }
}

async fn use_the_server(url: &str, mode: ClientLifecycleMode) -> Result<(), Box<dyn Error>> {
    let mut config = StreamableHttpClientTransportConfig::with_uri(url);
    config.auth_header = std::env::var("MCP_TOKEN").ok();
    let transport = StreamableHttpClientTransport::from_config(config);
    let client = Answerer.serve_with_lifecycle(transport, mode).await?;
    let call = async |tool: &str, arguments| -> Result<String, Box<dyn Error>> {
        let arguments = serde_json::from_value(arguments)?;
        let params = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let result = client.call_tool(params).await?;
        assert_ne!(result.is_error, Some(true), "{result:?}");
        Ok(result.content[0].as_text().ok_or("the result is not text")?.text.clone())
    };
    if let Ok(folder) = std::env::var("BOX") {
        let tools = client.list_all_tools().await?;
        let calls: Vec<Value> = serde_json::from_slice(&std::fs::read(folder + "/calls.json")?)?;
        for each in calls {
            let text = |key: &str| each[key].as_str().ok_or("a call lacks a text");
            let name = format!("{}__{}", text("server")?, text("tool")?);
            assert!(tools.iter().any(|tool| tool.name == name), "{name} is not listed");
            let result = call(&name, each["args"].clone()).await?;
            assert!(result.contains(text("expected")?), "{name} gave {result}");
        }
    } else {
        for round in 0..ROUNDS {
            let text = format!("round {round}\r\né 🦀");
            assert_eq!(call("echo", json!({ "text": text })).await?, text);
            assert_eq!(call("announce", json!({ "text": text })).await?, text);
            assert_eq!(call("ask", json!({ "question": "Which language?" })).await?, "Rust");
            call("sleep", json!({ "ms": 300 })).await?;
        }
    }
    client.cancel().await?;
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::args().nth(1).ok_or("usage: rust_client URL")?;
    let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
    tokio::try_join!(
        use_the_server(&url, ClientLifecycleMode::Initialize),
        use_the_server(&url, ClientLifecycleMode::Discover { preferred_versions }),
    )?;
    println!("2 passed");
    Ok(())
}
