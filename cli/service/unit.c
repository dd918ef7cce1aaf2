#include "cli/service/unit.h"

#include <openssl/sha.h>
#include <string.h>

#include "lib/base/text.h"

const char *const unit_variables[UNIT_VARIABLES] = {"HOME", "FOURWIRE_HOME", "XDG_CONFIG_HOME",
                                                    "XDG_DATA_HOME", "XDG_STATE_HOME"};

/* Replaces each character of `special` with the text at its place in `written`. */
static const char *escape(const char *text, const char *special, const char *const written[],
                          struct arena *arena)
{
    char *out = arena_alloc(arena, strlen(text) * strlen("&amp;") + 1), *end = out;
    for (; *text; text++) {
        const char *found = strchr(special, *text);
        if (found)
            end = stpcpy(end, written[found - special]);
        else
            *end++ = *text;
    }
    return out;
}

static const char *xml(const char *text, struct arena *arena)
{
    static const char *const written[] = {"&amp;", "&lt;", "&gt;"};
    return arena_format(arena, "<string>%s</string>", escape(text, "&<>", written, arena));
}

/* systemd expands `$` only in a command's arguments. */
static const char *quoted(const char *text, bool is_argument, struct arena *arena)
{
    static const char *const written[] = {"\\\\", "\\\"", "%%", "$$"};
    return arena_format(arena, "\"%s\"",
                        escape(text, is_argument ? "\\\"%$" : "\\\"%", written, arena));
}

/* Tells apart the nodes of one user. */
static const char *suffix(const char *root, struct arena *arena)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    char hex[9];
    text_hex(hex, SHA256((const uint8_t *)root, strlen(root), digest), sizeof hex / 2);
    return *root ? arena_format(arena, "-%s", hex) : "";
}

static const char *node_keys(const struct unit_request *request, struct arena *arena)
{
    const char *variables = "";
    for (size_t i = 0; i < UNIT_VARIABLES; i++)
        variables = arena_format(arena, "%s    <key>%s</key>%s\n", variables, unit_variables[i],
                                 xml(request->values[i], arena));
    /* Without "Interactive", launchd throttles a job's use of the processor and the disk. */
    return arena_format(
        arena,
        "  <key>ProgramArguments</key><array>%s<string>up</string>%s%s</array>\n"
        "  <key>EnvironmentVariables</key><dict>\n%s  </dict>\n"
        "  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>\n"
        "  <key>ProcessType</key><string>Interactive</string>\n"
        "  <key>ExitTimeOut</key><integer>30</integer>\n%s",
        xml(request->program, arena), *request->root ? xml("--home", arena) : "",
        *request->root ? xml(request->root, arena) : "", variables,
        request->kind == UNIT_USER
            ? ""
            : arena_format(arena, "  <key>UserName</key>%s\n", xml(request->user, arena)));
}

static void make_plist(const struct unit_request *request, struct unit *out, struct arena *arena)
{
    const char *label = "org.fourwire.mesh-helper", *keys;
    if (request->kind == UNIT_MESH) {
        keys = arena_format(arena,
                            "  <key>ProgramArguments</key><array>%s%s</array>\n"
                            "  <key>KeepAlive</key><true/>\n",
                            xml(UNIT_MESH_HELPER, arena), xml(request->user, arena));
    } else {
        label = arena_format(arena, "org.fourwire.node.%u%s", request->uid,
                             suffix(request->root, arena));
        keys = node_keys(request, arena);
    }
    out->scope = out->needs_root ? "system" : arena_format(arena, "gui/%u", request->uid);
    out->name = arena_format(arena, "%s/%s", out->scope, label);
    out->path =
        arena_format(arena, "%s/%s.plist",
                     out->needs_root ? "/Library/LaunchDaemons" : request->user_folder, label);
    out->text = arena_format(arena,
                             "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                             "<!DOCTYPE plist PUBLIC \"-//Apple//DTD PLIST 1.0//EN\" "
                             "\"http://www.apple.com/DTDs/PropertyList-1.0.dtd\">\n"
                             "<plist version=\"1.0\"><dict>\n"
                             "  <key>Label</key>%s\n"
                             "  <key>RunAtLoad</key><true/>\n"
                             "%s</dict></plist>\n",
                             xml(label, arena), keys);
}

static const char *assignment(const char *name, const char *value, struct arena *arena)
{
    return arena_format(arena, "Environment=%s\n",
                        quoted(arena_format(arena, "%s=%s", name, value), false, arena));
}

static const char *node_unit(const struct unit_request *request, struct arena *arena)
{
    const char *program = quoted(request->program, false, arena), *variables = "", *home = "";
    for (size_t i = 0; i < UNIT_VARIABLES; i++)
        variables = arena_format(arena, "%s%s", variables,
                                 assignment(unit_variables[i], request->values[i], arena));
    if (*request->root)
        home = arena_format(arena, " --home %s", quoted(request->root, true, arena));
    /* With KillMode=mixed the supervisor stops its services itself, in their order. */
    return arena_format(arena,
                        "# Written by `fourwire service install`. Put changes in a drop-in.\n"
                        "[Unit]\nDescription=Fourwire file transfer\n"
                        "Documentation=man:fourwire(1)\n"
                        "StartLimitIntervalSec=60\nStartLimitBurst=20\n\n"
                        "[Service]\nType=notify\n%sExecStart=%s up%s\nExecReload=%s reload%s\n"
                        "KillMode=mixed\nWatchdogSec=60\n"
                        "Restart=on-failure\nRestartSec=1\nRestartPreventExitStatus=2\n\n"
                        "[Install]\nWantedBy=%s.target\n",
                        variables, program, home, program, home,
                        request->kind == UNIT_USER ? "default" : "multi-user");
}

static void make_unit(const struct unit_request *request, struct unit *out, struct arena *arena)
{
    const char *folder = out->needs_root ? "/etc/systemd/system" : request->user_folder;
    out->scope = out->needs_root ? "--system" : "--user";
    if (request->kind == UNIT_MESH) {
        out->name = arena_format(arena, "fourwire-mesh@%s.service", request->user);
        out->path = arena_format(arena, "%s/%s.d/fourwire-home.conf", folder, out->name);
        out->text =
            arena_format(arena, "[Service]\n%s", assignment("FOURWIRE_HOME", request->root, arena));
    } else {
        out->name = arena_format(arena, "fourwire-node%s.service", suffix(request->root, arena));
        out->path = arena_format(arena, "%s/%s", folder, out->name);
        out->text = node_unit(request, arena);
    }
}

static bool check_text(const char *text, struct arena *arena, struct error *error)
{
    return strcmp(text, text_printable(arena, text)) == 0 ||
           error_set(error, FAULT_USAGE,
                     "a service cannot be given '%s', which is not printable UTF-8", text);
}

bool unit_make(const struct unit_request *request, struct unit *out, struct arena *arena,
               struct error *error)
{
    bool ok = check_text(request->program, arena, error) &&
              check_text(request->user, arena, error) && check_text(request->root, arena, error);
    for (size_t i = 0; ok && i < UNIT_VARIABLES; i++)
        ok = check_text(request->values[i], arena, error);
    if (ok && !request->launchd && strpbrk(request->program, "\\\"'"))
        return error_set(error, FAULT_USAGE,
                         "systemd runs no program with a quote or a backslash in its path: %s",
                         request->program);
    *out = (struct unit){.needs_root = request->kind != UNIT_USER};
    if (ok)
        (request->launchd ? make_plist : make_unit)(request, out, arena);
    return ok;
}
