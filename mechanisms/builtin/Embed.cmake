# Builds the MOD files of this folder into the library, each under its mechanism's name.
file(GLOB builtin_paths CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.mod)
set(builtin_mods)
foreach(path IN LISTS builtin_paths)
  get_filename_component(name ${path} NAME_WE)
  list(APPEND builtin_mods "${name}=${path}")
endforeach()

# Builds of NEURON that include CoreNEURON keep hh's rates per instance.
set(hh_range_path ${PROJECT_BINARY_DIR}/embedded/hh_range.mod)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/hh.mod)
file(READ ${CMAKE_CURRENT_LIST_DIR}/hh.mod hh_text)
string(REPLACE "GLOBAL minf" "RANGE minf" hh_text "${hh_text}")
file(CONFIGURE OUTPUT ${hh_range_path} CONTENT "@hh_text@" @ONLY)

list(APPEND builtin_mods "hh:range=${hh_range_path}")

# NEURON 8's NetStim may draw from the shared stream, or from a Random of hoc's.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/NetStim.mod)
file(READ ${CMAKE_CURRENT_LIST_DIR}/NetStim.mod netstim_text)
string(REPLACE "    random_setseq(ranvar, 0)\n" "" netstim_text "${netstim_text}")
string(REPLACE "random_negexp(ranvar)" "draw()" netstim_text "${netstim_text}")
string(REPLACE "RANDOM ranvar" "" shared_text "${netstim_text}")
string(APPEND shared_text "\nFUNCTION draw() { draw = exprand(1) }\n")
string(REPLACE "RANDOM ranvar" "POINTER generator" random_text "${netstim_text}")
string(APPEND random_text [[

ASSIGNED { generator }

FUNCTION draw() {
VERBATIM
    if (_p_generator)
        return nrn_random_pick((Rand *)_p_generator);
ENDVERBATIM
    draw = exprand(1)
}
]])
foreach(style shared random)
  set(path ${PROJECT_BINARY_DIR}/embedded/netstim_${style}.mod)
  file(CONFIGURE OUTPUT ${path} CONTENT "@${style}_text@" @ONLY)
  list(APPEND builtin_mods "NetStim:${style}=${path}")
endforeach()

cr_embed(corerun_core cr_builtin_mods ${builtin_mods})
