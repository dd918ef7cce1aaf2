#include "lib/config/home.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

static bool join(char out[HOME_PATH_MAX], const char *base, const char *rest, struct error *error)
{
    if (snprintf(out, HOME_PATH_MAX, "%s%s", base, rest) < HOME_PATH_MAX)
        return true;
    return error_set(error, FAULT_USAGE, "the node's folder has a path of over %d bytes: %s",
                     HOME_PATH_MAX - 1, base);
}

static bool find_under(struct home *home, const char *root, struct error *error)
{
    char here[HOME_PATH_MAX], base[HOME_PATH_MAX] = "";
    if (*root != '/' && !getcwd(here, sizeof here))
        return error_system(error, "cannot find the current folder");
    return (*root == '/' || join(base, here, "/", error)) && join(home->root, base, root, error) &&
           join(home->config, home->root, "/fourwire.conf", error) &&
           join(home->data, home->root, "", error) &&
           join(home->state, home->root, "/state", error) &&
           join(home->run, home->root, "/run", error) &&
           join(home->inbox, home->root, "/inbox", error);
}

/* The XDG specification has relative values ignored. */
static const char *absolute_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value == '/' ? value : NULL;
}

static bool find_xdg(char out[HOME_PATH_MAX], const char *variable, const char *usual,
                     const char *rest, struct error *error)
{
    const char *base = absolute_variable(variable), *user = absolute_variable("HOME");
    char fallback[HOME_PATH_MAX];
    if (base)
        return join(out, base, rest, error);
    if (!user)
        return error_set(error, FAULT_USAGE, "HOME is not set; set it, or pass --home DIR");
    return join(fallback, user, usual, error) && join(out, fallback, rest, error);
}

/* Finder hides ~/.local, and Downloads needs a consent that a service cannot ask for. ~/Fourwire
 * could be a checkout named in another letter case. */
static bool find_inbox(struct home *home, struct error *error)
{
#ifdef __APPLE__
    if (!absolute_variable("XDG_DATA_HOME"))
        return join(home->inbox, absolute_variable("HOME"), "/Fourwire-Inbox", error);
#endif
    return join(home->inbox, home->data, "/inbox", error);
}

bool home_find(struct home *home, const char *option, struct error *error)
{
    *home = (struct home){0};
    if (option && !*option)
        return error_set(error, FAULT_USAGE, "--home needs a folder");
    const char *root = option ? option : getenv("FOURWIRE_HOME");
    if (root && *root)
        return find_under(home, root, error);
    /* Not XDG_RUNTIME_DIR: cron and sudo do not set it, and it goes at logout while a detached
     * stack runs on, so commands would lose their node. */
    return find_xdg(home->config, "XDG_CONFIG_HOME", "/.config", "/fourwire/fourwire.conf",
                    error) &&
           find_xdg(home->data, "XDG_DATA_HOME", "/.local/share", "/fourwire", error) &&
           find_xdg(home->state, "XDG_STATE_HOME", "/.local/state", "/fourwire", error) &&
           join(home->run, home->state, "/run", error) && find_inbox(home, error);
}

bool home_prepare(const struct home *home, struct error *error)
{
    char config[HOME_PATH_MAX];
    text_copy(config, sizeof config, home->config);
    if (!file_make_folders(dirname(config), 0700, error) ||
        !file_make_folders(home->data, 0700, error) ||
        !file_make_folders(home->state, 0700, error) || !file_make_folders(home->run, 0700, error))
        return false;
    struct stat run;
    if (stat(home->run, &run) < 0)
        return error_system(error, "cannot use %s", home->run);
    if (run.st_uid != geteuid())
        return error_set(error, FAULT_USAGE, "%s belongs to another user; run as that user",
                         home->run);
    if ((run.st_mode & 077) && chmod(home->run, 0700) < 0)
        return error_system(error, "cannot make %s private", home->run);
    return true;
}

struct home_path home_file(const char *folder, const char *name)
{
    struct home_path out;
    snprintf(out.path, sizeof out.path, "%s/%s", folder, name);
    return out;
}
