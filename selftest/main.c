/* fourwire-selftest: tries each call of lib/os on this machine. `fourwire doctor --self-test` runs
 * it; it is a program of its own so that the command need not load every library. */
#include <curl/curl.h>
#include <ftw.h>
#include <jansson.h>
#include <libxml/parser.h>
#include <microhttpd.h>
#include <miniupnpc/miniupnpc.h>
#include <msgpack.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <utf8proc.h>
#include <xxhash.h>
#include <zmq.h>
#include <zstd.h>

#include "lib/base/memory.h"
#include "lib/os/spawn.h"
#include "lib/os/system.h"
#include "proto/jsonform.h"
#include "selftest/check.h"

#define CHILD_LIFE_S 20

static json_t *describe_machine(struct arena *arena)
{
    struct utsname names = {0};
    int major, minor, patch;
    unsigned xxhash = XXH_versionNumber();
    uname(&names);
    zmq_version(&major, &minor, &patch);
    const char *libraries = arena_format(
        arena,
        "OpenSSL %s, ZeroMQ %d.%d.%d, curl %s, libmicrohttpd %s, msgpack-c %s, Jansson %s, "
        "xxHash %u.%u.%u, utf8proc %s, zstd %s, SQLite %s, libxml2 %s, miniupnpc %s",
        OpenSSL_version(OPENSSL_VERSION_STRING), major, minor, patch,
        curl_version_info(CURLVERSION_NOW)->version, MHD_get_version(), msgpack_version(),
        JANSSON_VERSION, xxhash / 10000, xxhash / 100 % 100, xxhash % 100, utf8proc_version(),
        ZSTD_versionString(), sqlite3_libversion(), LIBXML_DOTTED_VERSION, MINIUPNPC_VERSION);
    return json_pack("{sssososossss}", "fourwire", FOURWIRE_VERSION, "system",
                     jsonform_string(system_release(arena)), "kernel",
                     jsonform_string(arena_format(arena, "%s %s", names.sysname, names.release)),
                     "processor", jsonform_string(names.machine), "compiler", __VERSION__,
                     "libraries", libraries);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

static bool run_all(bool as_json, struct arena *arena)
{
    static const struct check *const tables[] = {process_checks, file_checks, watch_checks,
                                                 network_checks};
    static const char *const names[] = {"ok", "partly", "failed"};
    size_t counts[COUNT_OF(names)] = {0};
    json_t *report = describe_machine(arena), *checks = json_array(), *value;
    const char *key;
    json_object_foreach(as_json ? NULL : report, key, value)
        printf("%-10s %s\n", key, json_string_value(value));
    fputs(as_json ? "" : "\n", stdout);
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct check *check = tables[i]; check->name; check++) {
            enum check_result result;
            const char *details = check_run(check, &result, arena);
            counts[result]++;
            json_array_append_new(checks,
                                  json_pack("{ssssso}", "name", check->name, "result",
                                            names[result], "details", jsonform_string(details)));
            if (!as_json)
                printf("%-7s %s%s%s\n", names[result], check->name, *details ? ": " : "", details);
        }
    }
    json_object_set_new(report, "ok", json_boolean(!counts[CHECK_FAILED]));
    json_object_set_new(report, "checks", checks);
    char *line = jsonform_line(report);
    if (as_json)
        puts(line);
    else
        printf("\n%zu work, %zu in part, %zu failed.\n", counts[CHECK_OK], counts[CHECK_PARTLY],
               counts[CHECK_FAILED]);
    free(line);
    return !counts[CHECK_FAILED];
}

/* For the check of spawn_bound: it says that it is bound, and waits to be killed. */
static int be_child(void)
{
    spawn_die_with_parent();
    return write(CHECK_CHILD_FD, "b", 1) != 1 || sleep(CHILD_LIFE_S);
}

int main(int argc, char **argv)
{
    const char *option = argc == 2 ? argv[1] : "", *temporary = getenv("TMPDIR");
    if (strcmp(option, CHECK_CHILD_ARGUMENT) == 0)
        return be_child();
    if (strcmp(option, "--version") == 0)
        return printf("fourwire-selftest %s\n", FOURWIRE_VERSION) < 0;
    if (argc > 1 && strcmp(option, "--json") != 0) {
        bool asked = strcmp(option, "--help") == 0;
        fputs("usage: fourwire-selftest [--json]\n\nTries the system calls that Fourwire needs. "
              "`fourwire doctor --self-test` runs it.\n",
              asked ? stdout : stderr);
        return asked ? 0 : FAULT_USAGE;
    }
    struct arena arena = {0};
    char *folder = arena_format(&arena, "%s/fourwire-selftest-XXXXXX",
                                temporary && *temporary == '/' ? temporary : "/tmp");
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    bool ok = mkdtemp(folder) && chdir(folder) == 0;
    if (ok) {
        ok = run_all(argc > 1, &arena);
        nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    } else {
        fprintf(stderr, "fourwire: cannot make a temporary folder: %s\n", strerror(errno));
    }
    arena_free(&arena);
    return ok ? 0 : FAULT_FAILED;
}
