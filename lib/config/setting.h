/* What the readers of the config file's sections share. For this folder alone. Every
 * failure is FAULT_USAGE. */
#pragma once

#include "lib/base/limits.h"
#include "lib/config/inifile.h"
#include "proto/schema.h"

struct setting_load {
    struct config *config;
    struct meshconfig *mesh; /* the config's */
    struct jobconfigs *jobs; /* the config's */
    struct arena *arena;     /* the config's */
    struct inifile_reader reader;
    const struct setting_section *section;

    /* What the current section with a name is about. */
    struct config_share *share;
    struct jobconfig *job;
    struct meshconfig_router *router;
    struct meshconfig_policy *policy;

    /* For mistakes that show only once the whole file is read. */
    unsigned share_lines[LIMIT_SHARES];
    unsigned announce_line;
};

struct setting_key {
    const char *name; /* NULL ends a table */
    bool (*set)(struct setting_load *load, const char *value, struct error *error);
};

struct setting_section {
    const char *name;
    /* NULL where the user makes the keys up; then `set` takes them all. */
    const struct setting_key *keys;
    bool (*set)(struct setting_load *load, const char *key, const char *value, struct error *error);
    /* Only for [SECTION NAME]. */
    bool (*select)(struct setting_load *load, const char *name, struct error *error);
};

/* Gives the setting to the current section, or says which key was probably meant. */
bool setting_apply(struct setting_load *load, const char *key, const char *value,
                   struct error *error);

#define setting_expected(error, what, value) \
    error_set(error, FAULT_USAGE, "expected %s, not '%s'", what, value)
bool setting_flag(const char *value, bool *out, struct error *error);
bool setting_port(const char *value, uint16_t *out, struct error *error);
bool setting_duration(const char *value, uint64_t *out, struct error *error);
/* Absolute, or under ~/. */
bool setting_path(struct setting_load *load, const char *value, const char **out,
                  struct error *error);
/* The words of a list, which commas or blanks separate. */
struct strings setting_words(struct setting_load *load, const char *value);

/* jobconfig_finish checks what spans lines, and leaves the line at fault in the reader. */
extern const struct setting_section jobconfig_section;
bool jobconfig_finish(struct setting_load *load, struct error *error);

/* The mesh's sections. meshconfig_finish checks what spans lines, and leaves the line at fault in
 * the reader. */
extern const struct setting_section meshconfig_mesh, meshconfig_routers, meshconfig_policies;
struct meshconfig meshconfig_defaults(void);
bool meshconfig_finish(struct setting_load *load, struct error *error);
