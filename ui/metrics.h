/* A snapshot in Prometheus's text format. No I/O. */
#pragma once

#include "lib/base/buffer.h"
#include "ui/snapshot.h"

/* Appends to `out`. */
void metrics_format(const struct snapshot *snapshot, struct buffer *out);
