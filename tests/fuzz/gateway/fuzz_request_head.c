/* What the gateway itself reads in an unknown client's request head: the target, the headers'
 * syntax, the job, the credentials and the conditions. An input is a method, a target and the
 * headers, each on a line. The three functions below stand in for libmicrohttpd, which would have
 * split it so. */
#include <string.h>
#include <strings.h>

#include "services/gateway/http.h"
#include "services/gateway/request.h"
#include "services/gateway/ticket_auth.h"
#include "tests/fuzz/fuzz.h"

#define HEADERS_MAX 16
#define ETAG "\"7f-1\""

static struct home home;
static struct gateway gateway;
static struct {
    const char *name, *value;
} headers[HEADERS_MAX];
static int header_count;
static unsigned answer;

int MHD_get_connection_values(struct MHD_Connection *connection, enum MHD_ValueKind kind,
                              MHD_KeyValueIterator visit, void *context)
{
    (void)connection;
    for (int i = 0; i < header_count; i++)
        visit(context, kind, headers[i].name, headers[i].value);
    return header_count;
}

const char *MHD_lookup_connection_value(struct MHD_Connection *connection, enum MHD_ValueKind kind,
                                        const char *name)
{
    (void)connection, (void)kind;
    for (int i = 0; i < header_count; i++) {
        if (strcasecmp(headers[i].name, name) == 0)
            return headers[i].value;
    }
    return NULL;
}

enum MHD_Result MHD_queue_response(struct MHD_Connection *connection, unsigned status,
                                   struct MHD_Response *response)
{
    (void)connection, (void)response;
    answer = status;
    return MHD_YES;
}

static void seed_credentials(void)
{
    const struct msg_claims claims = {
        "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef", true, true, 600};
    struct ticket_exchange exchange = {0};
    struct arena arena = {0};
    ticket_mint(&exchange.ticket, &claims, (uint8_t[TICKET_MAC_SIZE]){1});
    fuzz_seed_text(arena_format(&arena, "PUT\n/v1/files/inbox/x\nAuthorization:Bearer  %s ",
                                ticket_format(&exchange.ticket).text));
    fuzz_seed_text(arena_format(&arena, "GET\n/v1/stream\nAuthorization:Fourwire %s",
                                ticket_format_request(&exchange).text));
    arena_free(&arena);
}

void fuzz_seeds(void)
{
    struct error error;
    fuzz_assert(home_find(&home, fuzz_folder(), &error));
    fuzz_assert((gateway.ticket_keys = ticket_keys_open(&home, &error)));
    fuzz_seed_text("GET\nhttps://nas:5201/v1/health\nHost:[::1]:5201\nFourwire-Job:a-1");
    fuzz_seed_text("POST\n/v1/join\nContent-Length:16385\nTransfer-Encoding:chunked");
    fuzz_seed_text("HEAD\n/v1/files/a/b\nIf-Match:\"x\", " ETAG "\nIf-None-Match:W/" ETAG ",*");
    seed_credentials();
}

/* Each piece is a block of its own, so that a read past its end is seen. */
static const char *next_piece(char **rest, const char *end, struct arena *arena)
{
    return *rest ? arena_text(arena, strsep(rest, end)) : NULL;
}

static void read_headers(char *rest, struct arena *arena)
{
    for (header_count = 0; rest && header_count < HEADERS_MAX; header_count++) {
        char *line = strsep(&rest, "\n");
        headers[header_count].name = next_piece(&line, ":", arena);
        headers[header_count].value = next_piece(&line, "", arena);
    }
}

static void check_conditions(struct request *request)
{
    bool must_match = false;
    for (int i = 0; i < header_count; i++)
        must_match |= headers[i].value && strcasecmp(headers[i].name, "If-Match") == 0;
    fuzz_assert(request_precondition(request, NULL) ==
                (must_match ? MHD_HTTP_PRECONDITION_FAILED : 0));
    fuzz_assert(request_precondition(request, ETAG) != MHD_HTTP_PRECONDITION_FAILED || must_match);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    char *rest = arena_copy(arena, bytes, size);
    const char *method = next_piece(&rest, "\n", arena), *target = next_piece(&rest, "\n", arena);
    if (!target)
        return;
    read_headers(rest, arena);
    struct connection connection = {.gateway = &gateway, .info.remote.family = AF_INET};
    struct request request = {&gateway, &connection, .is_http_1_0 = size % 2};
    answer = 0;
    http_begin(&request, method, target);
    fuzz_assert(answer ? answer / 100 == 4 : request.route && strcmp(method, "PUT") != 0);
    fuzz_assert(!strpbrk(request.job, " \r\x1b/"));
    fuzz_assert(!ticket_auth_bearer(&request) && !ticket_auth_stream(&request));
    fuzz_assert(answer == MHD_HTTP_UNAUTHORIZED);
    check_conditions(&request);
    request_free(&request);
}
