#include "nmodl_out/program.h"
void nm_trace_entries(nm_program *program) { (void)program; }
bool nm_hoists(const nm_program *program, nmodl_entry entry) { (void)program; (void)entry; return false; }
void nm_write_hoisted(nm_writer *writer, nmodl_entry entry) { (void)writer; (void)entry; }
void nm_write_trace(nm_writer *writer, nmodl_entry entry) { (void)writer; (void)entry; }
