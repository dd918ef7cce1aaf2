/* Answers an offer by looking at what is in the entry's place. */
#pragma once

#include "services/transfer/receiver/destination.h"

/* `folder` and `second` are the calling thread's own. A verdict of failure fills `error`. */
enum verdict offer_answer(struct destination *dest, struct folder *folder, struct folder *second,
                          const struct msg_frame_offer *offer, struct error *error);
/* The open file turned out to have the entry's contents. With --overwrite it is given the entry's
 * mode and time too, so that the next run need not read it. */
enum verdict offer_accept_same(struct destination *dest, const struct folder *folder, int fd,
                               const struct msg_entry *entry, struct error *error);
/* Equal, as far as the volume can tell: FAT keeps times to 2 s. Where it could have told, a near
 * miss is a difference. */
bool offer_has_time(struct destination *dest, const struct stat *status,
                    const struct msg_entry *entry);
