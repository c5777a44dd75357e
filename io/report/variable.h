/* Finding a variable by the name that a user gives it. */
#pragma once

#include "coreengine/model/model.h"

/* Takes v, i_membrane_, hoc's names (m_hh, cai, ina, cm), MECHANISM.FIELD, or a mechanism alone for its `i`,
 * each with an optional [index]. Sets owner and column. The owner is CR_REF_NONE if the name fits no
 * mechanism of this rank; a mechanism that lacks the field is an error. */
cr_status cr_variable_find(const cr_model *model, const char *name, cr_ref *out, cr_error *err);
