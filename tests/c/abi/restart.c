// Sessions that one server saves, and the next serves.

#include "support.h"

static void post_to_session(const char *session, const char *body) {
    char request[1024];
    snprintf(request, sizeof request,
             "POST /mcp HTTP/1.1\r\nHost: localhost\r\nMcp-Session-Id: %s\r\n"
             "Content-Length: %zu\r\n\r\n%s",
             session, strlen(body), body);
    send(request);
}

void test_restart(void) {
    char session[64], kept[1024];
    mcploop_text saved;
    size_t count;

    START(MCPLOOP_WIRE_HTTP, "instructions", "Before");
    OK(mcploop_save_sessions_at_stop(server));
    post_to_session("", INITIALIZE);
    copy_after("Mcp-Session-Id: ", "\r", session, sizeof session);
    EXPECT(mcploop_saved_sessions(server, &saved) == MCPLOOP_NONE);
    OK(mcploop_shut_down(server));
    mcploop_event closed = next();
    EXPECT(closed.kind == MCPLOOP_SESSION_CLOSED && closed.tag == 1);
    OK(mcploop_saved_sessions(server, &saved));
    OK(mcploop_saved_sessions(server, &saved));
    snprintf(kept, sizeof kept, "%.*s", (int)saved.len, saved.data);

    START(MCPLOOP_WIRE_HTTP, "instructions", "After");
    REFUSED(mcploop_restore_sessions(server, (mcploop_text){kept, 100}, &count), "damaged");
    OK(mcploop_restore_sessions(server, text(kept), &count));
    EXPECT(count == 1);
    post_to_session(session, SESSION_CALL);
    EXPECT(next().kind == MCPLOOP_CALL);
}
