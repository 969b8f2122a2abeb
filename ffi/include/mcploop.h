// mcploop: an MCP (Model Context Protocol) server that does no I/O.
//
// The host owns the sockets and the clock. Each time it wakes, it calls mcploop_set_clocks, hands
// over what it has read, calls mcploop_advance, and then calls mcploop_poll until that returns
// something other than MCPLOOP_OK.
//
// - Nothing calls back, blocks or starts a thread. Use a server from one thread at a time.
// - Input is copied. Output is lent, and each function says for how long.
// - Text is UTF-8 with a length, and has no terminating NUL.
// - Connections, requests, credentials, calls and sessions are numbers that are never 0. A stale
//   one, or one of another kind, gives MCPLOOP_GONE.
// - Outputs are written only on MCPLOOP_OK. A negative status is an error: see mcploop_last_error.
// - Later versions add functions, settings, fields, statuses and kinds of event, and change none.
//   Ignore an event whose kind you do not know.

#ifndef MCPLOOP_H
#define MCPLOOP_H

// Generated from ffi/src by cbindgen. After a change there: tests/c/run --write-header

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A string literal as a mcploop_text.
#ifdef __cplusplus
#define MCPLOOP_TEXT(literal) (mcploop_text{"" literal, sizeof(literal) - 1})
#else
#define MCPLOOP_TEXT(literal) ((mcploop_text){"" literal, sizeof(literal) - 1})
#endif

// The version of this header, in three parts.
#define MCPLOOP_VERSION_MAJOR 0

// See `MCPLOOP_VERSION_MAJOR`.
#define MCPLOOP_VERSION_MINOR 1

// See `MCPLOOP_VERSION_MAJOR`.
#define MCPLOOP_VERSION_PATCH 0

// The version as one number, which `#if` can compare: 1.2.3 is 1002003.
#define MCPLOOP_VERSION (((MCPLOOP_VERSION_MAJOR * 1000000) + (MCPLOOP_VERSION_MINOR * 1000)) + MCPLOOP_VERSION_PATCH)

// The bytes of a seed.
#define MCPLOOP_SEED_BYTES 32

// Tools. Their members are `inputSchema`, `outputSchema` and `annotations`.
#define MCPLOOP_LIST_TOOLS 1

// Resources, by their URI. Their members are `name` (the URI, if it is left out), `mimeType`,
// `size` and `annotations`.
#define MCPLOOP_LIST_RESOURCES 2

// Templates of resources, with the same members but for `size`. `{a}` matches within a path
// segment, `{+a}` across several, and a final `{?a,b}` matches query parameters. The variables are
// a call's arguments. They are strings and percent-decoded, so any may hold `/` or `..`.
#define MCPLOOP_LIST_TEMPLATES 3

// Prompts. Their member is `arguments`. A call has those that are required, as strings.
#define MCPLOOP_LIST_PROMPTS 4

// A connection that speaks HTTP/1.
#define MCPLOOP_WIRE_HTTP 1

// A connection with one JSON-RPC message on each line, as over stdio or a UART.
#define MCPLOOP_WIRE_LINES 2

// The JSON-RPC method, such as `tools/call` or one that was given to `mcploop_add_method`.
#define MCPLOOP_FIELD_METHOD 1

// The tool's name. Any other call has none.
#define MCPLOOP_FIELD_TOOL 2

// All the arguments, as the JSON object that was sent. Those of a template are its variables, and
// those of a completion are what the user has given the others.
#define MCPLOOP_FIELD_ARGUMENTS 3

// Whose credential the client showed. Without authentication there is none.
#define MCPLOOP_FIELD_PRINCIPAL 4

// The protocol revision in use, such as `2026-07-28`.
#define MCPLOOP_FIELD_REVISION 5

// What is called or completed: the name of a tool or prompt, a resource's URI, or a template.
#define MCPLOOP_FIELD_NAME 6

// The request's `_meta`, as JSON.
#define MCPLOOP_FIELD_META 7

// The client's name and version by its own word, as JSON.
#define MCPLOOP_FIELD_CLIENT 8

// The capabilities that the client declared, as JSON.
#define MCPLOOP_FIELD_CAPABILITIES 9

// The scopes that `mcploop_allow` was given, separated by spaces.
#define MCPLOOP_FIELD_SCOPES 10

// The claims that `mcploop_allow` was given.
#define MCPLOOP_FIELD_CLAIMS 11

// The name of the argument that a completion is for.
#define MCPLOOP_FIELD_COMPLETING 12

// What the user has typed of that argument so far.
#define MCPLOOP_FIELD_TYPED 13

// The whole of the request's `params`, as JSON.
#define MCPLOOP_FIELD_PARAMS 14

// A credential's bearer token. The request may have none.
#define MCPLOOP_FIELD_TOKEN 15

// The HTTP method of a credential's request.
#define MCPLOOP_FIELD_HTTP_METHOD 16

// The path of a credential's request, without its query and still percent-encoded.
#define MCPLOOP_FIELD_PATH 17

// The most severe level of a log. The numbers are those of syslog.
#define MCPLOOP_LEVEL_EMERGENCY 0

// Someone must act now.
#define MCPLOOP_LEVEL_ALERT 1

// A component failed.
#define MCPLOOP_LEVEL_CRITICAL 2

// An operation failed.
#define MCPLOOP_LEVEL_ERROR 3

// Something may be wrong.
#define MCPLOOP_LEVEL_WARNING 4

// Normal, but worth seeing.
#define MCPLOOP_LEVEL_NOTICE 5

// Normal operation.
#define MCPLOOP_LEVEL_INFO 6

// Detail for developers.
#define MCPLOOP_LEVEL_DEBUG 7

// Has the user fill in a form. `text` is the message, and `detail` the form's JSON Schema. The
// answer has the fields under `/content`, and is not checked against the schema.
#define MCPLOOP_ASK_FORM 1

// Has the user visit the URL in `detail`. `text` is the message.
#define MCPLOOP_ASK_URL 2

// Has the client's model write something, which is at `/content`. `text` is the prompt, and
// `detail` a JSON object of the other parameters, with `maxTokens`. For a conversation, leave
// `text` empty and give `messages` there.
#define MCPLOOP_ASK_MODEL 3

// Asks for the client's roots, which are at `/roots`. `text` and `detail` are empty.
#define MCPLOOP_ASK_ROOTS 4

// The outcome of a function. Errors are negative.
enum mcploop_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It worked.
    MCPLOOP_OK = 0,
    // There is nothing to give: no event, deadline, output, field or argument.
    MCPLOOP_NONE = 1,
    // The stop that `mcploop_shut_down` began is complete.
    MCPLOOP_FINISHED = 2,
    // The library has taken the call over, and will fail it or bring it again. Do not answer it.
    MCPLOOP_TAKEN = 3,
    // The user said no to the question.
    MCPLOOP_DECLINED = 4,
    // The user dismissed the question without choosing.
    MCPLOOP_DISMISSED = 5,
    // A parameter is wrong, or the call could have no effect. Nothing was changed.
    MCPLOOP_INVALID = -1,
    // The connection, request, credential, call or session has ended.
    MCPLOOP_GONE = -2,
    // The client is not reading fast enough. Nothing was sent.
    MCPLOOP_FULL = -3,
    // The client sent this argument with another type.
    MCPLOOP_WRONG_TYPE = -4,
    // A bug in mcploop was caught. From now on the server can only be freed.
    MCPLOOP_PANIC = -5,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum mcploop_status mcploop_status;
#else
typedef int32_t mcploop_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What a part asks of the host. A host must handle each, so no kind will be added.
enum mcploop_part_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Read more of the body, for `mcploop_request_body`. If `MCPLOOP_READY` comes first, stop
    // waiting for it and take the next part.
    MCPLOOP_PART_WANT_BODY = 1,
    // Send a complete response. The request's number is stale already.
    MCPLOOP_PART_WHOLE = 2,
    // Send the status and headers of a streamed response, and flush them.
    MCPLOOP_PART_START = 3,
    // Send more of that response, and flush it.
    MCPLOOP_PART_CHUNK = 4,
    // Send the last of it, which may be empty. The request's number is stale already.
    MCPLOOP_PART_END = 5,
    // Break the response off, so that the client sees that it is incomplete. The request's number
    // is stale already.
    MCPLOOP_PART_ABORT = 6,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum mcploop_part_kind mcploop_part_kind;
#else
typedef uint32_t mcploop_part_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What an event asks of the host.
enum mcploop_event_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Write the connection's `mcploop_output` until there is none, waiting for the socket if need
    // be. This is not said again until there has been none.
    MCPLOOP_WRITE = 1,
    // Stop reading the connection.
    MCPLOOP_PAUSE_READ = 2,
    // Read the connection again.
    MCPLOOP_RESUME_READ = 3,
    // Close the connection's sending side, if that is possible, and go on reading.
    MCPLOOP_SHUTDOWN_WRITE = 4,
    // Close the connection. Its number is stale already.
    MCPLOOP_CLOSE = 5,
    // Answer the call, now or later.
    MCPLOOP_CALL = 6,
    // The call has ended unanswered. Its number is stale, and what it lent is gone.
    MCPLOOP_CANCELLED = 7,
    // The session has ended, after its calls. This is said once for each session.
    MCPLOOP_SESSION_CLOSED = 8,
    // Suggest values for an argument of the tagged prompt or template. It is a call, which
    // `mcploop_respond_values` answers.
    MCPLOOP_COMPLETE = 9,
    // The call's client has room again, as `mcploop_await_room` asked to be told.
    MCPLOOP_WRITABLE = 10,
    // Decide on the credential, now or later, with `mcploop_allow` or `mcploop_deny`. Decide on
    // each, even if its client has left: while `calls` of them wait, further requests get 503.
    MCPLOOP_AUTHENTICATE = 11,
    // The request may have a new `mcploop_next_part`.
    MCPLOOP_READY = 12,
    // Write `mcploop_record` to the operator's log.
    MCPLOOP_RECORD = 13,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum mcploop_event_kind mcploop_event_kind;
#else
typedef uint32_t mcploop_event_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// A server, with what it offers, and its connections, sessions and calls.
typedef struct mcploop_server mcploop_server;

// UTF-8 text, without a terminating NUL. `data` may be null if `len` is 0.
typedef struct mcploop_text {
    // The first byte.
    const char *data;
    // The number of bytes.
    size_t len;
} mcploop_text;

// One setting of `mcploop_new`. They apply in order.
//
// | Name | Value |
// |---|---|
// | `name`, `version` | What clients see. Both are required. |
// | `instructions` | How the model should use this server. |
// | `offer` | Besides tools, one more of `resources`, `prompts`, `completions` and `tasks`. |
// | `layer` | `bytes` (the default) for `mcploop_open`, or `requests` for `mcploop_request`. |
// | `allowed_host`, `allowed_origin` | One more exact value besides loopback ones, or `*` for all. |
// | `token` | `PRINCIPAL:SECRET`. With one or more, HTTP requests need a bearer token. |
// | `authentication` | `host`, in place of tokens: HTTP requests raise `MCPLOOP_AUTHENTICATE`. |
// | `oauth_resource` | This server's URL, in the OAuth metadata that it then publishes. |
// | `oauth_issuer`, `oauth_scope` | One more for that metadata. It needs an issuer. |
// | `state_key` | One more secret of 32 bytes or more that replicas share. The first signs. |
// | `operator_log` | The least severe level to raise `MCPLOOP_RECORD` for, such as `info`. |
// | `path_prefix` | What comes before `/mcp`, `/sse` and `/messages`. |
// | `public_url` | Where clients reach this server through a proxy. Its host is allowed. |
// | `sessions_for` | `era` (the default), `none` or `all`. |
// | `node_id` | This replica's name, which begins its session ids. |
// | `keep_alive_ms` | How often a quiet stream gets a comment. |
// | `limits` | `small` or `default`. It replaces every limit, so give it first. |
// | a limit, such as `body_bytes` or `session_idle_ms` | A decimal number. |
typedef struct mcploop_setting {
    // Which setting.
    struct mcploop_text name;
    // Its value.
    struct mcploop_text value;
} mcploop_setting;

// One HTTP header. A request's value need not be UTF-8.
typedef struct mcploop_header {
    // In any case.
    struct mcploop_text name;
    // On one line.
    struct mcploop_text value;
} mcploop_header;

// The next thing to do for a request. What its kind does not use is 0 or empty.
typedef struct mcploop_part {
    // What to do.
    mcploop_part_kind kind;
    // The HTTP status.
    uint32_t status;
    // The headers, less those that frame the body, and `Date`.
    const struct mcploop_header *headers;
    // How many there are.
    size_t header_count;
    // Bytes of the body.
    const uint8_t *data;
    // How many there are.
    size_t len;
} mcploop_part;

// Something for the host to do.
typedef struct mcploop_event {
    // The connection, request, credential, call or session. 0 for a record.
    uint64_t id;
    // The tag of the connection or request, or of what was called. A credential has the tag of its
    // `mcploop_request`, and a record has its `MCPLOOP_LEVEL_*`. A session that was saved has 1.
    // Otherwise it is 0.
    uint64_t tag;
    // What to do.
    mcploop_event_kind kind;
} mcploop_event;

// The elements of an array in their order, or the members of an object in the order of their keys.
typedef struct mcploop_items {
    // Each value, as JSON.
    const struct mcploop_text *values;
    // Each member's key, without its escapes. Null for an array.
    const struct mcploop_text *keys;
    // How many there are.
    size_t count;
} mcploop_items;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The `MCPLOOP_VERSION` of the library that is running.
uint32_t mcploop_version(void);

// Why this thread last got a negative status. The text is lent until it next gets one.
struct mcploop_text mcploop_last_error(void);

// Makes a server, which `mcploop_free` frees.
//
// `seed` must be unpredictable and new at each start, since session ids are derived from it. For
// `now_us` see `mcploop_advance`.
mcploop_status mcploop_new(const struct mcploop_setting *settings,
                           size_t setting_count,
                           const uint8_t *seed,
                           size_t seed_len,
                           uint64_t now_us,
                           struct mcploop_server **server);

// Frees a server, and all that it lent. Null is allowed. The host closes its own sockets.
void mcploop_free(struct mcploop_server *server);

// Sets both clocks, in microseconds. No timer fires. Call it first each time the host wakes.
//
// `now_us` is as for `mcploop_advance`. `wall_us` counts from the Unix epoch and may step either
// way; `Date` follows it. A host with no calendar passes 0.
mcploop_status mcploop_set_clocks(struct mcploop_server *server, uint64_t now_us, uint64_t wall_us);

// Sets the clock, and acts on the timers that are due. Call it each time the host wakes, after
// handing over what has arrived, so that no timeout hits a client that was in time.
//
// The time is in microseconds, and an earlier one than the last is ignored. Use a monotonic clock.
// Without `mcploop_set_clocks`, responses carry a `Date` if it counts from the Unix epoch.
mcploop_status mcploop_advance(struct mcploop_server *server, uint64_t now_us);

// When the host must wake at the latest. `MCPLOOP_NONE` if no timer is set.
mcploop_status mcploop_deadline(struct mcploop_server *server, uint64_t *deadline_us);

// Ends a session. Its unanswered calls are cancelled, and `MCPLOOP_SESSION_CLOSED` follows.
mcploop_status mcploop_close_session(struct mcploop_server *server, uint64_t session);

// Begins a graceful stop: new calls are refused, and running ones have `drain_timeout_ms` to
// finish. Go on with the loop until `mcploop_poll` returns `MCPLOOP_FINISHED`.
//
// On the request layer, that waits for the last part of each request, but no longer than
// `drain_timeout_ms`. One that then still lacks its body or its verdict gets 408.
mcploop_status mcploop_shut_down(struct mcploop_server *server);

// Adds to a `MCPLOOP_LIST_*`, or replaces the entry of that name. Clients that are connected are
// told. `tag` comes back with each call of it. Any list but the tools needs the setting `offer`.
//
// `members` is empty, or a JSON object with the rest of the entry as the protocol lists it: those
// of its list, `title`, `icons` and `_meta`. Schemas are for the client: the host checks the
// arguments that it reads.
mcploop_status mcploop_add(struct mcploop_server *server,
                           uint32_t list,
                           struct mcploop_text name,
                           struct mcploop_text description,
                           struct mcploop_text members,
                           uint64_t tag);

// Withdraws an entry of a list. Its running calls go on. `MCPLOOP_NONE` if there is no such entry.
mcploop_status mcploop_remove(struct mcploop_server *server,
                              uint32_t list,
                              struct mcploop_text name);

// `mcploop_add` for a tool that has only an `inputSchema`. That must describe an object.
mcploop_status mcploop_add_tool(struct mcploop_server *server,
                                struct mcploop_text name,
                                struct mcploop_text description,
                                struct mcploop_text schema,
                                uint64_t tag);

// `mcploop_remove` for a tool.
mcploop_status mcploop_remove_tool(struct mcploop_server *server, struct mcploop_text name);

// Tells the clients that have subscribed to `uri` that the resource has changed. The library keeps
// the subscriptions.
mcploop_status mcploop_resource_changed(struct mcploop_server *server, struct mcploop_text uri);

// Takes the requests of a JSON-RPC method. They arrive as calls with this `tag`, and their
// `params` as the arguments. A method that the library answers itself is refused. Notifications
// never arrive, whatever their method.
mcploop_status mcploop_add_method(struct mcploop_server *server,
                                  struct mcploop_text method,
                                  uint64_t tag);

// Adds a connection. `wire` is a `MCPLOOP_WIRE_*`. `tag` comes back with each of its events: use
// a descriptor, an index or a pointer.
mcploop_status mcploop_open(struct mcploop_server *server,
                            uint32_t wire,
                            uint64_t tag,
                            uint64_t *connection);

// Takes bytes that were read, split anywhere.
mcploop_status mcploop_receive(struct mcploop_server *server,
                               uint64_t connection,
                               const uint8_t *data,
                               size_t len);

// The peer will send no more. It may still be reading, so wait for `MCPLOOP_CLOSE`.
mcploop_status mcploop_receive_eof(struct mcploop_server *server, uint64_t connection);

// The next bytes to write to a connection, or `MCPLOOP_NONE`. They are lent until the next
// function that is given this server, and must not be passed to it.
mcploop_status mcploop_output(struct mcploop_server *server,
                              uint64_t connection,
                              const uint8_t **data,
                              size_t *len);

// The first `count` bytes of `mcploop_output` were written.
mcploop_status mcploop_written(struct mcploop_server *server, uint64_t connection, size_t count);

// The connection failed, or the host dropped it. No further event is about it.
mcploop_status mcploop_close(struct mcploop_server *server, uint64_t connection);

// Begins a request, on a server whose setting `layer` is `requests`. Then take its parts.
//
// `target` is the path with its query, still percent-encoded. Under HTTP/2, pass the authority as
// `Host`. `tag` comes back with each of its events.
mcploop_status mcploop_request(struct mcploop_server *server,
                               struct mcploop_text method,
                               struct mcploop_text target,
                               const struct mcploop_header *headers,
                               size_t header_count,
                               uint64_t tag,
                               uint64_t *request);

// Takes a piece of a request's body, after `MCPLOOP_PART_WANT_BODY`. A host that has the whole of
// it need not wait for that. Then go on taking parts.
//
// The library enforces `body_bytes`, `body_timeout_ms` and `total_bytes` on it.
mcploop_status mcploop_request_body(struct mcploop_server *server,
                                    uint64_t request,
                                    const uint8_t *data,
                                    size_t len,
                                    bool is_last);

// The next part of a request. After `MCPLOOP_NONE`, `MCPLOOP_READY` says when to ask again.
//
// Take a part only when there is room to write it: that is the backpressure. What it points to is
// lent until the next `mcploop_next_part` or `mcploop_poll` on this server.
mcploop_status mcploop_next_part(struct mcploop_server *server,
                                 uint64_t request,
                                 struct mcploop_part *part);

// The client went away before the last part, or the host gave up on it. No further `MCPLOOP_READY`
// is about the request.
mcploop_status mcploop_disconnect(struct mcploop_server *server, uint64_t request);

// Does the server's work, up to the next thing that needs the host. Any other function can make
// more, so sleep only after this has returned `MCPLOOP_NONE`. After a stop: `MCPLOOP_FINISHED`.
mcploop_status mcploop_poll(struct mcploop_server *server, struct mcploop_event *event);

// One `MCPLOOP_FIELD_*` of a call, or `MCPLOOP_NONE` if the call lacks it. The text is lent until
// the call is answered or taken over, or `mcploop_poll` reports that it was cancelled.
mcploop_status mcploop_call_field(struct mcploop_server *server,
                                  uint64_t call,
                                  uint32_t field,
                                  struct mcploop_text *value);

// The first value of an HTTP header of a call's request, lent like a field. `name` may be in any
// case. `MCPLOOP_NONE` if it is absent or not UTF-8, and always on `MCPLOOP_WIRE_LINES`.
mcploop_status mcploop_call_header(struct mcploop_server *server,
                                   uint64_t call,
                                   struct mcploop_text name,
                                   struct mcploop_text *value);

// A call's session, or `MCPLOOP_NONE` for a stateless client.
mcploop_status mcploop_call_session(struct mcploop_server *server,
                                    uint64_t call,
                                    uint64_t *session);

// The expiry that `mcploop_allow` was given for a call's credential, or `MCPLOOP_NONE`.
mcploop_status mcploop_call_expiry(struct mcploop_server *server,
                                   uint64_t call,
                                   uint64_t *expiry_us);

// `MCPLOOP_FIELD_TOKEN`, `MCPLOOP_FIELD_HTTP_METHOD` or `MCPLOOP_FIELD_PATH` of a credential, lent
// until the verdict.
mcploop_status mcploop_credential_field(struct mcploop_server *server,
                                        uint64_t credential,
                                        uint32_t field,
                                        struct mcploop_text *value);

// Like `mcploop_call_header`, for a credential's request. It is lent until the verdict.
mcploop_status mcploop_credential_header(struct mcploop_server *server,
                                         uint64_t credential,
                                         struct mcploop_text name,
                                         struct mcploop_text *value);

// Serves a credential's request as `principal`, to whom its sessions then belong.
//
// The rest is for the request's calls to read, and may be empty or 0. `scopes` are separated by
// spaces. `claims` is a JSON object. `expiry_us` counts from the Unix epoch, and if it has passed
// by the wall clock of `mcploop_set_clocks`, the request gets 401.
mcploop_status mcploop_allow(struct mcploop_server *server,
                             uint64_t credential,
                             struct mcploop_text principal,
                             struct mcploop_text scopes,
                             struct mcploop_text claims,
                             uint64_t expiry_us);

// Refuses a credential's request, with the challenge that OAuth has for `http_status`.
//
// That is 401 if the credential is missing, wrong or expired, 403 if it lacks `scopes`, and 503 if
// it cannot be checked now. Only 403 has `scopes`.
mcploop_status mcploop_deny(struct mcploop_server *server,
                            uint64_t credential,
                            uint32_t http_status,
                            struct mcploop_text scopes);

// `MCPLOOP_OK` if a call's credential has all of `scopes`, which are separated by spaces.
// Otherwise this fails the call with 403 and `insufficient_scope`, and returns `MCPLOOP_TAKEN`.
//
// Only `MCPLOOP_OK` permits the call. After `MCPLOOP_INVALID`, as when the setting
// `authentication` is not `host`, nothing was checked, and the host must fail the call itself.
//
// Call it first: a response that has begun can carry only a JSON-RPC error, as can HTTP+SSE.
mcploop_status mcploop_require_scope(struct mcploop_server *server,
                                     uint64_t call,
                                     struct mcploop_text scopes);

// A string argument, without its escapes. It may hold NUL bytes. It is lent for as long as a
// `mcploop_call_field`. An argument that is absent or null gives `MCPLOOP_NONE`, here and below.
mcploop_status mcploop_argument_string(struct mcploop_server *server,
                                       uint64_t call,
                                       struct mcploop_text key,
                                       struct mcploop_text *value);

// An integer argument. As in JSON Schema, `2.0` is one.
mcploop_status mcploop_argument_integer(struct mcploop_server *server,
                                        uint64_t call,
                                        struct mcploop_text key,
                                        int64_t *value);

// A number argument. It is always finite.
mcploop_status mcploop_argument_number(struct mcploop_server *server,
                                       uint64_t call,
                                       struct mcploop_text key,
                                       double *value);

// A boolean argument.
mcploop_status mcploop_argument_boolean(struct mcploop_server *server,
                                        uint64_t call,
                                        struct mcploop_text key,
                                        bool *value);

// The value at `pointer` in any `json`, as JSON: a nested argument, a claim, a capability, or part
// of an answer. `pointer` is a JSON Pointer, such as `/roots/0/uri`. The call is what lends it.
//
// This and its like parse all of `json` each time. To walk an array or an object, use
// `mcploop_json_items`.
mcploop_status mcploop_json_value(struct mcploop_server *server,
                                  uint64_t call,
                                  struct mcploop_text json,
                                  struct mcploop_text pointer,
                                  struct mcploop_text *value);

// A `mcploop_json_value` that is an array or an object, taken apart in one pass. Read each of its
// values with the other `mcploop_json_*`, whose `pointer` is empty for the value itself.
mcploop_status mcploop_json_items(struct mcploop_server *server,
                                  uint64_t call,
                                  struct mcploop_text json,
                                  struct mcploop_text pointer,
                                  struct mcploop_items *items);

// A `mcploop_json_value`, read as by `mcploop_argument_string`.
mcploop_status mcploop_json_string(struct mcploop_server *server,
                                   uint64_t call,
                                   struct mcploop_text json,
                                   struct mcploop_text pointer,
                                   struct mcploop_text *value);

// A `mcploop_json_value`, read as by `mcploop_argument_integer`.
mcploop_status mcploop_json_integer(struct mcploop_server *server,
                                    uint64_t call,
                                    struct mcploop_text json,
                                    struct mcploop_text pointer,
                                    int64_t *value);

// A `mcploop_json_value`, read as by `mcploop_argument_number`.
mcploop_status mcploop_json_number(struct mcploop_server *server,
                                   uint64_t call,
                                   struct mcploop_text json,
                                   struct mcploop_text pointer,
                                   double *value);

// A `mcploop_json_value`, read as by `mcploop_argument_boolean`.
mcploop_status mcploop_json_boolean(struct mcploop_server *server,
                                    uint64_t call,
                                    struct mcploop_text json,
                                    struct mcploop_text pointer,
                                    bool *value);

// Reports a call's progress, if its client asked for that. `total` is 0 if it is not known, and
// `message` may be empty. After `MCPLOOP_FULL`, just report again later.
mcploop_status mcploop_progress(struct mcploop_server *server,
                                uint64_t call,
                                double progress,
                                double total,
                                struct mcploop_text message);

// Sends a log message to one client, if it wants that `MCPLOOP_LEVEL_*`. `to` is a call or a
// session.
mcploop_status mcploop_log(struct mcploop_server *server,
                           uint64_t to,
                           uint32_t level,
                           struct mcploop_text message);

// Sends any notification to one client, such as a log with structured data. `to` is a call or a
// session. `params` is a JSON object, or empty.
mcploop_status mcploop_notify(struct mcploop_server *server,
                              uint64_t to,
                              struct mcploop_text method,
                              struct mcploop_text params);

// After `MCPLOOP_FULL` on a call, asks for one `MCPLOOP_WRITABLE`. `MCPLOOP_NONE` if there is room
// already, and so nothing to wait for.
mcploop_status mcploop_await_room(struct mcploop_server *server, uint64_t call);

// What `MCPLOOP_RECORD` announced: one line of JSON, with `level`, `message` and the details. No
// token is ever in it. It is lent until the next `mcploop_poll`.
mcploop_status mcploop_record(struct mcploop_server *server, struct mcploop_text *record);

// Gives the client's answer to a `MCPLOOP_ASK_*`, as JSON that is lent like a field. It works in
// every era, for the call of a tool, resource or prompt.
//
// If there is no answer under `key` yet, this returns `MCPLOOP_TAKEN`: forget the call. The client
// is asked at the next `mcploop_poll`, together with whatever else was asked for the call by then.
// When it has answered, **the call arrives again**, perhaps under another number. So ask before
// any side effect. If the client cannot answer, the call fails and does not come back. A form or a
// URL may also give `MCPLOOP_DECLINED` or `MCPLOOP_DISMISSED`.
//
// An answer counts only for the question that was shown. If that holds a clock or a nonce, put
// all that the user agrees to in `subject`, which is then compared in its place. Otherwise leave
// `subject` empty.
mcploop_status mcploop_ask(struct mcploop_server *server,
                           uint64_t call,
                           uint32_t kind,
                           struct mcploop_text key,
                           struct mcploop_text text,
                           struct mcploop_text detail,
                           struct mcploop_text subject,
                           struct mcploop_text *answer);

// Answers a tool or a resource with text, or a prompt with one message from the user.
mcploop_status mcploop_respond_text(struct mcploop_server *server,
                                    uint64_t call,
                                    struct mcploop_text text);

// Answers a resource with any bytes, or a tool or a prompt with an image or a sound. For a
// resource, an empty `mime_type` means the one in its definition.
mcploop_status mcploop_respond_bytes(struct mcploop_server *server,
                                     uint64_t call,
                                     const uint8_t *data,
                                     size_t len,
                                     struct mcploop_text mime_type);

// Answers a tool with a JSON `value`, as `structuredContent` and also as text, in the form that
// the client's revision has. It is not checked against the tool's `outputSchema`.
mcploop_status mcploop_respond_structured(struct mcploop_server *server,
                                          uint64_t call,
                                          struct mcploop_text value);

// Answers a `MCPLOOP_COMPLETE` with suggestions, the best first. The first 100 are sent.
mcploop_status mcploop_respond_values(struct mcploop_server *server,
                                      uint64_t call,
                                      const struct mcploop_text *values,
                                      size_t count);

// Answers any call with its whole `result`, a JSON object: a `CallToolResult` for a tool, say. It
// is sent as it is, so it must suit the call's `MCPLOOP_FIELD_REVISION`.
mcploop_status mcploop_respond_json(struct mcploop_server *server,
                                    uint64_t call,
                                    struct mcploop_text result);

// Fails a call. A tool's failure is a result that the model reads, and any other is error -32603.
mcploop_status mcploop_respond_error(struct mcploop_server *server,
                                     uint64_t call,
                                     struct mcploop_text message);

// Fails any call with this JSON-RPC error, such as -32602 for bad arguments. For a resource that
// does not exist use -32002, which is sent in the form that the client's revision has.
mcploop_status mcploop_respond_rpc_error(struct mcploop_server *server,
                                         uint64_t call,
                                         int64_t code,
                                         struct mcploop_text message);

// Makes the call of a tool a task (`io.modelcontextprotocol/tasks`), which needs the setting
// `offer`. The library answers the client's polls, and the host goes on as with any call.
//
// For a client without that extension it stays an ordinary call, and this returns `MCPLOOP_NONE`.
// But with `is_required`, it then fails with -32021, and this returns `MCPLOOP_TAKEN`.
mcploop_status mcploop_start_task(struct mcploop_server *server, uint64_t call, bool is_required);

// Makes a stop save the open Streamable HTTP sessions, for `mcploop_saved_sessions`.
mcploop_status mcploop_save_sessions_at_stop(struct mcploop_server *server);

// What the stop has saved, lent until the server is freed. It is there by `MCPLOOP_FINISHED`, and
// until then this may return `MCPLOOP_NONE`. It holds the sessions' ids, so keep it private.
mcploop_status mcploop_saved_sessions(struct mcploop_server *server, struct mcploop_text *saved);

// Serves the sessions of `mcploop_saved_sessions` again, under the same ids, and says how many.
// Call it once, before the first request. What is damaged or of a later release is
// `MCPLOOP_INVALID`.
//
// Delete the stored copy for good before you serve. If it were restored again after a crash,
// sessions that have closed since would come back.
mcploop_status mcploop_restore_sessions(struct mcploop_server *server,
                                        struct mcploop_text saved,
                                        size_t *count);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* MCPLOOP_H */
