//! The official Rust client against a running demo, in both eras that it speaks.
//! `tests/interop/run` starts it beside the TypeScript and Python clients.

use std::error::Error;

use rmcp::model::{
    CallToolRequestParams, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction,
    ElicitationCapability, FormElicitationCapability, ProtocolVersion,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RequestContext};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::json;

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

async fn use_the_demo(url: &str, mode: ClientLifecycleMode) -> Result<(), Box<dyn Error>> {
    let transport = StreamableHttpClientTransport::from_uri(url);
    let client = Answerer.serve_with_lifecycle(transport, mode).await?;
    let call = async |tool: &'static str, arguments| -> Result<String, Box<dyn Error>> {
        let arguments = serde_json::from_value(arguments)?;
        let result =
            client.call_tool(CallToolRequestParams::new(tool).with_arguments(arguments)).await?;
        assert_ne!(result.is_error, Some(true), "{result:?}");
        Ok(result.content[0].as_text().ok_or("the result is not text")?.text.clone())
    };
    for round in 0..ROUNDS {
        let text = format!("round {round}\r\né 🦀");
        assert_eq!(call("echo", json!({ "text": text })).await?, text);
        assert_eq!(call("announce", json!({ "text": text })).await?, text);
        assert_eq!(call("ask", json!({ "question": "Which language?" })).await?, "Rust");
        call("sleep", json!({ "ms": 300 })).await?;
    }
    client.cancel().await?;
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::args().nth(1).ok_or("usage: rust_client URL")?;
    let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
    tokio::try_join!(
        use_the_demo(&url, ClientLifecycleMode::Initialize),
        use_the_demo(&url, ClientLifecycleMode::Discover { preferred_versions }),
    )?;
    println!("2 passed");
    Ok(())
}
