#include "lib/os/random.h"

#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#define ENTROPY_MAX 256 /* in one call */

void random_bytes(void *out, size_t size)
{
    for (size_t done = 0; done < size; done += ENTROPY_MAX) {
        if (getentropy((char *)out + done, size - done < ENTROPY_MAX ? size - done : ENTROPY_MAX))
            abort();
    }
}

void random_hex(char *out, size_t size)
{
    random_bytes(out, size);
    for (size_t i = 0; i < size; i++)
        out[i] = "0123456789abcdef"[out[i] & 15];
    out[size - 1] = '\0';
}
