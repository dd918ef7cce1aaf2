/* The disk's end of `PUT`, `GET` and `HEAD /v1/files`; the gateway speaks HTTP, and passes on the
 * body as lib/ipc/handoff.h describes. Each request is a job. */
#pragma once

/* A thread's function: serves the request of a `struct inbound`, then frees that. */
void http_serve(void *argument);
