/* AES-256-GCM from libipsec-mb, which uses the wide AES instructions that OpenSSL 3.0 does not, and
 * has next to no cost per call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VAES_AAD_SIZE 8
#define VAES_TAG_SIZE 16

/* An expanded key, which threads may share. */
struct vaes;

bool vaes_available(void);
/* NULL if the build or the processor lacks what it takes. */
struct vaes *vaes_new(const uint8_t key[32]);
void vaes_free(struct vaes *vaes);
/* Either way, `tag` is written. */
void vaes_run(const struct vaes *vaes, bool seals, const uint8_t nonce[12], const uint8_t *aad,
              const uint8_t *in, size_t size, uint8_t *out, uint8_t *tag);
