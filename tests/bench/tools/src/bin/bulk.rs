//! The stdio server at the far end of a large message. It agrees to any revision with sessions.
//!
//! In `bulk FILE`, the tool `fetch` has that file as its result, and `weigh` answers with the
//! length and the Adler-32 of its arguments. A call with a progress token gets a report first.

use std::io::{self, BufRead, Write};

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

const TOOLS: &str = r#"{"tools":[{"name":"fetch","inputSchema":{"type":"object"}},{"name":"weigh","inputSchema":{"type":"object"}}]}"#;
const NO_SUCH_METHOD: &str = r#"{"code":-32601,"message":"Method not found"}"#;

#[derive(Deserialize)]
struct Message<'a> {
    id: Option<Value>,
    method: Option<&'a str>,
    #[serde(borrow, default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params<'a> {
    protocol_version: Option<&'a str>,
    name: Option<&'a str>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
    #[serde(default, rename = "_meta")]
    meta: Value,
}

fn greet(version: Option<&str>) -> String {
    let info = json!({ "name": "bulk", "version": "1" });
    json!({ "protocolVersion": version, "capabilities": { "tools": {} }, "serverInfo": info })
        .to_string()
}

fn adler32(bytes: &[u8]) -> u64 {
    const MODULUS: u64 = 65_521;
    let (mut low, mut high) = (1, 0);
    for chunk in bytes.chunks(1 << 20) {
        for &byte in chunk {
            low += u64::from(byte);
            high += low;
        }
        (low, high) = (low % MODULUS, high % MODULUS);
    }
    high << 16 | low
}

fn weigh(arguments: &str) -> String {
    let text = format!("{} {}", arguments.len(), adler32(arguments.as_bytes()));
    json!({ "content": [{ "type": "text", "text": text }] }).to_string()
}

fn main() -> io::Result<()> {
    let path = std::env::args().nth(1).ok_or(io::Error::other("usage: bulk FILE"))?;
    let mut stdout = io::stdout().lock();
    for line in io::stdin().lock().lines() {
        let line = line?;
        let Message { id: Some(id), method: Some(method), params } = serde_json::from_str(&line)?
        else {
            continue;
        };
        if let Some(token) = params.meta.get("progressToken") {
            let params = json!({ "progressToken": token, "progress": 1 });
            let method = "notifications/progress";
            writeln!(
                stdout,
                "{}",
                json!({ "jsonrpc": "2.0", "method": method, "params": params })
            )?;
        }
        let (member, value) = match (method, params.name, params.arguments) {
            ("initialize", ..) => ("result", greet(params.protocol_version)),
            ("ping", ..) => ("result", "{}".into()),
            ("tools/list", ..) => ("result", TOOLS.into()),
            ("tools/call", Some("fetch"), _) => ("result", std::fs::read_to_string(&path)?),
            ("tools/call", Some("weigh"), Some(arguments)) => ("result", weigh(arguments.get())),
            _ => ("error", NO_SUCH_METHOD.into()),
        };
        writeln!(stdout, r#"{{"jsonrpc":"2.0","id":{id},"{member}":{value}}}"#)?;
    }
    Ok(())
}
