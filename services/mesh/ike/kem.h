/* ML-KEM-768 (FIPS 203), where the OpenSSL that the program runs with has it. */
#pragma once

#include "services/mesh/ike/kex.h"

#define KEM_KEY_SIZE 1184
#define KEM_CIPHERTEXT_SIZE 1088

/* The others may be called only if this is true. */
bool kem_is_available(void);

/* The initiator's secret, for one exchange. */
struct kem;
struct kem *kem_new(uint8_t key[KEM_KEY_SIZE]);
/* It may be NULL. */
void kem_free(struct kem *kem);

/* Each is false if the peer's value fails the checks of FIPS 203 7.2 or 7.3. */
bool kem_encapsulate(struct cursor key, uint8_t ciphertext[KEM_CIPHERTEXT_SIZE],
                     uint8_t shared[KEX_SECRET_SIZE]);
bool kem_decapsulate(struct kem *kem, struct cursor ciphertext, uint8_t shared[KEX_SECRET_SIZE]);
