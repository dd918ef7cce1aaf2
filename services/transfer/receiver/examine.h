/* Answers an offer by looking at what is in the entry's place. */
#pragma once

#include "services/transfer/receiver/target.h"

/* `folder` and `second` are the calling thread's own. A verdict of failure fills `error`. */
enum verdict examine_offer(struct target *target, struct folder *folder, struct folder *second,
                           const struct msg_frame_offer *offer, struct error *error);
/* The open file turned out to have the entry's contents. With --overwrite it is given the entry's
 * mode and time too, so that the next run need not read it. */
enum verdict examine_same(struct target *target, const struct folder *folder, int fd,
                          const struct msg_entry *entry, struct error *error);
/* Equal, as far as the volume can tell: FAT keeps times to 2 s. Where it could have told, a near
 * miss is a difference. */
bool examine_has_time(struct target *target, const struct stat *status,
                      const struct msg_entry *entry);
