/* Watches what a script does to NEURON, so that the engine can keep the model meanwhile. Every way in from
 * hoc and from Python passes here. What is known to leave the model alone goes through, a read or write of
 * one double is announced, and anything else first releases the model. */
#pragma once

#include "io/neuron/abi/library.h"

typedef struct {
    void (*touch)(double *address);                               /* is about to be read or written */
    void (*touch_all)(const OcPtrVector *pointers, bool written); /* all are about to be read, or written */
    void (*release)(void);
    bool has_objects; /* the model has copies of Random objects */
} cr_watcher;

/* False if this NEURON cannot be watched. Otherwise the hooks stay for good, and idle without a watcher.
 * `python_objects` are NEURON's Python types and their subtypes, with their descriptors, and its modules'
 * functions. `own_functions` names hoc functions of the caller's, which look after the model themselves. */
bool cr_watch_install(void *const *python_objects, int count, const char *const *own_functions);

/* Whether a watcher may stay after the call that set it. Not so if hoc code was running at the install. */
bool cr_watch_outlasts_calls(void);

void cr_watch_set(const cr_watcher *watcher); /* borrowed; NULL for none */

bool cr_watch_take_scheduled(void); /* whether the script has called CVode.event since the last call */

/* Within this folder. */

extern const cr_watcher *cr_watching;

static inline void cr_watch_release(void)
{
    if (cr_watching)
        cr_watching->release();
}

static inline void cr_watch_touch(double *address)
{
    if (cr_watching && address)
        cr_watching->touch(address);
}

/* harmless.c: what leaves the model alone, apart from the doubles that it takes off hoc's stack. */
bool cr_list_harmless(const char *const *own_functions);
void cr_vet_by_rule(const void *instruction, void *const *operands);
void cr_vet_function(const Symbol *function);
void cr_vet_method(const Object *object, const Symbol *method, int argument_count);
void cr_vet_creation(const Symbol *class_name);
void cr_vet_deletion(const Object *object);

/* The rules of hoc's few instructions, by the addresses of their functions, which are aligned to 16 bytes. */
enum { CR_KNOWN_INSTRUCTIONS = 1024 };
typedef struct {
    const void *instruction;
    int rule;
} cr_known_instruction;
extern cr_known_instruction cr_known_instructions[CR_KNOWN_INSTRUCTIONS];

static inline cr_known_instruction *cr_place_of_instruction(const void *instruction)
{
    return &cr_known_instructions[(uintptr_t)instruction / 16 % CR_KNOWN_INSTRUCTIONS];
}

/* This runs before each instruction. */
static inline void cr_vet_instruction(const void *instruction, void *const *operands)
{
    const cr_known_instruction *known = cr_place_of_instruction(instruction);
    if (__builtin_expect(known->instruction != instruction || known->rule, 0))
        cr_vet_by_rule(instruction, operands);
}

/* hoc.c: an assignment to a range variable throughout a section, or along a part of it. */
void cr_vet_assignment(Section *section, const Symbol *variable);

/* python.c. Returns the library of NEURON's Python module, or NULL. */
void *cr_watch_python(void *const *objects, int count);
