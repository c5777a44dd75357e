/* The versions of NEURON whose memory and symbols the bridge knows. The bridge is compiled once for each
 * major version: with CR_NEURON_8 for libcorerun_neuron8.so, and without for libcorerun.so. */
#pragma once

#include <stdbool.h>
#include <string.h>

#ifndef CR_NEURON_8
#define CR_NEURON_8 0
#endif

#define CR_NEURON_VERSIONS "8.2.7, 9.0 and 9.1"

static inline bool cr_version_begins(const char *version, const char *numbers)
{
    size_t length = strlen(numbers);
    return strncmp(version, numbers, length) == 0 && (version[length] < '0' || version[length] > '9');
}

static inline bool cr_neuron_version_is_known(const char *version)
{
    return cr_version_begins(version, "8.2.7") || cr_version_begins(version, "9.0") ||
           cr_version_begins(version, "9.1");
}
