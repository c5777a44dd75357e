/* Chains xxHash's XXH3: each part is hashed, and the result is hashed with the digest so far. */
#include "coreengine/base/digest.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

void cr_digest_add(cr_digest *digest, const void *bytes, size_t size)
{
    XXH128_hash_t part = XXH3_128bits(bytes, size);
    const uint64_t chain[] = {digest->words[0], digest->words[1], part.low64, part.high64};
    XXH128_hash_t whole = XXH3_128bits(chain, sizeof chain);
    *digest = (cr_digest){{whole.low64, whole.high64}};
}

void cr_digest_add_text(cr_digest *digest, const char *text)
{
    cr_digest_add(digest, text, strlen(text));
}
