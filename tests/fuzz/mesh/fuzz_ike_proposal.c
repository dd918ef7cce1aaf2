/* The body of an SA payload. Whatever is chosen from it must be read back from our answer. */
#include "tests/fuzz/fuzz.h"

#include "services/mesh/ike/proposal.h"

static const struct algorithms algorithms = {{CIPHER_AES_GCM_16, CIPHER_CHACHA20_POLY1305},
                                             {PRF_SHA256, PRF_SHA384},
                                             {GROUP_X25519, GROUP_P256},
                                             true};

void fuzz_seeds(void)
{
    for (enum proposal_use use = PROPOSAL_INITIAL_IKE; use <= PROPOSAL_REKEY_CHILD; use++) {
        struct payload_writer writer = {0};
        proposal_offer(&writer, &algorithms, use, 0x12345678);
        fuzz_seed(writer.bytes + 4, writer.size - 4);
    }
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    for (enum proposal_use use = PROPOSAL_INITIAL_IKE; use <= PROPOSAL_REKEY_CHILD; use++) {
        struct payloads message = {.sa = cursor_over(bytes, size), .group = GROUP_P256};
        struct proposal chosen, read;
        bool answers = proposal_check(&message, &algorithms, use, GROUP_P256, &read);
        uint16_t error = proposal_choose(&message, &algorithms, use, &chosen);
        fuzz_assert(!answers || !error);
        if (error)
            continue;
        fuzz_assert(use > PROPOSAL_REKEY_IKE || (chosen.group && chosen.prf));
        struct payload_writer writer = {0};
        chosen.number = use == PROPOSAL_REKEY_CHILD && !chosen.group ? 2 : 1; /* as we offer them */
        proposal_answer(&writer, &chosen, 0x12345678);
        message.sa = cursor_over(writer.bytes + 4, writer.size - 4);
        fuzz_assert(proposal_check(&message, &algorithms, use, GROUP_P256, &read));
        fuzz_assert(read.cipher == chosen.cipher && read.prf == chosen.prf &&
                    read.group == chosen.group);
    }
}
