/* Receives what arrives in one frame: a small file, a link or a folder. */
#pragma once

#include "services/transfer/receiver/assembly.h"

/* The caller has checked the paths and the data. `second` is another way in, for a hard link. */
enum verdict whole_receive(struct workbench *bench, struct folder *second,
                           const struct msg_frame_whole *whole, struct blob data);
