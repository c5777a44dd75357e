/* Finds the name that a misspelt one stands for. */
#pragma once

typedef struct {
    const char *typed;
    const char *best; /* NULL until a candidate is near enough to suggest; borrowed */
    int distance;     /* of `best`: 0 if only the case differs */
} cr_spelling;

void cr_spelling_consider(cr_spelling *spelling, const char *candidate);
