/* One instance of a translated mechanism, run without the engine. Any error fails the present test. */
#pragma once

#define CR_TYPES_ONLY
#include "coreengine/jit/jit.h"
#include "mechanisms/instance.h"
#include "nmodl_out/nmodl.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum { RIG_EXACT = 1, RIG_UNIFORM = 2, RIG_NO_TABLES = 4, RIG_INITIAL = 8, RIG_SECOND_ORDER = 16 };

typedef struct {
    nmodl_module *module;
    const nmodl_info *info;
    nmodl_code code;
    cr_cpu_module *compiled;
    cr_instance self;
    double *storage[NMODL_SHARED + 1];
    double ions[CR_MAX_IONS][CR_STYLE + 1];
    cr_currents currents;
    double weights[4], flag;

    /* What the code has asked of the engine. */
    struct {
        double fault, send_time, send_flag, voltage;
    } log;
} rig;

rig *rig_translate(const char *text, unsigned options); /* without compiling */
rig *rig_open(const char *text, unsigned options);      /* prepared, with the text's defaults and dt 0.025 */
void rig_close(rig *self);

const nmodl_location *rig_location(const rig *self, const char *name);
double *rig_value(rig *self, const char *name);
void rig_run(rig *self, nmodl_entry entry);
void rig_prepare(rig *self);
void rig_advance(rig *self); /* states, and what they defer */

#define assert_near(value, expected, tolerance)                                                              \
    rig_assert_near(value, expected, tolerance, __FILE__, __LINE__)
void rig_assert_near(double value, double expected, double tolerance, const char *file, int line);
