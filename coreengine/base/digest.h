/* A 256-bit content hash: Random123's Threefry cipher, chained as in Skein. It tells contents apart; it is
 * not meant to withstand a forger. */
#ifndef CR_BASE_DIGEST_H
#define CR_BASE_DIGEST_H

#include <stddef.h>
#include <stdint.h>

/* Starts as zero. */
typedef struct {
    uint64_t words[4];
} cr_digest;

/* The size counts too, so "ab", "c" differs from "a", "bc". */
void cr_digest_add(cr_digest *digest, const void *bytes, size_t size);
void cr_digest_add_text(cr_digest *digest, const char *text);

#endif
