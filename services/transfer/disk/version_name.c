#include "services/transfer/disk/version_name.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/text.h"
#include "services/transfer/disk/path.h"

/* Where the extension begins, which tells programs how to open the file; or the name's end. */
static const char *extension_of(const char *name)
{
    const char *dot = strrchr(name, '.');
    if (!dot || dot == name || strchr(dot, ' '))
        return strchr(name, '\0');
    return dot - name > 4 && strncmp(dot - 4, ".tar", 4) == 0 ? dot - 4 : dot;
}

bool version_name(const char *path, uint64_t version, char out[LIMIT_PATH + 1])
{
    if (!version)
        return text_copy(out, LIMIT_PATH + 1, path);
    const char *extension = extension_of(path_leaf(path));
    return snprintf(out, LIMIT_PATH + 1, "%.*s (version %" PRIu64 ")%s", (int)(extension - path),
                    path, version, extension) <= LIMIT_PATH;
}
