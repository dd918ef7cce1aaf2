#include "services/transfer/manifest/manifest_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/limits.h"
#include "lib/base/text.h"
#include "lib/os/disk.h"
#include "services/transfer/disk/path.h"

#define LINE_BYTES_MAX (2 * LIMIT_PATH + 70)
#define KEPT_MAX 9999

/* Both tools mark a line with escapes by a backslash at its start. xxhsum does so from 0.8.2, so it
 * is given escapes only where there is no other way. */
void manifest_file_add_line(FILE *out, const char *hex, const char *path)
{
    bool escaped = strpbrk(path, strlen(hex) == 64 ? "\n\r\\" : "\n\r") != NULL;
    fprintf(out, "%s%s  ", escaped ? "\\" : "", hex);
    for (; *path; path++) {
        if (escaped && strchr("\n\r\\", *path))
            fputs(*path == '\n' ? "\\n" : *path == '\r' ? "\\r" : "\\\\", out);
        else
            fputc(*path, out);
    }
    fputc('\n', out);
}

bool manifest_file_split_line(char *line, char **hex, char **path)
{
    bool escaped = *line == '\\';
    char *end = strchr(line, '\0'), *space = strchr(line, ' ');
    if (!space)
        return false;
    if (end[-1] == '\r')
        end[-1] = '\0';
    *space = '\0';
    *hex = line + escaped;
    *path = space + 1 + (space[1] == ' ' || space[1] == '*');
    char *out = *path;
    for (const char *in = out; *in; in++) {
        bool escape = escaped && *in == '\\' && in[1];
        in += escape;
        *out++ = (char)(escape && *in == 'n' ? '\n' : escape && *in == 'r' ? '\r' : *in);
    }
    *out = '\0';
    return true;
}

bool manifest_file_is_for_md5(const char *path)
{
    for (const char *at = path_leaf(path); *at; at++) {
        if (strncasecmp(at, "md5", 3) == 0)
            return true;
    }
    return false;
}

bool manifest_file_is_receipt(FILE *in)
{
    char line[LINE_BYTES_MAX];
    while (fgets(line, sizeof line, in)) {
        const char *hex = line + (*line == '\\');
        size_t digits = strspn(hex, "0123456789abcdef");
        if ((digits != 32 && digits != 64) || strncmp(hex + digits, "  ", 2) != 0 ||
            !strchr(hex, '\n'))
            return false;
    }
    return !ferror(in);
}

/* A link to a receipt stays a link. */
struct location {
    char path[PATH_MAX], folder[PATH_MAX];
};

static void locate(const char *path, struct location *out)
{
    if (!realpath(path, out->path))
        text_copy(out->path, sizeof out->path, path);
    stpcpy(out->folder, out->path);
    out->folder[path_leaf(out->path) - out->path] = '\0';
}

static bool holds_receipt(const char *path, struct error *error)
{
    if (manifest_file_is_for_md5(path))
        return false;
    FILE *in = fopen(path, "re");
    if (!in)
        return error_system(error, "cannot tell whether %s is a receipt", path);
    bool is_receipt = manifest_file_is_receipt(in);
    fclose(in);
    return is_receipt;
}

bool manifest_file_check(const char *path, struct error *error)
{
    struct location at;
    struct stat status;
    locate(path, &at);
    bool exists = lstat(at.path, &status) == 0;
    if (!exists && errno != ENOENT)
        return error_system(error, "cannot write the receipt %s", path);
    error_set(error, FAULT_USAGE,
              "%s exists and is not a receipt, so it is left alone; give --receipt another name",
              path);
    if (exists && (!S_ISREG(status.st_mode) || !holds_receipt(at.path, error)))
        return false;
    *error = (struct error){0};
    return ((!exists || access(at.path, W_OK) == 0) && access(at.folder, W_OK | X_OK) == 0) ||
           error_system(error, "cannot write the receipt %s", path);
}

static bool copy_lines(FILE *lines, int fd)
{
    char block[BUFSIZ];
    bool ok = fflush(lines) == 0 && fseek(lines, 0, SEEK_SET) == 0;
    for (size_t got; ok && (got = fread(block, 1, sizeof block, lines));)
        ok = file_write_all(fd, block, got);
    return ok && !ferror(lines);
}

static bool keep_earlier(int folder, const char *leaf, unsigned *number)
{
    char name[NAME_MAX + 8];
    for (*number = 1; *number <= KEPT_MAX; ++*number) {
        snprintf(name, sizeof name, "%.255s.%u", leaf, *number);
        if (disk_rename_new(folder, leaf, folder, name))
            return true;
        if (errno != EEXIST)
            break;
    }
    return false;
}

static bool replace(struct manifest_file *file, int folder, const char *leaf, const char *temporary,
                    FILE *lines)
{
    struct stat earlier;
    bool exists = fstatat(folder, leaf, &earlier, 0) == 0;
    int fd = openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    /* FAT and SMB refuse modes that they cannot express. */
    fchmod(fd, exists ? earlier.st_mode & 0777 : (mode_t)file->mode);
    bool ok = copy_lines(lines, fd) && disk_sync(fd);
    return close(fd) == 0 && ok &&
           (!exists || !file->keep_earlier || keep_earlier(folder, leaf, &file->kept_as)) &&
           renameat(folder, temporary, folder, leaf) == 0;
}

bool manifest_file_publish(struct manifest_file *file, FILE *lines, struct error *error)
{
    struct location at;
    locate(file->path, &at);
    struct path_temporary temporary = path_temporary(file->job);
    int folder = open(at.folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        folder = disk_open_for_search(at.folder);
    bool ok = (folder >= 0 && replace(file, folder, path_leaf(at.path), temporary.name, lines)) ||
              error_system(error, "cannot write %s", file->path);
    if (folder < 0)
        return false;
    /* A folder that cannot be listed cannot be synced. */
    if (ok)
        disk_sync(folder);
    else
        unlinkat(folder, temporary.name, 0);
    close(folder);
    return ok;
}
