/* The body of an SA payload. Whatever is chosen from it must be read back from our answer. */
#include "tests/fuzz/fuzz.h"

#include "services/mesh/ike/proposal.h"

static const struct algorithms algorithms = {{CIPHER_AES_GCM_16, CIPHER_CHACHA20_POLY1305},
                                             {PRF_SHA256, PRF_SHA384},
                                             {GROUP_X25519, GROUP_P256},
                                             .pfs = true,
                                             .hybrid = true};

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
        struct payloads message = {
            .sa = cursor_over(bytes, size), .group = GROUP_P256, .intermediate = true};
        struct proposal chosen, read;
        bool answers = proposal_check(&message, &algorithms, use, GROUP_P256, &read);
        uint16_t error = proposal_choose(&message, &algorithms, use, &chosen);
        fuzz_assert(!answers || !error);
        if (error)
            continue;
        fuzz_assert(use > PROPOSAL_REKEY_IKE || (chosen.group && chosen.prf));
        struct payload_writer writer = {0};
        /* As we offer them. */
        bool second = use <= PROPOSAL_REKEY_IKE ? !chosen.kem_type
                                                : use == PROPOSAL_REKEY_CHILD && !chosen.group;
        chosen.number = second ? 2 : 1;
        fuzz_assert(!chosen.kem_type ||
                    (use <= PROPOSAL_REKEY_IKE && chosen.additional >> chosen.kem_type & 1));
        chosen.kem_type = chosen.kem_type ? TRANSFORM_ADDITIONAL_FIRST : 0;
        chosen.additional = chosen.kem_type ? 1u << chosen.kem_type : 0;
        proposal_answer(&writer, &chosen, 0x12345678);
        message.sa = cursor_over(writer.bytes + 4, writer.size - 4);
        fuzz_assert(proposal_check(&message, &algorithms, use, GROUP_P256, &read));
        fuzz_assert(read.cipher == chosen.cipher && read.prf == chosen.prf &&
                    read.group == chosen.group && read.kem_type == chosen.kem_type);
    }
}
