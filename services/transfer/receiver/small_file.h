/* Receives what arrives in one frame: a small file, a link or a folder. */
#pragma once

#include "services/transfer/receiver/large_file.h"

/* The caller has checked the paths and the data. `second` is another way in, for a hard link. */
enum verdict small_file_receive(struct recv_state *state, struct folder *second,
                                const struct msg_frame_whole *whole, struct blob data);
