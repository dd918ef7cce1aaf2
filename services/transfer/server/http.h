/* The files end of `PUT` and `GET /v1/files`. Each request is a job. */
#pragma once

/* Serves the request until it is over, then frees the arrival. */
void web_serve(void *argument); /* a struct arrival */
