/* HDF5, loaded on first use and kept out of the global scope. cmake/PrivateHdf5.cmake says why. */
#pragma once

#include "coreengine/base/error.h"

/* Says what is missing if HDF5 cannot be loaded; all its calls then return -1. */
cr_status cr_hdf5_load(cr_error *err);

/* For the generated <hdf5.h> alone. Never NULL. */
void *cr_hdf5_function(const char *name);
void *cr_hdf5_variable(const char *name);
