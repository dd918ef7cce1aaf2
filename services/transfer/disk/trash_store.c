#include "services/transfer/disk/trash_store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/limits.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/os/disk.h"
#include "lib/os/random.h"
#include "proto/digest.h"
#include "services/transfer/disk/lookup.h"
#include "services/transfer/disk/path.h"

#define RECORD_FORMAT "1\n"
#define BATCH_FORMAT "1-"
#define PROTECTED_FORMAT "1p-"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
/* A full volume gets a thousandth of its size back at once, up to this, so that a job does not come
 * back for each file. */
#define STEP_MAX ((uint64_t)64 << 20)

static struct home_path records;

void trash_store_init(const struct home *home)
{
    records = home_file(home->state, "trash");
}

uint64_t trash_store_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static struct home_path record_of(const char *holder)
{
    return home_file(records.path, digest_format(digest_of(holder, strlen(holder))).text);
}

static const char *trash_name(struct arena *arena)
{
    return arena_format(arena, PATH_TRASH "%u", (unsigned)geteuid());
}

static const char *trash_in(const char *holder, struct arena *arena)
{
    return arena_format(arena, "%s/%s", holder, trash_name(arena));
}

static void write_record(const char *holder)
{
    struct home_path record = record_of(holder);
    if (access(record.path, F_OK) == 0)
        return;
    struct arena arena = {0};
    struct error error;
    const char *text = arena_format(&arena, RECORD_FORMAT "%s", holder);
    if (!file_make_folders(records.path, 0700, &error) ||
        !file_replace(record.path, text, strlen(text), 0600, &error))
        log_warn("cannot record the trash in %s: %s", holder, error.text);
    arena_free(&arena);
}

void trash_store_adopt(const char *holder)
{
    struct arena arena = {0};
    if (access(trash_in(holder, &arena), W_OK) == 0)
        write_record(holder);
    arena_free(&arena);
}

const char *trash_batch_name(uint64_t time, const char *peer, bool protected, struct arena *arena)
{
    return arena_format(arena, "%s%" PRIu64 "-%s", protected ? PROTECTED_FORMAT : BATCH_FORMAT,
                        time, peer);
}

bool trash_batch_parse(struct trash_batch *batch)
{
    char time[24];
    batch->protected = strncmp(batch->name, PROTECTED_FORMAT, strlen(PROTECTED_FORMAT)) == 0;
    if (!batch->protected && strncmp(batch->name, BATCH_FORMAT, strlen(BATCH_FORMAT)) != 0)
        return false;
    const char *digits = strchr(batch->name, '-') + 1;
    size_t length = strspn(digits, "0123456789");
    if (digits[length] != '-' || length >= sizeof time)
        return false;
    text_copy(time, length + 1, digits);
    batch->peer = digits + length + 1;
    return strlen(batch->peer) <= LIMIT_NAME && text_number(time, 0, LIMIT_NUMBER, &batch->time);
}

static int open_or_make(int parent, const char *name)
{
    int fd = openat(parent, name, FOLDER_FLAGS);
    if (fd >= 0 || errno != ENOENT || (mkdirat(parent, name, 0700) < 0 && errno != EEXIST))
        return fd;
    fd = openat(parent, name, FOLDER_FLAGS);
    /* A folder that may not be listed cannot be synced by itself. */
    if (fd >= 0 && !disk_sync(parent) && errno == EBADF)
        disk_sync_volume(fd);
    return fd;
}

/* Where others may write, one of them could have made a folder of this name to collect what is put
 * in it. Volumes such as exFAT give everything one owner, whose it is to keep private. */
static bool is_private(int trash)
{
    struct stat status, made;
    if (fstat(trash, &status) < 0)
        return false;
    bool ours = status.st_uid == geteuid();
    if (!ours) {
        char name[33];
        random_hex(name, sizeof name);
        if (mkdirat(trash, name, 0700) < 0)
            return false;
        ours =
            fstatat(trash, name, &made, AT_SYMLINK_NOFOLLOW) == 0 && made.st_uid == status.st_uid;
        unlinkat(trash, name, AT_REMOVEDIR);
    }
    if (ours && (status.st_mode & 077))
        fchmod(trash, 0700);
    errno = EACCES;
    return ours;
}

int trash_batch_make(const struct trash_batch *batch, int holder_fd, struct error *error)
{
    struct arena arena = {0};
    int trash = open_or_make(holder_fd, trash_name(&arena));
    int fd = trash >= 0 && is_private(trash) ? open_or_make(trash, batch->name) : -1;
    if (fd < 0) {
        error_system(error, "cannot use %s", trash_in(batch->holder, &arena));
    } else {
        flock(fd, LOCK_SH);
        write_record(batch->holder);
    }
    if (trash >= 0)
        close(trash);
    arena_free(&arena);
    return fd;
}

/* A trash that another user made is not read: it could put files of their choice anywhere. Only
 * local file systems are sure to show the true owner. */
static int open_trash(const char *holder)
{
    struct arena arena = {0};
    struct stat status;
    int fd = open(trash_in(holder, &arena), FOLDER_FLAGS);
    arena_free(&arena);
    if (fd >= 0 &&
        (fstat(fd, &status) < 0 || (status.st_uid != geteuid() && disk_traits(fd).syncs_volume))) {
        close(fd);
        errno = EACCES;
        return -1;
    }
    return fd;
}

int trash_batch_open(const struct trash_batch *batch)
{
    int trash = open_trash(batch->holder);
    int fd = trash < 0 ? -1 : openat(trash, batch->name, FOLDER_FLAGS), number = errno;
    if (trash >= 0)
        close(trash);
    errno = number;
    return fd;
}

struct walk {
    trash_visitor *visit;
    void *context;
    bool removes; /* the visitor may remove versions, and emptied folders go too */
    bool in_use;  /* a job is still putting versions in the batch */
    struct trash_version version;
    char path[3 * LIMIT_PATH];
};

/* Takes over `fd`. */
static bool walk_folder(struct walk *walk, int fd, unsigned depth)
{
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries) {
        if (fd >= 0)
            close(fd);
        return true;
    }
    bool more = true;
    struct trash_version *version = &walk->version;
    char *end = walk->path + strlen(walk->path);
    for (const struct dirent *entry; more && (entry = readdir(entries));) {
        const char *name = entry->d_name;
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
            end + strlen(name) + 2 > walk->path + sizeof walk->path ||
            fstatat(fd, name, &version->status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        stpcpy(stpcpy(end, "/"), name);
        version->folder = fd;
        version->name = name;
        if (!S_ISDIR(version->status.st_mode)) {
            /* A job links a file here before it replaces it, and relies on that link. */
            if (!walk->in_use || version->status.st_nlink == 1)
                more = walk->visit(walk->context, version);
        } else if (depth < 2 * PATH_DEPTH_MAX) {
            if (walk->removes && (version->status.st_mode & S_IRWXU) != S_IRWXU)
                (void)!fchmodat(fd, name, S_IRWXU, 0);
            more = walk_folder(walk, openat(fd, name, FOLDER_FLAGS), depth + 1);
            if (walk->removes && !walk->in_use)
                unlinkat(fd, name, AT_REMOVEDIR);
        }
    }
    *end = '\0';
    closedir(entries);
    return more;
}

static void remove_if_empty(const struct trash_batch *batch)
{
    struct arena arena = {0};
    const char *trash = trash_in(batch->holder, &arena);
    /* A job may be making the trash anew: it looks for the record only after it has done so. */
    if (rmdir(arena_format(&arena, "%s/%s", trash, batch->name)) == 0 && rmdir(trash) == 0) {
        unlink(record_of(batch->holder).path);
        trash_store_adopt(batch->holder);
    }
    arena_free(&arena);
}

static bool walk_batch(const struct trash_batch *batch, bool removes, trash_visitor *visit,
                       void *context)
{
    int fd = trash_batch_open(batch);
    if (fd < 0)
        return true;
    struct walk walk = {.visit = visit, .context = context, .removes = removes};
    walk.in_use = removes && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;
    walk.version = (struct trash_version){.batch = batch, .path = walk.path};
    text_copy(walk.path, sizeof walk.path, batch->holder[1] ? batch->holder : "");
    bool more = walk_folder(&walk, fcntl(fd, F_DUPFD_CLOEXEC, 0), 0);
    if (removes && !walk.in_use)
        remove_if_empty(batch);
    close(fd);
    return more;
}

bool trash_batch_visit(const struct trash_batch *batch, trash_visitor *visit, void *context)
{
    return walk_batch(batch, false, visit, context);
}

static bool pass_over(void *context, const struct trash_version *version)
{
    (void)context;
    (void)version;
    return true;
}

void trash_batch_prune(const struct trash_batch *batch)
{
    walk_batch(batch, true, pass_over, NULL);
}

/* A buffer of lookups, one for each record. */
static void read_records(struct buffer *holders, struct arena *arena)
{
    DIR *entries = opendir(records.path);
    struct buffer text = {0};
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        text.size = 0;
        if (!strchr(entry->d_name, '.') &&
            file_read(home_file(records.path, entry->d_name).path, (size_t)2 * LIMIT_PATH, &text,
                      &(struct error){0}) &&
            strncmp((char *)text.data, RECORD_FORMAT "/", strlen(RECORD_FORMAT "/")) == 0) {
            struct lookup holder = {
                .path = arena_text(arena, (char *)text.data + strlen(RECORD_FORMAT))};
            buffer_add(holders, &holder, sizeof holder);
        }
    }
    buffer_free(&text);
    if (entries)
        closedir(entries);
}

static void read_batches(const char *holder, struct buffer *batches, struct arena *arena)
{
    int fd = open_trash(holder);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        struct trash_batch batch = {.holder = holder, .name = arena_text(arena, entry->d_name)};
        if (trash_batch_parse(&batch))
            buffer_add(batches, &batch, sizeof batch);
    }
    if (entries)
        closedir(entries);
    else if (fd >= 0)
        close(fd);
}

static int compare_batches(const void *left, const void *right)
{
    const struct trash_batch *a = left, *b = right;
    return a->time != b->time ? (a->time > b->time) - (a->time < b->time)
                              : strcmp(a->holder, b->holder);
}

/* With `device`, only those on that volume. */
static void list(struct trash_batches *out, const dev_t *device, struct arena *arena)
{
    struct buffer found = {0}, batches = {0};
    read_records(&found, arena);
    struct lookup *holders = (struct lookup *)(void *)found.data;
    size_t count = found.size / sizeof *holders;
    lookup_all(holders, count, device ? LOOKUP_NAMES : LOOKUP_VOLUME, LOOKUP_BRIEF_MS, arena);
    *out = (struct trash_batches){.stalled.items =
                                      (const char **)arena_alloc(arena, count * sizeof(char *))};
    for (size_t i = 0; i < count; i++) {
        /* A holder that has become a link is no longer the folder that was recorded. */
        if (holders[i].stalled)
            out->stalled.items[out->stalled.count++] = holders[i].path;
        else if (!holders[i].number && holders[i].count == 1 &&
                 (!device || holders[i].entries->status.st_dev == *device))
            read_batches(holders[i].path, &batches, arena);
    }
    out->count = batches.size / sizeof *out->items;
    if (out->count) {
        out->items = memcpy(arena_alloc(arena, batches.size), batches.data, batches.size);
        qsort(out->items, out->count, sizeof *out->items, compare_batches);
    }
    buffer_free(&found);
    buffer_free(&batches);
}

void trash_store_list(struct trash_batches *out, struct arena *arena)
{
    list(out, NULL, arena);
}

struct removal {
    bool dry_run, even_protected;
    uint64_t wanted, freed; /* bytes of the volume */
    struct trash_amount removed;
    struct error error;
    char first[256];
};

static bool remove_version(void *context, const struct trash_version *version)
{
    struct removal *removal = context;
    const struct stat *status = &version->status;
    if (!removal->dry_run && unlinkat(version->folder, version->name, 0) < 0) {
        if (errno != ENOENT)
            error_system(&removal->error, "cannot remove %s from the trash", version->path);
        return true;
    }
    if (!removal->removed.files++)
        text_copy(removal->first, sizeof removal->first, version->path);
    removal->removed.bytes += (uint64_t)status->st_size;
    /* A file's space comes back with its last name. An empty one still gives back an inode. */
    uint64_t space = status->st_blocks ? (uint64_t)status->st_blocks * 512 : 512;
    if (status->st_nlink == 1 || removal->dry_run)
        removal->freed += space / (status->st_nlink ? status->st_nlink : 1);
    return removal->freed < removal->wanted;
}

static void remove_oldest(const struct trash_batches *batches, uint64_t time,
                          struct removal *removal)
{
    uint64_t now = trash_store_now();
    for (size_t i = 0; i < batches->count && batches->items[i].time < time; i++) {
        if (batches->items[i].protected && !removal->even_protected &&
            batches->items[i].time + TRASH_PROTECTED_SECONDS * 1000000 > now)
            continue;
        if (!walk_batch(&batches->items[i], !removal->dry_run, remove_version, removal))
            break;
    }
}

bool trash_store_remove(const struct trash_batches *batches, uint64_t time,
                        struct trash_amount *removed, struct error *error)
{
    struct removal removal = {.even_protected = time == TRASH_EVERYTHING, .wanted = UINT64_MAX};
    remove_oldest(batches, time, &removal);
    *removed = removal.removed;
    *error = removal.error;
    return !error->fault;
}

static bool could_free(const struct trash_batches *batches, uint64_t bytes)
{
    struct removal trial = {.dry_run = true, .wanted = bytes};
    if (bytes)
        remove_oldest(batches, UINT64_MAX, &trial);
    return trial.freed >= bytes;
}

struct space {
    dev_t device;
    uint64_t step;
    uint64_t needed, lacking; /* by the file; and how much of that the volume does not have free */
};

static bool measure(int fd, uint64_t size, struct space *out)
{
    struct stat status;
    struct statvfs volume;
    if (fstat(fd, &status) < 0 || fstatvfs(fd, &volume) < 0)
        return false;
    uint64_t held = S_ISREG(status.st_mode) ? (uint64_t)status.st_blocks * 512 : 0;
    uint64_t free = (uint64_t)volume.f_bavail * volume.f_frsize;
    uint64_t step = (uint64_t)volume.f_blocks * volume.f_frsize / 1000;
    *out = (struct space){.device = status.st_dev,
                          .step = step < STEP_MAX ? step + 1 : STEP_MAX,
                          .needed = size > held ? size - held : 0};
    out->lacking = volume.f_blocks && out->needed > free ? out->needed - free : 0;
    return true;
}

static bool free_space(int fd, uint64_t size, bool over_quota)
{
    struct arena arena = {0};
    struct trash_batches batches;
    struct space space;
    if (!measure(fd, size, &space))
        return false;
    uint64_t lacking = over_quota ? space.needed : space.lacking;
    struct removal removal = {.wanted = lacking > space.step ? lacking : space.step};
    list(&batches, &space.device, &arena);
    if (could_free(&batches, lacking))
        remove_oldest(&batches, UINT64_MAX, &removal);
    arena_free(&arena);
    if (!removal.removed.files)
        return false;
    log_warn("space ran short, so the oldest in the trash was removed: %s and %llu more, %s in all",
             removal.first, (unsigned long long)removal.removed.files - 1,
             text_bytes(removal.removed.bytes).text);
    /* Btrfs and ZFS give the space back only then, and a retry before that would remove more. */
    if (disk_traits(fd).syncs_volume)
        disk_sync_volume(fd);
    return true;
}

bool trash_make_room(int fd, uint64_t size)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint64_t rounds;
    static _Thread_local uint64_t rounds_seen;
    int number = errno;
    if ((number != ENOSPC && number != EDQUOT) || !*records.path)
        return false;
    pthread_mutex_lock(&lock);
    /* All streams meet a full disk together, and one round serves them all. */
    if (rounds == rounds_seen)
        rounds += free_space(fd, size, number == EDQUOT);
    bool again = rounds != rounds_seen;
    rounds_seen = rounds;
    pthread_mutex_unlock(&lock);
    errno = number;
    return again;
}

bool trash_has_room(int fd, uint64_t size)
{
    struct space space;
    if (!measure(fd, size, &space) || !space.lacking)
        return true;
    struct arena arena = {0};
    struct trash_batches batches;
    list(&batches, &space.device, &arena);
    bool fits = could_free(&batches, space.lacking);
    arena_free(&arena);
    return fits;
}

void trash_reserve(int fd, uint64_t size)
{
    for (struct space space; measure(fd, size, &space) && space.lacking;) {
        errno = ENOSPC;
        if (!trash_make_room(fd, size))
            return;
    }
}
