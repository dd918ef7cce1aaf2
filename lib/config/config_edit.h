/* Changes the config file, and leaves every other line as its owner wrote it. A section's `title`
 * is what stands between its brackets, such as "share film"; titles and keys match in any case. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/config/config.h"

struct config_edit {
    const struct home *home;
    struct config *config; /* as it was when opened */
    struct buffer text;
    int lock;
};

/* Waits for any other edit to end. Fails if the file has a mistake. Close it either way. */
bool config_edit_open(struct config_edit *edit, const struct home *home, struct error *error);
void config_edit_close(struct config_edit *edit);

/* Removes each line that sets `key`, or with NULL the whole section but for its comments. False if
 * there was none. */
bool config_edit_remove(struct config_edit *edit, const char *title, const char *key);
/* Adds a line after the section's last, and the section if it is missing. Fails for a value that
 * no line can hold. */
bool config_edit_add(struct config_edit *edit, const char *title, const char *key,
                     const char *value, struct error *error);
/* Replaces the file, unless the result would have a mistake. The services do not yet know. */
bool config_edit_save(struct config_edit *edit, struct error *error);
