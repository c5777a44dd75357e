#ifndef CR_OUTPUT_DESCRIBE_H
#define CR_OUTPUT_DESCRIBE_H

#include "coreengine/model/model.h"

#include <stdio.h>

/* Prints a model's size, settings and mechanisms. */
void cr_model_describe(const cr_model *model, FILE *out);

#endif
