/* Offering and choosing algorithms (RFC 7296 2.7, 3.3). */
#pragma once

#include "services/mesh/ike/payloads.h"

#define ALGORITHM_CHOICES 2
#define ESP_SPI_MIN 256 /* RFC 4303 2.1 */

/* What this end supports, best first. A list may end early with 0. */
struct algorithms {
    uint16_t ciphers[ALGORITHM_CHOICES], prfs[ALGORITHM_CHOICES], groups[ALGORITHM_CHOICES];
    bool pfs;    /* a child's rekey may have a key exchange */
    bool hybrid; /* an IKE SA may have ML-KEM-768 as a second one (RFC 9370) */
};

enum proposal_use {
    PROPOSAL_INITIAL_IKE,
    PROPOSAL_REKEY_IKE,
    PROPOSAL_INITIAL_CHILD,
    PROPOSAL_REKEY_CHILD,
};

struct proposal {
    enum proposal_use use;
    uint8_t number;
    uint64_t spi; /* the sender's */
    uint16_t cipher, prf, group;
    bool no_integrity, no_group; /* NONE was offered and chosen, so the answer names it */
    uint16_t additional; /* a bit for each type of additional key exchange that was offered */
    uint8_t kem_type;    /* the one for which ML-KEM-768 is chosen, or 0; the rest get NONE */
};

bool proposal_has_group(const struct algorithms *algorithms, uint16_t group);
void proposal_offer(struct payload_writer *writer, const struct algorithms *algorithms,
                    enum proposal_use use, uint64_t spi);
/* Takes the first acceptable proposal of a request. Returns 0, or the error to notify, which
 * proposal_refuse writes. */
uint16_t proposal_choose(const struct payloads *request, const struct algorithms *algorithms,
                         enum proposal_use use, struct proposal *out);
void proposal_refuse(struct payload_writer *writer, uint16_t error, const struct proposal *chosen);
void proposal_answer(struct payload_writer *writer, const struct proposal *chosen, uint64_t spi);
/* Whether a response holds one whole choice from our offer, which had a value in `group`. */
bool proposal_check(const struct payloads *response, const struct algorithms *algorithms,
                    enum proposal_use use, uint16_t group, struct proposal *out);
/* For a person. */
const char *proposal_key_exchange(const struct proposal *chosen);
/* `out` is such as "aes256gcm16-prfsha256-x25519" or "...-x25519-mlkem768". */
void proposal_name(const struct proposal *chosen, char *out, size_t size);
