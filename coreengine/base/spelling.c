#include "coreengine/base/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

enum { MAX_LENGTH = 63 };

static bool same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Damerau and Levenshtein's: the letters to add, drop or change, and the neighbours to swap. */
static int edit_distance(const char *a, int m, const char *b, int n)
{
    int cost[MAX_LENGTH + 1][MAX_LENGTH + 1];
    for (int i = 0; i <= m; i++)
        for (int j = 0; j <= n; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] =
                MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[m][n];
}

void cr_spelling_consider(cr_spelling *spelling, const char *candidate)
{
    const char *typed = spelling->typed;
    int m = (int)strnlen(typed, MAX_LENGTH + 1), n = (int)strnlen(candidate, MAX_LENGTH + 1);
    if (!m || !n || m > MAX_LENGTH || n > MAX_LENGTH)
        return;
    int distance = edit_distance(typed, m, candidate, n), shorter = MIN(m, n);
    bool is_near = distance <= MAX(m, n) / 3;
    /* One name is the other with a suffix, as gl_hh and gl are. */
    if (distance > 2 && strncasecmp(typed, candidate, (size_t)shorter) == 0 &&
        strchr("_-", (m > n ? typed : candidate)[shorter])) {
        is_near = true;
        distance = 2;
    }
    if (is_near && (!spelling->best || distance < spelling->distance)) {
        spelling->best = candidate;
        spelling->distance = distance;
    }
}
