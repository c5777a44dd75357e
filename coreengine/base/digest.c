#include "coreengine/base/digest.h"

#define R123_USE_SSE 0
#include <Random123/threefry.h>
#include <string.h>

static void add_block(cr_digest *digest, threefry4x64_ctr_t block)
{
    threefry4x64_key_t key;
    memcpy(key.v, digest->words, sizeof key.v);
    threefry4x64_ctr_t cipher = threefry4x64(block, key);
    for (int i = 0; i < 4; i++)
        digest->words[i] = cipher.v[i] ^ block.v[i];
}

void cr_digest_add(cr_digest *digest, const void *bytes, size_t size)
{
    threefry4x64_ctr_t block = {{size, 0, 0, 0}};
    add_block(digest, block);
    const char *next = bytes;
    for (; size >= sizeof block; next += sizeof block, size -= sizeof block) {
        memcpy(&block, next, sizeof block);
        add_block(digest, block);
    }
    if (size) {
        memset(&block, 0, sizeof block);
        memcpy(&block, next, size);
        add_block(digest, block);
    }
}

void cr_digest_add_text(cr_digest *digest, const char *text)
{
    cr_digest_add(digest, text, strlen(text));
}
