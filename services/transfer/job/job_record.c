#include "services/transfer/job/job_record.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "proto/codec.h"

#define PREFIX "job-"
#define PAUSED ".paused"
#define RECORD_MAX 65536

/* Only the hex digits at the start of the id count, so it cannot name another file. */
static struct home_path path_of(const struct job *job, const char *suffix)
{
    const char *id = job->request.id;
    char name[sizeof PREFIX + LIMIT_WORD + sizeof PAUSED];
    snprintf(name, sizeof name, PREFIX "%.*s%s", (int)strspn(id, "0123456789abcdef"), id, suffix);
    return home_file(job->ctx->home->run, name);
}

void job_record_load(struct job *job)
{
    struct buffer bytes = {0};
    struct arena arena = {0};
    struct error ignored;
    struct msg_job_record record;
    if (file_read(path_of(job, "").path, RECORD_MAX, &bytes, &ignored) &&
        codec_decode(schema_job_record(), (struct blob){bytes.data, bytes.size}, &record, &arena,
                     &ignored) &&
        record.version == JOB_RECORD_VERSION) {
        job->furthest = record.furthest;
        job->restarts = record.restarts;
        job_add_earlier(job, &record);
    }
    arena_free(&arena);
    buffer_free(&bytes);
}

void job_record_carry(struct job *job, const struct msg_job *earlier)
{
    int64_t started = job->started - (int64_t)(earlier->seconds * 1e9);
    job_add_earlier(
        job, &(struct msg_job_record){.started = (uint64_t)started,
                                      .routes = {earlier->routes.items, earlier->routes.count}});
    job_set_tally(job, &(struct msg_tally){.counted = earlier->counted,
                                           .files = earlier->files,
                                           .bytes = earlier->bytes,
                                           .files_done = earlier->files_done,
                                           .bytes_done = earlier->bytes_done});
}

/* In place, with one write: only this process's death matters, and that cannot tear it. */
void job_record_save(struct job *job)
{
    if (job->parent)
        return;
    struct buffer bytes = {0};
    struct arena arena = {0};
    struct msg_job now;
    pthread_mutex_lock(&job->lock);
    job_describe(job, &now, &arena);
    struct msg_job_record record = {.version = JOB_RECORD_VERSION,
                                    .started = (uint64_t)job->started,
                                    .furthest = job->furthest,
                                    .restarts = job->restarts,
                                    .routes = {now.routes.items, now.routes.count}};
    pthread_mutex_unlock(&job->lock);
    codec_encode(schema_job_record(), &record, &bytes);
    int fd = open(path_of(job, "").path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || !file_write_all(fd, bytes.data, bytes.size) ||
        ftruncate(fd, (off_t)bytes.size) < 0)
        log_debug("cannot record the job's totals");
    if (fd >= 0)
        close(fd);
    arena_free(&arena);
    buffer_free(&bytes);
}

void job_record_remove(const struct job *job)
{
    if (!job->parent)
        unlink(path_of(job, "").path);
}

void job_record_set_paused(const struct job *job, bool paused)
{
    struct home_path mark = path_of(job, PAUSED);
    int fd = paused ? open(mark.path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (fd >= 0)
        close(fd);
    else if (paused)
        log_warn("cannot record that job %s is paused: %s", job->request.id, strerror(errno));
    else
        unlink(mark.path);
}

bool job_record_is_paused(const struct job *job)
{
    return access(path_of(job, PAUSED).path, F_OK) == 0;
}

bool job_record_exists(const struct home *home, const char *prefix)
{
    char start[sizeof PREFIX + LIMIT_WORD];
    snprintf(start, sizeof start, PREFIX "%s", prefix);
    DIR *folder = opendir(home->run);
    bool found = false;
    for (struct dirent *entry; folder && !found && (entry = readdir(folder));)
        found = strncmp(entry->d_name, start, strlen(start)) == 0;
    if (folder)
        closedir(folder);
    return found;
}

void job_record_sweep(const struct home *home)
{
    DIR *folder = opendir(home->run);
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        struct stat status;
        time_t kept = strstr(entry->d_name, PAUSED) ? JOB_RECORD_PAUSE_KEPT_S : JOB_RECORD_KEPT_S;
        if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) == 0 &&
            fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 &&
            time(NULL) - status.st_mtime > kept)
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    closedir(folder);
}
