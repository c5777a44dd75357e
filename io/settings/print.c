/* The flags as text: the help, and a configuration file that --read-config reads. */
#include "io/settings/table.h"

#include "coreengine/base/atomic_file.h"
#include "coreengine/comm/collective.h"

#include <string.h>

void cr_settings_print_help(FILE *out)
{
    for (const cr_flag *f = cr_flags; f->help; f++) {
        int width = f->letter ? fprintf(out, "  -%c, ", f->letter) : fprintf(out, "      ");
        width += fprintf(out, "--%s %s", f->name, f->value ? f->value : "");
        fprintf(out, "%*s%s\n", 30 - width, "", f->help);
    }
    fprintf(out, "\nAccepted, with no effect, since they only tuned CoreNEURON:\n ");
    for (int k = 0, width = 1; cr_flags[k].name; k++) {
        if (cr_flags[k].ways)
            continue;
        if (width > 64)
            width = fprintf(out, "\n ");
        width += fprintf(out, " --%s", cr_flags[k].name);
    }
    fprintf(out, "\n");
}

static void print_quoted(const cr_flag *f, const char *value, FILE *out)
{
    char quote = strchr(value, '"') ? '\'' : '"';
    fprintf(out, "%s=%c%s%c\n", f->name, quote, value, quote);
}

static void print_number(const cr_flag *f, double value, FILE *out)
{
    char text[32];
    double again = 0;
    snprintf(text, sizeof text, "%.15g", value);
    if (!cr_text_to_double(text, &again) || again != value)
        snprintf(text, sizeof text, "%.17g", value);
    fprintf(out, "%s=%s\n", f->name, text);
}

static void print_config(const cr_settings *settings, FILE *out)
{
    for (const cr_flag *f = cr_flags; f->name; f++) {
        const void *place = (const char *)settings + f->offset;
        if (cr_flag_is_default(settings, f) || place == &settings->read_config ||
            place == &settings->outputs.write_config)
            continue;
        if (f->type == CR_FLAG_SWITCH)
            fprintf(out, "%s=true\n", f->name);
        else if (f->type == CR_FLAG_INTEGER)
            fprintf(out, "%s=%d\n", f->name, *(const int *)place);
        else if (f->type == CR_FLAG_NUMBER)
            print_number(f, *(const double *)place, out);
        else if (f->type == CR_FLAG_PATH)
            print_quoted(f, *(const char *const *)place, out);
        else
            for (int k = 0; k < ((const cr_words *)place)->count; k++)
                print_quoted(f, ((const cr_words *)place)->items[k], out);
    }
}

cr_status cr_settings_write_config(const cr_settings *settings, const cr_exchange *exchange, cr_error *err)
{
    if (!settings->outputs.write_config)
        return CR_OK;
    cr_atomic_file file;
    cr_status status = CR_OK;
    if (cr_rank(exchange) == 0 &&
        (status = cr_atomic_file_open(&file, settings->outputs.write_config, err)) == CR_OK) {
        print_config(settings, file.stream);
        status = cr_atomic_file_end(&file, CR_OK, err);
    }
    return cr_exchange_agree(exchange, status, err);
}
