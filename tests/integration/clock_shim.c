/* Moves the date that transfer sees by the seconds in the file that SHIM_CLOCK names. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

time_t time(time_t *out)
{
    struct timespec now;
    char text[32] = "";
    FILE *file = strcmp(program_invocation_short_name, "fourwire-transfer") == 0
                     ? fopen(getenv("SHIM_CLOCK"), "re")
                     : NULL;
    if (file) {
        if (!fgets(text, sizeof text, file))
            *text = '\0';
        fclose(file);
    }
    clock_gettime(CLOCK_REALTIME, &now);
    now.tv_sec += strtol(text, NULL, 10);
    if (out)
        *out = now.tv_sec;
    return now.tv_sec;
}
