/* The view: this node's links, and its contacts as peers. */
#pragma once

#include "services/discovery/discovery.h"

#define VIEW_RETRY_MS 1000 /* after the links could not be read */

bool view_open(struct discovery *self, struct error *error);
/* The next scan publishes the key. */
void view_read_mesh_key(struct discovery *self);
void view_close(struct discovery *self);
/* Reads the links again and publishes any change. On failure the old links stand. */
void view_scan(struct discovery *self);
/* To be called after any change of the contacts, since the view points into them. */
void view_publish(struct discovery *self);
