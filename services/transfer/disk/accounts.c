#include "services/transfer/disk/accounts.h"

#include <errno.h>
#include <grp.h>
#include <pthread.h>
#include <pwd.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "proto/digest.h"

#define ACCOUNT_NAME_MAX 255
#define RECORD_MAX (16 << 20) /* a group comes with all of its members */
/* Each lookup reads a file or asks a server, so its answer is kept for a while. */
#define CACHE_SLOTS 256
#define CACHE_MS 10000

struct account {
    enum permissions_account kind;
    bool by_name, found;
    uint32_t id;
    int64_t expires;
    char name[ACCOUNT_NAME_MAX + 1];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct account cache[CACHE_SLOTS];

static void fill(struct account *account, uint32_t id, const char *name)
{
    account->id = id;
    account->found = account->by_name || text_copy(account->name, sizeof account->name, name);
}

static int ask_system(struct account *account, char *room, size_t size)
{
    struct passwd user, *has_user = NULL;
    struct group group, *has_group = NULL;
    int failure;
    if (account->kind == PERMISSIONS_USER)
        failure = account->by_name ? getpwnam_r(account->name, &user, room, size, &has_user)
                                   : getpwuid_r(account->id, &user, room, size, &has_user);
    else
        failure = account->by_name ? getgrnam_r(account->name, &group, room, size, &has_group)
                                   : getgrgid_r(account->id, &group, room, size, &has_group);
    if (has_user)
        fill(account, user.pw_uid, user.pw_name);
    if (has_group)
        fill(account, group.gr_gid, group.gr_name);
    return failure;
}

static void look_up(struct account *account)
{
    uint64_t hash =
        account->by_name ? digest_of(account->name, strlen(account->name)).low : account->id;
    struct account *slot = &cache[(2 * hash + account->kind) % CACHE_SLOTS];
    pthread_mutex_lock(&lock);
    bool known =
        slot->expires > clock_ms() && slot->kind == account->kind &&
        slot->by_name == account->by_name &&
        (account->by_name ? strcmp(slot->name, account->name) == 0 : slot->id == account->id);
    if (known)
        *account = *slot;
    pthread_mutex_unlock(&lock);
    if (known)
        return;
    struct buffer room = {0};
    size_t size = 4096;
    while (ask_system(account, (char *)buffer_room(&room, size), size) == ERANGE &&
           size < RECORD_MAX)
        size *= 4;
    buffer_free(&room);
    account->expires = clock_ms() + CACHE_MS;
    pthread_mutex_lock(&lock);
    *slot = *account;
    pthread_mutex_unlock(&lock);
}

void accounts_add(struct buffer *out, enum permissions_account kind, uint32_t id, bool with_id)
{
    struct account account = {.kind = kind, .id = id};
    if (kind && id)
        look_up(&account);
    const char *name = account.found ? account.name : "";
    buffer_add_varint(out, with_id || !*name ? id : 0);
    buffer_add(out, name, strlen(name) + 1);
}

uint32_t accounts_take(struct cursor *cursor, enum permissions_account kind)
{
    struct account account = {.kind = kind, .by_name = true};
    uint64_t id = cursor_varint(cursor);
    size_t length = cursor->left ? strnlen((const char *)cursor->next, cursor->left) : 0;
    const char *name = (const char *)cursor_take(cursor, length + 1);
    /* To chown, the highest id means "as it is". */
    cursor->failed =
        cursor->failed || id >= UINT32_MAX || !text_copy(account.name, sizeof account.name, name);
    if (!cursor->failed && kind && id && length)
        look_up(&account);
    return account.found ? account.id : (uint32_t)id;
}
