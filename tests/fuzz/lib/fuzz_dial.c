/* What answers a stream's request. The source is included so that the input can come from a socket
 * pair, in place of a TCP connection. */
#include "lib/net/dial.c"

#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    fuzz_seed_text("HTTP/1.1 101 Switching Protocols\r\nUpgrade: fourwire/1\r\n\r\n"
                   "a nonce, 16 longand a proof of thirty-two bytes.");
    fuzz_seed_text("HTTP/1.1 401 Unauthorized\r\n\r\n{\"error\": \"the ticket has expired\"}");
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    int pair[2];
    fuzz_assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    fuzz_assert(write(pair[1], bytes, size) >= 0 && close(pair[1]) == 0);
    struct error error;
    struct dialing self = {.io = {pair[0], NULL, clock_ms() + 60000, -1}, .error = &error};
    uint64_t status;
    if (read_status(&self, &status))
        fuzz_assert(status == 101 ? !swap_proofs(&self) : read_refusal(&self, status) != DIAL_OPEN);
    close(pair[0]);
}
