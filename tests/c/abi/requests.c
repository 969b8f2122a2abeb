// The request layer, for a host that has HTTP of its own.

#include "support.h"

enum { REQUEST_TAG = 55 };

static uint64_t request;
static mcploop_part part;

static void begin(void) {
    mcploop_header headers[] = {
        {T("host"), T("localhost")},
        {T("Content-Type"), T("application/json")},
        {T("MCP-Protocol-Version"), T("2026-07-28")},
        {T("Mcp-Method"), T("tools/call")},
        {T("Mcp-Name"), T("tool")},
        {T("X-Latin"), T("\xe9")},
    };
    OK(mcploop_request(server, T("POST"), T("/mcp?a=b"), headers, 6, REQUEST_TAG, &request));
}

static mcploop_status give_body(const char *piece, bool is_last) {
    return mcploop_request_body(server, request, (const uint8_t *)piece, strlen(piece), is_last);
}

// The kind of the next part, or 0 if there is none yet.
static mcploop_part_kind take(void) {
    mcploop_status status = mcploop_next_part(server, request, &part);
    EXPECT(status >= 0);
    return status == MCPLOOP_OK ? part.kind : 0;
}

static bool part_has(const char *bytes) {
    return contains((mcploop_text){(const char *)part.data, part.len}, bytes);
}

static bool is_typed(const char *type) {
    return part.header_count > 0 && equals(part.headers[0].name, T("Content-Type")) &&
           equals(part.headers[0].value, text(type));
}

static bool is_ready(void) {
    mcploop_event event = next();
    return event.kind == MCPLOOP_READY && event.id == request && event.tag == REQUEST_TAG;
}

static uint64_t begin_call(void) {
    begin();
    OK(give_body(CALL("{}"), true));
    mcploop_event event = next();
    EXPECT(event.kind == MCPLOOP_CALL && take() == 0);
    return event.id;
}

static void a_body_comes_in_pieces_and_the_response_is_whole(void) {
    START(0, "layer", "requests");
    begin();
    EXPECT(is_ready() && take() == MCPLOOP_PART_WANT_BODY);
    OK(give_body("  ", false));
    EXPECT(take() == MCPLOOP_PART_WANT_BODY);
    OK(give_body(CALL("{}"), true));
    REFUSED(give_body("", true), "last piece");
    uint64_t call = next().id;
    EXPECT(take() == 0 && next().kind == 0);
    OK(mcploop_respond_text(server, call, T("hi")));
    EXPECT(is_ready() && take() == MCPLOOP_PART_WHOLE);
    EXPECT(mcploop_disconnect(server, request) == MCPLOOP_GONE);
    EXPECT(part.status == 200 && is_typed("application/json") && part_has("\"text\":\"hi\""));
}

static void a_stream_goes_at_the_pace_of_the_host(void) {
    START(0, "layer", "requests", "limits", "small");
    uint64_t call = begin_call(), deadline;
    int sent = 0;
    while (sent < 1000 && mcploop_progress(server, call, sent, 0, T("")) == MCPLOOP_OK) sent++;
    OK(mcploop_await_room(server, call));
    EXPECT(is_ready() && next().kind == 0);
    EXPECT(take() == MCPLOOP_PART_START && part.status == 200 && is_typed("text/event-stream"));
    EXPECT(take() == MCPLOOP_PART_CHUNK && part_has("\"progress\":0}") && part.header_count == 0);
    while (take()) {}
    EXPECT(next().kind == MCPLOOP_WRITABLE);
    while (next().kind) EXPECT(take() == 0);

    OK(mcploop_deadline(server, &deadline));
    OK(mcploop_advance(server, deadline));
    EXPECT(deadline == 15000000 && is_ready() && take() == MCPLOOP_PART_CHUNK &&
           part.data[0] == ':');
    OK(mcploop_respond_text(server, call, T("done")));
    EXPECT(next().kind == 0 && take() == MCPLOOP_PART_END && part_has("done"));
    EXPECT(mcploop_next_part(server, request, &part) == MCPLOOP_GONE);
}

static void a_disconnect_cancels_and_a_stop_waits_for_the_response(void) {
    START(0, "layer", "requests");
    uint64_t call = begin_call();
    OK(mcploop_disconnect(server, request));
    mcploop_event event = next();
    EXPECT(event.kind == MCPLOOP_CANCELLED && event.id == call && next().kind == 0);

    call = begin_call();
    OK(mcploop_shut_down(server));
    OK(mcploop_respond_text(server, call, T("last")));
    EXPECT(is_ready() && mcploop_poll(server, &event) == MCPLOOP_NONE);
    EXPECT(take() == MCPLOOP_PART_WHOLE && part_has("last"));
    EXPECT(mcploop_poll(server, &event) == MCPLOOP_FINISHED);
}

static void a_stop_waits_no_longer_than_the_drain_timeout(void) {
    uint64_t deadline;
    mcploop_event event;
    START(0, "layer", "requests", "drain_timeout_ms", "5000");
    begin(); // The host never takes a part of this one.
    EXPECT(is_ready());
    begin();
    EXPECT(is_ready());
    OK(mcploop_advance(server, 1000000));
    for (uint64_t second = 2; second <= 5; second++) {
        OK(mcploop_shut_down(server));
        OK(mcploop_advance(server, second * 1000000));
        OK(give_body(" ", false));
        EXPECT(take() == MCPLOOP_PART_WANT_BODY && mcploop_poll(server, &event) == MCPLOOP_NONE);
        EXPECT(mcploop_deadline(server, &deadline) == MCPLOOP_OK && deadline == 6000000);
    }
    OK(mcploop_advance(server, deadline));
    EXPECT(is_ready() && take() == MCPLOOP_PART_WHOLE && part.status == 408);
    EXPECT(mcploop_poll(server, &event) == MCPLOOP_FINISHED);
    EXPECT(mcploop_deadline(server, &deadline) == MCPLOOP_NONE);
}

static void a_body_is_bounded_in_size_and_time(void) {
    uint64_t deadline;
    START(0, "layer", "requests", "body_bytes", "8", "body_timeout_ms", "1000");
    begin();
    for (int piece = 0; piece < 3; piece++) OK(give_body("12345", false));
    EXPECT(take() == MCPLOOP_PART_WHOLE && part.status == 413);

    begin();
    EXPECT(take() == MCPLOOP_PART_WANT_BODY);
    OK(mcploop_advance(server, 600000));
    OK(give_body("1", false));
    EXPECT(take() == MCPLOOP_PART_WANT_BODY);
    EXPECT(mcploop_deadline(server, &deadline) == MCPLOOP_OK && deadline == 1600000);
    OK(mcploop_advance(server, deadline));
    EXPECT(is_ready() && take() == MCPLOOP_PART_WHOLE && part.status == 408);
    EXPECT(mcploop_deadline(server, &deadline) == MCPLOOP_NONE);

    START(0, "layer", "requests", "total_bytes", "10000");
    begin();
    for (int piece = 0; piece < 2000 && take() == MCPLOOP_PART_WANT_BODY; piece++)
        OK(give_body("0123456789", false));
    EXPECT(part.kind == MCPLOOP_PART_WHOLE && part.status == 503);
}

static void no_body_is_wanted_before_the_verdict(void) {
    START(0, "layer", "requests", "authentication", "host");
    begin();
    mcploop_event event = next();
    EXPECT(event.kind == MCPLOOP_AUTHENTICATE && event.tag == REQUEST_TAG && take() == 0);
    OK(mcploop_allow(server, event.id, T("ann"), T(""), T(""), 0));
    EXPECT(is_ready() && take() == MCPLOOP_PART_WANT_BODY);
}

static void the_layers_exclude_each_other_and_a_head_cannot_be_forged(void) {
    mcploop_header forged = {T("A"), T("b\nAuthorization:c")}, pseudo = {T(":authority"), T("a")};
    START(0, "layer", "requests");
    REFUSED(mcploop_open(server, MCPLOOP_WIRE_HTTP, 0, &connection), "has no connections");
    REFUSED(mcploop_request(server, T("GET"), T("/"), &forged, 1, 0, &request), "line break");
    REFUSED(mcploop_request(server, T("GET"), T("/"), &pseudo, 1, 0, &request), "as Host");
    REFUSED(mcploop_request(server, T("GET"), T("mcp"), NULL, 0, 0, &request), "starts with /");
    start_lines();
    REFUSED(mcploop_request(server, T("GET"), T("/"), NULL, 0, 0, &request),
            "layer to be requests");
}

void test_requests(void) {
    a_body_comes_in_pieces_and_the_response_is_whole();
    a_stream_goes_at_the_pace_of_the_host();
    a_disconnect_cancels_and_a_stop_waits_for_the_response();
    a_stop_waits_no_longer_than_the_drain_timeout();
    a_body_is_bounded_in_size_and_time();
    no_body_is_wanted_before_the_verdict();
    the_layers_exclude_each_other_and_a_head_cannot_be_forged();
}
