/* Checks of files, on the volume of the temporary folder. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/xattrs.h"
#include "lib/os/backing.h"
#include "lib/os/disk.h"
#include "lib/os/disk_cache.h"
#include "lib/os/fd.h"
#include "lib/os/permissions.h"
#include "lib/os/space.h"
#include "lib/os/stat.h"
#include "lib/os/storage.h"
#include "selftest/check.h"

#define HOLE (32 << 20) /* APFS fills smaller ones */

static int open_folder(void)
{
    int folder = open(".", O_RDONLY | O_DIRECTORY);
    NEED(folder >= 0);
    return folder;
}

static int make_file(const char *name, const char *text)
{
    int fd = open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
    NEED(fd >= 0 && write(fd, text, strlen(text)) == (ssize_t)strlen(text));
    return fd;
}

static off_t size_of(const char *name)
{
    struct stat status;
    return stat(name, &status) == 0 ? status.st_size : -1;
}

static void check_descriptors(struct arena *arena, struct error *error)
{
    (void)arena;
    (void)error;
    int ends[2], file = make_file("lock", ""), again = open("lock", O_RDWR);
    NEED(fd_pipe(ends));
    EXPECT(fcntl(ends[0], F_GETFD) & FD_CLOEXEC);
    disk_widen_pipe(ends[1]);
    EXPECT(!fd_await(ends[0], false, 0) && fd_await(ends[1], true, 0));
    close(ends[1]);
    EXPECT(fd_await(ends[0], false, CHECK_WAIT_MS));
    EXPECT(!fd_is_locked(again) && fd_lock(file) && fd_is_locked(again) && !fd_lock(again));
    close(file);
    EXPECT(fd_lock(again));
    int high = fcntl(again, F_DUPFD, 100);
    NEED(high >= 0);
    fd_close_from(high);
    EXPECT(fcntl(high, F_GETFD) < 0 && fcntl(again, F_GETFD) >= 0);
}

static void check_names(struct arena *arena, struct error *error)
{
    (void)arena;
    (void)error;
    struct stat status;
    int folder = open_folder();
    make_file("one", "1");
    make_file("two", "22");
    EXPECT(!disk_rename_new(folder, "one", folder, "two") && errno == EEXIST);
    EXPECT(disk_rename_new(folder, "one", folder, "new") && size_of("new") == 1 &&
           size_of("one") < 0);
    EXPECT(!disk_rename_by_link(folder, "new", folder, "two") && size_of("two") == 2);
    bool swapped = disk_exchange(folder, "new", folder, "two");
    HOPE(swapped, "names cannot be swapped");
    EXPECT(size_of("new") == (swapped ? 2 : 1));
    check_note(CHECK_OK, "letter case is %s", size_of("TWO") < 0 ? "told apart" : "folded");
    EXPECT(!disk_names_are_exact(folder) || size_of("TWO") < 0);
    NEED(disk_make_folder(folder, "sub", 01700) == 0 && symlink("sub", "link") == 0);
    EXPECT(stat("sub", &status) == 0 && (status.st_mode & 01000));
    EXPECT(disk_open_for_search("sub") >= 0 && disk_open_for_search_at(folder, "sub") >= 0);
    EXPECT(disk_open_for_search_at(folder, "link") < 0);
    EXPECT(disk_is_mount_point("/dev") && !disk_is_mount_point("sub"));
    if (disk_has_tmpfiles() && disk_traits(folder).tmpfiles) {
        int file = disk_open_tmpfile(folder, 0600);
        EXPECT(file >= 0 && !disk_link_tmpfile(file, folder, "two") && errno == EEXIST);
        EXPECT(disk_link_tmpfile(file, folder, "named") && size_of("named") == 0);
    } else {
        check_note(CHECK_OK, "new files get temporary names");
    }
}

static void check_durability(struct arena *arena, struct error *error)
{
    (void)arena;
    (void)error;
    int folder = open_folder(), file = make_file("file", "data");
    disk_write_behind(file);
    EXPECT(disk_write_out(file));
    EXPECT(fd_sync_data(file));
    EXPECT(disk_sync(file) && disk_sync(folder));
    disk_drop_cache(file, 4);
    EXPECT(disk_cache_forget(file));
    HOPE(disk_cache_bypass(file, true), "files here cannot be read directly");
    disk_cache_bypass(file, false);
    storage_forget(file, 0, 4);
    storage_fetch(file, 0, 4);
    EXPECT(pread(file, &(char){0}, 1, 0) == 1 && storage_is_cached(file, 0, 4));
    EXPECT(storage_is_resident(file, 0, 4));
    EXPECT(!storage_clone(file, 1, file, 2, 1));
    if (storage_is_sequential(file))
        check_note(CHECK_OK, "this drive is read in order");
    if (disk_traits(folder).syncs_volume)
        EXPECT(disk_sync_volume(folder));
    else
        check_note(CHECK_OK, "this volume is synced a file at a time");
}

static void check_contents(struct arena *arena, struct error *error)
{
    (void)arena;
    (void)error;
    struct disk_version before, after;
    struct stat status;
    bool hole = false;
    disk_forbid_downloads();
    int folder = open_folder(), file = make_file("file", ""), reader = open("file", O_RDONLY);
    struct disk_traits traits = disk_traits(file);
    NEED(disk_version(folder, "file", &before) && pwrite(file, "end", 3, HOLE) == 3);
    NEED(disk_version(file, "", &after) && fstat(file, &status) == 0);
    EXPECT(after.size == HOLE + 3 && after.inode == before.inode);
    EXPECT(after.modified_ns / 1000000000 == (uint64_t)stat_modified(&status).tv_sec);
    stat_set_modified(&status, (struct timespec){1, 2});
    EXPECT(stat_modified(&status).tv_sec == 1 && stat_modified(&status).tv_nsec == 2);
    EXPECT(disk_birth(file) && disk_birth(file) == disk_birth(reader));
    EXPECT(!(disk_flags(&status) & (DISK_DATALESS | DISK_LOCKED)));
    EXPECT(disk_writers(reader, traits, stat_changed(&status)) <= DISK_WRITER);
    uint64_t end = disk_extent(file, 0, after.size, &hole);
    EXPECT(end > 0 && end <= (hole ? HOLE : after.size));
    HOPE(hole, "holes are not seen");
}

static void check_attributes(struct arena *arena, struct error *error)
{
    (void)arena;
    (void)error;
    struct buffer wanted = {0};
    struct disk_xattrs read = {.mode = 0600}, removed = read;
    int file = make_file("file", "");
    xattrs_add(&wanted, "user.fourwire", (struct blob){(const uint8_t *)"v", 1});
    struct blob blob = {wanted.data, wanted.size};
    bool written = disk_write_xattrs(file, blob);
    if (!written && disk_is_unsupported(errno) && !disk_is_mac()) {
        check_note(CHECK_PARTLY, "this volume has no extended attributes");
        return;
    }
    EXPECT(written && disk_write_created(file, blob) && disk_may_have_xattrs("file"));
    EXPECT(disk_read_xattrs(file, 65536, &read) &&
           xattrs_find(xattrs_of(&read.values), "user.fourwire").size == 1);
    EXPECT(disk_remove_xattrs(file) && disk_read_xattrs(file, 65536, &removed));
    EXPECT(removed.values.size < read.values.size);
}

static void check_permissions(struct arena *arena, struct error *error)
{
    (void)arena;
    (void)error;
    /* For each kind, an ACL that lets this user read. */
    const struct permissions_entry mac[] = {{1, 2, 0, PERMISSIONS_USER, getuid()}},
                                   posix[] = {{.tag = 0x01, .rights = 6},
                                              {0x02, 4, 0, PERMISSIONS_USER, getuid()},
                                              {.tag = 0x04},
                                              {.tag = 0x10, .rights = 4},
                                              {.tag = 0x20}};
    struct blob wanted = permissions_acl_kind() == 'm'
                             ? (struct blob){(const uint8_t *)mac, sizeof mac}
                             : (struct blob){(const uint8_t *)posix, sizeof posix};
    struct buffer read = {0}, removed = {0};
    int file = make_file("file", "");
    EXPECT(!permissions_may_give_files() || fchown(file, getuid(), getgid()) == 0);
    bool written = permissions_write_acl(file, wanted);
    if (!written && disk_is_unsupported(errno)) {
        check_note(CHECK_PARTLY, "this volume has no ACLs");
        return;
    }
    EXPECT(written && permissions_read_acl(file, &read) && xattrs_equal(xattrs_of(&read), wanted));
    EXPECT(permissions_write_acl(file, (struct blob){0}) && permissions_read_acl(file, &removed) &&
           !removed.size);
}

static void check_space(struct arena *arena, struct error *error)
{
    (void)arena;
    (void)error;
    struct space_left left;
    EXPECT(!space_left(open_folder(), &left) || (left.bytes > 0 && left.beyond <= left.bytes));
}

static void check_storage(struct arena *arena, struct error *error)
{
    (void)error;
    struct backing root, devices;
    NEED(backing_describe("/", &root, arena) && backing_describe("/dev", &devices, arena));
    EXPECT(strcmp(root.mount_point, "/") == 0 && *root.device);
    HOPE(strcmp(root.device, devices.device) != 0, "/dev is taken to be on the system's disk");
}

const struct check file_checks[] = {{"owners and ACLs", check_permissions},
                                    {"free space", check_space},
                                    {"volumes and devices", check_storage},
                                    {"descriptors", check_descriptors},
                                    {"file names", check_names},
                                    {"durability", check_durability},
                                    {"file contents", check_contents},
                                    {"extended attributes", check_attributes},
                                    {0}};
