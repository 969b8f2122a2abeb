// The host's verdict on a credential, and what a call then has of it.

#include "support.h"

static const uint64_t midnight = 1785196800000000;

// Has a new server ask for a verdict, on the very first request.
static uint64_t credential_of(const char *authorization) {
    START(MCPLOOP_WIRE_HTTP, "authentication", "host", "oauth_resource", "https://a.example/mcp",
          "oauth_issuer", "https://id.example", "oauth_scope", "read", "calls", "1");
    OK(mcploop_set_clocks(server, 0, midnight));
    post(authorization);
    mcploop_event event = next();
    EXPECT(event.kind == MCPLOOP_AUTHENTICATE && event.tag == 0);
    return event.id;
}

// Whether the response has both parts. The connection may be closed behind it.
static bool responded(const char *status, const char *part) {
    for (mcploop_event event; (event = next()).kind;) EXPECT(event.kind != MCPLOOP_CALL);
    return strstr(output, status) && strstr(output, part);
}

static void a_call_reads_its_grant(void) {
    uint64_t credential = credential_of("Bearer ann"), expiry;
    mcploop_text token, value;
    OK(mcploop_credential_field(server, credential, MCPLOOP_FIELD_PATH, &value));
    EXPECT(equals(value, T("/mcp")));
    OK(mcploop_credential_field(server, credential, MCPLOOP_FIELD_HTTP_METHOD, &value));
    EXPECT(equals(value, T("POST")));
    OK(mcploop_credential_header(server, credential, T("HOST"), &value));
    EXPECT(equals(value, T("localhost")));
    OK(mcploop_credential_field(server, credential, MCPLOOP_FIELD_TOKEN, &token));
    EXPECT(mcploop_respond_text(server, credential, T("")) == MCPLOOP_GONE);
    REFUSED(mcploop_credential_field(server, credential, MCPLOOP_FIELD_TOOL, &value), "no field 2");
    REFUSED(mcploop_allow(server, credential, T(""), T(""), T(""), 0), "principal is empty");
    REFUSED(mcploop_allow(server, credential, token, T(""), T("7"), 0), "not a JSON object");
    OK(mcploop_allow(server, credential, token, T("read  list"), JSON({"org":7}), midnight + 1));
    EXPECT(mcploop_deny(server, credential, 401, T("")) == MCPLOOP_GONE);

    uint64_t call = next().id;
    EXPECT(field_is(call, MCPLOOP_FIELD_PRINCIPAL, "ann"));
    EXPECT(field_is(call, MCPLOOP_FIELD_SCOPES, "read list"));
    EXPECT(field_is(call, MCPLOOP_FIELD_CLAIMS, "{\"org\":7}"));
    EXPECT(mcploop_call_expiry(server, call, &expiry) == MCPLOOP_OK && expiry == midnight + 1);
    OK(mcploop_call_header(server, call, T("mcp-name"), &value));
    EXPECT(equals(value, T("tool")));
    EXPECT(mcploop_call_header(server, call, T("Absent"), &value) == MCPLOOP_NONE);

    OK(mcploop_require_scope(server, call, T("list read")));
    REFUSED(mcploop_require_scope(server, call, T(" ")), "no scope");
    EXPECT(mcploop_require_scope(server, call, T("read write")) == MCPLOOP_TAKEN);
    EXPECT(responded("HTTP/1.1 403", "error=\"insufficient_scope\", scope=\"read list write\""));
}

static void each_denial_has_its_status(void) {
    mcploop_text token;
    uint64_t credential = credential_of("None");
    EXPECT(mcploop_credential_field(server, credential, MCPLOOP_FIELD_TOKEN, &token) ==
           MCPLOOP_NONE);
    REFUSED(mcploop_deny(server, credential, 401, T("read")), "403 with scopes");
    REFUSED(mcploop_deny(server, credential, 403, T("")), "403 with scopes");
    REFUSED(mcploop_deny(server, credential, 200, T("")), "403 with scopes");
    OK(mcploop_deny(server, credential, 401, T("")));
    EXPECT(
        responded("HTTP/1.1 401", "scope=\"read\", resource_metadata=\"https://a.example/.well"));

    OK(mcploop_deny(server, credential_of("Bearer a"), 403, T("admin\r\nX: y")));
    EXPECT(responded("HTTP/1.1 403", "scope=\"admin") && !strstr(output, "\nX: y"));
    OK(mcploop_deny(server, credential_of("Bearer a"), 503, T("")));
    EXPECT(responded("HTTP/1.1 503", "Retry-After"));
    OK(mcploop_allow(server, credential_of("Bearer a"), T("ann"), T(""), T(""), midnight));
    EXPECT(responded("HTTP/1.1 401", "invalid_token"));
}

static void a_credential_outlives_its_client_and_counts_until_its_verdict(void) {
    uint64_t credential = credential_of("Bearer gone");
    mcploop_text token;
    OK(mcploop_credential_field(server, credential, MCPLOOP_FIELD_TOKEN, &token));
    OK(mcploop_close(server, connection));
    OK(mcploop_open(server, MCPLOOP_WIRE_HTTP, CONNECTION_TAG, &connection));
    post("Bearer second");
    EXPECT(responded("HTTP/1.1 503", "cannot be checked"));
    OK(mcploop_allow(server, credential, token, T(""), T(""), 0));
    EXPECT(next().kind == 0);

    OK(mcploop_open(server, MCPLOOP_WIRE_HTTP, CONNECTION_TAG, &connection));
    send("GET /.well-known/oauth-protected-resource/mcp HTTP/1.1\r\nHost: localhost\r\n\r\n");
    EXPECT(wrote("\"authorization_servers\":[\"https://id.example\"]"));
    post("Bearer third");
    EXPECT(next().kind == MCPLOOP_AUTHENTICATE);
}

static void without_verdicts_no_scope_can_be_required(void) {
    start_lines();
    uint64_t call = call_of(CALL("{}")), expiry;
    REFUSED(mcploop_require_scope(server, call, T("read")), "authentication is host");
    EXPECT(mcploop_call_expiry(server, call, &expiry) == MCPLOOP_NONE);
}

void test_credentials(void) {
    a_call_reads_its_grant();
    each_denial_has_its_status();
    a_credential_outlives_its_client_and_counts_until_its_verdict();
    without_verdicts_no_scope_can_be_required();
}
