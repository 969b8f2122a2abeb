//! An `App` as one more server.

use mcploop_core::{
    App, Authentication, GatewayServer, Grant, Handler, NoArguments, Resource, TaskMode, Tool,
    Topic, Verdict,
};
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::caller::{askable, retry};
use crate::rig::{Quirk, Rig};
use crate::scripted::TASKS;
use crate::team::*;
use crate::verbs::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Consent {
    is_given: bool,
}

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
        .with_tool(
            Tool::new("ask", "Asks").task(TaskMode::Optional),
            Handler::inline(|cx, NoArguments| {
                let answer = cx.elicit::<Consent>("q", "Sure?")?;
                Ok(format!("{:?}", answer.accepted().map(|it| it.is_given)))
            }),
        )
        .resource(Resource::new("notes://all", "all"), |_, NoArguments| Ok("all notes"));
    case.rig_with([server("git")], |setup| {
        let (config, mut local) =
            (setup.gateway.as_mut().unwrap(), GatewayServer::new("notes", "/servers/notes"));
        local.is_local = true;
        config.servers.push(local);
        (config.principals, setup.app) = (rights(&[rule]), Some(app));
    })
}

fn plain(name: &str) -> Value {
    rpc::call(7, name, json!({}))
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
            ["git__read", "git__write", "notes__ask", "notes__read", "notes__write"]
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

fn consent() -> Value {
    json!({"action": "accept", "content": {"is_given": true}})
}

#[test]
fn a_local_tool_asks_a_merged_client() {
    for client in [Client::Session, Client::Stateless] {
        let case = Case { client, ..PLAIN };
        let mut rig = serving(case, "* *");
        let caller = case.join_with(&mut rig, MERGED, "alice", askable());
        let mut ticket = caller.send(&mut rig, plain("notes__ask"));
        let asked = ticket.last(&rig);
        match client {
            Client::Stateless => {
                ticket = caller.send(&mut rig, retry(plain("notes__ask"), &asked, consent()))
            }
            _ => _ = caller.send(&mut rig, rpc::result(asked["id"].clone(), consent())),
        }
        assert_eq!(gist(&ticket.last(&rig)), "Some(true)");
    }
}

#[test]
fn a_local_task_is_followed_to_its_end_by_its_tagged_id() {
    let case = Case { client: Client::Stateless, ..PLAIN };
    let mut rig = serving(case, "* *");
    let capabilities = json!({"elicitation": {}, "extensions": {TASKS: {}}});
    let caller = case.join_with(&mut rig, MERGED, "alice", capabilities);
    let made = caller.ask(&mut rig, plain("notes__ask"));
    let id = made["result"]["taskId"].as_str().unwrap_or_else(|| panic!("{made}"));
    assert!(id.ends_with(&tagged("", "notes")), "{id}");
    let get = rpc::request(1, "tasks/get", json!({"taskId": id}));
    let waiting = caller.ask(&mut rig, get.clone())["result"].take();
    assert_eq!([&waiting["taskId"], &waiting["status"]], [id, "input_required"]);
    let key = waiting["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let update = json!({"taskId": id, "inputResponses": {key: consent()}});
    caller.ask(&mut rig, rpc::request(2, "tasks/update", update));
    assert_eq!(
        case.join_at(&mut rig, MERGED, "bob").ask(&mut rig, get.clone())["result"],
        Value::Null
    );
    assert_eq!(gist(&caller.ask(&mut rig, get)["result"]), "Some(true)");
}

#[test]
fn a_list_that_goes_by_a_token_s_scopes_is_not_shown_to_its_principal_s_other_token() {
    let case = Case { client: Client::Stateless, ..PLAIN };
    let app = App::new("notes", "1")
        .tool("write", "Writes", |_, NoArguments| Ok(""))
        .authenticator(|scope, applicant| {
            let grant = Grant::new("alice").scopes(applicant.credential().token());
            let exchange = applicant.credential().exchange();
            scope.endpoint().authenticate(exchange, Verdict::Grant(grant)).unwrap();
        })
        .permit(|_, call, _| call.has_scope("wide"));
    let mut rig =
        case.rig_with([server("git").quirk("tools/list", Quirk::TakesMs(300))], |setup| {
            let mut local = GatewayServer::new("notes", "/servers/notes");
            local.is_local = true;
            setup.gateway.as_mut().unwrap().servers.push(local);
            setup.app = Some(app);
        });
    rig.server.endpoint_mut().set_authentication(Authentication::Host);
    let tickets = ["narrow", "wide"]
        .map(|token| case.join_at(&mut rig, MERGED, token).send(&mut rig, bare("tools/list")));
    rig.advance(9000);
    let has_it = tickets.map(|it| reply(&rig, it, 7).to_string().contains("notes__write"));
    assert_eq!(has_it, [false, true]);
}
