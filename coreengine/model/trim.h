/* Gives the memory of large arrays back to the system while their arena lives on. */
#pragma once

#include "coreengine/model/model.h"

/* Gives back the whole pages within a range of an arena's array that will not be read again. */
void cr_trim_discard(const void *start, size_t bytes);

void cr_trim_move(void *to, const void *from, size_t bytes); /* copies, and discards `from` as it goes */

/* Changes no value: pages of zeros, such as currents before the first step, just stop taking memory. */
void cr_model_trim(const cr_model *model);

/* Leaves only the structure, for a loaded model that will not be collected. The engine has the numbers. */
void cr_model_discard_values(cr_model *model);
