/* Receives what arrives in one frame: a small file, a link or a folder. */
#pragma once

#include "services/transfer/receiver/recv_state.h"

/* The caller has checked the paths and the data. */
enum verdict small_file_receive(struct recv_state *state, const struct msg_frame_whole *whole,
                                struct blob data);
