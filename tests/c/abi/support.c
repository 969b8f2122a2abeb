#include "support.h"

#include <stdlib.h>

const uint8_t seed[MCPLOOP_SEED_BYTES] = {1};
mcploop_server *server;
uint64_t connection;
char output[16 * 1024];
static int checks;

void expect(bool condition, const char *text, const char *file, int line) {
    checks++;
    if (condition) return;
    mcploop_text why = mcploop_last_error();
    fprintf(stderr, "%s:%d: %s\nlast error: %.*s\noutput: %s\n", file, line, text, (int)why.len,
            why.data, output);
    exit(1);
}

mcploop_text text(const char *string) { return (mcploop_text){string, strlen(string)}; }

bool equals(mcploop_text left, mcploop_text right) {
    return left.len == right.len && memcmp(left.data, right.data, left.len) == 0;
}

bool contains(mcploop_text whole, const char *part) {
    for (size_t len = strlen(part), at = 0; at + len <= whole.len; at++)
        if (memcmp(whole.data + at, part, len) == 0) return true;
    return false;
}

mcploop_status make_with(const char **more) {
    mcploop_setting settings[16] = {{T("name"), T("abi")}, {T("version"), T("1")}};
    size_t count = 2;
    for (; *more; more += 2) settings[count++] = (mcploop_setting){text(more[0]), text(more[1])};
    return mcploop_new(settings, count, seed, sizeof seed, 0, &server);
}

void start_with(uint32_t wire, const char **settings) {
    mcploop_free(server);
    output[0] = '\0';
    OK(make_with(settings));
    OK(mcploop_add_tool(server, T("tool"), T("A \"tool\""), T("{\"type\":\n\"object\"}"),
                        TOOL_TAG));
    if (!wire) return;
    OK(mcploop_add_method(server, T("own/method"), METHOD_TAG));
    OK(mcploop_open(server, wire, CONNECTION_TAG, &connection));
}

void start_lines(void) { START(MCPLOOP_WIRE_LINES, "instructions", "Be kind"); }

void send(const char *bytes) {
    OK(mcploop_receive(server, connection, (const uint8_t *)bytes, strlen(bytes)));
}

mcploop_event next(void) {
    mcploop_event event;
    const uint8_t *data;
    size_t len;
    while (mcploop_poll(server, &event) == MCPLOOP_OK) {
        if (event.kind != MCPLOOP_WRITE) return event;
        EXPECT(event.id == connection && event.tag == CONNECTION_TAG);
        while (mcploop_output(server, connection, &data, &len) == MCPLOOP_OK) {
            EXPECT(strlen(output) + len < sizeof output);
            strncat(output, (const char *)data, len);
            OK(mcploop_written(server, connection, len));
        }
    }
    return (mcploop_event){0};
}

bool wrote(const char *part) {
    EXPECT(next().kind == 0);
    if (!strstr(output, part)) return false;
    output[0] = '\0';
    return true;
}

void copy_after(const char *before, const char *ends, char *copy, size_t size) {
    EXPECT(next().kind == 0 && strstr(output, before));
    const char *start = strstr(output, before) + strlen(before);
    snprintf(copy, size, "%.*s", (int)strcspn(start, ends), start);
    output[0] = '\0';
}

uint64_t call_of(const char *request) {
    send(request);
    mcploop_event event = next();
    EXPECT(event.kind == MCPLOOP_CALL);
    return event.id;
}

bool field_is(uint64_t call, uint32_t field, const char *expected) {
    mcploop_text value;
    return mcploop_call_field(server, call, field, &value) == MCPLOOP_OK &&
           equals(value, text(expected));
}

void post(const char *authorization) {
    char request[1024];
    snprintf(request, sizeof request,
             "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
             "MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: tool\r\n"
             "Authorization: %s\r\nContent-Length: %zu\r\n\r\n%s",
             authorization, strlen(CALL("{}")), CALL("{}"));
    send(request);
}

int main(void) {
    test_basics();
    test_offers();
    test_logs();
    test_questions();
    test_tasks();
    test_credentials();
    test_requests();
    test_restart();
    mcploop_free(server);
    printf("ok: %d checks\n", checks);
    return 0;
}
