// Logs and notifications for a client, the wait for room, and the operator's log.

#include "support.h"

static void a_client_gets_the_levels_that_it_wants(void) {
    start_lines();
    OK(mcploop_log(server, call_of(CALL("{}")), MCPLOOP_LEVEL_EMERGENCY, T("unasked")));
    EXPECT(next().kind == 0 && !output[0]);

    start_lines();
    send(INITIALIZE);
    send(REQUEST("logging/setLevel", "\"level\":\"warning\""));
    uint64_t call = call_of(SESSION_CALL), session;
    EXPECT(wrote("\"result\":{}"));
    OK(mcploop_log(server, call, MCPLOOP_LEVEL_NOTICE, T("quiet")));
    EXPECT(next().kind == 0 && !output[0]);
    OK(mcploop_log(server, call, MCPLOOP_LEVEL_WARNING, T("a\n\"b\"")));
    EXPECT(next().kind == 0 && strstr(output, "\"level\":\"warning\""));
    EXPECT(wrote("\"data\":\"a\\n\\\"b\\\"\""));

    OK(mcploop_call_session(server, call, &session));
    OK(mcploop_notify(server, session, T("own/news"), JSON({"n":1})));
    EXPECT(wrote("\"method\":\"own/news\",\"params\":{\"n\":1}"));
    REFUSED(mcploop_log(server, call, 8, T("")), "no level 8");
    REFUSED(mcploop_notify(server, call, T("own/news"), T("[]")), "not a JSON object");
    EXPECT(mcploop_log(server, connection, MCPLOOP_LEVEL_ALERT, T("")) == MCPLOOP_GONE);
}

static void a_host_is_told_of_room_once_if_it_asks(void) {
    START(MCPLOOP_WIRE_LINES, "limits", "small");
    uint64_t call = call_of(CALL("{}"));
    EXPECT(mcploop_await_room(server, call) == MCPLOOP_NONE);
    mcploop_status status = MCPLOOP_OK;
    for (int sent = 0; sent < 1000 && status == MCPLOOP_OK; sent++)
        status = mcploop_notify(server, call, T("own/news"), T(""));
    EXPECT(status == MCPLOOP_FULL);
    OK(mcploop_await_room(server, call));
    mcploop_event event = next();
    EXPECT(event.kind == MCPLOOP_WRITABLE && event.id == call && event.tag == TOOL_TAG);
    OK(mcploop_notify(server, call, T("own/last"), T("")));
    EXPECT(wrote("own/last") && mcploop_await_room(server, call) == MCPLOOP_NONE);
}

static void the_operator_gets_records_of_one_line(void) {
    START(MCPLOOP_WIRE_LINES, "operator_log", "info");
    send(REQUEST("initialize", "\"protocolVersion\":\"2025-11-25\",\"capabilities\":{},"
                               "\"clientInfo\":{\"name\":\"a\\nb\",\"version\":\"1\"}"));
    mcploop_event event = next();
    mcploop_text record;
    EXPECT(event.kind == MCPLOOP_RECORD && event.tag == MCPLOOP_LEVEL_INFO);
    OK(mcploop_record(server, &record));
    EXPECT(contains(record, "\"message\":\"session opened\"") && contains(record, "\"a\\nb\""));
    EXPECT(next().kind == 0 && mcploop_record(server, &record) == MCPLOOP_NONE);
}

void test_logs(void) {
    a_client_gets_the_levels_that_it_wants();
    a_host_is_told_of_room_once_if_it_asks();
    the_operator_gets_records_of_one_line();
}
