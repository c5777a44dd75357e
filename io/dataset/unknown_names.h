/* Fields and globals of a dataset that no mechanism knows. */
#pragma once

#include "coreengine/model/model.h"

/* Warns of each, with the name that it may stand for. They are no error, since format 1 allows them. */
void cr_dataset_warn_of_unknown_names(const cr_model *model, const char *directory);
