//! An `App` as one more server.

use mcploop_core::{App, GatewayServer, Handler, NoArguments, Resource, Tool, Topic};

use crate::rig::Rig;
use crate::team::*;
use crate::verbs::*;

fn serving(case: Case, rule: &str) -> Rig {
    let app = App::new("notes", "1")
        .instructions("Take notes.")
        .with_tool(
            Tool::new("read", "Reads").read_only(true),
            Handler::inline(|_, NoArguments| Ok("notes read")),
        )
        .tool("write", "Writes", |cx, NoArguments| {
            cx.publish(&Topic::Resource("notes://all".into()));
            Ok("notes write")
        })
        .resource(Resource::new("notes://all", "all"), |_, NoArguments| Ok("all notes"));
    case.rig_with([server("git")], |setup| {
        let (config, mut local) =
            (setup.gateway.as_mut().unwrap(), GatewayServer::new("notes", "/servers/notes"));
        local.is_local = true;
        config.servers.push(local);
        (config.principals, setup.app) = (rights(&[rule]), Some(app));
    })
}

fn plain(name: &str) -> serde_json::Value {
    mcploop_tests::rpc::call(7, name, serde_json::json!({}))
}

#[test]
fn local_tools_run_beside_bridged_ones() {
    for case in cases() {
        let mut rig = serving(case, "* *");
        let instructions =
            case.greeting(&mut rig, MERGED, "alice")["result"]["instructions"].to_string();
        assert!(instructions.contains("Use GIT well.") && instructions.contains("Take notes."));
        let (mut caller, uri) = (case.join(&mut rig), tagged("notes://all", "notes"));
        assert_eq!(
            caller.tools(&mut rig),
            ["git__read", "git__write", "notes__read", "notes__write"]
        );
        for (request, said) in [
            (plain("notes__read"), "notes read"),
            (call("git__read"), "git read"),
            (read(&uri), "all notes"),
        ] {
            assert_eq!(caller.gist(&mut rig, request), said);
        }
        if case.client != Client::Sessionless {
            caller.watch(&mut rig, &uri);
            assert_eq!(
                caller.updates(&mut rig, |rig| _ = caller.ask(rig, plain("notes__write"))),
                [&*uri]
            );
        }
    }
}

#[test]
fn rights_hold_for_local_tools_on_both_routes() {
    for case in cases() {
        let mut rig = serving(case, "alice notes__* readOnly");
        for (route, prefix) in [(MERGED, "notes__"), ("/servers/notes", "")] {
            let caller = case.join_at(&mut rig, route, "alice");
            assert_eq!(caller.gist(&mut rig, plain(&format!("{prefix}write"))), "-32602");
            assert_eq!(caller.gist(&mut rig, plain(&format!("{prefix}read"))), "notes read");
            assert_eq!(caller.tools(&mut rig), [format!("{prefix}read")]);
        }
    }
}
