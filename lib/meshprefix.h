/* Prefixes as the mesh's sections write them. Every failure is FAULT_USAGE. */
#pragma once

#include "lib/meshconfig.h"
#include "proto/schema.h"

/* ADDRESS/LENGTH, or an address for one host. One with host bits is refused as ambiguous. */
bool meshprefix_parse(const char *text, struct subnet *out, struct error *error);
/* The words of "A, B from C, default". `default` stands for the default route of each family. */
bool meshprefix_parse_list(struct strings words, struct meshconfig_prefixes *out,
                           struct arena *arena, struct error *error);
/* Gives both one family: an end that has none, or is all of the other family, becomes all of its
 * partner's. */
bool meshprefix_match_families(struct subnet *to, struct subnet *from, struct error *error);
