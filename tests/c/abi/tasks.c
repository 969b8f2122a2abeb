// Calls that the client polls for.

#include "support.h"

#define PATIENT                                                                                    \
    "\"_meta\":{\"io.modelcontextprotocol/protocolVersion\":\"2026-07-28\","                       \
    "\"io.modelcontextprotocol/clientCapabilities\":"                                              \
    "{\"extensions\":{\"io.modelcontextprotocol/tasks\":{}}}}"
#define PATIENT_CALL REQUEST("tools/call", "\"name\":\"tool\"," PATIENT)

static char task[128];

static uint64_t start_task(void) {
    START(MCPLOOP_WIRE_LINES, "offer", "tasks", "task_ttl_ms", "1000");
    uint64_t call = call_of(PATIENT_CALL);
    OK(mcploop_start_task(server, call, true));
    copy_after("\"taskId\":\"", "\"", task, sizeof task);
    return call;
}

static void send_about_task(const char *method) {
    char request[512];
    snprintf(request, sizeof request, REQUEST("%s", "\"taskId\":\"%s\"," PATIENT), method, task);
    send(request);
}

static void a_task_is_polled_until_the_host_answers(void) {
    uint64_t call = start_task();
    send_about_task("tasks/get");
    EXPECT(wrote("\"status\":\"working\""));
    OK(mcploop_respond_text(server, call, T("at last")));
    EXPECT(next().kind == 0);
    send_about_task("tasks/get");
    EXPECT(wrote("at last"));
}

static void a_task_is_cancelled_by_its_client_or_its_age(void) {
    uint64_t call = start_task();
    send_about_task("tasks/cancel");
    mcploop_event event = next();
    EXPECT(event.kind == MCPLOOP_CANCELLED && event.id == call);

    start_task();
    OK(mcploop_advance(server, 1000000));
    EXPECT(next().kind == MCPLOOP_CANCELLED);
}

static void another_client_waits_or_is_refused(void) {
    start_task();
    uint64_t call = call_of(CALL("{}"));
    EXPECT(mcploop_start_task(server, call, false) == MCPLOOP_NONE);
    EXPECT(mcploop_start_task(server, call, true) == MCPLOOP_TAKEN);
    EXPECT(wrote("-32021"));
    REFUSED(mcploop_start_task(server, call_of(REQUEST("own/method", PATIENT)), false),
            "of a tool");
    start_lines();
    REFUSED(mcploop_start_task(server, call_of(PATIENT_CALL), false), "set offer to tasks");
}

void test_tasks(void) {
    a_task_is_polled_until_the_host_answers();
    a_task_is_cancelled_by_its_client_or_its_age();
    another_client_waits_or_is_refused();
}
