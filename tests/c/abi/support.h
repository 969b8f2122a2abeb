// What the tests of the C interface share. They go through the header and the shared library, on a
// virtual clock. Under valgrind they also check the lifetimes that the header states.

#ifndef SUPPORT_H
#define SUPPORT_H

#include <stdio.h>
#include <string.h>

#include "mcploop.h"

#define T MCPLOOP_TEXT
#define EXPECT(condition) expect(condition, #condition, __FILE__, __LINE__)
#define OK(call) EXPECT((call) == MCPLOOP_OK)
#define REFUSED(call, why) EXPECT((call) == MCPLOOP_INVALID && contains(mcploop_last_error(), why))

#define STATELESS                                                                                  \
    "\"_meta\":{\"progressToken\":\"p\",\"io.modelcontextprotocol/clientCapabilities\":{},"        \
    "\"io.modelcontextprotocol/protocolVersion\":\"2026-07-28\"}"
#define REQUEST(method, params)                                                                    \
    "{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"" method "\",\"params\":{" params "}}\n"
#define CALL(arguments)                                                                            \
    REQUEST("tools/call", "\"name\":\"t\\u006fol\",\"arguments\":" arguments "," STATELESS)
#define SESSION_CALL REQUEST("tools/call", "\"name\":\"tool\"")
#define INITIALIZE                                                                                 \
    REQUEST("initialize", "\"protocolVersion\":\"2025-11-25\",\"capabilities\":{},"                \
                          "\"clientInfo\":{\"name\":\"test\",\"version\":\"1\"}")
#define JSON(...) T(#__VA_ARGS__)
// Makes a server with these further settings, which are names and values in turn.
#define MAKE(...) make_with((const char *[]){__VA_ARGS__, NULL})
// Replaces the server with such a one, which has a tool. With a `wire` that is not 0, it also has a
// method and a connection.
#define START(wire, ...) start_with(wire, (const char *[]){__VA_ARGS__, NULL})

enum { CONNECTION_TAG = 11, TOOL_TAG = 22, METHOD_TAG = 33 };

extern const uint8_t seed[MCPLOOP_SEED_BYTES];
extern mcploop_server *server;
extern uint64_t connection;
// What the server has written since `wrote` last looked.
extern char output[16 * 1024];

void expect(bool condition, const char *text, const char *file, int line);
mcploop_text text(const char *string);
bool equals(mcploop_text left, mcploop_text right);
bool contains(mcploop_text whole, const char *part);
mcploop_status make_with(const char **settings);
void start_with(uint32_t wire, const char **settings);
void start_lines(void);
void send(const char *bytes);
// Sends a stateless call of the tool over HTTP.
void post(const char *authorization);
// The next event that is not a write. Its kind is 0 if there is none.
mcploop_event next(void);
bool wrote(const char *part);
// Copies from the output what follows `before`, up to one of `ends`, and forgets the rest.
void copy_after(const char *before, const char *ends, char *copy, size_t size);
uint64_t call_of(const char *request);
bool field_is(uint64_t call, uint32_t field, const char *expected);

void test_basics(void);
void test_offers(void);
void test_logs(void);
void test_questions(void);
void test_tasks(void);
void test_credentials(void);
void test_requests(void);
void test_restart(void);

#endif
