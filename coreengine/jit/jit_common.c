/* Writes a kernel's source with its headers, and reports a failed compilation. */
#include "coreengine/jit/jit_common.h"

#include "coreengine/base/embedded_files.h"

#include <errno.h>
#include <string.h>

cr_digest cr_source_digest(const char *source)
{
    cr_digest digest = {0};
    cr_digest_add_text(&digest, cr_kernel_headers.digest);
    cr_digest_add_text(&digest, source);
    return digest;
}

cr_status cr_source_write(const char *folder, const char *name, const char *source, cr_error *err)
{
    bool written = cr_file_create(folder, name, source, strlen(source));
    for (int i = 0; written && i < cr_kernel_headers.count; i++) {
        const cr_embedded_file *header = &cr_kernel_headers.files[i];
        written = cr_file_create(folder, header->name, header->text, header->size);
    }
    if (!written)
        return cr_error_set(err, CR_ERR_IO, "cannot write a kernel's source in %s: %s", folder,
                            strerror(errno));
    return CR_OK;
}

cr_status cr_dump_folder(cr_path *out, cr_error *err)
{
    const char *parent = cr_environment("CORERUN_DUMP");
    out->text[0] = '\0';
    if (parent && !(cr_folder_create(parent) && cr_folder_create_unique(parent, out)))
        return cr_error_set(err, CR_ERR_IO, "CORERUN_DUMP: cannot write in %s: %s", parent, strerror(errno));
    return CR_OK;
}

/* Finds the log's first error. Warnings may come before it, and would fill the message. */
static const char *first_error_line(const char *log)
{
    static const char *const marks[] = {"error: ", "error #", "error   :", "undefined reference"};
    const char *first = NULL;
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++) {
        const char *found = strstr(log, marks[i]);
        if (found && (!first || found < first))
            first = found;
    }
    if (!first)
        return log;
    while (first > log && first[-1] != '\n')
        first--;
    /* When the linker fails, the driver's own error names no cause; the lines before it do. */
    return strncmp(first, "collect2: ", 10) == 0 || strncmp(first, "clang: ", 7) == 0 ? log : first;
}

cr_status cr_compile_failure(const char *compiler, const char *log, cr_error *err)
{
    const char *useful = first_error_line(log);
    size_t length = strnlen(useful, sizeof err->message / 2);
    while (length && useful[length - 1] == '\n')
        length--;
    return cr_error_set(
        err, CR_ERR_COMPILE,
        "%s could not compile a kernel (set CORERUN_DUMP to a folder to keep its source):\n%.*s", compiler,
        (int)length, useful);
}
