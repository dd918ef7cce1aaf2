/* The receiver's part in a job that has a Mac at either end. Attributes may then be too large for
 * one frame, and for the volume: those go in a sidecar (disk/sidecar.h), which is written and
 * committed like a small file, just ahead of its owner. */
#pragma once

#include "services/transfer/receiver/recv_state.h"

/* Gathers a piece of the attributes of the next request. */
void mac_attributes_add(struct recv_state *state, const struct msg_frame_attributes *piece,
                        struct blob data);
/* Gives the entry what was gathered for it, until mac_attributes_end. */
enum verdict mac_attributes_take(struct recv_state *state, struct msg_entry *entry);
/* After each request: drops what it did not use. */
void mac_attributes_end(struct recv_state *state);

/* These may leave a sidecar in `state->sidecar`, for recv_state_commit. */

/* metadata_set, for a new file in the folder last entered. */
bool mac_attributes_set(struct recv_state *state, int fd, const struct msg_entry *entry);
/* For a hard link, while `state->link_folder` is in the folder of its twin. */
bool mac_attributes_link(struct recv_state *state, const struct msg_entry *entry);
bool mac_attributes_write_sidecar(struct recv_state *state, const struct msg_entry *entry);

/* Whether the entry's attributes go in a sidecar without being tried on the entry itself. */
bool mac_attributes_need_sidecar(struct recv_state *state, const struct msg_entry *entry);
/* Whether they do after all, because `fd` was given them and has not kept them. */
bool mac_attributes_were_refused(struct recv_state *state, int fd, const struct msg_entry *entry);

/* With --overwrite, for a file of the folder last entered: whether its attributes differ in a way
 * that takes a new file, so that the trash keeps the old ones. If they need no change at all,
 * `entry` may lose its own. */
bool mac_attributes_need_new_file(struct recv_state *state, int fd, struct msg_entry *entry);
