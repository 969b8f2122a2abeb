// Questions to the client, with a session and without one.

#include "support.h"

#define ABLE "{\"elicitation\":{\"form\":{},\"url\":{}},\"sampling\":{},\"roots\":{}}"
#define ABLE_META                                                                                  \
    "\"_meta\":{\"io.modelcontextprotocol/clientCapabilities\":" ABLE ","                          \
    "\"io.modelcontextprotocol/protocolVersion\":\"2026-07-28\"}"
#define ABLE_CALL REQUEST("tools/call", "\"name\":\"tool\"," ABLE_META)
#define FORM JSON({"type":"object","properties":{"name":{"type":"string"}}})
#define ANN "{\"action\":\"accept\",\"content\":{\"name\":\"Ann\"}}"
#define KEY "0123456789abcdef0123456789abcdef"
#define ASK(call, kind, key, message, detail)                                                      \
    mcploop_ask(server, call, MCPLOOP_ASK_##kind, T(key), T(message), detail, T(""), &answer)

static mcploop_text answer;
static char retry[4096];

// What a stateless client sends after the `input_required` that is in the output.
static const char *retry_with(const char *responses) {
    char state[2048];
    copy_after("\"requestState\":\"", "\"", state, sizeof state);
    snprintf(retry, sizeof retry,
             REQUEST("tools/call",
                     "\"name\":\"tool\",\"requestState\":\"%s\",\"inputResponses\":%s," ABLE_META),
             state, responses);
    return retry;
}

// What a session's client sends in answer to the request that is in the output.
static const char *response_with(const char *result) {
    char id[64];
    copy_after("\"id\":", ",", id, sizeof id);
    snprintf(retry, sizeof retry, "{\"jsonrpc\":\"2.0\",\"id\":%s,\"result\":%s}\n", id, result);
    return retry;
}

static void start_session(void) {
    START(MCPLOOP_WIRE_LINES, "input_timeout_ms", "1000");
    send(REQUEST("initialize", "\"protocolVersion\":\"2025-11-25\",\"capabilities\":" ABLE));
    EXPECT(wrote("serverInfo"));
}

static void several_questions_go_in_one_round(void) {
    start_lines();
    uint64_t call = call_of(ABLE_CALL);
    mcploop_text value;
    EXPECT(ASK(call, FORM, "who", "Who?", FORM) == MCPLOOP_TAKEN);
    EXPECT(ASK(call, MODEL, "poem", "Rhyme", JSON({"maxTokens":9,"temperature":1})) ==
               MCPLOOP_TAKEN);
    EXPECT(ASK(call, ROOTS, "where", "", T("")) == MCPLOOP_TAKEN);
    EXPECT(mcploop_respond_text(server, call, T("early")) == MCPLOOP_GONE);
    EXPECT(next().kind == 0 && strstr(output, "\"temperature\":1") && strstr(output, "roots/list"));
    EXPECT(mcploop_call_field(server, call, MCPLOOP_FIELD_METHOD, &value) == MCPLOOP_GONE);

    call = call_of(retry_with("{\"who\":" ANN ",\"where\":{\"roots\":[{\"uri\":\"file:///a\"}]},"
                              "\"poem\":{\"content\":{\"type\":\"text\",\"text\":\"Time\"}}}"));
    OK(ASK(call, MODEL, "poem", "Rhyme", JSON({"maxTokens":9,"temperature":1})));
    OK(mcploop_json_string(server, call, answer, T("/content/text"), &value));
    EXPECT(equals(value, T("Time")));
    OK(ASK(call, ROOTS, "where", "", T("")));
    OK(mcploop_json_string(server, call, answer, T("/roots/0/uri"), &value));
    EXPECT(equals(value, T("file:///a")));
    OK(ASK(call, FORM, "who", "Who?", FORM));
    OK(mcploop_json_string(server, call, answer, T("/content/name"), &value));
    OK(mcploop_respond_text(server, call, value));
    EXPECT(wrote("\"text\":\"Ann\""));
}

static void a_session_is_sent_a_request(void) {
    const char *results[] = {ANN, "{\"action\":\"decline\"}", "{\"action\":\"cancel\"}", "{}"};
    mcploop_status statuses[] = {MCPLOOP_OK, MCPLOOP_DECLINED, MCPLOOP_DISMISSED, MCPLOOP_TAKEN};
    for (size_t at = 0; at < 4; at++) {
        start_session();
        EXPECT(ASK(call_of(SESSION_CALL), FORM, "who", "Who?", FORM) == MCPLOOP_TAKEN);
        EXPECT(next().kind == 0 && strstr(output, "\"method\":\"elicitation/create\""));
        EXPECT(ASK(call_of(response_with(results[at])), FORM, "who", "Who?", FORM) == statuses[at]);
    }
    EXPECT(wrote("The answer to 'who' is not valid"));

    // The host has forgotten the call, so it is not told of its end.
    start_session();
    EXPECT(ASK(call_of(SESSION_CALL), ROOTS, "where", "", T("")) == MCPLOOP_TAKEN);
    EXPECT(wrote("roots/list"));
    OK(mcploop_advance(server, 1000000));
    EXPECT(wrote("\"id\":7,\"error\""));
}

static void an_answer_counts_for_its_own_question_or_subject(void) {
    start_lines();
    EXPECT(ASK(call_of(ABLE_CALL), FORM, "ok", "Delete a?", FORM) == MCPLOOP_TAKEN);
    EXPECT(ASK(call_of(retry_with("{\"ok\":" ANN "}")), FORM, "ok", "Delete b?", FORM) ==
           MCPLOOP_TAKEN);
    EXPECT(wrote("Delete b?"));

    EXPECT(mcploop_ask(server, call_of(ABLE_CALL), MCPLOOP_ASK_URL, T("in"), T("Log in"),
                       T("https://a.example/1"), T("ann"), &answer) == MCPLOOP_TAKEN);
    OK(mcploop_ask(server, call_of(retry_with("{\"in\":{\"action\":\"accept\"}}")), MCPLOOP_ASK_URL,
                   T("in"), T("Log in"), T("https://a.example/2"), T("ann"), &answer));
}

static void replicas_share_a_key(void) {
    START(MCPLOOP_WIRE_LINES, "state_key", KEY);
    EXPECT(ASK(call_of(ABLE_CALL), FORM, "who", "Who?", FORM) == MCPLOOP_TAKEN);
    retry_with("{\"who\":" ANN "}");
    START(MCPLOOP_WIRE_LINES, "state_key", "newer" KEY, "state_key", KEY);
    OK(ASK(call_of(retry), FORM, "who", "Who?", FORM));
    START(MCPLOOP_WIRE_LINES, "state_key", "newer" KEY);
    send(retry);
    EXPECT(wrote("requestState"));
}

static void a_question_that_cannot_be_put_is_refused(void) {
    start_lines();
    uint64_t call = call_of(ABLE_CALL);
    REFUSED(ASK(call, FORM, "k", "", JSON({"type":"string"})), "`properties`");
    REFUSED(ASK(call, URL, "k", "", T("")), "not a URL");
    REFUSED(ASK(call, MODEL, "k", "Hi", T("{}")), "maxTokens");
    REFUSED(ASK(call, MODEL, "k", "Hi", JSON({"maxTokens":1,"messages":[]})), "either");
    REFUSED(ASK(call, MODEL, "k", "", JSON({"maxTokens":1,"messages":[]})),
                "from user to assistant");
    REFUSED(ASK(call, ROOTS, "k", "Where?", T("")), "no text");
    REFUSED(mcploop_ask(server, call, 9, T("k"), T(""), T(""), T(""), &answer), "question 9");
    EXPECT(ASK(call, MODEL, "k", "",
               JSON({"maxTokens":1,"messages":[{"role":"user","content":{"n":1}},
               {"role":"assistant","content":{"n":2}},{"role":"user","content":{"n":3}}]})) ==
                                                MCPLOOP_TAKEN);
    EXPECT(wrote("{\"role\":\"assistant\",\"content\":{\"n\":2}},{\"role\":\"user\""));

    EXPECT(ASK(call_of(CALL("{}")), ROOTS, "where", "", T("")) == MCPLOOP_TAKEN);
    EXPECT(wrote("Missing required client capability"));
}

void test_questions(void) {
    several_questions_go_in_one_round();
    a_session_is_sent_a_request();
    an_answer_counts_for_its_own_question_or_subject();
    replicas_share_a_key();
    a_question_that_cannot_be_put_is_refused();
}
