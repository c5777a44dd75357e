/* Reads the MOD files that --mod names, and splices in what they INCLUDE. */
#include "io/nrncore/mod_files.h"

#include "coreengine/base/atomic_file.h"
#include "coreengine/base/text.h"
#include "coreengine/model/mod_queries.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_INCLUDES = 64 };

static bool begins_with(const char *line, const char *keyword)
{
    size_t length = strlen(keyword);
    return strncmp(line, keyword, length) == 0 && strchr(" \t\r\n\"", line[length]);
}

/* The next INCLUDE that begins a line outside COMMENT and VERBATIM, or NULL. */
static const char *find_include(const char *text)
{
    for (const char *at = text; at && *(at += strspn(at, " \t\r\n")); at = at ? strpbrk(at, "\r\n") : NULL) {
        if (begins_with(at, "INCLUDE"))
            return at;
        if (begins_with(at, "COMMENT") || begins_with(at, "VERBATIM"))
            at = strstr(at, *at == 'C' ? "ENDCOMMENT" : "ENDVERBATIM");
    }
    return NULL;
}

/* Reads a file with its INCLUDEs spliced in, since a dataset must hold the whole text. */
static cr_status read_text(cr_arena *arena, const char *path, int *includes, char **text, cr_error *err)
{
    size_t size = 0;
    CR_TRY(cr_text_read_file(arena, path, text, &size, err));
    if (strlen(*text) != size)
        return cr_error_set(err, CR_ERR_INPUT, "%s: is not plain text", path);
    for (const char *at; (at = find_include(*text));) {
        const char *quote = at + strlen("INCLUDE");
        quote += strspn(quote, " \t");
        int length = *quote == '"' ? (int)strcspn(quote + 1, "\"\n") : 0;
        if (!length || quote[length + 1] != '"' || ++*includes > MAX_INCLUDES)
            return cr_error_set(err, CR_ERR_INPUT, "%s: an INCLUDE has no name, or includes itself", path);
        cr_path name, included;
        char *inner = NULL;
        CR_TRY(cr_path_build(&name, err, "%.*s", length, quote + 1));
        if (!nmodl_find_include(path, name.text, included.text, sizeof included.text))
            return cr_error_set(err, CR_ERR_IO,
                                "%s: %s was not found; put it beside the file that includes it", path,
                                name.text);
        CR_TRY(read_text(arena, included.text, includes, &inner, err));
        *text = cr_text_format(arena, "%.*s%s\n%s", (int)(at - *text), *text, inner, quote + length + 2);
        CR_TRY(cr_arena_check(arena, path, err));
    }
    return CR_OK;
}

static cr_status read_file(cr_arena *arena, const char *path, cr_mod_files *files, cr_error *err)
{
    char *text = NULL;
    nmodl_module *module = NULL;
    CR_TRY(read_text(arena, path, &(int){0}, &text, err));
    CR_TRY(cr_mod_parse(&(cr_mechanism){.mod_text = text, .mod_path = path}, &module, err));
    const cr_mod_file file = {cr_arena_string(arena, nmodl_module_info(module)->name),
                              cr_arena_string(arena, path), text, files->first};
    nmodl_module_destroy(module);
    cr_mod_file *kept = cr_arena_copy(arena, &file, 1, sizeof file);
    CR_TRY(cr_arena_check(arena, path, err));
    files->first = kept;
    return CR_OK;
}

static int is_mod_file(const struct dirent *entry)
{
    const char *extension = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && extension && strcmp(extension, ".mod") == 0;
}

static cr_status read_path(cr_arena *arena, const char *path, cr_mod_files *files, cr_error *err)
{
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_mod_file, alphasort);
    if (count < 0)
        return errno == ENOTDIR ? read_file(arena, path, files, err)
                                : cr_error_set(err, CR_ERR_IO, "--mod %s: %s", path, strerror(errno));
    for (int k = 0; k < count; k++) {
        cr_path file;
        cr_error cause;
        if ((cr_path_build(&file, &cause, "%s/%s", path, entries[k]->d_name) != CR_OK ||
             read_file(arena, file.text, files, &cause) != CR_OK) &&
            !files->complaint)
            files->complaint = cr_arena_string(arena, cause.message);
        free(entries[k]);
    }
    free(entries);
    return cr_arena_check(arena, path, err);
}

cr_status cr_mod_files_read(cr_arena *arena, cr_words paths, cr_mod_files *files, cr_error *err)
{
    *files = (cr_mod_files){0};
    for (int k = 0; k < paths.count; k++)
        CR_TRY(read_path(arena, paths.items[k], files, err));
    return CR_OK;
}

cr_status cr_mod_files_find(const cr_mod_files *files, const char *name, const cr_mod_file **out,
                            cr_error *err)
{
    *out = NULL;
    for (const cr_mod_file *file = files->first; file; file = file->next) {
        if (!file->name || strcmp(file->name, name) != 0)
            continue;
        if (*out && strcmp((*out)->text, file->text) != 0)
            return cr_error_set(err, CR_ERR_INPUT, "both %s and %s define %s", file->path, (*out)->path,
                                name);
        *out = file;
    }
    return CR_OK;
}
