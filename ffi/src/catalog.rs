//! What the server offers: tools, resources, templates, prompts, and methods of the host's own.

use std::collections::BTreeMap;

use mcploop_core::{Completion, Handler, Json, Prompt, Resource, RpcError, Tool, Topic};

use crate::boundary::{NONE, Result, Status, Text, invalid, parse_object, parse_optional_object};
use crate::definition::{self, Members};
use crate::server::{Server, State, enter};
use crate::waiting::{AnyReply, hold};

/// Tools. Their members are `inputSchema`, `outputSchema` and `annotations`.
pub const MCPLOOP_LIST_TOOLS: u32 = 1;
/// Resources, by their URI. Their members are `name` (the URI, if it is left out), `mimeType`,
/// `size` and `annotations`.
pub const MCPLOOP_LIST_RESOURCES: u32 = 2;
/// Templates of resources, with the same members but for `size`. `{a}` matches within a path
/// segment, `{+a}` across several, and a final `{?a,b}` matches query parameters. The variables are
/// a call's arguments. They are strings and percent-decoded, so any may hold `/` or `..`.
pub const MCPLOOP_LIST_TEMPLATES: u32 = 3;
/// Prompts. Their member is `arguments`. A call has those that are required, as strings.
pub const MCPLOOP_LIST_PROMPTS: u32 = 4;

/// What clients are told that the server has, besides tools. A session is told once, so it is
/// fixed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Offers {
    pub(crate) resources: bool,
    pub(crate) prompts: bool,
    pub(crate) completions: bool,
    pub(crate) tasks: bool,
}

/// The host's tags.
#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) offers: Offers,
    /// By list and name.
    entries: BTreeMap<(u32, String), u64>,
    methods: BTreeMap<String, u64>,
}

impl Catalog {
    pub(crate) fn new(offers: Offers) -> Self {
        Self { offers, ..Self::default() }
    }

    fn check_offered(&self, list: u32) -> Result {
        let missing = match list {
            MCPLOOP_LIST_RESOURCES | MCPLOOP_LIST_TEMPLATES if !self.offers.resources => {
                "resources"
            }
            MCPLOOP_LIST_PROMPTS if !self.offers.prompts => "prompts",
            MCPLOOP_LIST_TOOLS..=MCPLOOP_LIST_PROMPTS => return Ok(()),
            _ => return Err(invalid(format!("there is no list {list}"))),
        };
        Err(invalid(format!("clients are not told of {missing}: set offer to {missing}")))
    }

    /// Refuses a method that no call would ever have.
    fn check_reachable(&self, method: &str) -> Result {
        const OWN: &str = "the library answers it";
        let why = match method {
            "initialize"
            | "ping"
            | "server/discover"
            | "subscriptions/listen"
            | "logging/setLevel" => OWN,
            "tools/list" | "tools/call" => "the library answers it, from what mcploop_add is given",
            "prompts/list" | "prompts/get" if self.offers.prompts => OWN,
            "tasks/get" | "tasks/update" | "tasks/cancel" if self.offers.tasks => OWN,
            "completion/complete" if self.offers.completions => OWN,
            "resources/list"
            | "resources/templates/list"
            | "resources/read"
            | "resources/subscribe"
            | "resources/unsubscribe"
                if self.offers.resources =>
            {
                OWN
            }
            _ => return Ok(()),
        };
        Err(invalid(format!("the method {method:?} would never arrive: {why}")))
    }
}

pub(crate) fn method_handler() -> Handler<State, Json, Json> {
    Handler::<State, _, _>::deferred(|cx, params, reply| {
        match cx.state.catalog.methods.get(cx.method()) {
            Some(&tag) => hold(cx, tag, params, AnyReply::Method(reply)),
            None => reply.send(Err(RpcError::method_not_found(cx.method()).into())),
        }
    })
}

pub(crate) fn completion_handler() -> Handler<State, Completion, Vec<String>> {
    Handler::<State, Completion, _>::deferred(|cx, completion, reply| {
        let entry = match completion.template() {
            Some(template) => (MCPLOOP_LIST_TEMPLATES, template.into()),
            None => (MCPLOOP_LIST_PROMPTS, completion.prompt().unwrap_or_default().into()),
        };
        // The app has refused an unknown prompt. A plain resource has nothing to complete.
        let Some(&tag) = cx.state.catalog.entries.get(&entry) else {
            return reply.send(Ok(Vec::new()));
        };
        let earlier = cx.params().and_then(|params| params.get("context")?.get("arguments"));
        let earlier = earlier.filter(|it| it.as_str().starts_with('{')).unwrap_or(Json::empty());
        hold(cx, tag, earlier, AnyReply::Completion(reply, Box::new(completion)));
    })
}

impl Server {
    fn add(
        &mut self,
        list: u32,
        name: String,
        description: &str,
        members: Members,
        tag: u64,
    ) -> Result {
        self.state.catalog.check_offered(list)?;
        definition::check(list, &name, &members)?;
        match list {
            MCPLOOP_LIST_TOOLS => self.add_tool(&name, description, members, tag),
            MCPLOOP_LIST_PROMPTS => self.add_prompt(&name, description, members, tag),
            _ => self.add_resource(list, &name, description, members, tag),
        }?;
        self.state.catalog.entries.insert((list, name), tag);
        Ok(())
    }

    fn add_tool(&mut self, name: &str, description: &str, members: Members, tag: u64) -> Result {
        let has_output_schema = members.contains_key("outputSchema");
        let tool = Tool::with_schema(name, description, serde_json::json!({ "type": "object" }));
        let tool = members.into_iter().fold(tool, |tool, (key, value)| tool.member(&key, value));
        let handler = Handler::deferred(move |cx, arguments, reply| {
            hold(cx, tag, arguments, AnyReply::Tool { reply, has_output_schema });
        });
        self.scope().add_tool(tool, handler).map_err(invalid)
    }

    fn add_resource(
        &mut self,
        list: u32,
        uri: &str,
        description: &str,
        members: Members,
        tag: u64,
    ) -> Result {
        let mut resource = match list {
            MCPLOOP_LIST_TEMPLATES => Resource::template(uri, uri),
            _ => Resource::new(uri, uri),
        };
        if !description.is_empty() {
            resource = resource.description(description);
        }
        for (key, value) in members {
            resource = match key.as_str() {
                "mimeType" => resource.mime_type(&value.decode::<String>().map_err(invalid)?),
                _ => resource.member(&key, value),
            };
        }
        let handler = Handler::deferred(move |cx, variables, reply| {
            hold(cx, tag, variables, AnyReply::Resource(reply));
        });
        self.scope().add_resource(resource, handler).map_err(invalid)
    }

    fn add_prompt(&mut self, name: &str, description: &str, members: Members, tag: u64) -> Result {
        let mut prompt = Prompt::named(name, description);
        // This has the app enforce them. They are then listed as the host wrote them.
        let required = definition::required_arguments(&members)?;
        for name in &required {
            prompt = prompt.argument(name, "", true);
        }
        let prompt =
            members.into_iter().fold(prompt, |prompt, (key, value)| prompt.member(&key, value));
        let handler = Handler::deferred(move |cx, arguments: Json, reply| {
            let reply = AnyReply::Prompt(reply);
            let is_string =
                |name| arguments.get(name).is_some_and(|it| it.decode::<String>().is_ok());
            match required.iter().find(|name| !is_string(name)) {
                Some(name) => {
                    let why = format!("The argument `{name}` must be a string");
                    reply.fail(RpcError::invalid_params(&why).into());
                }
                None => hold(cx, tag, arguments, reply),
            }
        });
        self.scope().add_prompt(prompt, handler);
        Ok(())
    }
}

/// Adds to a `MCPLOOP_LIST_*`, or replaces the entry of that name. Clients that are connected are
/// told. `tag` comes back with each call of it. Any list but the tools needs the setting `offer`.
///
/// `members` is empty, or a JSON object with the rest of the entry as the protocol lists it: those
/// of its list, `title`, `icons` and `_meta`. Schemas are for the client: the host checks the
/// arguments that it reads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_add(
    server: Option<&mut Server>,
    list: u32,
    name: Text,
    description: Text,
    members: Text,
    tag: u64,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointers are valid for their lengths.
        let (name, description, members) = unsafe {
            (name.read("the name")?, description.read("the description")?, members.read("members")?)
        };
        let members = parse_optional_object(&members, "members")?.unwrap_or(Json::empty());
        server.add(list, name, &description, members.decode().map_err(invalid)?, tag)
    })
}

/// Withdraws an entry of a list. Its running calls go on. `MCPLOOP_NONE` if there is no such entry.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_remove(
    server: Option<&mut Server>,
    list: u32,
    name: Text,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let name = unsafe { name.read("the name") }?;
        server.state.catalog.check_offered(list)?;
        server.state.catalog.entries.remove(&(list, name.clone())).ok_or(NONE)?;
        match list {
            MCPLOOP_LIST_TOOLS => server.scope().remove_tool(&name),
            MCPLOOP_LIST_PROMPTS => server.scope().remove_prompt(&name),
            _ => server.scope().remove_resource(&name),
        };
        Ok(())
    })
}

/// `mcploop_add` for a tool that has only an `inputSchema`. That must describe an object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_add_tool(
    server: Option<&mut Server>,
    name: Text,
    description: Text,
    schema: Text,
    tag: u64,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointers are valid for their lengths.
        let (name, description, schema) = unsafe {
            (
                name.read("the name")?,
                description.read("the description")?,
                schema.read("the schema")?,
            )
        };
        let members = [("inputSchema".into(), parse_object(&schema, "the schema")?)];
        server.add(MCPLOOP_LIST_TOOLS, name, &description, members.into(), tag)
    })
}

/// `mcploop_remove` for a tool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_remove_tool(server: Option<&mut Server>, name: Text) -> Status {
    // SAFETY: the host's pointer is valid for its length.
    unsafe { mcploop_remove(server, MCPLOOP_LIST_TOOLS, name) }
}

/// Tells the clients that have subscribed to `uri` that the resource has changed. The library keeps
/// the subscriptions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_resource_changed(
    server: Option<&mut Server>,
    uri: Text,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let uri = unsafe { uri.read("the URI") }?;
        server.state.catalog.check_offered(MCPLOOP_LIST_RESOURCES)?;
        if server.state.catalog.entries.contains_key(&(MCPLOOP_LIST_TEMPLATES, uri.clone())) {
            return Err(invalid("clients subscribe to a URI, and not to its template"));
        }
        server.scope().publish(&Topic::Resource(uri));
        Ok(())
    })
}

/// Takes the requests of a JSON-RPC method. They arrive as calls with this `tag`, and their
/// `params` as the arguments. A method that the library answers itself is refused. Notifications
/// never arrive, whatever their method.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_add_method(
    server: Option<&mut Server>,
    method: Text,
    tag: u64,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let method = unsafe { method.read("the method") }?;
        server.state.catalog.check_reachable(&method)?;
        server.state.catalog.methods.insert(method, tag);
        Ok(())
    })
}
