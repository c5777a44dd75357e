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

cr_embed(corerun_core cr_builtin_mods ${builtin_mods} "hh:range=${hh_range_path}")
