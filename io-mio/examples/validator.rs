//! Enforces every constraint of each tool's schema, with the `jsonschema` crate.
//!
//! Without a validator, arguments only have to deserialize: the range, length and pattern below
//! would be advertised and not checked.

use mcploop_mio::{App, Json, Result};
use serde_json::Value;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Booking {
    #[schemars(length(min = 1, max = 40))]
    guest: String,
    #[schemars(range(min = 1, max = 8))]
    seats: u8,
    #[schemars(regex(pattern = "^([01][0-9]|2[0-3]):[0-5][0-9]$"))]
    time: String,
}

/// Runs once for each tool. What it returns runs on each call, before the handler.
fn compile(schema: &Json) -> Result<impl Fn(&Json) -> Result<(), String> + use<>> {
    let validator =
        jsonschema::validator_for(&schema.decode()?).map_err(|error| error.to_string())?;
    Ok(move |arguments: &Json| {
        let arguments: Value = arguments.decode().map_err(|error| error.to_string())?;
        // Masked, so that a large value is not sent back whole.
        let describe = |error: jsonschema::ValidationError<'_>| {
            format!("`{}`: {}", error.instance_path(), error.masked())
        };
        validator.validate(&arguments).map_err(describe)
    })
}

fn app() -> App {
    App::new("bookings", "1.0.0").validator(compile).tool(
        "check_booking",
        "Reads a booking back",
        |_, Booking { guest, seats, time }| Ok(format!("{seats} seats for {guest} at {time}")),
    )
}

fn main() -> std::io::Result<()> {
    mcploop_mio::serve_http(app(), "127.0.0.1:8000")
}

#[test]
fn each_constraint_is_enforced_and_names_its_field() {
    use serde_json::json;

    let mut client = mcploop_mio::TestClient::new(app(), ());
    let valid = json!({"guest": "Ada", "seats": 8, "time": "19:30"});
    let result = client.call_tool("check_booking", valid.clone()).unwrap();
    assert_eq!(result["content"][0]["text"], "8 seats for Ada at 19:30");

    for (field, value) in [("guest", json!("")), ("seats", json!(9)), ("time", json!("25:00"))] {
        let mut arguments = valid.clone();
        arguments[field] = value;
        let result = client.call_tool("check_booking", arguments).unwrap();
        let text = result["content"][0]["text"].as_str().unwrap();
        assert_eq!(result["isError"], true);
        assert!(text.starts_with(&format!("Invalid arguments: `/{field}`: ")), "{text}");
    }
}
