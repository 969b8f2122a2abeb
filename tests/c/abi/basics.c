// Settings, connections, clocks, and the life of a call.

#include <math.h>

#include "support.h"

#if MCPLOOP_VERSION < 1000
#error "the version must be fit for #if"
#endif

static void the_protocol_is_answered_for_the_host(void) {
    start_lines();
    send(REQUEST("server/discover", STATELESS));
    EXPECT(wrote("\"instructions\":\"Be kind\""));
    send(REQUEST("tools/list", STATELESS));
    EXPECT(wrote("\"description\":\"A \\\"tool\\\"\""));
    send(REQUEST("other/method", STATELESS));
    EXPECT(wrote("-32601"));
    send(REQUEST("subscriptions/listen",
                 "\"notifications\":{\"toolsListChanged\":true}," STATELESS));
    EXPECT(wrote("notifications/subscriptions/acknowledged"));
    OK(mcploop_remove_tool(server, T("tool")));
    EXPECT(wrote("notifications/tools/list_changed"));
    EXPECT(mcploop_remove_tool(server, T("tool")) == MCPLOOP_NONE);
}

static void a_call_is_read_without_parsing(void) {
    start_lines();
    send(CALL("{\"s\":\"a\\n\\u0000\\u00e9\",\"min\":-9223372036854775808,\"two\":2.0,\"half\":0.5,"
              "\"huge\":9223372036854775808,\"yes\":true,\"nil\":null}"));
    mcploop_event event = next();
    uint64_t call = event.id, session;
    mcploop_text string, other;
    int64_t integer;
    double number;
    bool boolean;
    EXPECT(event.kind == MCPLOOP_CALL && event.tag == TOOL_TAG);
    EXPECT(field_is(call, MCPLOOP_FIELD_METHOD, "tools/call"));
    EXPECT(field_is(call, MCPLOOP_FIELD_TOOL, "tool"));
    EXPECT(field_is(call, MCPLOOP_FIELD_REVISION, "2026-07-28"));
    EXPECT(mcploop_call_field(server, call, MCPLOOP_FIELD_PRINCIPAL, &other) == MCPLOOP_NONE);
    EXPECT(mcploop_call_session(server, call, &session) == MCPLOOP_NONE);

    OK(mcploop_argument_string(server, call, T("s"), &string));
    OK(mcploop_argument_string(server, call, T("s"), &other));
    OK(mcploop_argument_integer(server, call, T("min"), &integer));
    EXPECT(integer == INT64_MIN);
    OK(mcploop_argument_integer(server, call, T("two"), &integer));
    EXPECT(integer == 2);
    OK(mcploop_argument_number(server, call, T("half"), &number));
    OK(mcploop_argument_boolean(server, call, T("yes"), &boolean));
    EXPECT(number == 0.5 && boolean);
    EXPECT(mcploop_argument_integer(server, call, T("half"), &integer) == MCPLOOP_WRONG_TYPE);
    EXPECT(mcploop_argument_integer(server, call, T("huge"), &integer) == MCPLOOP_WRONG_TYPE);
    EXPECT(mcploop_argument_string(server, call, T("two"), &other) == MCPLOOP_WRONG_TYPE);
    EXPECT(equals(mcploop_last_error(), T("`two` must be a string")));
    EXPECT(mcploop_argument_integer(server, call, T("nil"), &integer) == MCPLOOP_NONE);
    EXPECT(mcploop_argument_integer(server, call, T("absent"), &integer) == MCPLOOP_NONE);
    EXPECT(integer == 2);

    // What a call lent outlives other calls, and may be its own answer.
    for (int other_calls = 0; other_calls < 20; other_calls++) call_of(CALL("{}"));
    EXPECT(equals(string, T("a\n\0\xc3\xa9")));
    OK(mcploop_respond_text(server, call, string));
    EXPECT(wrote("\"text\":\"a\\n\\u0000\xc3\xa9\""));
    EXPECT(mcploop_respond_text(server, call, T("again")) == MCPLOOP_GONE);
}

static void any_json_is_read_by_a_pointer(void) {
    start_lines();
    uint64_t call =
        call_of(CALL("{\"a/b\":[{\"s\":\"\\u00e9\",\"n\":2,\"x\":0.5,\"yes\":true},1e999]}"));
    mcploop_text json, value;
    int64_t integer;
    double number;
    bool boolean;
    OK(mcploop_call_field(server, call, MCPLOOP_FIELD_ARGUMENTS, &json));
    OK(mcploop_json_value(server, call, json, T("/a~1b/1"), &value));
    EXPECT(equals(value, T("1e999")));
    OK(mcploop_json_value(server, call, json, T("/a~1b/0"), &json));
    OK(mcploop_json_string(server, call, json, T("/s"), &value));
    OK(mcploop_json_integer(server, call, json, T("/n"), &integer));
    OK(mcploop_json_number(server, call, json, T("/x"), &number));
    OK(mcploop_json_boolean(server, call, json, T("/yes"), &boolean));
    EXPECT(equals(value, T("\xc3\xa9")) && integer == 2 && number == 0.5 && boolean);
    EXPECT(mcploop_json_value(server, call, json, T("/n/0"), &value) == MCPLOOP_NONE);
    EXPECT(mcploop_json_value(server, call, T("[1]"), T("/1"), &value) == MCPLOOP_NONE);
    EXPECT(mcploop_json_string(server, call, json, T("/n"), &value) == MCPLOOP_WRONG_TYPE);
    REFUSED(mcploop_json_value(server, call, json, T("n"), &value), "start with /");
    REFUSED(mcploop_json_value(server, call, T("{"), T(""), &value), "not JSON");

    EXPECT(field_is(call, MCPLOOP_FIELD_CAPABILITIES, "{}"));
    OK(mcploop_call_field(server, call, MCPLOOP_FIELD_PARAMS, &json));
    EXPECT(contains(json, "{\"name\":\"t\\u006fol\",\"arguments\":"));
    OK(mcploop_call_field(server, call, MCPLOOP_FIELD_META, &json));
    EXPECT(contains(json, "\"progressToken\":\"p\""));
    EXPECT(mcploop_call_header(server, call, T("Host"), &value) == MCPLOOP_NONE);
    REFUSED(mcploop_call_field(server, call, MCPLOOP_FIELD_TOKEN, &value), "no field 15");
    send(INITIALIZE);
    EXPECT(field_is(call_of(SESSION_CALL), MCPLOOP_FIELD_CLIENT,
                    "{\"name\":\"test\",\"version\":\"1\"}"));
}

static void an_array_or_an_object_is_taken_apart_once(void) {
    start_lines();
    uint64_t call = call_of(CALL("{\"z\":[ 7, {\"s\":\"x\"}, null, 7 ],\"\\u0061\":[]}"));
    mcploop_text json, value;
    mcploop_items object, array, other;
    int64_t integer;
    OK(mcploop_call_field(server, call, MCPLOOP_FIELD_ARGUMENTS, &json));
    OK(mcploop_json_items(server, call, json, T(""), &object));
    OK(mcploop_json_items(server, call, json, T("/z"), &array));
    OK(mcploop_json_items(server, call, object.values[0], T(""), &other));
    EXPECT(other.count == 0 && !other.keys);
    EXPECT(object.count == 2 && equals(object.keys[0], T("a")) && equals(object.keys[1], T("z")));
    EXPECT(array.count == 4 && !array.keys && equals(array.values[2], T("null")));
    OK(mcploop_json_integer(server, call, array.values[3], T(""), &integer));
    OK(mcploop_json_string(server, call, array.values[1], T("/s"), &value));
    EXPECT(integer == 7 && equals(value, T("x")));
    // Asking again takes no more memory.
    OK(mcploop_json_items(server, call, object.values[1], T(""), &other));
    EXPECT(other.values == array.values);
    EXPECT(mcploop_json_items(server, call, json, T("/z/0"), &other) == MCPLOOP_WRONG_TYPE);
    EXPECT(mcploop_json_items(server, call, json, T("/y"), &other) == MCPLOOP_NONE);
}

static void a_call_is_answered_in_each_way(void) {
    start_lines();
    uint64_t call = call_of(CALL("{ \"a\" : 1e999 }"));
    EXPECT(field_is(call, MCPLOOP_FIELD_ARGUMENTS, "{ \"a\" : 1e999 }"));
    OK(mcploop_progress(server, call, 1, 2, T("half")));
    EXPECT(wrote("\"progress\":1,\"total\":2,\"message\":\"half\""));
    REFUSED(mcploop_progress(server, call, NAN, 0, T("")), "finite");
    REFUSED(mcploop_respond_json(server, call, T("{")), "not JSON");
    REFUSED(mcploop_respond_json(server, call, T("[]")), "not a JSON object");
    REFUSED(mcploop_respond_text(server, call, T("\xff")), "not UTF-8");
    OK(mcploop_respond_json(server, call,
                            T(" {\"content\":\r\n[],\"n\":12345678901234567890123}")));
    EXPECT(next().kind == 0 && strchr(output, '\n') == output + strlen(output) - 1);
    EXPECT(wrote("\"n\":12345678901234567890123"));

    OK(mcploop_respond_error(server, call_of(CALL("{}")), T("no")));
    EXPECT(wrote("\"isError\":true"));

    send(REQUEST("own/method", "\"n\":3," STATELESS));
    mcploop_event event = next();
    int64_t n;
    EXPECT(event.tag == METHOD_TAG && field_is(event.id, MCPLOOP_FIELD_METHOD, "own/method"));
    EXPECT(mcploop_argument_integer(server, event.id, T("n"), &n) == MCPLOOP_OK && n == 3);
    REFUSED(mcploop_respond_text(server, event.id, T("text")), "mcploop_respond_json");
    OK(mcploop_respond_error(server, event.id, T("no")));
    EXPECT(wrote("-32603"));
}

static void progress_meets_backpressure(void) {
    START(MCPLOOP_WIRE_LINES, "limits", "small");
    uint64_t call = call_of(CALL("{}"));
    int sent = 0;
    while (sent < 1000 && mcploop_progress(server, call, sent, 0, T("")) == MCPLOOP_OK) sent++;
    EXPECT(sent > 0 && mcploop_progress(server, call, sent, 0, T("")) == MCPLOOP_FULL);
    EXPECT(wrote("\"progress\":0}"));
    OK(mcploop_progress(server, call, sent, 0, T("")));
}

static void cancellation_and_close_are_told_once(void) {
    const char *cancel = "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/cancelled\","
                         "\"params\":{\"requestId\":7}}\n";
    start_lines();
    send(INITIALIZE);
    EXPECT(wrote("\"serverInfo\":{\"name\":\"abi\""));
    uint64_t call = call_of(SESSION_CALL), session;
    OK(mcploop_call_session(server, call, &session));
    send(cancel);
    mcploop_event event = next();
    EXPECT(event.kind == MCPLOOP_CANCELLED && event.id == call && event.tag == TOOL_TAG);
    EXPECT(mcploop_respond_text(server, call, T("late")) == MCPLOOP_GONE);

    // The host that answers first is not told of a call that it has forgotten.
    call = call_of(SESSION_CALL);
    send(cancel);
    OK(mcploop_respond_text(server, call, T("crossed")));
    EXPECT(next().kind == 0 && !output[0]);

    call = call_of(SESSION_CALL);
    OK(mcploop_respond_text(server, call_of(SESSION_CALL), T("goodbye")));
    OK(mcploop_close_session(server, session));
    event = next();
    EXPECT(event.kind == MCPLOOP_CANCELLED && event.id == call);
    event = next();
    EXPECT(event.kind == MCPLOOP_SESSION_CLOSED && event.id == session);
    while ((event = next()).kind) EXPECT(event.kind != MCPLOOP_SESSION_CLOSED);
    EXPECT(strstr(output, "goodbye"));
    EXPECT(mcploop_close_session(server, session) == MCPLOOP_GONE);
}

static void a_token_names_its_principal(void) {
    START(MCPLOOP_WIRE_HTTP, "token", "operator:s3cret:s3cret");
    post("Bearer s3cret:s3cret");
    uint64_t call = next().id;
    EXPECT(field_is(call, MCPLOOP_FIELD_PRINCIPAL, "operator"));
    OK(mcploop_respond_text(server, call, T("")));
    EXPECT(wrote("HTTP/1.1 200"));
    post("Bearer wrong");
    while (next().kind) {}
    EXPECT(wrote("HTTP/1.1 401"));
}

static void reading_pauses_behind_a_call_and_a_refusal_lingers(void) {
    START(MCPLOOP_WIRE_HTTP, "head_bytes", "512");
    post("None");
    uint64_t call = next().id;
    for (int piece = 0; piece < 100; piece++) send("no HTTP ");
    mcploop_event event = next();
    EXPECT(event.kind == MCPLOOP_PAUSE_READ && event.tag == CONNECTION_TAG);
    OK(mcploop_respond_text(server, call, T("first")));
    EXPECT(next().kind == MCPLOOP_RESUME_READ);
    EXPECT(next().kind == MCPLOOP_SHUTDOWN_WRITE && strstr(output, "first"));
    OK(mcploop_receive_eof(server, connection));
    EXPECT(next().kind == MCPLOOP_CLOSE && strstr(output, "HTTP/1.1 4"));
}

static void timers_follow_the_hosts_clock(void) {
    START(MCPLOOP_WIRE_HTTP, "drain_timeout_ms", "1500");
    post("None");
    uint64_t call = next().id, deadline;
    mcploop_event event;
    OK(mcploop_shut_down(server));
    EXPECT(mcploop_poll(server, &event) == MCPLOOP_NONE);
    EXPECT(mcploop_deadline(server, &deadline) == MCPLOOP_OK && deadline == 1500000);
    OK(mcploop_advance(server, deadline));
    event = next();
    EXPECT(event.kind == MCPLOOP_CANCELLED && event.id == call);
    event = next();
    EXPECT(event.kind == MCPLOOP_CLOSE && event.tag == CONNECTION_TAG);
    EXPECT(strstr(output, "HTTP/1.1 200 ") && strstr(output, "cut this call short"));
    EXPECT(mcploop_receive_eof(server, connection) == MCPLOOP_GONE);
    EXPECT(mcploop_poll(server, &event) == MCPLOOP_FINISHED);
    EXPECT(mcploop_deadline(server, &deadline) == MCPLOOP_NONE);
}

static void the_wall_clock_steps_and_input_comes_before_timers(void) {
    const uint64_t hour = 3600000000, midnight = 1785196800000000;
    const char *request = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n";
    START(MCPLOOP_WIRE_HTTP, "head_timeout_ms", "1000");
    OK(mcploop_set_clocks(server, 5000000, midnight + 9 * hour));
    send(request);
    OK(mcploop_advance(server, 5000000));
    EXPECT(next().kind == 0 && strstr(output, "HTTP/1.1 200 "));
    EXPECT(wrote("Tue, 28 Jul 2026 09:00:00 GMT"));
    OK(mcploop_set_clocks(server, 6000000, midnight + hour));
    send(request);
    EXPECT(wrote("Tue, 28 Jul 2026 01:00:00 GMT"));
}

static void a_number_of_another_kind_is_gone(void) {
    start_lines();
    send(INITIALIZE);
    EXPECT(wrote("serverInfo"));
    uint64_t call = call_of(SESSION_CALL), session;
    OK(mcploop_call_session(server, call, &session));
    uint64_t numbers[] = {connection, call, session};
    for (size_t kind = 0; kind < 3; kind++) {
        EXPECT(kind == 0 || mcploop_close(server, numbers[kind]) == MCPLOOP_GONE);
        EXPECT(kind == 1 || mcploop_respond_text(server, numbers[kind], T("")) == MCPLOOP_GONE);
        EXPECT(kind == 2 || mcploop_close_session(server, numbers[kind]) == MCPLOOP_GONE);
    }
    OK(mcploop_respond_text(server, call, T("unharmed")));
    EXPECT(wrote("unharmed"));
}

static void misuse_is_refused_with_its_cause(void) {
    start_lines();
    mcploop_server *before = server;
    REFUSED(MAKE("body_byte", "1"), "no setting \"body_byte\"");
    REFUSED(MAKE("body_bytes", "-1"), "body_bytes must be a whole number");
    REFUSED(MAKE("token", "secret"), "PRINCIPAL:SECRET");
    REFUSED(mcploop_new(NULL, 0, seed, sizeof seed, 0, &server), "name and version");
    REFUSED(mcploop_new(NULL, 0, seed, 16, 0, &server), "32 bytes");
    EXPECT(server == before);

    uint64_t other;
    REFUSED(mcploop_advance(NULL, 0), "the server is null");
    REFUSED(mcploop_open(server, 99, 0, &other), "no wire 99");
    REFUSED(mcploop_receive(server, connection, NULL, 1), "null");
    REFUSED(mcploop_receive(server, connection, seed, (size_t)-1), "negative");
    REFUSED(mcploop_written(server, connection, 1), "more was written");
    REFUSED(mcploop_add_tool(server, T("t"), T(""), T("{}"), 0), "inputSchema");
    OK(mcploop_receive(server, connection, NULL, 0));
    send(CALL("{}"));
    REFUSED(mcploop_poll(server, NULL), "null");
    EXPECT(next().kind == MCPLOOP_CALL);

    OK(mcploop_close(server, connection));
    EXPECT(next().kind == MCPLOOP_CANCELLED);
    OK(mcploop_open(server, MCPLOOP_WIRE_HTTP, 0, &other));
    uint64_t stale[] = {0, 1, connection, UINT64_MAX};
    for (size_t i = 0; i < sizeof stale / sizeof *stale; i++) {
        EXPECT(mcploop_close(server, stale[i]) == MCPLOOP_GONE);
        EXPECT(mcploop_respond_error(server, stale[i], T("")) == MCPLOOP_GONE);
    }
}

static void a_setting_that_could_have_no_effect_is_refused(void) {
    REFUSED(MAKE("allowed_host", "https://a.example"), "such as mcp.example");
    REFUSED(MAKE("allowed_origin", "https://a.example\n"), "such as https://app.example");
    REFUSED(MAKE("token", "ann:secret", "authentication", "host"), "token has no effect");
    REFUSED(MAKE("write_timeout_ms", "1", "layer", "requests"), "write_timeout_ms has no effect");
    REFUSED(MAKE("oauth_scope", "read"), "oauth_resource and oauth_issuer");
    REFUSED(MAKE("oauth_resource", "https://a.example", "oauth_issuer", "https://b.example"),
            "check no token");
    REFUSED(MAKE("state_key", "short"), "32 or more");
    REFUSED(MAKE("offer", "roots"), "resources, prompts, completions or tasks");
    REFUSED(MAKE("offer", "completions"), "nothing to complete");
    REFUSED(MAKE("sessions_for", "all", "state_key", "0123456789abcdef0123456789abcdef"),
            "state_key has no effect");
    REFUSED(MAKE("task_ttl_ms", "1"), "unless offer is tasks");
    REFUSED(MAKE("operator_log", "loud"), "a level");
    START(0, "keep_alive_ms", "1", "limits", "small", "allowed_host", "[::2]:80", "allowed_origin",
          "https://a.example/");
}

static void settings_apply_in_order_and_an_odd_one_is_accepted(void) {
    START(MCPLOOP_WIRE_LINES, "calls", "1", "limits", "small");
    EXPECT(call_of(CALL("{}")) && call_of(CALL("{}")));
    START(0, "allowed_origin", "file://", "allowed_origin", "a.example", "allowed_host", "*.a");
    // No client can show this token, but it still keeps every client out.
    START(MCPLOOP_WIRE_HTTP, "token", "ann:secret\n");
    post("Bearer other");
    while (next().kind) {}
    EXPECT(strstr(output, "HTTP/1.1 401"));
}

void test_basics(void) {
    EXPECT(mcploop_version() == MCPLOOP_VERSION);
    the_protocol_is_answered_for_the_host();
    a_call_is_read_without_parsing();
    any_json_is_read_by_a_pointer();
    an_array_or_an_object_is_taken_apart_once();
    a_call_is_answered_in_each_way();
    progress_meets_backpressure();
    cancellation_and_close_are_told_once();
    a_token_names_its_principal();
    reading_pauses_behind_a_call_and_a_refusal_lingers();
    timers_follow_the_hosts_clock();
    the_wall_clock_steps_and_input_comes_before_timers();
    a_number_of_another_kind_is_gone();
    misuse_is_refused_with_its_cause();
    a_setting_that_could_have_no_effect_is_refused();
    settings_apply_in_order_and_an_odd_one_is_accepted();
}
