/* The versions of NEURON whose memory and symbols the bridge knows. */
#pragma once

#include <stdbool.h>
#include <string.h>

#define CR_NEURON_VERSIONS "9.0 and 9.1"

static inline bool cr_neuron_version_is_known(const char *version)
{
    return strncmp(version, "9.", 2) == 0 && (version[2] == '0' || version[2] == '1') &&
           !strchr("0123456789", version[3] ? version[3] : '.');
}
