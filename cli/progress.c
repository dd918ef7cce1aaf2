#include "cli/progress.h"

#include <string.h>

#include "cli/units.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "proto/job.h"

#define BAR_LEAST 8
#define BAR_MOST 40
#define GAP "  "

/* In the order shown. */
enum part {
    PART_PERCENT,
    PART_AMOUNT,
    PART_FILES,
    PART_RATE,
    PART_LEFT,
    PART_WIRES,
    PART_COUNT,
};

void progress_observe(struct progress *progress, const struct msg_job *job)
{
    const struct progress_sample *newest =
        &progress->samples[(progress->count + PROGRESS_SAMPLES - 1) % PROGRESS_SAMPLES];
    if (!progress->count || job->seconds - newest->seconds >= PROGRESS_SAMPLE_SECONDS)
        progress->samples[progress->count++ % PROGRESS_SAMPLES] =
            (struct progress_sample){job->seconds, job->wire_bytes};
    struct progress_sample oldest = {0};
    if (progress->count >= PROGRESS_SAMPLES)
        oldest = progress->samples[progress->count % PROGRESS_SAMPLES];
    bool known = job->seconds > oldest.seconds && job->wire_bytes >= oldest.wire_bytes;
    progress->rate =
        known ? (double)(job->wire_bytes - oldest.wire_bytes) / (job->seconds - oldest.seconds) : 0;
}

char *progress_wires(const struct msg_job *job, struct arena *arena)
{
    char *wires = arena_text(arena, "");
    for (size_t i = 0; i < job->routes.count; i++) {
        if (job->routes.items[i].active)
            wires =
                arena_format(arena, "%s%s%s", wires, *wires ? "+" : "", job->routes.items[i].link);
    }
    return text_printable(arena, wires);
}

double progress_share(const struct msg_job *job)
{
    uint64_t done = job->bytes ? job->bytes_done : job->files_done;
    uint64_t all = job->bytes ? job->bytes : job->files;
    return done < all ? (double)done / (double)all : 1;
}

static const char *time_left(const struct msg_job *job, double rate, struct arena *arena)
{
    if (!job->counted || rate < 1 || job->bytes_done >= job->bytes)
        return "";
    double seconds = (double)(job->bytes - job->bytes_done) / rate;
    if (seconds < 10)
        return arena_format(arena, "%d s left", (int)seconds + 1);
    return arena_format(arena, "%s left", text_duration(seconds).text);
}

static void describe(const struct msg_job *job, double rate, const char *parts[PART_COUNT],
                     struct arena *arena)
{
    struct text_short done = text_bytes(job->bytes_done);
    parts[PART_PERCENT] =
        job->counted ? arena_format(arena, "%3d%%", (int)(100 * progress_share(job))) : "";
    parts[PART_AMOUNT] = job->counted
                             ? arena_format(arena, "%s/%s", done.text, text_bytes(job->bytes).text)
                             : arena_text(arena, done.text);
    parts[PART_FILES] = job->files > 1 ? units_count(arena, job->files_done, "file") : "";
    parts[PART_RATE] = arena_format(arena, "%s/s", text_bytes((uint64_t)rate).text);
    parts[PART_LEFT] = time_left(job, rate, arena);
    parts[PART_WIRES] = progress_wires(job, arena);
}

static char *join(const char *const parts[PART_COUNT], struct arena *arena)
{
    char *line = arena_text(arena, "");
    for (size_t i = 0; i < PART_COUNT; i++) {
        if (*parts[i])
            line = arena_format(arena, "%s%s%s", line, *line ? GAP : "", parts[i]);
    }
    return line;
}

static char *cut(char *line, size_t room)
{
    /* No character takes more columns than bytes. */
    size_t length = strnlen(line, room);
    while (length && ((unsigned char)line[length] & 0xc0) == 0x80)
        length--;
    line[length] = '\0';
    return line;
}

static char *draw_bar(double share, size_t width, struct arena *arena)
{
    char *bar = arena_alloc(arena, width + 1);
    size_t full = (size_t)(share * (double)width);
    memset(bar, ' ', width);
    memset(bar, '=', full);
    if (full < width)
        bar[full] = '>';
    return bar;
}

static char *running_line(const struct msg_job *job, double rate, size_t room, struct arena *arena)
{
    static const enum part first_to_go[] = {PART_FILES, PART_AMOUNT};
    const char *parts[PART_COUNT];
    describe(job, rate, parts, arena);
    /* The bar's width follows from the terminal's alone, so that it does not jitter. */
    size_t bar = job->counted && room / 5 >= BAR_LEAST ? room / 5 : 0;
    bar = bar > BAR_MOST ? BAR_MOST : bar;
    size_t framed = bar ? bar + strlen("[] ") : 0;
    for (size_t i = 0; i < COUNT_OF(first_to_go); i++) {
        if (framed + text_width(join(parts, arena)) > room)
            parts[first_to_go[i]] = "";
    }
    char *line = join(parts, arena);
    if (!bar || framed + text_width(line) > room)
        return line;
    return arena_format(arena, "[%s] %s", draw_bar(progress_share(job), bar, arena), line);
}

char *progress_line(const struct msg_job *job, double rate, size_t columns, struct arena *arena)
{
    /* Writing in the last column makes some terminals wrap. */
    size_t room = columns ? columns - 1 : 0;
    char *line;
    if (job_state(job->state) == JOB_CONNECTING)
        line =
            arena_format(arena, "%s%s...", *job->peer ? "Connecting to " : "Starting", job->peer);
    else if (job_state(job->state) == JOB_PAUSED)
        line = arena_format(arena, "Paused, with %s done; `fourwire resume %.8s` lets it go on",
                            text_bytes(job->bytes_done).text, job->id);
    else if (job_state(job->state) == JOB_WAITING)
        line = arena_format(arena, "Waiting, with %s done: %s", text_bytes(job->bytes_done).text,
                            job->reason);
    else
        line = running_line(job, rate, room, arena);
    return cut(text_printable(arena, line), room);
}
