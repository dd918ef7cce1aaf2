/* The checks of a card that come after its copy. What they find becomes a doubt. Each fails only
 * when the job is stopped. For one thread at a time. */
#pragma once

#include "services/transfer/offload/card.h"

/* That each file has its hash, that these agree with the card's history, and, if the job asks for
 * it, with a second reading. With `mac`, a `._` file may have gone as attributes. */
bool card_check_hashes(struct card *card, bool mac, struct error *error);
/* That the card still has just what it had. */
bool card_check_unchanged(struct card *card, struct error *error);
/* That a card's volume has no file outside the sources. */
bool card_check_covered(struct card *card, struct error *error);
