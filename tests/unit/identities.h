/* Identities for tests of TLS. */
#pragma once

#include <stdlib.h>
#include <unistd.h>

#include "lib/node/identity.h"
#include "tests/unit/unit.h"

static inline void identities_make_home(struct home *home)
{
    char folder[] = "/tmp/fourwire-identity-XXXXXX";
    struct error error;
    assert_true(mkdtemp(folder) && home_find(home, folder, &error));
}

static inline void identities_remove_home(const struct home *home)
{
    unlink(home_file(home->data, "key.pem").path);
    unlink(home_file(home->data, "cert.pem").path);
    assert_int_equal(rmdir(home->data), 0);
}

static inline void identities_make(struct identity *identity)
{
    struct home home;
    struct error error;
    identities_make_home(&home);
    assert_true(identity_create(&home, &error) && identity_load(identity, &home, &error));
    identities_remove_home(&home);
}
