/* Reading MOD text: what a file is said to be, how it may be saved, and what is refused. */
#include "tests/unit/nmodl_rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static nmodl_status translate(const char *text, size_t length, nmodl_error *err)
{
    nmodl_module *module;
    nmodl_status status = nmodl_parse(text, length, "dir/test.mod", false, &module, err);
    if (status != NMODL_OK) {
        assert_null(module);
        return status;
    }
    nmodl_code code;
    status = nmodl_emit(module, &(nmodl_request){.prefix = "m_", .initial = true}, &code, err);
    nmodl_code_release(&code);
    nmodl_module_destroy(module);
    return status;
}

static void assert_refused(const char *text, nmodl_status status, const char *words)
{
    nmodl_error err = {""};
    if (translate(text, strlen(text), &err) != status || !strstr(err.message, words))
        fail_msg("%.200s\nshould be refused with '%s', not '%s'", text, words, err.message);
}

/* The expected order and slots are those of nocmodl's output for the same text. */
static void fields_and_slots_are_in_neurons_order(void **state)
{
    (void)state;
    rig *it =
        rig_translate("NEURON { POINT_PROCESS P USEION ca READ cai WRITE ica RANGE g, gmax POINTER p }\n"
                      "STATE { s } ASSIGNED { v hidden cai ica g p }\n"
                      "PARAMETER { gmax = 0.12345678 shared = 2 }\n"
                      "BREAKPOINT { ica = g * diam } NET_RECEIVE (w, n) { net_send(1, 1) }",
                      0);
    static const char *const fields[] = {"gmax", "g", "s", "Ds", "hidden", "cai", "ica"};
    static const nmodl_slot_kind slots[] = {NMODL_SLOT_AREA,    NMODL_SLOT_SELF, NMODL_SLOT_ION,
                                            NMODL_SLOT_ION,     NMODL_SLOT_ION,  NMODL_SLOT_ION,
                                            NMODL_SLOT_POINTER, NMODL_SLOT_DIAM, NMODL_SLOT_NET_SEND};
    const nmodl_info *info = it->info;
    assert_int_equal(info->neuron_field_count, 7);
    assert_int_equal(info->trailing_field_count, 2);
    for (int k = 0; k < 7; k++)
        assert_string_equal(info->variables[k].name, fields[k]);
    assert_int_equal(info->slot_count, 9);
    for (int k = 0; k < 9; k++)
        assert_int_equal(info->slots[k].kind, slots[k]);
    assert_near(info->variables[0].initial, 0.123457, 0.0);
    assert_non_null(rig_location(it, "shared_P"));
    assert_int_equal(info->weight_count, 2);
    assert_int_equal(info->max_sends, 1);
    assert_true(info->uses_diam && info->sends_self && !info->keeps_weights);
    rig_close(it);
}

/* NEURON hands over the diameters only if a file names them. */
static void diffusion_needs_no_diameter(void **state)
{
    (void)state;
    rig *it = rig_translate("STATE { x } BREAKPOINT { SOLVE k METHOD sparse }\n"
                            "KINETIC k { COMPARTMENT 2 { x } LONGITUDINAL_DIFFUSION 3 { x } ~ x << (1) }",
                            0);
    assert_int_equal(it->info->diffusing_count, 1);
    assert_false(it->info->uses_diam);
    rig_close(it);
}

static void weights_are_kept_only_if_written_or_read_later(void **state)
{
    (void)state;
    static const struct {
        const char *body;
        bool keeps;
    } cases[] = {{"g = w", false},
                 {"w = 1", true},
                 {"if (flag == 0) { g = w net_send(1, 1) } else { g = 0 }", false},
                 {"if (flag == 0) { net_send(1, 1) } else { g = w }", true},
                 {"if (flag == 0) { g = w net_send(1, 0) }", true}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        char text[256];
        (void)snprintf(text, sizeof text, "NEURON { POINT_PROCESS P } ASSIGNED { g } NET_RECEIVE (w) { %s }",
                       cases[k].body);
        rig *it = rig_translate(text, 0);
        assert_int_equal(it->info->keeps_weights, cases[k].keeps);
        rig_close(it);
    }
}

static void line_ends_and_encodings_do_not_matter(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "NEURON { SUFFIX a }\nSTATE { x } : note\nCOMMENT\nx\nENDCOMMENT\nBREAKPOINT { x = 2 (mV) * x }\n",
        "NEURON { SUFFIX a }\r\nSTATE { x } : \xb5m\r\nCOMMENT\r\n\xe9\r\nENDCOMMENT\r\nBREAKPOINT {x=2*x}",
        "\xef\xbb\xbfNEURON\t{ SUFFIX a }\rSTATE { x } ? \xc2\xb5m\rBREAKPOINT { x = 2*x }\r\x1a left over"};
    rig *plain = rig_translate(texts[0], 0);
    for (int k = 1; k < 3; k++) {
        rig *other = rig_translate(texts[k], 0);
        assert_string_equal(other->code.source, plain->code.source);
        rig_close(other);
    }
    rig_close(plain);
}

static void an_error_shows_its_position(void **state)
{
    (void)state;
    assert_refused("NEURON { SUFFIX a }\r\nINITIAL {\r\n  LOCAL x x = 1 + * 2\r\n}", NMODL_INVALID,
                   "dir/test.mod:3:19: expected a name, a number or '(', found '*'\n"
                   "      LOCAL x x = 1 + * 2\n"
                   "                      ^");
}

static void faults_are_named(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        nmodl_status status;
        const char *words;
    } cases[] = {
        {"INITIAL { LOCAL x x = y }", NMODL_INVALID, "y is not declared"},
        {"INITIAL { f(1) }", NMODL_UNSUPPORTED, "f is not defined"},
        {"INITIAL { f(1) } PROCEDURE f() {}", NMODL_INVALID, "f takes 0 arguments, not 1"},
        {"ASSIGNED { x[2] } INITIAL { x = 1 }", NMODL_INVALID, "needs an index"},
        {"ASSIGNED { x x }", NMODL_INVALID, "declared twice"},
        {"INITIAL { celsius = 1 }", NMODL_INVALID, "cannot be assigned"},
        {"COMMENT\nnever closed", NMODL_INVALID, "ENDCOMMENT"},
        {"NEURON { USEION ca READ nai }", NMODL_INVALID, "eca, cai, cao or ica"},
        {"UNITS { X = (furlong) (m) }", NMODL_UNSUPPORTED, "furlong"},
        {"UNITS { (a) = (b) (b) = (a) X = (a) (1) }", NMODL_INVALID, "defined by itself"},
        {"INCLUDE \"other.inc\"", NMODL_UNSUPPORTED, "INCLUDE"},
        {"STATE { x } INITIAL { LAG x BY dt }", NMODL_UNSUPPORTED, "LAG"},
        {"STATE { a b } BREAKPOINT { SOLVE k METHOD cnexp } KINETIC k { ~ a <-> b (1, 1) }", NMODL_INVALID,
         "use sparse"},
        {"STATE { a b } INITIAL { SOLVE s } LINEAR s { ~ a + b = 1 }", NMODL_INVALID, "as many equations"},
        {"STATE { a b } INITIAL { SOLVE s } LINEAR s { ~ a * b = 1 ~ a = 2 }", NMODL_INVALID, "one STATE"},
        {"ASSIGNED { x } INITIAL { x = f(1) } FUNCTION f(u) { TABLE DEPEND x FROM 0 TO 1 WITH 4 f = g(u) }\n"
         "FUNCTION g(u) { TABLE FROM 0 TO 1 WITH 4 g = u }",
         NMODL_UNSUPPORTED, "move g above f"},
        {"ASSIGNED { x } BREAKPOINT { x = f(x) } FUNCTION f(u) { TABLE DEPEND x FROM 0 TO 1 WITH 4 f = x }",
         NMODL_UNSUPPORTED, "DEPENDs on x"}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++)
        assert_refused(cases[k].text, cases[k].status, cases[k].words);
}

static void assert_repetition_refused(const char *head, const char *unit, int times, const char *words)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    assert_non_null(out);
    fputs(head, out);
    for (int k = 0; k < times; k++)
        fprintf(out, unit, k, k + 1, k + 1);
    fprintf(out, " PROCEDURE p%d() {}", times);
    assert_int_equal(fclose(out), 0);
    assert_refused(text, NMODL_UNSUPPORTED, words);
    free(text);
}

static void limits_are_enforced(void **state)
{
    (void)state;
    assert_repetition_refused("INITIAL { x = ", "(", 100000, "nested more than 100");
    assert_repetition_refused("INITIAL { x = 1", " + 1", 100000, "more than 1000 operators");
    assert_repetition_refused("", ": a comment\n", 400000, "larger than 4 MB");
    assert_repetition_refused("INITIAL { p0() }", " PROCEDURE p%d() { p%d() }", 5000, "nested more than");
    assert_repetition_refused("INITIAL { p0() }", " PROCEDURE p%d() { p%d() p%d() }", 60, "too large");
    assert_refused("ASSIGNED { x[2000000] }", NMODL_UNSUPPORTED, "from 1 to 1000000");
}

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static void includes_are_found_beside_the_file(void **state)
{
    (void)state;
    char folder[] = "/tmp/corerun test XXXXXX", part[64], whole[64];
    assert_non_null(mkdtemp(folder));
    (void)snprintf(part, sizeof part, "%s/part.inc", folder);
    (void)snprintf(whole, sizeof whole, "%s/whole.mod", folder);
    const char text[] = "INCLUDE \"part.inc\"\nSTATE { later }";
    nmodl_module *module;
    nmodl_error err;

    write_file(part, "STATE { earlier }");
    assert_int_equal(nmodl_parse(text, strlen(text), whole, true, &module, &err), NMODL_OK);
    assert_string_equal(nmodl_module_info(module)->name, "whole");
    assert_string_equal(nmodl_module_info(module)->variables[0].name, "earlier");
    assert_string_equal(nmodl_module_info(module)->variables[1].name, "later");
    nmodl_module_destroy(module);

    write_file(part, "INCLUDE \"part.inc\"");
    assert_int_equal(nmodl_parse(text, strlen(text), whole, true, &module, &err), NMODL_UNSUPPORTED);
    assert_non_null(strstr(err.message, "include itself"));
    assert_int_equal(unlink(part), 0);
    assert_int_equal(rmdir(folder), 0);
}

static void a_format_cannot_become_code_or_misread_its_arguments(void **state)
{
    (void)state;
    rig *it = rig_translate("INITIAL { printf(\"%d %n %s?\?/\\\n%5.1f %g\\n\", 2.5, 1) }", RIG_INITIAL);
    assert_non_null(strstr(it->code.source,
                           "printf(\"%d %%n %%s\\077\\077/%5.1f %%g\\n\", cr_whole(2.5), (double)(1.0))"));
    assert_true(it->code.entries[NMODL_INITIAL].ordered);
    rig_close(it);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_and_slots_are_in_neurons_order),
        cmocka_unit_test(diffusion_needs_no_diameter),
        cmocka_unit_test(weights_are_kept_only_if_written_or_read_later),
        cmocka_unit_test(line_ends_and_encodings_do_not_matter),
        cmocka_unit_test(an_error_shows_its_position),
        cmocka_unit_test(faults_are_named),
        cmocka_unit_test(limits_are_enforced),
        cmocka_unit_test(includes_are_found_beside_the_file),
        cmocka_unit_test(a_format_cannot_become_code_or_misread_its_arguments)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
