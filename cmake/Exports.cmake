# NEURON loads the library into the global scope, so it exports only the calls of include/, the names that
# NEURON looks up, and the corerun_* entry points of the Python package.

file(GLOB public_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${public_headers})

set(exports corenrn_* nrn2core_* core2nrn_* corerun_*)
foreach(header IN LISTS public_headers)
  file(READ ${header} text)
  string(REGEX MATCHALL "cr_[a-z0-9_]+\\(" calls "${text}")
  list(TRANSFORM calls REPLACE "\\($" "")
  list(APPEND exports ${calls})
endforeach()
list(REMOVE_DUPLICATES exports)

set(version_script ${PROJECT_BINARY_DIR}/exports.map)
file(CONFIGURE OUTPUT ${version_script} CONTENT "{ global: @exports@; local: *; };\n" @ONLY)
foreach(library corerun_library corerun_neuron8)
  target_link_options(${library} PRIVATE LINKER:--version-script=${version_script})
  set_target_properties(${library} PROPERTIES LINK_DEPENDS ${version_script})
endforeach()
