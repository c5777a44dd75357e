/* A 128-bit content hash (XXH3), for cache keys. It tells contents apart, but would not withstand a forger.
 * No result and no file format may depend on its value. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Starts as zero. */
typedef struct {
    uint64_t words[2];
} cr_digest;

/* The size counts too, so "ab", "c" differs from "a", "bc". */
void cr_digest_add(cr_digest *digest, const void *bytes, size_t size);
void cr_digest_add_text(cr_digest *digest, const char *text);
