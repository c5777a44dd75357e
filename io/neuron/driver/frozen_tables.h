/* psolve's loop looks at the DEPENDs of thread-safe files' TABLEs only before its first step, but fadvance
 * does so before each. While the TABLEs are frozen, fadvance leaves them alone too. */
#pragma once

typedef struct {
    void **checks; /* each type's own; NULL unless frozen */
    int count;
} cr_frozen_tables;

/* Does nothing if they are frozen already, or without memory. */
void cr_tables_freeze(cr_frozen_tables *tables);
void cr_tables_thaw(cr_frozen_tables *tables); /* accepts a zeroed one */
