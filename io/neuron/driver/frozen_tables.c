#include "io/neuron/driver/frozen_tables.h"

#include "io/neuron/abi/library.h"

#include <stdlib.h>

static void skip_check(void)
{
}

void cr_tables_freeze(cr_frozen_tables *tables)
{
    if (tables->checks || !(tables->checks = (void **)calloc((size_t)*nrn.n_memb_func, sizeof(void *))))
        return;
    for (; tables->count < *nrn.n_memb_func; tables->count++) {
        Memb_func *type = cr_neuron_type_at(tables->count);
        tables->checks[tables->count] = type->thread_table_check_;
        if (type->thread_table_check_)
            type->thread_table_check_ = (void *)skip_check;
    }
}

void cr_tables_thaw(cr_frozen_tables *tables)
{
    for (int k = 0; k < tables->count; k++)
        cr_neuron_type_at(k)->thread_table_check_ = tables->checks[k];
    free((void *)tables->checks);
    *tables = (cr_frozen_tables){0};
}
