/* Makes a folder_call where the folder is: here, or at a peer over one stream. If that stream is
 * lost, it asks again on the best wire there is, for as long as the job waits for one. It blocks.
 */
#pragma once

#include "services/transfer/mhl/folder_call.h"

/* `peer` is "" for this machine. `begun` says that the peer has answered this job before. */
bool folder_client_call(const char *peer, struct folder_call *call, bool begun,
                        struct error *error);
