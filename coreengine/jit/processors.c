#include "coreengine/jit/processors.h"

#include <sys/auxv.h>

#if defined(__x86_64__)
#include <cpuid.h>
/* Tuned for AMD's processors, GCC spills pointers into vector registers, and fetches them back in inner
 * loops. */
#define TUNING " -mtune=skylake -mprefer-vector-width=512"
#define NATIVE "-march=native" TUNING
#elif defined(__aarch64__) || defined(__powerpc64__)
#define TUNING ""
#define NATIVE "-mcpu=native"
#else
#define TUNING ""
#define NATIVE ""
#endif

#define SSE "-march=x86-64"
#define AVX2 SSE " -mavx2 -mfma -mbmi -mbmi2"
#define AVX512 AVX2 " -mavx512f -mavx512vl -mavx512dq -mavx512bw -mavx512cd"

const char cr_level_probe[] = "#if defined(__AVX512VL__) && defined(__AVX512DQ__) && defined(__AVX512BW__)\n"
                              "const int cr_level = 3;\n"
                              "#elif defined(__AVX2__) && defined(__FMA__) && defined(__BMI2__)\n"
                              "const int cr_level = 2;\n"
                              "#elif defined(__x86_64__)\n"
                              "const int cr_level = 1;\n"
                              "#else\n"
                              "const int cr_level = 0;\n"
                              "#endif\n";

cr_level cr_level_here(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw"))
        return CR_LEVEL_AVX512;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2")
               ? CR_LEVEL_AVX2
               : CR_LEVEL_SSE;
#else
    return CR_THIS_PROCESSOR;
#endif
}

const char *cr_level_name(cr_level level)
{
    return (const char *const[]){"this processor's own", "SSE2", "AVX2", "AVX-512"}[level];
}

const char *cr_level_options(cr_level level)
{
    return (const char *const[]){NATIVE, SSE TUNING, AVX2 TUNING, AVX512 TUNING}[level];
}

void cr_level_identify(cr_level level, cr_digest *digest)
{
    cr_digest_add_text(digest, cr_level_options(level));
    if (level != CR_THIS_PROCESSOR)
        return;
#ifdef __x86_64__
    static const unsigned leaves[][2] = {{1, 0}, {7, 0}, {7, 1}, {13, 0}, {0x80000001, 0}};
    for (size_t i = 0; i < sizeof leaves / sizeof *leaves; i++) {
        unsigned words[4] = {0};
        __get_cpuid_count(leaves[i][0], leaves[i][1], &words[0], &words[1], &words[2], &words[3]);
        if (leaves[i][0] == 1)
            words[1] = 0; /* the number of this core */
        cr_digest_add(digest, words, sizeof words);
    }
#else
    unsigned long features[] = {getauxval(AT_HWCAP), getauxval(AT_HWCAP2)};
    cr_digest_add(digest, features, sizeof features);
#endif
}
