/* The limits of hash lists, and of the folders that they describe. docs/hash-lists.md states them.
 */
#pragma once

#include <stdint.h>

#define MHL_ENTRIES_MAX 2000000            /* in one folder's tree, or in all of its lists */
#define MHL_MEMORY_MAX ((size_t)512 << 20) /* for the one, and again for the other */
#define MHL_LIST_BYTES_MAX ((uint64_t)1 << 30)
#define MHL_ALL_LISTS_BYTES_MAX ((uint64_t)16 << 30)
#define MHL_GENERATIONS_MAX 10000 /* of one history */
#define MHL_PATTERNS_MAX 256      /* of one generation */
#define MHL_PATTERN_BYTES_MAX 1024
#define MHL_XML_DEPTH_MAX 64
#define MHL_XML_ATTRIBUTES_MAX 64         /* of one element */
#define MHL_XML_TAG_BYTES_MAX (128 << 10) /* also of a comment */

#define MHL_FOLDER "ascmhl"
#define MHL_CHAIN "ascmhl_chain.xml"
#define MHL_FINDER_FILE ".DS_Store"
