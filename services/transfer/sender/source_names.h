/* Tells a mirror's receiver what the source has in each folder that differs. The receiver removes
 * only from a folder that it was told of in full. For the producer's thread. */
#pragma once

#include "services/transfer/sender/survey_client.h"

/* Adds the names to the survey, and counts them. False once the sender is stopping. */
bool source_names_add(struct survey_client *survey, uint64_t *count);
