#include "services/transfer/offload/verdict.h"

#include <inttypes.h>

#include "proto/digest.h"

/* A camera formats the whole card, with all its partitions. */
static bool is_on_card(const struct card *card, const struct copy *copy)
{
    for (size_t i = 0; i < card->count; i++) {
        if (card->sources[i].is_card &&
            digest_equal(card->sources[i].place.device, copy->answer.device))
            return true;
    }
    return false;
}

const char *verdict_discount(const struct offload *offload, const struct copy *copy,
                             struct arena *arena)
{
    if (copy->twin)
        return arena_format(arena,
                            "%.300s and %.300s are one folder on one device, and count as one",
                            copy->twin->label, copy->label);
    if (copy->verified && is_on_card(&offload->card, copy))
        return arena_format(arena, "%.300s is on the same device as the card, and does not count",
                            copy->label);
    for (const struct copy *other = offload->copies; copy->verified && other < copy; other++) {
        if (other->verified && digest_equal(other->answer.device, copy->answer.device))
            return arena_format(arena, "%.300s and %.300s are on one device, and count as one",
                                other->label, copy->label);
    }
    return NULL;
}

static const char *count_text(size_t copies, struct arena *arena)
{
    return !copies       ? "No copy is verified"
           : copies == 1 ? "1 copy is verified"
                         : arena_format(arena, "%zu copies are verified", copies);
}

/* The card's troubles come first, as they cause those of its copies. */
static bool find_trouble(const struct offload *offload, struct error *why)
{
    const struct card *card = &offload->card;
    if (card->doubts) {
        *why = card->doubt;
        if (card->doubts > 1 && !card->gone)
            error_wrap(why, "it has %" PRIu64 " problems; the first", card->doubts);
        return true;
    }
    for (const struct copy *copy = offload->copies; copy < offload->copies + offload->count;
         copy++) {
        if (copy->error.fault) {
            *why = copy->error;
            return !error_wrap(why, "%.300s", copy->label);
        }
    }
    return false;
}

static const char *remarks(const struct offload *offload, const char *discount, struct arena *arena)
{
    const struct card *card = &offload->card;
    const char *text = discount ? arena_format(arena, " Note that %s.", discount) : "";
    const struct card_source *part = NULL;
    for (size_t i = card->count; i--;)
        part = card->sources[i].is_card ? part : &card->sources[i];
    if (part && card->count == 1 && *part->name)
        text = arena_format(arena, "%s That means the folder %.1000s, not the rest of its volume.",
                            text, part->path);
    else if (part)
        text = arena_format(
            arena, "%s That means the sources that were named, not the rest of their volume.",
            text);
    for (const struct copy *copy = offload->copies; copy < offload->copies + offload->count;
         copy++) {
        if (copy->verified && copy->answer.in_memory)
            text = arena_format(arena, "%s But %.100s is in memory, so a restart loses that copy.",
                                text, copy->label);
    }
    if (card->left_out.count)
        text = arena_format(arena, "%s The operating system's own folders were left out.", text);
    return text;
}

struct erase_verdict verdict_judge(const struct offload *offload, const struct error *failure,
                                   struct arena *arena)
{
    struct erase_verdict verdict = {0};
    const char *discount = NULL;
    bool on_disk = false;
    for (const struct copy *copy = offload->copies; copy < offload->copies + offload->count;
         copy++) {
        const char *reason = verdict_discount(offload, copy, arena);
        discount = discount ? discount : reason;
        verdict.copies += copy->verified && !reason;
        on_disk = on_disk || (copy->verified && !reason && !copy->answer.in_memory);
    }
    size_t needed = offload->count < VERDICT_COPIES_NEEDED ? 1 : VERDICT_COPIES_NEEDED;
    if (failure && !offload->card.gone)
        verdict.why_not = *failure;
    else if (!find_trouble(offload, &verdict.why_not) && verdict.copies < needed)
        error_fail(&verdict.why_not, CAUSE_OTHER, "%s; offload it to another device too",
                   discount ? discount : "it has no copy");
    else if (!verdict.why_not.fault && !on_disk)
        error_fail(&verdict.why_not, CAUSE_OTHER,
                   "its copies are all in memory, and a restart loses them; offload it to a disk "
                   "too");
    const char *count = count_text(verdict.copies, arena);
    if (verdict.why_not.fault)
        verdict.text =
            arena_format(arena, "Do not erase the card: %s. %s.", verdict.why_not.text, count);
    else
        verdict.text = arena_format(arena, "%s, and the card may be erased.%s%s", count,
                                    verdict.copies == 1 ? " It will then have no second copy." : "",
                                    remarks(offload, discount, arena));
    return verdict;
}
