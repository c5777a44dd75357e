/* corerun tune CAPABILITY NVRTC: compiles the GPU's kernels on standard input into the cache. A run starts
 * it; see coreengine/jit/cuda_tuner.h. */
#include "coreengine/base/files.h"
#include "coreengine/jit/jit.h"
#include "io/cli/commands.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

cr_status cr_command_tune(const char *capability, const char *nvrtc, cr_error *err)
{
    cr_blob source;
    if (setenv("CORERUN_NVRTC", nvrtc, 1) != 0 || !cr_file_read("/dev/stdin", &source))
        return cr_error_set(err, CR_ERR_IO, "cannot read the kernels' source: %s", strerror(errno));
    void *image = NULL;
    bool compiled;
    cr_status status =
        cr_cuda_compile(source.bytes, (int)strtol(capability, NULL, 10), &image, &compiled, err);
    free(image);
    free(source.bytes);
    return status;
}
