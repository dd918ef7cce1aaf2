/* Answers an offer by looking at what is in the entry's place. */
#pragma once

#include "services/transfer/receiver/recv_state.h"

enum verdict offer_answer(struct recv_state *state, const struct msg_frame_offer *offer);
/* The open file turned out to have the entry's contents. With --overwrite it is given the entry's
 * mode, time and attributes too. */
enum verdict offer_accept_same(struct recv_state *state, int fd, const struct msg_entry *entry);
