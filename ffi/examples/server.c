// An MCP server on poll(2), with one tool that answers now or later. It stops on SIGINT or SIGTERM.
//
//   cc ffi/examples/server.c $(pkg-config --cflags --libs mcploop) -o server
//   ./server 8000

#define _DEFAULT_SOURCE

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "mcploop.h"

// A socket's slot in `fds` is also its tag.
enum { LISTENER, SIGNALS, FIRST_SOCKET, SLOTS = 256 };
enum { MOST_ECHOES = 64, LONGEST_DELAY_MS = 60000 };

static mcploop_server *server;
static struct pollfd fds[SLOTS];
static struct peer {
    uint64_t connection;
    bool has_ended;
} peers[SLOTS];
// Calls that are answered later. Their text is lent by the call, so it needs no copy.
static struct echo {
    uint64_t call, due_us;
    mcploop_text text;
} echoes[MOST_ECHOES];
static int signal_pipe[2];

static void check(mcploop_status status) {
    if (status >= 0) return;
    mcploop_text why = mcploop_last_error();
    fprintf(stderr, "mcploop: %.*s\n", (int)why.len, why.data);
    exit(1);
}

static int check_os(int result, const char *what) {
    if (result >= 0) return result;
    perror(what);
    exit(1);
}

static uint64_t clock_us(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static uint64_t now_us(void) { return clock_us(CLOCK_MONOTONIC); }

// --- The tool ---

static struct echo *find_echo(uint64_t call) {
    for (struct echo *echo = echoes; echo < echoes + MOST_ECHOES; echo++)
        if (echo->call == call) return echo;
    return NULL;
}

static mcploop_status begin_echo(uint64_t call) {
    mcploop_text text;
    int64_t delay_ms = 0;
    if (mcploop_argument_string(server, call, MCPLOOP_TEXT("text"), &text) != MCPLOOP_OK)
        return mcploop_respond_error(server, call, MCPLOOP_TEXT("`text` must be a string"));
    if (mcploop_argument_integer(server, call, MCPLOOP_TEXT("delay_ms"), &delay_ms) < 0 ||
        delay_ms < 0 || delay_ms > LONGEST_DELAY_MS)
        return mcploop_respond_error(server, call, MCPLOOP_TEXT("`delay_ms` must be 0 to 60000"));
    if (delay_ms == 0) return mcploop_respond_text(server, call, text);

    struct echo *echo = find_echo(0);
    if (!echo) return mcploop_respond_error(server, call, MCPLOOP_TEXT("too many echoes wait"));
    *echo = (struct echo){call, now_us() + (uint64_t)delay_ms * 1000, text};
    mcploop_progress(server, call, 0, 1, MCPLOOP_TEXT("waiting"));
    return MCPLOOP_OK;
}

static void finish_due_echoes(uint64_t now) {
    for (struct echo *echo = echoes; echo < echoes + MOST_ECHOES; echo++) {
        if (echo->call && echo->due_us <= now) {
            check(mcploop_respond_text(server, echo->call, echo->text));
            echo->call = 0;
        }
    }
}

// --- Sockets ---

static void forget(size_t slot) {
    close(fds[slot].fd);
    fds[slot] = (struct pollfd){.fd = -1};
}

static void drop(size_t slot) {
    mcploop_close(server, peers[slot].connection);
    forget(slot);
}

static void accept_one(void) {
    int fd = accept(fds[LISTENER].fd, NULL, NULL), on = 1;
    if (fd < 0) return;
    size_t slot = FIRST_SOCKET;
    while (slot < SLOTS && fds[slot].fd >= 0) slot++;
    if (slot == SLOTS) {
        close(fd);
        return;
    }
    fcntl(fd, F_SETFL, O_NONBLOCK);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    fds[slot] = (struct pollfd){.fd = fd, .events = POLLIN};
    peers[slot].has_ended = false;
    check(mcploop_open(server, MCPLOOP_WIRE_HTTP, slot, &peers[slot].connection));
}

static void read_some(size_t slot) {
    static uint8_t buffer[64 * 1024];
    ssize_t count = read(fds[slot].fd, buffer, sizeof buffer);
    if (count > 0) {
        check(mcploop_receive(server, peers[slot].connection, buffer, (size_t)count));
    } else if (count == 0) {
        peers[slot].has_ended = true;
        fds[slot].events &= ~POLLIN;
        check(mcploop_receive_eof(server, peers[slot].connection));
    } else if (errno != EAGAIN && errno != EINTR) {
        drop(slot);
    }
}

static void write_some(size_t slot) {
    const uint8_t *data;
    size_t len;
    fds[slot].events &= ~POLLOUT;
    while (mcploop_output(server, peers[slot].connection, &data, &len) == MCPLOOP_OK) {
        ssize_t count = write(fds[slot].fd, data, len);
        if (count < 0) {
            if (errno == EAGAIN || errno == EINTR) fds[slot].events |= POLLOUT;
            else drop(slot);
            return;
        }
        check(mcploop_written(server, peers[slot].connection, (size_t)count));
    }
}

static int listen_on_loopback(uint16_t port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address;
    int fd = check_os(socket(AF_INET, SOCK_STREAM, 0), "socket"), on = 1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    check_os(bind(fd, (struct sockaddr *)&address, size), "bind");
    check_os(listen(fd, SOMAXCONN), "listen");
    check_os(getsockname(fd, (struct sockaddr *)&address, &size), "getsockname");
    fcntl(fd, F_SETFL, O_NONBLOCK);
    printf("http://127.0.0.1:%d/mcp\n", ntohs(address.sin_port));
    fflush(stdout);
    return fd;
}

// --- The loop ---

// Does all that the server asks. False once it has stopped.
static bool drain(void) {
    mcploop_event event;
    mcploop_status status;
    while ((status = mcploop_poll(server, &event)) == MCPLOOP_OK) {
        size_t slot = (size_t)event.tag;
        switch (event.kind) {
        case MCPLOOP_WRITE: write_some(slot); break;
        case MCPLOOP_PAUSE_READ: fds[slot].events &= ~POLLIN; break;
        case MCPLOOP_RESUME_READ: fds[slot].events |= peers[slot].has_ended ? 0 : POLLIN; break;
        case MCPLOOP_SHUTDOWN_WRITE: shutdown(fds[slot].fd, SHUT_WR); break;
        case MCPLOOP_CLOSE: forget(slot); break;
        case MCPLOOP_CALL: check(begin_echo(event.id)); break;
        case MCPLOOP_CANCELLED: find_echo(event.id)->call = 0; break;
        default: break;
        }
    }
    check(status);
    return status != MCPLOOP_FINISHED;
}

static int timeout_ms(void) {
    uint64_t now = now_us(), wake = now + 60 * 1000000, deadline;
    if (mcploop_deadline(server, &deadline) == MCPLOOP_OK && deadline < wake) wake = deadline;
    for (struct echo *echo = echoes; echo < echoes + MOST_ECHOES; echo++)
        if (echo->call && echo->due_us < wake) wake = echo->due_us;
    return wake <= now ? 0 : (int)((wake - now + 999) / 1000);
}

static void note_signal(int number) {
    int saved = errno;
    while (write(signal_pipe[1], &number, 1) < 0 && errno == EINTR) {}
    errno = saved;
}

int main(int argc, char **argv) {
    uint8_t seed[MCPLOOP_SEED_BYTES];
    check_os(getentropy(seed, sizeof seed), "getentropy");
    mcploop_setting settings[] = {
        {MCPLOOP_TEXT("name"), MCPLOOP_TEXT("c-server")},
        {MCPLOOP_TEXT("version"), MCPLOOP_TEXT("1.0.0")},
        // Fewer than SLOTS, so that one too many can be told 503.
        {MCPLOOP_TEXT("connections"), MCPLOOP_TEXT("200")},
    };
    check(mcploop_new(settings, sizeof settings / sizeof *settings, seed, sizeof seed, now_us(),
                      &server));
    check(mcploop_add_tool(
        server, MCPLOOP_TEXT("echo"), MCPLOOP_TEXT("Returns the text, after a delay if asked"),
        MCPLOOP_TEXT("{\"type\": \"object\", \"required\": [\"text\"], \"properties\": {"
                     "\"text\": {\"type\": \"string\"}, \"delay_ms\": {\"type\": \"integer\"}}}"),
        0));

    check_os(pipe(signal_pipe), "pipe");
    signal(SIGPIPE, SIG_IGN);
    signal(SIGINT, note_signal);
    signal(SIGTERM, note_signal);
    for (size_t slot = 0; slot < SLOTS; slot++) fds[slot].fd = -1;
    fds[SIGNALS] = (struct pollfd){.fd = signal_pipe[0], .events = POLLIN};
    uint16_t port = argc > 1 ? (uint16_t)atoi(argv[1]) : 8000;
    fds[LISTENER] = (struct pollfd){.fd = listen_on_loopback(port), .events = POLLIN};

    while (drain()) {
        if (poll(fds, SLOTS, timeout_ms()) < 0) {
            if (errno == EINTR) continue;
            check_os(-1, "poll");
        }
        uint64_t now = now_us();
        check(mcploop_set_clocks(server, now, clock_us(CLOCK_REALTIME)));
        finish_due_echoes(now);
        for (size_t slot = FIRST_SOCKET; slot < SLOTS; slot++) {
            if (fds[slot].revents & POLLOUT) write_some(slot);
            if (fds[slot].revents & POLLIN) read_some(slot);
            else if (fds[slot].revents & (POLLERR | POLLHUP)) drop(slot);
        }
        if (fds[LISTENER].revents) accept_one();
        if (fds[SIGNALS].revents) {
            fds[SIGNALS].events = 0;
            check(mcploop_shut_down(server));
        }
        check(mcploop_advance(server, now));
    }
    mcploop_free(server);
    return 0;
}
