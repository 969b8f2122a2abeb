//! What a client reads of a handler's error.

use std::error::Error;
use std::fmt;

use mcploop_mio::{App, NoArguments, Result};
use serde_json::json;

use crate::support::*;

/// Each text is the cause of the one before.
#[derive(Debug)]
struct Chain(&'static str, Option<Box<Chain>>);

impl Chain {
    fn of(texts: &[&'static str]) -> Self {
        Self(texts[0], (texts.len() > 1).then(|| Box::new(Self::of(&texts[1..]))))
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0)
    }
}

impl Error for Chain {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.1.as_deref()?)
    }
}

#[test]
fn an_error_names_each_of_its_causes_once() {
    let chains: [&[&str]; 4] = [
        &["cannot save", "cannot write", "disk full"],
        &["cannot save: cannot write", "cannot write", "disk full"],
        &["cannot save: cannot write: disk full", "cannot write: disk full", "disk full"],
        &["cannot save: cannot write: disk full", "cannot write", "disk full"],
    ];
    for texts in chains {
        let app = App::<()>::new("failing", "1")
            .tool("save", "", move |_, NoArguments| -> Result<()> { Err(Chain::of(texts))? })
            .prompt("save", "", move |_, NoArguments| -> Result<String> { Err(Chain::of(texts))? });
        let (mut client, whole) = (client(app, ERAS[0]), "cannot save: cannot write: disk full");
        assert_eq!(tool_error(client.call_tool("save", json!({}))), whole);
        assert_eq!(rpc_error(client.request("prompts/get", json!({"name": "save"}))).1, whole);
    }
}
