//! The schemas of elicitation forms, as they are derived from types.

// Most of these fields exist for their schema alone.
#![allow(dead_code)]

use std::sync::mpsc;

use mcploop_mio::{App, NoArguments, RpcError, Version};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::support::{ERAS, Served, client, rpc_error};

#[derive(Deserialize, JsonSchema)]
enum Plain {
    A,
    B,
}

#[derive(Deserialize, JsonSchema)]
enum Titled {
    Bare,
    /// Large
    L,
}

#[derive(Deserialize, JsonSchema)]
struct Single {
    /// Pick one.
    size: Option<Titled>,
}

#[derive(Deserialize, JsonSchema)]
struct Everything {
    #[schemars(email)]
    mail: String,
    age: u32,
    note: Option<String>,
    plain: Option<Plain>,
    plains: Vec<Plain>,
    sizes: Option<Vec<Titled>>,
}

fn asking_for<T: DeserializeOwned + JsonSchema>() -> App {
    App::new("a", "1").tool("t", "", |cx, NoArguments| cx.elicit::<T>("k", "?").map(drop))
}

fn form<T: DeserializeOwned + JsonSchema>(version: Version) -> Result<Value, RpcError> {
    let (show, shown) = mpsc::channel();
    let mut client = client(asking_for::<T>(), version).answering(move |_, params| {
        show.send(params["requestedSchema"].clone()).unwrap();
        json!({"action": "cancel"})
    });
    client.call_tool("t", json!({})).map(|_| shown.try_recv().unwrap())
}

#[test]
fn a_form_is_flat_and_has_no_null() {
    let titled = json!([{"const": "Bare", "title": "Bare"}, {"const": "L", "title": "Large"}]);
    let plain = json!({"type": "string", "enum": ["A", "B"]});
    let properties = json!({
        "mail": {"type": "string", "format": "email"},
        "age": {"type": "integer", "minimum": 0},
        "note": {"type": "string"},
        "plain": plain,
        "plains": {"type": "array", "items": plain},
        "sizes": {"type": "array", "items": {"anyOf": titled}},
    });
    for version in ERAS {
        let expected = json!({"type": "object", "properties": properties, "required": ["mail", "age", "plains"]});
        assert_eq!(form::<Everything>(version).unwrap(), expected);
        let size = json!({"type": "string", "description": "Pick one.", "oneOf": titled});
        assert_eq!(form::<Single>(version).unwrap()["properties"]["size"], size);
    }
}

#[test]
fn required_fields_come_first_as_they_were_declared() {
    let call = rpc::with_meta(
        rpc::call(1, "t", json!({})),
        rpc::META_CAPABILITIES,
        json!({"elicitation": {}}),
    );
    let response =
        Served::start(asking_for::<Everything>).connect().exchange(&Request::stateless(call));
    let places = ["mail", "age", "plains", "note"]
        .map(|name| response.text().find(&format!("\"{name}\":")).unwrap());
    assert!(places.is_sorted(), "{}", response.text());
}

#[test]
fn the_first_revision_with_forms_gets_its_own_kind_of_titles_and_no_list() {
    let size = json!({"type": "string", "description": "Pick one.", "enum": ["Bare", "L"], "enumNames": ["Bare", "Large"]});
    assert_eq!(form::<Single>(Version::V2025_06_18).unwrap()["properties"]["size"], size);
    let why = "The form 'k' cannot be shown: `plains` is a list, and 2025-06-18 has none";
    assert_eq!(rpc_error(form::<Everything>(Version::V2025_06_18)), (-32603, why.into()));
}

#[test]
fn a_field_that_no_form_can_show_is_named() {
    #[derive(Deserialize, JsonSchema)]
    struct Holding<T> {
        inner: T,
    }
    #[derive(Deserialize, JsonSchema)]
    enum Mixed {
        Unit,
        Data(u8),
    }
    let why = "The form 'k' cannot be shown: `inner` is no string, number, boolean, enum or list of enums";
    for form in [
        form::<Holding<Single>>,
        form::<Holding<Vec<String>>>,
        form::<Holding<Mixed>>,
        form::<Holding<Value>>,
    ] {
        assert_eq!(rpc_error(form(ERAS[0])), (-32603, why.into()));
    }
    assert_eq!(
        rpc_error(form::<bool>(ERAS[0])).1,
        "The form 'k' cannot be shown: a form must be a struct"
    );
}
