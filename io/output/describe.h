#pragma once

#include "coreengine/model/model.h"

#include <stdio.h>

/* Prints a model's size, settings and mechanisms. */
void cr_model_describe(const cr_model *model, FILE *out);
