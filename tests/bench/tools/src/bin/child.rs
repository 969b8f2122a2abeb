//! The stdio server behind the bridges: 2025-11-25 with an `echo` tool, and as little else as
//! possible. It never answers the `initialize` of a client named `pending`.
//!
//! `child COUNT` lists that many tools. Those beside `echo` are there only to be listed.

use std::io::{self, BufRead, Write};

use serde::Deserialize;
use serde_json::value::RawValue;

const INITIALIZED: &str = r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"child","version":"1"}}"#;
const ECHO: &str = r#"{"name":"echo","inputSchema":{"type":"object"}}"#;
const NO_SUCH_METHOD: &str = r#"{"code":-32601,"message":"Method not found"}"#;

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<&'a str>,
    #[serde(default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params<'a> {
    #[serde(borrow)]
    arguments: Option<Arguments<'a>>,
    client_info: Option<ClientInfo<'a>>,
}

#[derive(Deserialize)]
struct Arguments<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

#[derive(Deserialize)]
struct ClientInfo<'a> {
    name: &'a str,
}

/// About 500 bytes, with a description and a schema as real tools have.
fn listed_tool(number: usize) -> String {
    let description = "Finds the records that match a query, and returns the newest first. ";
    let tool = serde_json::json!({
        "name": format!("search_records_{number}"),
        "description": description.repeat(3),
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": { "type": "string", "description": "The words to look for" },
                "limit": { "type": "integer", "description": "The most records to return" },
            },
            "required": ["query"],
        },
        "annotations": { "readOnlyHint": true },
    });
    tool.to_string()
}

fn main() -> io::Result<()> {
    let count = std::env::args().nth(1).map_or(Ok(1), |count| count.parse());
    let mut tools = vec![ECHO.to_owned()];
    tools.extend((1..count.map_err(io::Error::other)?).map(listed_tool));
    let tools = tools.join(",");
    let mut stdout = io::stdout().lock();
    for line in io::stdin().lock().lines() {
        let line = line?;
        let Message { id: Some(id), method: Some(method), params } = serde_json::from_str(&line)?
        else {
            continue;
        };
        let outcome = match (method, params.arguments) {
            ("initialize", _) if params.client_info.is_some_and(|c| c.name == "pending") => {
                continue;
            }
            ("initialize", _) => format!(r#""result":{INITIALIZED}"#),
            ("ping", _) => r#""result":{}"#.into(),
            ("tools/list", _) => format!(r#""result":{{"tools":[{tools}]}}"#),
            ("tools/call", Some(Arguments { text })) => {
                format!(r#""result":{{"content":[{{"type":"text","text":{text}}}]}}"#)
            }
            _ => format!(r#""error":{NO_SUCH_METHOD}"#),
        };
        stdout.write_all(format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},{outcome}}}\n").as_bytes())?;
    }
    Ok(())
}
