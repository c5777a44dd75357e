# Files that are built into the library, so that compiling a kernel needs none of ours on disk.

# Adds `const cr_embedded_set <symbol>` (coreengine/base/embedded_files.h) to the target. Each further argument is
# NAME=PATH.
function(cr_embed target symbol)
  set(output ${PROJECT_BINARY_DIR}/embedded/${symbol}.c)
  set(manifest ${PROJECT_BINARY_DIR}/embedded/${symbol}.txt)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/WriteEmbedded.cmake)
  file(CONFIGURE OUTPUT ${manifest} CONTENT "@ARGN@" @ONLY)
  set(paths)
  foreach(entry IN LISTS ARGN)
    string(REGEX MATCH "=(.*)" unused "${entry}")
    list(APPEND paths "${CMAKE_MATCH_1}")
  endforeach()
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DSYMBOL=${symbol} -DMANIFEST=${manifest} -DOUTPUT=${output} -P ${script}
    DEPENDS ${paths} ${manifest} ${script}
    COMMENT "Embedding ${symbol}"
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()

find_path(RANDOM123_INCLUDE_DIR Random123/philox.h DOC "The folder that holds Random123/")
if(NOT RANDOM123_INCLUDE_DIR)
  message(FATAL_ERROR "Random123 is missing: install librandom123-dev, or set RANDOM123_INCLUDE_DIR")
endif()
target_include_directories(corerun_core SYSTEM PUBLIC ${RANDOM123_INCLUDE_DIR})

file(GLOB kernel_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/mechanisms/*.h
     ${PROJECT_SOURCE_DIR}/coreengine/kernel/*.h)
set(embedded_headers)
foreach(name IN LISTS kernel_headers)
  list(APPEND embedded_headers "${name}=${PROJECT_SOURCE_DIR}/${name}")
endforeach()
foreach(name philox array features/compilerfeatures features/gccfeatures features/clangfeatures
             features/nvccfeatures features/sse)
  list(APPEND embedded_headers "Random123/${name}.h=${RANDOM123_INCLUDE_DIR}/Random123/${name}.h")
endforeach()
cr_embed(corerun_core cr_kernel_headers ${embedded_headers})
