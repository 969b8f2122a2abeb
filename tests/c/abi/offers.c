// Tools with more than a schema, resources, prompts, completion and methods.

#include "support.h"

#define READ(uri) REQUEST("resources/read", "\"uri\":\"" uri "\"," STATELESS)
#define PROMPT(arguments)                                                                          \
    REQUEST("prompts/get", "\"name\":\"greet\",\"arguments\":" arguments "," STATELESS)
#define COMPLETE(reference)                                                                        \
    REQUEST("completion/complete",                                                                 \
            "\"ref\":" reference ",\"argument\":{\"name\":\"who\","                                \
            "\"value\":\"a\"},\"context\":{\"arguments\":{\"tone\":\"dry\"}}," STATELESS)
#define OF_PROMPT "{\"type\":\"ref/prompt\",\"name\":\"greet\"}"
#define ADD(list, name, members)                                                                   \
    mcploop_add(server, MCPLOOP_LIST_##list, T(name), T(""), members, 0)

enum { RESOURCE_TAG = 44, TEMPLATE_TAG, PROMPT_TAG };

static const uint8_t bytes[] = {0, 255, 1};

static void start_offering(void) {
    START(MCPLOOP_WIRE_LINES, "offer", "resources", "offer", "prompts", "offer", "completions",
          "offer", "tasks");
    OK(mcploop_add(server, MCPLOOP_LIST_RESOURCES, T("a:logo"), T("The logo"),
                   JSON({"name":"logo","mimeType":"image/png","size":3}), RESOURCE_TAG));
    OK(mcploop_add(server, MCPLOOP_LIST_TEMPLATES, T("a:users/{who}"), T(""), T(""), TEMPLATE_TAG));
    OK(mcploop_add(
        server, MCPLOOP_LIST_PROMPTS, T("greet"), T("Greets"),
        JSON({"arguments":[{"name":"who","title":"Who","required":true},{"name":"tone"}]}),
              PROMPT_TAG));
}

static void a_tool_has_annotations_and_a_structured_result(void) {
    start_lines();
    OK(ADD(
        TOOLS, "tool",
        JSON({"title":"T","annotations":{"readOnlyHint":true},"outputSchema":{"type":"object"}})));
    send(REQUEST("tools/list", STATELESS));
    EXPECT(next().kind == 0 && strstr(output, "\"annotations\":{\"readOnlyHint\":true}"));
    EXPECT(strstr(output, "\"inputSchema\":{\"type\":\"object\"}"));
    EXPECT(wrote("\"outputSchema\":{\"type\":\"object\"}"));

    uint64_t call = call_of(CALL("{}"));
    REFUSED(mcploop_respond_text(server, call, T("3")), "mcploop_respond_structured");
    REFUSED(mcploop_respond_json(server, call, JSON({"content":[]})), "structuredContent");
    REFUSED(mcploop_respond_structured(server, call, T("{")), "not JSON");
    OK(mcploop_respond_structured(server, call, JSON({"n":3})));
    EXPECT(wrote("\"text\":\"{\\\"n\\\":3}\"}],\"structuredContent\":{\"n\":3}"));
    OK(mcploop_respond_json(server, call_of(CALL("{}")), JSON({"content":[],"isError":true})));
    EXPECT(wrote("\"isError\":true"));

    OK(ADD(TOOLS, "tool", T("")));
    call = call_of(CALL("{}"));
    REFUSED(mcploop_respond_bytes(server, call, bytes, 3, T("text/plain")), "image or audio");
    REFUSED(mcploop_respond_values(server, call, NULL, 0), "only a completion");
    OK(mcploop_respond_bytes(server, call, bytes, 3, T("audio/wav")));
    EXPECT(wrote("{\"type\":\"audio\",\"mimeType\":\"audio/wav\",\"data\":\"AP8B\"}"));
    OK(mcploop_respond_rpc_error(server, call_of(CALL("{}")), -32602, T("bad")));
    EXPECT(wrote("\"error\":{\"code\":-32602,\"message\":\"bad\"}"));
}

static void a_resource_is_listed_and_read(void) {
    start_offering();
    send(REQUEST("resources/list", STATELESS));
    EXPECT(next().kind == 0 && strstr(output, "\"name\":\"logo\"") && strstr(output, "\"size\":3"));
    EXPECT(wrote("\"description\":\"The logo\""));
    send(REQUEST("resources/templates/list", STATELESS));
    EXPECT(wrote("[{\"uriTemplate\":\"a:users/{who}\",\"name\":\"a:users/{who}\"}]"));

    send(READ("a:logo"));
    mcploop_event event = next();
    EXPECT(event.kind == MCPLOOP_CALL && event.tag == RESOURCE_TAG);
    REFUSED(mcploop_respond_structured(server, event.id, T("{}")), "only a tool");
    OK(mcploop_respond_bytes(server, event.id, bytes, sizeof bytes, T("")));
    EXPECT(wrote("[{\"uri\":\"a:logo\",\"mimeType\":\"image/png\",\"blob\":\"AP8B\"}]"));

    send(READ("a:users/a%20b"));
    event = next();
    mcploop_text who;
    EXPECT(event.tag == TEMPLATE_TAG && field_is(event.id, MCPLOOP_FIELD_NAME, "a:users/a%20b"));
    EXPECT(mcploop_call_field(server, event.id, MCPLOOP_FIELD_TOOL, &who) == MCPLOOP_NONE);
    OK(mcploop_argument_string(server, event.id, T("who"), &who));
    OK(mcploop_respond_bytes(server, event.id, (const uint8_t *)who.data, who.len, T("x/y")));
    EXPECT(wrote("\"mimeType\":\"x/y\",\"blob\":\"YSBi\""));
    OK(mcploop_respond_text(server, call_of(READ("a:users/b")), T("Bob")));
    EXPECT(wrote("[{\"uri\":\"a:users/b\",\"text\":\"Bob\"}]"));

    uint64_t call = call_of(READ("a:users/b"));
    REFUSED(mcploop_respond_json(server, call, JSON({"content":[]})), "lacks `contents`");
    OK(mcploop_respond_json(server, call, JSON({"contents":[],"ttlMs":5})));
    EXPECT(next().kind == 0 && !strstr(output, "error") && wrote("\"contents\":[],\"ttlMs\":5"));

    OK(mcploop_respond_rpc_error(server, call_of(READ("a:users/z")), -32002, T("No such user")));
    EXPECT(next().kind == 0 && strstr(output, "-32602") &&
           wrote("\"data\":{\"uri\":\"a:users/z\"}"));
}

static void subscribers_hear_of_changes(void) {
    start_offering();
    send(REQUEST(
        "subscriptions/listen",
        "\"notifications\":{\"resourcesListChanged\":true,"
        "\"promptsListChanged\":true,\"resourceSubscriptions\":[\"a:users/b\"]}," STATELESS));
    EXPECT(wrote("acknowledged"));
    OK(mcploop_resource_changed(server, T("a:users/c")));
    EXPECT(next().kind == 0 && !output[0]);
    OK(mcploop_resource_changed(server, T("a:users/b")));
    EXPECT(wrote("notifications/resources/updated"));
    REFUSED(mcploop_resource_changed(server, T("a:users/{who}")), "not to its template");

    EXPECT(mcploop_remove(server, MCPLOOP_LIST_TEMPLATES, T("a:logo")) == MCPLOOP_NONE);
    OK(mcploop_remove(server, MCPLOOP_LIST_RESOURCES, T("a:logo")));
    EXPECT(wrote("notifications/resources/list_changed"));
    OK(mcploop_remove(server, MCPLOOP_LIST_PROMPTS, T("greet")));
    EXPECT(wrote("notifications/prompts/list_changed"));
    send(READ("a:logo"));
    EXPECT(wrote("Resource not found"));
}

static void a_prompt_is_filled_in_and_completed(void) {
    start_offering();
    send(REQUEST("prompts/list", STATELESS));
    EXPECT(wrote("[{\"name\":\"who\",\"title\":\"Who\",\"required\":true},{\"name\":\"tone\"}]"));
    send(PROMPT("{}"));
    EXPECT(wrote("missing field `who`"));
    const char *wrong[] = {PROMPT("{\"who\":5}"), PROMPT("{\"who\":null}")};
    for (size_t at = 0; at < 2; at++) {
        send(wrong[at]);
        EXPECT(wrote("-32602,\"message\":\"The argument `who` must be a string"));
    }
    uint64_t call = call_of(PROMPT("{\"who\":\"Ann\"}"));
    EXPECT(field_is(call, MCPLOOP_FIELD_NAME, "greet"));
    OK(mcploop_respond_text(server, call, T("Hi")));
    EXPECT(wrote("[{\"role\":\"user\",\"content\":{\"type\":\"text\",\"text\":\"Hi\"}}]"));
    OK(mcploop_respond_json(server, call_of(PROMPT("{\"who\":\"\"}")), JSON({"messages":[]})));
    EXPECT(wrote("\"messages\":[]"));

    send(COMPLETE(OF_PROMPT));
    mcploop_event event = next();
    mcploop_text values[2] = {T("a\"")};
    EXPECT(event.kind == MCPLOOP_COMPLETE && event.tag == PROMPT_TAG);
    EXPECT(field_is(event.id, MCPLOOP_FIELD_COMPLETING, "who"));
    EXPECT(field_is(event.id, MCPLOOP_FIELD_TYPED, "a"));
    OK(mcploop_argument_string(server, event.id, T("tone"), &values[1]));
    REFUSED(mcploop_respond_text(server, event.id, T("")), "mcploop_respond_values");
    REFUSED(mcploop_ask(server, event.id, MCPLOOP_ASK_ROOTS, T("k"), T(""), T(""), T(""), values),
            "only a tool, a resource or a prompt");
    OK(mcploop_respond_values(server, event.id, values, 2));
    EXPECT(wrote("\"values\":[\"a\\\"\",\"dry\"]"));

    send(COMPLETE("{\"type\":\"ref/resource\",\"uri\":\"a:users/{who}\"}"));
    event = next();
    EXPECT(event.tag == TEMPLATE_TAG && field_is(event.id, MCPLOOP_FIELD_NAME, "a:users/{who}"));
    send(COMPLETE("{\"type\":\"ref/resource\",\"uri\":\"a:logo\"}"));
    EXPECT(wrote("\"values\":[]"));
}

static void a_definition_that_clients_could_not_use_is_refused(void) {
    start_offering();
    REFUSED(ADD(TOOLS, "t", JSON({"readOnlyHint":true})), "`readOnlyHint` is not one of");
    REFUSED(ADD(TOOLS, "t", JSON({"annotations":{"readOnly":true}})), "in `annotations`");
    REFUSED(ADD(TOOLS, "t", JSON({"annotations":{"readOnlyHint":1}})), "true or false");
    REFUSED(ADD(TOOLS, "t", JSON({"inputSchema":{"type":"array"}})), "inputSchema");
    REFUSED(ADD(PROMPTS, "p", JSON({"arguments":[{"title":"A"}]})), "each have `name`");
    REFUSED(ADD(RESOURCES, "a:{b}", T("")), "MCPLOOP_LIST_TEMPLATES");
    REFUSED(ADD(TEMPLATES, "a:b", T("")), "MCPLOOP_LIST_RESOURCES");
    REFUSED(ADD(TEMPLATES, "a:{b}{c}", T("")), "cannot be matched");
    REFUSED(mcploop_add(server, 9, T("n"), T(""), T(""), 0), "no list 9");
    EXPECT(mcploop_remove(server, MCPLOOP_LIST_TOOLS, T("t")) == MCPLOOP_NONE);

    start_lines();
    REFUSED(ADD(RESOURCES, "a:b", T("")), "set offer to resources");
    REFUSED(ADD(PROMPTS, "p", T("")), "set offer to prompts");
    REFUSED(mcploop_resource_changed(server, T("a:b")), "set offer to resources");
}

// Each method of the protocol is either refused, or arrives in at least one era.
static void check_methods(size_t expected_refusals) {
    const char *methods[] = {
        "initialize",
        "ping",
        "server/discover",
        "subscriptions/listen",
        "logging/setLevel",
        "tools/list",
        "tools/call",
        "prompts/list",
        "prompts/get",
        "completion/complete",
        "resources/list",
        "resources/templates/list",
        "resources/read",
        "resources/subscribe",
        "resources/unsubscribe",
        "tasks/get",
        "tasks/list",
        "tasks/cancel",
        "roots/list",
        "notifications/initialized",
        "",
    };
    size_t refusals = 0;
    send(INITIALIZE);
    EXPECT(wrote("serverInfo"));
    for (size_t at = 0; at < sizeof methods / sizeof *methods; at++) {
        char request[256];
        if (mcploop_add_method(server, text(methods[at]), at) == MCPLOOP_INVALID) {
            EXPECT(contains(mcploop_last_error(), "would never arrive: "));
            refusals++;
            continue;
        }
        snprintf(request, sizeof request, REQUEST("%s", "\"uri\":\"a:b\""), methods[at]);
        send(request);
        mcploop_event event = next();
        EXPECT(event.kind == MCPLOOP_CALL && event.tag == at);
        OK(mcploop_respond_json(server, event.id, T("{}")));
        EXPECT(wrote("\"result\":{}"));
    }
    EXPECT(refusals == expected_refusals);
}

void test_offers(void) {
    a_tool_has_annotations_and_a_structured_result();
    a_resource_is_listed_and_read();
    subscribers_hear_of_changes();
    a_prompt_is_filled_in_and_completed();
    a_definition_that_clients_could_not_use_is_refused();
    start_lines();
    check_methods(7);
    start_offering();
    check_methods(17);
}
