#include "services/transfer/offload/report_page.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/source.h"
#include "services/transfer/job/job_events.h"
#include "services/transfer/manifest/manifest_file.h"

#define OPENING                                                                               \
    "<!DOCTYPE html>\n<meta charset=\"utf-8\">\n<meta name=\"generator\" content=\"Fourwire " \
    "offload\">\n"

static const char style[] =
    ":root{--ink:#16191d;--soft:#5d6672;--line:#e2e5ea;--good:#14703f;--bad:#b3261e}\n"
    "*{box-sizing:border-box;-webkit-print-color-adjust:exact;print-color-adjust:exact}\n"
    "body{margin:0 auto;max-width:1080px;padding:48px 32px;color:var(--ink);background:#fff;"
    "font:14px/1.5 -apple-system,BlinkMacSystemFont,'Segoe UI',Roboto,Helvetica,Arial,sans-serif}\n"
    "header p,dt,th{margin:0;color:var(--soft);font-size:11px;font-weight:600;letter-spacing:.07em;"
    "text-transform:uppercase}\n"
    "h1{margin:2px 0 22px;font-size:34px;line-height:1.15;letter-spacing:-.02em}\n"
    "h2{margin:40px 0 8px;font-size:17px}\n"
    "h1,td,dd,.verdict{overflow-wrap:anywhere}\n"
    ".good{color:var(--good)}.bad{color:var(--bad)}.soft,small,footer{color:var(--soft)}\n"
    ".verdict{margin:0;padding:16px 20px;border-left:5px solid;border-radius:6px;font-size:16px;"
    "font-weight:600}\n"
    ".verdict.good{background:#e9f6ee}.verdict.bad{background:#fdeeed}\n"
    "dl{display:flex;flex-wrap:wrap;gap:16px 44px;margin:26px 0 0}\n"
    "dd{margin:0;font-size:20px;font-weight:600}\n"
    "small{display:block;font-size:12px;font-weight:400}\n"
    "table{width:100%;border-collapse:collapse}\n"
    "th,td{padding:7px 20px 7px 0;border-bottom:1px solid var(--line);text-align:left;"
    "vertical-align:baseline}\n"
    "th{border-bottom-color:var(--ink)}\n"
    "th:last-child,td:last-child{padding-right:0}\n"
    ".number{text-align:right}.number,time{white-space:nowrap;font-variant-numeric:tabular-nums}\n"
    "code{font:12px ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace}\n"
    "tr{break-inside:avoid}footer{margin-top:36px;font-size:12px}\n"
    "@media print{body{padding:0;font-size:11px}code{font-size:9px}}\n";

struct page {
    FILE *out;
    const struct offload *offload;
    struct arena scratch;
};

/* `markup` is ours, and each "%" in it stands for the next of the texts, which are users'. */
#define put(page, markup, ...) put_texts(page, markup, (const char *const[]){__VA_ARGS__})
static void put_texts(struct page *page, const char *markup, const char *const *texts)
{
    for (; *markup; markup++) {
        if (*markup != '%') {
            fputc(*markup, page->out);
            continue;
        }
        for (const char *at = text_printable(&page->scratch, *texts++); *at; at++) {
            if (strchr("&<>\"'", *at))
                fprintf(page->out, "&#%d;", *at);
            else
                fputc(*at, page->out);
        }
    }
}

static const char *format_time(struct page *page, time_t when, const char *part)
{
    char text[64] = "";
    struct tm parts;
    if (localtime_r(&when, &parts))
        strftime(text, sizeof text,
                 *part == 'd'   ? "%Y-%m-%d"
                 : *part == 'z' ? "%Z"
                                : "%H:%M:%S",
                 &parts);
    return arena_text(&page->scratch, text);
}

/* With a comma after each three digits. */
static const char *format_count(struct page *page, uint64_t count)
{
    if (count < 1000)
        return arena_format(&page->scratch, "%" PRIu64, count);
    return arena_format(&page->scratch, "%s,%03" PRIu64, format_count(page, count / 1000),
                        count % 1000);
}

static const char *title_of(struct page *page)
{
    const struct card *card = &page->offload->card;
    const char *name = *card->sources->name ? card->sources->name : path_leaf(card->sources->path);
    return card->count == 1
               ? name
               : arena_format(&page->scratch, "%s and %zu more", name, card->count - 1);
}

static void put_moment(struct page *page, const char *what, time_t when)
{
    put(page, "<div><dt>%<dd>%<small>% %</small></div>\n", what, format_time(page, when, "time"),
        format_time(page, when, "date"), format_time(page, when, "zone"));
}

static void put_head(struct page *page, const struct erase_verdict *verdict)
{
    const struct offload *offload = page->offload;
    const struct card *card = &offload->card;
    time_t now = time(NULL);
    fprintf(page->out,
            OPENING "<meta name=\"viewport\" content=\"width=device-width\">\n"
                    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                    "style-src 'unsafe-inline'\">\n"
                    "<style>\n%s</style>\n",
            style);
    put(page, "<title>Offload of %</title>\n<header><p>Offload report</p><h1>%</h1></header>\n",
        title_of(page), title_of(page));
    put(page, "<p class=\"verdict %\">%</p>\n<dl>\n", verdict->why_not.fault ? "bad" : "good",
        verdict->text);
    put(page, "<div><dt>Files<dd>%</div>\n<div><dt>Size<dd>%<small>% bytes</small></div>\n",
        format_count(page, card->files), text_bytes(card->bytes).text,
        format_count(page, card->bytes));
    put(page, "<div><dt>Verified copies<dd>%<small>on separate devices</small></div>\n",
        format_count(page, verdict->copies));
    put(page, "<div><dt>Hash<dd>%<small>%</small></div>\n", hash_name(card->kind),
        offload->job->request.offload.reread_source && offload->checked ? "card read twice"
                                                                        : "card read once");
    put_moment(page, "Started", offload->started);
    put_moment(page, "Finished", now);
    fputs("</dl>\n", page->out);
}

static void put_copies(struct page *page)
{
    const struct offload *offload = page->offload;
    fputs("<h2>Destinations</h2>\n<table><thead><tr><th>Folder<th>Result<th "
          "class=\"number\">Took<tbody>\n",
          page->out);
    for (const struct copy *copy = offload->copies; copy < offload->copies + offload->count;
         copy++) {
        const char *discount = verdict_discount(offload, copy, &page->scratch);
        const char *detail = discount         ? discount
                             : copy->verified ? "every file read back from the disk"
                                              : copy->error.text;
        put(page, "<tr><td>%<td><b class=\"%\">%</b><small>%</small><td class=\"number\">%\n",
            copy->label,
            copy->error.fault ? "bad"
            : discount        ? "soft"
                              : "good",
            copy->verified ? "Verified"
            : copy->twin   ? "Named twice"
                           : "Not verified",
            detail, text_duration(copy->seconds).text);
    }
    fputs("</table>\n", page->out);
}

static void put_notes(struct page *page)
{
    struct job *job = page->offload->job;
    pthread_mutex_lock(&job->lock);
    if (job->kept.count)
        fputs("<h2>Problems and remarks</h2>\n<table><thead><tr><th>Path<th>What<tbody>\n",
              page->out);
    for (size_t i = 0; i < job->kept.count; i++) {
        const struct msg_job_note *note = &job->kept.items[i];
        put(page, "<tr><td>%<td class=\"%\">%\n", note->path,
            job_note_kind(note->kind) == NOTE_ERROR ? "bad" : "soft", note->reason);
    }
    if (job->kept.count)
        fputs("</table>\n", page->out);
    pthread_mutex_unlock(&job->lock);
}

static void put_files(struct page *page, const struct card_source *source)
{
    enum hash_kind kind = page->offload->card.kind;
    put(page,
        "<h2>Files%%<small>from %:%</small></h2>\n<table><thead><tr><th>Path<th "
        "class=\"number\">Bytes<th>Modified<th>%<tbody>\n",
        *source->name ? " of " : "", source->name, page->offload->job->config->name, source->path,
        hash_name(kind));
    for (size_t i = 0; i < source->inventory.count; i++, arena_reset(&page->scratch)) {
        const struct inventory_entry *entry = &source->inventory.entries[i];
        const uint8_t *hash = hash_get(entry->hashes, kind);
        if (entry->type != INVENTORY_FILE)
            continue;
        const char *leaf = path_leaf(entry->path);
        put(page,
            "<tr><td><span class=\"soft\">%</span>%<td class=\"number\">%<td><time "
            "class=\"soft\">% %</time>",
            arena_copy(&page->scratch, entry->path, (size_t)(leaf - entry->path)), leaf,
            format_count(page, entry->size), format_time(page, entry->modified.tv_sec, "date"),
            format_time(page, entry->modified.tv_sec, "time"));
        put(page, hash ? "<td><code>%</code>\n" : "<td class=\"soft\">%\n",
            hash ? hash_format(kind, hash).text : "no hash");
    }
    fputs("</table>\n", page->out);
}

static bool is_report(const char *path)
{
    char start[sizeof OPENING - 1];
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool is = fd >= 0 && file_read_at(fd, start, sizeof start, 0) == sizeof start &&
              memcmp(start, OPENING, sizeof start) == 0;
    if (fd >= 0)
        close(fd);
    return is;
}

bool report_page_check(const char *path, const struct card *card, struct error *error)
{
    char copy[LIMIT_PATH + 1], real[PATH_MAX];
    struct stat folder;
    if (lstat(path, &folder) == 0 && !is_report(path))
        return error_set(
            error, FAULT_USAGE,
            "%.400s exists and is not a report, so it is left alone; give --report another name",
            path);
    text_copy(copy, sizeof copy, realpath(path, real) ? real : path);
    if (*path != '/' || !realpath(dirname(copy), real) || stat(real, &folder) < 0 ||
        access(real, W_OK | X_OK) < 0)
        return error_system(error, "cannot write the report %.400s", path);
    for (const struct card_source *source = card->sources; source < card->sources + card->count;
         source++) {
        if (source->is_card ? folder.st_dev == source->device
                            : *source->name && path_beneath(real, source->path))
            return error_set(error, FAULT_USAGE,
                             "the report %.400s would be on the card, which is never written to",
                             path);
    }
    return true;
}

static bool publish(const struct offload *offload, FILE *lines, struct error *error)
{
    struct job *job = offload->job;
    struct manifest_file file = {.path = job->request.offload.report,
                                 .job = job->request.id,
                                 .mode = job->request.mode ? (unsigned)job->request.mode
                                                           : 0666 & ~job->ctx->umask,
                                 .keep_earlier = true};
    struct error kept;
    if (!report_page_check(file.path, &offload->card, error) ||
        !manifest_file_publish(&file, lines, error))
        return false;
    error_fail(&kept, CAUSE_EXISTS, "the earlier report is kept as %.800s.%u", file.path,
               file.kept_as);
    if (file.kept_as)
        job_events_tell(job, &(struct msg_job_note){.kind = job_note_kind_name(NOTE_WARNING),
                                                    .path = "",
                                                    .reason = kept.text});
    return true;
}

bool report_page_write(const struct offload *offload, const struct erase_verdict *verdict,
                       struct error *error)
{
    const struct job *job = offload->job;
    int fd = source_open_scratch(job->ctx->home->state);
    struct page page = {fd < 0 ? NULL : fdopen(fd, "w+"), offload, {0}};
    if (!page.out)
        return error_system(error, "cannot gather the report in %s", job->ctx->home->state);
    put_head(&page, verdict);
    put_copies(&page);
    put_notes(&page);
    for (size_t i = 0; i < offload->card.count; i++)
        put_files(&page, &offload->card.sources[i]);
    put(&page,
        "<footer>Written by Fourwire % on %, for job %. <code>fourwire verify</code>, or any tool "
        "that reads ASC MHL, checks a copy against its history.</footer>\n",
        FOURWIRE_VERSION, job->config->name, job->request.id);
    bool ok = publish(offload, page.out, error);
    fclose(page.out);
    arena_free(&page.scratch);
    return ok;
}
