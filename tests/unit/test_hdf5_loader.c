/* HDF5 is loaded privately, so that its symbols stay out of the global scope. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <hdf5.h>

static void hdf5_works_outside_the_global_scope(void **state)
{
    (void)state;
    cr_error err;
    assert_int_equal(cr_hdf5_load(&err), CR_OK);
    assert_int_equal(H5Tget_size(H5T_STD_I16LE), 2);
    assert_null(dlsym(RTLD_DEFAULT, "H5Tget_size"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(hdf5_works_outside_the_global_scope)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
