#include "services/transfer/offload/copy.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/os/thread.h"
#include "proto/digest.h"
#include "services/transfer/client/job_runner.h"
#include "services/transfer/disk/local_folder.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/job/job_events.h"
#include "services/transfer/mhl/copy_check.h"
#include "services/transfer/offload/card_check.h"
#include "services/transfer/offload/folder_client.h"

#define WAIT_MS 50
#define EXAMINED_STALE_MS 500 /* after which another job may have begun in the folder */

static void tell(const struct copy *copy, struct msg_job_note note)
{
    char reason[LIMIT_REASON];
    /* An offload replaces nothing, so the advice that `send` gives is left out. */
    const char *advice = strstr(note.reason, "; pass --overwrite");
    snprintf(reason, sizeof reason, "at %.400s: %.*s", copy->label,
             advice ? (int)(advice - note.reason) : LIMIT_REASON, note.reason);
    note.reason = reason;
    note.at_destination = true;
    job_events_tell(copy->offload->job, &note);
}

/* `error` says what gives it away. */
static bool explain_other_card(const char *name, struct error *error)
{
    struct error clue = *error;
    if (!*name)
        return error_fail(
            error, CAUSE_DIFFERS,
            "other files of the same names are there (%.500s), and nothing is replaced; "
            "name another folder in --to",
            clue.text);
    return error_fail(
        error, CAUSE_DIFFERS,
        "%s there is another card, or a copy that has changed (%.400s), and nothing is "
        "replaced; give this card a folder of its own with --as NAME",
        name, clue.text);
}

static void on_source_error(struct copy *copy, const struct msg_job_note *note)
{
    struct card *card = &copy->offload->card;
    struct card_source *source;
    struct inventory_entry *entry = card_find(card, note->path, &source);
    struct error why;
    if (card_is_gone(card))
        return;
    pthread_mutex_lock(&card->lock);
    bool told = entry && entry->flagged;
    if (entry)
        entry->flagged = true;
    pthread_mutex_unlock(&card->lock);
    error_fail(&why, note->cause < CAUSES ? (enum cause)note->cause : CAUSE_OTHER, "%s",
               note->reason);
    if (!told)
        card_doubt(card, NULL, note->path, &why, true);
}

/* A file that differs stops the copy, before more of this card is mixed with another. */
static void on_destination_error(struct copy *copy, const struct msg_job_note *note)
{
    struct offload *offload = copy->offload;
    struct card_source *source;
    struct error why;
    bool differs = note->cause == CAUSE_DIFFERS,
         tolerated = differs && copy_check_may_differ(note->path);
    error_fail(&why, note->cause < CAUSES ? (enum cause)note->cause : CAUSE_OTHER, "%.300s%s%s",
               note->path, differs ? " " : ": ",
               differs ? "differs from the card's" : note->reason);
    pthread_mutex_lock(&offload->lock);
    copy->tolerated += tolerated;
    if (!tolerated && !copy->failed++)
        copy->first = why;
    pthread_mutex_unlock(&offload->lock);
    if (!differs) {
        tell(copy, *note);
    } else if (!tolerated) {
        explain_other_card(card_find(&offload->card, note->path, &source) ? source->name : "",
                           &why);
        job_fail(copy->part, &why);
    }
}

static void on_part_note(void *context, const struct msg_job_note *given)
{
    struct copy *copy = context;
    struct msg_job_note note = *given;
    struct card_source *source;
    enum note_kind kind = job_note_kind(note.kind);
    note.path = note.path ? note.path : "";
    const struct inventory_entry *entry = card_find(&copy->offload->card, note.path, &source);
    if (kind == NOTE_RESTART) {
        pthread_mutex_lock(&copy->offload->lock);
        copy->failed = copy->tolerated = 0;
        pthread_mutex_unlock(&copy->offload->lock);
        note.kind = job_note_kind_name(NOTE_ROUTE);
    }
    if (kind == NOTE_ERROR)
        (note.at_destination ? on_destination_error : on_source_error)(copy, &note);
    else if (!entry || entry->type != INVENTORY_SPECIAL)
        tell(copy, note);
}

static bool on_tick(struct observer *observer, struct error *error)
{
    return !job_is_stopped(((struct copy *)observer->context)->offload->job, error);
}

static void on_call_note(struct observer *observer, const struct msg_job_note *note)
{
    const struct copy *copy = observer->context;
    /* What differs from the card's own history has been told of the card. */
    pthread_mutex_lock(&copy->offload->card.lock);
    bool told = note->cause == CAUSE_CHANGED && copy->offload->card.doubts;
    pthread_mutex_unlock(&copy->offload->card.lock);
    if (!told)
        tell(copy, *note);
}

static bool compare_samples(const struct card_source *source, struct folder_call *call,
                            struct error *error)
{
    struct folder folder;
    bool ok = true;
    folder_init(&folder, source->root);
    for (size_t i = 0; ok && i < call->answer.samples.count; i++) {
        struct msg_card_sample theirs = call->answer.samples.items[i], ours = theirs;
        const struct inventory_entry *entry =
            theirs.index < call->entries.count ? &call->entries.entries[theirs.index] : NULL;
        /* A file of the card that cannot be read fails in the copy, which tells of it. */
        if (entry && copy_check_sample(&folder, entry->path, entry->size, &ours, error) &&
            !digest_equal(ours.digest, theirs.digest))
            ok =
                error_fail(error, CAUSE_DIFFERS, "its %.300s differs from the card's", entry->path);
        ok = ok && observer_tick(call->observer, error);
    }
    folder_free(&folder);
    return ok;
}

static bool take_examination(struct copy *copy, const struct card_source *source,
                             struct folder_call *call, struct error *error)
{
    const struct card *card = &copy->offload->card;
    for (size_t i = 0; i < card->count; i++) {
        if (card->sources[i].is_card &&
            digest_equal(card->sources[i].place.volume, call->answer.volume))
            return error_set(error, FAULT_USAGE,
                             "it is on the card itself, which is never written to");
        if (digest_equal(card->sources[i].place.inode, call->answer.inode))
            return error_set(error, FAULT_USAGE, "its copy would be %.400s itself, by another way",
                             card->sources[i].path);
    }
    pthread_mutex_lock(&copy->offload->lock);
    copy->answer = call->answer;
    copy->answer.samples.count = 0;
    copy->answer.reason = NULL;
    pthread_mutex_unlock(&copy->offload->lock);
    return compare_samples(source, call, error);
}

/* An `examine` or a `record` of each source. */
static bool call_destination(struct copy *copy, enum action action, struct error *error)
{
    struct card *card = &copy->offload->card;
    uint64_t failed = 0;
    for (size_t i = 0; i < card->count; i++) {
        const struct card_source *source = &card->sources[i];
        struct observer observer = {.tick = on_tick, .note = on_call_note, .context = copy};
        struct folder_call call = {action, copy->offload->job, copy->place->path,
                                   .observer = &observer};
        bool ok = card_list(card, source, &call, error) &&
                  folder_client_call(copy->place->peer, &call,
                                     i || copy->examined || call.job->request.again, error) &&
                  (action != ACTION_EXAMINE || take_examination(copy, source, &call, error));
        folder_call_free(&call);
        if (!ok)
            return error->cause == CAUSE_DIFFERS && explain_other_card(source->name, error);
        failed += observer.tally.failed;
    }
    return !failed ||
           error_fail(error, CAUSE_CHANGED,
                      "its history has other hashes for %" PRIu64 " of its files", failed);
}

static bool examine(struct copy *copy, struct error *error)
{
    const struct job *job = copy->offload->job;
    return (*copy->place->peer ||
            local_folder_check(job->ctx->home, copy->place->path, job->request.local, error)) &&
           call_destination(copy, ACTION_EXAMINE, error);
}

/* Finds any twin, and waits until the copies begin. */
static bool await_others(struct copy *copy, struct error *error)
{
    struct offload *offload = copy->offload;
    int64_t since = clock_ms();
    pthread_mutex_lock(&offload->lock);
    for (const struct copy *other = offload->copies; other < offload->copies + offload->count;
         other++) {
        if (other->examined && !other->twin &&
            digest_equal(other->answer.folder, copy->answer.folder))
            copy->twin = other;
    }
    copy->examined = true;
    copy->state = COPY_READY;
    job_wake(offload->job);
    while (!offload->begun && !offload->job->stopped)
        thread_cond_wait_ms(&offload->changed, &offload->lock, WAIT_MS);
    pthread_mutex_unlock(&offload->lock);
    return !job_is_stopped(offload->job, error) &&
           (copy->twin || clock_ms() - since < EXAMINED_STALE_MS || examine(copy, error));
}

static bool run_part(struct copy *copy, struct error *error)
{
    copy->state = COPY_RUNNING;
    job_runner_run(job_hold(copy->part));
    job_has_ended(copy->part, error);
    if (error->fault)
        return false;
    if (copy->failed) {
        *error = copy->first;
        return copy->failed > 1 &&
               error_wrap(error, "%" PRIu64 " files failed; the first", copy->failed);
    }
    return copy->part->tally.failed <= copy->tolerated ||
           error_fail(error, CAUSE_OTHER, "not all of the card could be copied");
}

static bool has_mac(struct offload *offload)
{
    bool mac = offload->card.sources->place.mac;
    pthread_mutex_lock(&offload->lock);
    for (size_t i = 0; i < offload->count; i++)
        mac = mac || offload->copies[i].answer.mac;
    pthread_mutex_unlock(&offload->lock);
    return mac;
}

/* A history says that its copy is whole, so it is written only if the card leaves no doubt of that.
 */
static bool check_card(struct copy *copy, struct error *error)
{
    struct offload *offload = copy->offload;
    struct card *card = &offload->card;
    bool mac = has_mac(offload);
    pthread_mutex_lock(&offload->checking);
    offload->rereading = !offload->checked && offload->job->request.offload.reread_source;
    bool ok = offload->checked ||
              (card_check_hashes(card, mac, error) && card_check_unchanged(card, error));
    offload->checked = ok;
    offload->rereading = false;
    pthread_mutex_unlock(&offload->checking);
    pthread_mutex_lock(&card->lock);
    bool incomplete = card->incomplete;
    pthread_mutex_unlock(&card->lock);
    return ok && (!incomplete ||
                  error_fail(error, CAUSE_OTHER, "it is not known to hold all that the card has"));
}

static void tell_outcome(const struct copy *copy)
{
    const struct card *card = &copy->offload->card;
    char text[ERROR_TEXT_MAX + 64];
    if (copy->verified)
        snprintf(text, sizeof text, "verified: %" PRIu64 " file%s, %s, in %s", card->files,
                 card->files == 1 ? "" : "s", text_bytes(card->bytes).text,
                 text_duration(copy->seconds).text);
    else if (copy->twin)
        snprintf(text, sizeof text, "the same folder as %.400s", copy->twin->label);
    else
        snprintf(text, sizeof text, "not verified: %s", copy->error.text);
    job_events_tell(copy->offload->job,
                    &(struct msg_job_note){.kind = job_note_kind_name(NOTE_ENTRY),
                                           .path = copy->label,
                                           .type = copy->verified ? "verified"
                                                   : copy->twin   ? "duplicate"
                                                                  : "failed",
                                           .reason = text,
                                           .cause = copy->error.cause,
                                           .at_destination = true});
}

void *copy_run(void *argument)
{
    struct copy *copy = argument;
    struct offload *offload = copy->offload;
    struct error error;
    log_job(offload->job->request.id);
    bool ok = examine(copy, &error) && await_others(copy, &error) &&
              (copy->twin || run_part(copy, &error));
    fanout_leave(copy->part->fanout);
    ok = ok && (copy->twin ||
                (check_card(copy, &error) && call_destination(copy, ACTION_RECORD, &error)));
    pthread_mutex_lock(&offload->lock);
    copy->error = ok ? (struct error){0} : error;
    copy->verified = ok && !copy->twin;
    copy->seconds = (double)(clock_ns() - offload->job->started) / 1e9;
    pthread_mutex_unlock(&offload->lock);
    if (ok || !offload->job->stopped)
        tell_outcome(copy);
    copy->state = COPY_OVER;
    job_wake(offload->job);
    return NULL;
}

bool copy_init(struct copy *copy, struct fanout *fanout, struct error *error)
{
    struct offload *offload = copy->offload;
    const struct msg_job_request *asked = &offload->job->request;
    const struct msg_offload_destination *place = copy->place;
    struct msg_job_request request = {.action = job_action_name(ACTION_SEND),
                                      .peer = place->peer,
                                      .remote = place->path,
                                      .local = asked->local,
                                      .name = asked->name,
                                      .exclude = offload->card.left_out,
                                      .checksum = true,
                                      .options.verify = true,
                                      .retry = asked->retry,
                                      .start_ms = asked->retry * 1000 + 1,
                                      .mode = asked->mode};
    for (size_t i = 0; i < offload->card.count; i++)
        request.offload.plain_modes |= offload->card.sources[i].storage.card_like;
    copy->label = arena_format(&offload->arena, "%s%s%.4000s", place->peer, *place->peer ? ":" : "",
                               place->path);
    copy->part = job_new_part(offload->job, &request, error);
    if (!copy->part)
        return false;
    /* A peer takes a second job with one id for the first, begun again. */
    for (const struct copy *other = offload->copies; other < copy; other++) {
        if (*place->peer && strcmp(other->place->peer, place->peer) == 0)
            copy->part->request.id =
                arena_format(&copy->part->arena, "%.28s-%td", asked->id, copy - offload->copies);
    }
    copy->part->listener = on_part_note;
    copy->part->listener_context = copy;
    copy->part->fanout = fanout_join(fanout);
    return true;
}

void copy_free(struct copy *copy)
{
    if (copy->part)
        job_release(copy->part);
}
