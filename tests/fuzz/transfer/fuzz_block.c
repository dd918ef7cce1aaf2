/* A block: as compressed bytes from a peer, and as heads whose digest a lying peer has made right.
 * The first byte says where the heads end and the data begins. */
#include "services/transfer/compress/block_reader.h"
#include "tests/fuzz/fuzz.h"

#define INPUT_MAX 4096

static struct blob compressed(struct blob plain, struct arena *arena)
{
    static ZSTD_CCtx *context;
    context = context ? context : ZSTD_createCCtx();
    size_t room = ZSTD_compressBound(plain.size);
    ZSTD_outBuffer out = {arena_alloc(arena, room), room, 0};
    ZSTD_CCtx_reset(context, ZSTD_reset_session_only);
    ZSTD_CCtx_setParameter(context, ZSTD_c_windowLog, 12);
    ZSTD_compressStream2(context, &out, &(ZSTD_inBuffer){plain.data, plain.size, 0}, ZSTD_e_flush);
    return (struct blob){out.dst, out.pos};
}

void fuzz_seeds(void)
{
    /* Two chunks, the first with its digest left out. */
    fuzz_seed_hex("0f 08 06 04 01 01 00 00 00 04 10 08 01 00 00 01 64617461");
    fuzz_seed_hex("0d 28b52ffd 0010 200000 00000000 28b52ffd 0010 020010 41");
}

static void read_block(const struct frame *block, struct arena *arena)
{
    struct block_reader reader = {0};
    struct error error;
    struct frame frame;
    size_t size, data = 0;
    bool ok = block_reader_open(&reader, block, &error);
    while (ok && block_reader_has_more(&reader) &&
           block_reader_next(&reader, &frame, &size, arena, &error)) {
        data += frame.data.size;
        fuzz_assert(frame.type < FRAME_TYPES && frame.type != FRAME_BLOCK && data <= LIMIT_CHUNK);
    }
    block_reader_free(&reader);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    if (!size || size > INPUT_MAX || bytes[0] >= size)
        return;
    struct blob heads = {bytes + 1, bytes[0]};
    struct frame block = {.data = {heads.data + heads.size, size - 1 - heads.size}};
    block.as.block = (struct msg_frame_block){.compressed = true, .heads = heads};
    read_block(&block, arena);
    block.as.block = (struct msg_frame_block){.heads = compressed(heads, arena),
                                              .digest = block_digest(heads, block.data)};
    read_block(&block, arena);
}
