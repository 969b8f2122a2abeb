//! The tools, resources and prompts on offer, in the order of their names.

use alloc::rc::Rc;
use core::cell::OnceCell;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;

use super::rights::{Item, Rights};
use super::route::Router;
use super::template::Template;
use super::tool::Tasks;
use super::uri::plain;
use super::{
    Completion, Erased, Handler, InvalidDefinition, Prompt, PromptResult, Resource, ResourceResult,
    TaskMode, Tool, ToolOutput,
};
use crate::endpoint::Call;
use crate::mcp::Topic;
use crate::mcp::downgrade::tool::{
    describes_object, without_boolean_properties, without_unfit_output,
};
use crate::mcp::mirror::Mirror;
use crate::util::{Map, prelude::*};
use crate::wire::{Json, Object, RpcError, RpcResult, excerpt, json};

/// Checks a tool's arguments against its schema.
pub(super) type Check = Box<dyn Fn(&Json) -> Result<(), String>>;

pub(super) struct Entry<S, D> {
    listing: Json,
    pub(super) handler: Erased<S>,
    pub(super) details: D,
}

pub(super) struct ToolDetails {
    pub(super) schema: Json,
    pub(super) mirrors: Vec<Mirror>,
    pub(super) task: Option<TaskMode>,
    /// Compiled at the first call, since the validator may be set after the tool.
    pub(super) check: OnceCell<Result<Check, String>>,
}

/// Entries are shared, so that a handler can remove its own while it runs.
pub(super) struct List<S, D> {
    topic: Topic,
    pub(super) entries: Map<String, Rc<Entry<S, D>>>,
}

pub(super) struct Catalog<S> {
    pub(super) tools: List<S, ToolDetails>,
    /// The details are the URI.
    pub(super) resources: List<S, String>,
    /// The URIs of the resources that were added with escapes, by their plain spelling.
    escaped_uris: Map<String, String>,
    pub(super) templates: List<S, Template>,
    /// The details are the names of the required arguments.
    pub(super) prompts: List<S, Vec<String>>,
    pub(super) offered: Offered<S>,
}

/// What is on offer, each with the code that serves it, which a program then links only if it
/// offers that. A capability is not taken back when its list empties.
pub(super) struct Offered<S> {
    pub(super) tools: bool,
    pub(super) prompts: Option<Router<S>>,
    pub(super) resources: Option<(Router<S>, CheckSubscription<S>)>,
    pub(super) tasks: Option<&'static Tasks>,
}

/// What a URI leads to.
struct Match<'a, S> {
    item: Item<'a>,
    handler: &'a Erased<S>,
    /// Only a template has them.
    variables: Option<Json>,
}

type CheckSubscription<S> = fn(&Catalog<S>, &str, &Rights<'_, S>) -> RpcResult;

impl<S: 'static> Catalog<S> {
    pub(super) fn new() -> Self {
        Self {
            tools: List::new(Topic::Tools),
            resources: List::new(Topic::Resources),
            escaped_uris: Map::default(),
            templates: List::new(Topic::Resources),
            prompts: List::new(Topic::Prompts),
            offered: Offered { tools: false, prompts: None, resources: None, tasks: None },
        }
    }

    pub(super) fn offers(&self, topic: &Topic) -> bool {
        match topic {
            Topic::Tools => self.offered.tools,
            Topic::Prompts => self.offered.prompts.is_some(),
            Topic::Resources | Topic::Resource(_) => self.offered.resources.is_some(),
            Topic::Task(_) => self.offered.tasks.is_some(),
        }
    }

    pub(super) fn offer(&mut self, topic: &Topic) {
        match topic {
            Topic::Tools => self.offered.tools = true,
            Topic::Prompts => self.offer_prompts(),
            Topic::Resources | Topic::Resource(_) => self.offer_resources(),
            Topic::Task(_) => self.offered.tasks = Some(Tasks::ALL),
        }
    }

    fn offer_prompts(&mut self) {
        self.offered.prompts = Some(Self::route_prompts);
    }

    fn offer_resources(&mut self) {
        self.offered.resources = Some((Self::route_resources, Self::check_subscription));
    }

    pub(super) fn add_tool<A: DeserializeOwned + 'static, R: ToolOutput + 'static>(
        &mut self,
        mut tool: Tool<A>,
        handler: Handler<S, A, R>,
    ) -> Result<(), InvalidDefinition> {
        if let Some(schema) = R::schema()
            && tool.listing.get("outputSchema").is_none()
        {
            tool = tool.output_schema(schema);
        }
        let handler = handler
            .erase(|output, call| Ok(output.into_result()?.into_body(call.peer().version())));
        self.insert_tool(tool.name, tool.listing, tool.task, handler)
    }

    pub(super) fn add_resource<A: DeserializeOwned + 'static, R: Into<ResourceResult> + 'static>(
        &mut self,
        resource: Resource,
        handler: Handler<S, A, R>,
    ) -> Result<(), InvalidDefinition> {
        let (uri, listing) = (resource.uri.clone(), resource.listing.clone());
        let template = (resource.is_template.then(|| Template::parse(&uri)).transpose())
            .map_err(|why| InvalidDefinition(format!("resource template '{uri}': {why}")))?;
        let handler =
            handler.erase(move |output, call| Ok(resource.read_result(call, output.into())));
        match template {
            Some(template) => self.templates.insert(uri, listing, handler, template),
            None => {
                if plain(&uri) != uri {
                    self.escaped_uris.insert(plain(&uri).into(), uri.clone());
                }
                self.resources.insert(uri.clone(), listing, handler, uri);
            }
        }
        self.offer_resources();
        Ok(())
    }

    /// False if there is no such resource or template.
    pub(super) fn remove_resource(&mut self, uri: &str) -> bool {
        let plain = plain(uri);
        if self.escaped_uris.get(&*plain).is_some_and(|escaped| escaped == uri) {
            self.escaped_uris.remove(&*plain);
        }
        self.resources.entries.remove(uri).is_some() || self.templates.entries.remove(uri).is_some()
    }

    pub(super) fn add_prompt<A: DeserializeOwned + 'static, R: Into<PromptResult> + 'static>(
        &mut self,
        prompt: Prompt<A>,
        handler: Handler<S, A, R>,
    ) {
        let handler =
            handler.erase(|output, call| Ok(output.into().into_body(call.peer().version())));
        self.prompts.insert(prompt.name, prompt.listing, handler, prompt.required);
        self.offer_prompts();
    }

    /// The handler for a URI, and the variables to give it. If the best match is hidden from the
    /// caller, no lesser one stands in for it, since that might serve the same thing.
    pub(super) fn find_resource(
        &self,
        uri: &str,
        rights: &Rights<'_, S>,
    ) -> RpcResult<(Erased<S>, Json)> {
        let is_permitted = |found: &Match<'_, S>| {
            let variables = found.variables.as_ref();
            rights.cover(&Item { variables, list: Topic::Resources, ..found.item })
        };
        // A template decodes its variables, so `a%2Fb` may lead to what is hidden as `a/b`.
        let is_hidden_when_decoded = || {
            let decoded = percent_decode_str(uri).decode_utf8_lossy();
            decoded != uri && self.best_match(&decoded).is_some_and(|other| !is_permitted(&other))
        };
        let found = self.best_match(uri).filter(|found| {
            rights.are_unlimited()
                || (is_permitted(found) && (found.variables.is_none() || !is_hidden_when_decoded()))
        });
        let found = found.ok_or_else(|| RpcError::resource_not_found(uri))?;
        Ok((found.handler.clone(), found.variables.unwrap_or(Json::empty())))
    }

    /// Anyone can subscribe to a URI that is yet to come, unless there are rights to check.
    pub(super) fn check_subscription(&self, uri: &str, rights: &Rights<'_, S>) -> RpcResult {
        if !rights.are_unlimited() {
            self.find_resource(uri, rights)?;
        }
        Ok(())
    }

    /// Parameters that cannot be read are for the handler to refuse.
    pub(super) fn check_completion(&self, params: &Json, rights: &Rights<'_, S>) -> RpcResult {
        let Ok(typed) = params.decode::<Completion>() else { return Ok(()) };
        if let Some(prompt) = typed.prompt() {
            self.prompts.find("prompt", prompt, rights)?;
        } else if !rights.are_unlimited() {
            let uri = typed.template().unwrap_or_default();
            // The variables that are filled in already say whose values the handler will suggest.
            let variables = typed.earlier_arguments();
            let is_permitted = self.templates.entries.get(uri).is_some_and(|entry| {
                rights.cover(&Item { variables, ..self.templates.item(uri, entry) })
            });
            if !is_permitted {
                self.resources.find("resource template", uri, rights)?;
            }
        }
        Ok(())
    }

    fn best_match(&self, uri: &str) -> Option<Match<'_, S>> {
        let plain = plain(uri);
        let as_added = self.escaped_uris.get(&*plain).map_or(&*plain, String::as_str);
        for spelling in [uri, as_added] {
            if let Some(entry) = self.resources.entries.get(spelling) {
                let item = self.resources.item(&entry.details, entry);
                return Some(Match { item, handler: &entry.handler, variables: None });
            }
        }
        // As it was sent comes first: a client may escape a `-` or `.` so that it divides nothing.
        let matches = self.templates.entries.iter().filter_map(|(name, entry)| {
            let variables = entry.details.matches(uri).or_else(|| entry.details.matches(&plain))?;
            Some((name, entry, variables))
        });
        let (name, entry, variables) =
            matches.max_by_key(|(_, entry, _)| entry.details.specificity())?;
        let item = self.templates.item(name, entry);
        Some(Match { item, handler: &entry.handler, variables: Some(variables) })
    }

    fn insert_tool(
        &mut self,
        name: String,
        listing: Json,
        task: Option<(TaskMode, &'static Tasks)>,
        handler: Erased<S>,
    ) -> Result<(), InvalidDefinition> {
        let listing = without_boolean_properties(&listing).unwrap_or(listing);
        let invalid = |why: &str| InvalidDefinition(format!("tool '{name}': {why}"));
        let schema = (listing.get("inputSchema").filter(describes_object)).ok_or_else(|| {
            invalid("inputSchema must have \"type\": \"object\", so take a struct as the arguments")
        })?;
        let mirrors = Mirror::find_all(&schema).map_err(|why| invalid(&why))?;
        let (task, tasks) = task.unzip();
        let details = ToolDetails { schema, mirrors, task, check: OnceCell::new() };
        self.tools.insert(name, listing, handler, details);
        self.offered.tools = true;
        self.offered.tasks = self.offered.tasks.or(tasks);
        Ok(())
    }
}

impl<S, D> List<S, D> {
    fn new(topic: Topic) -> Self {
        Self { topic, entries: Map::default() }
    }

    fn insert(&mut self, name: String, listing: Json, handler: Erased<S>, details: D) {
        self.entries.insert(name, Rc::new(Entry { listing, handler, details }));
    }

    fn item<'a>(&self, name: &'a str, entry: &'a Entry<S, D>) -> Item<'a> {
        Item { list: self.topic.clone(), name, listing: &entry.listing, variables: None }
    }

    /// The entry that a client named, if it exists for that client. `what` is its kind, for the error.
    pub(super) fn find(
        &self,
        what: &str,
        name: &str,
        rights: &Rights<'_, S>,
    ) -> RpcResult<&Rc<Entry<S, D>>> {
        let unknown = || RpcError::invalid_params(&format!("Unknown {what}: {}", excerpt(name)));
        let entry = self.entries.get(name);
        entry.filter(|entry| rights.cover(&self.item(name, entry))).ok_or_else(unknown)
    }

    /// One page of the caller's list, under `key`.
    pub(super) fn page(&self, rights: &Rights<'_, S>, key: &str, size: usize) -> RpcResult<Object> {
        let start = read_cursor(rights.call, key)?;
        let mut entries = (self.entries.iter_from(&start))
            .filter(|(name, entry)| rights.cover(&self.item(name, entry)))
            .map(|(name, entry)| (name, &entry.listing));
        Ok(write_page(rights.call, key, size, &mut entries))
    }
}

/// A cursor names the first entry of its page, so a list that changes skips and repeats nothing.
fn read_cursor(call: &Call, key: &str) -> RpcResult<String> {
    let cursor = call.params().and_then(|params| params.get("cursor"));
    let Some(cursor) = cursor.filter(|cursor| cursor.as_str() != "null") else {
        return Ok(String::new());
    };
    let text = json::string(cursor.as_str())
        .and_then(|text| String::from_utf8(URL_SAFE_NO_PAD.decode(&*text).ok()?).ok());
    let name = text.and_then(|text| Some(text.strip_prefix(key)?.strip_prefix(':')?.into()));
    name.ok_or_else(|| RpcError::invalid_params("params.cursor is not a cursor of this list"))
}

fn write_page(
    call: &Call,
    key: &str,
    size: usize,
    entries: &mut dyn Iterator<Item = (&String, &Json)>,
) -> Object {
    let for_era = |(_, listing): (_, &Json)| {
        let is_old_tool_list = !call.is_stateless() && key == "tools";
        let fitted = if is_old_tool_list { without_unfit_output(listing) } else { None };
        fitted.unwrap_or_else(|| listing.clone())
    };
    let mut page = Object::new();
    page.raw(key, &json::array(entries.take(size).map(for_era)));
    if let Some((name, _)) = entries.next() {
        page.text("nextCursor", &URL_SAFE_NO_PAD.encode([key, ":", name].concat()));
    }
    page
}
