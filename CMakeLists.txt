cmake_minimum_required(VERSION 3.21)
project(corerun VERSION 0.1.0 LANGUAGES C)

option(CORERUN_WERROR "Treat warnings as errors" OFF)
option(CORERUN_SANITIZE "Build with ASan and UBSan" OFF)
option(CORERUN_FUZZ "Build the libFuzzer targets, with Clang and the sanitizers" OFF)
option(CORERUN_TESTS "Build the unit tests, which need CMocka" ${PROJECT_IS_TOP_LEVEL})

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The host repeats the kernels' running sums of time, so it must round as they do.
# NEURON reports errors by throwing through our frames.
add_compile_options(-Wall -Wextra -ffp-contract=off -fexceptions -fno-semantic-interposition -fopenmp-simd)
add_compile_definitions(_GNU_SOURCE CORERUN_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
if(CORERUN_WERROR)
  add_compile_options(-Werror)
  add_link_options(LINKER:--no-undefined)
endif()
if(CORERUN_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(CORERUN_SANITIZE OR CORERUN_FUZZ)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Threads REQUIRED)
set(system_libraries Threads::Threads m ${CMAKE_DL_LIBS})

# Everything but main(), with its internals in view: the command and the unit tests link this.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS nmodl_out/*.c coreengine/*.c io/*.c)
list(FILTER sources EXCLUDE REGEX "/io/cli/main\\.c$")
set(bridge_8 ${sources})
list(FILTER sources EXCLUDE REGEX "_8\\.c$")
add_library(corerun_core STATIC ${sources})
target_link_libraries(corerun_core PUBLIC ${system_libraries})

# Only programs that were themselves compiled for AVX2 and FMA call this file. Kernels ignore many arguments.
set(step_options -Wno-unused-parameter -Wno-missing-field-initializers -fno-math-errno -fno-trapping-math)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  list(APPEND step_options -mavx2 -mfma)
endif()
set_source_files_properties(coreengine/prebuilt/step.c PROPERTIES COMPILE_OPTIONS "${step_options}")

# xxHash is used as a header only, so that the library needs no more shared libraries at run time.
find_path(XXHASH_INCLUDE_DIR xxhash.h DOC "The folder that holds xxhash.h")
if(NOT XXHASH_INCLUDE_DIR)
  message(FATAL_ERROR "xxHash is missing: install libxxhash-dev, or set XXHASH_INCLUDE_DIR")
endif()
target_include_directories(corerun_core SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

include(cmake/PrivateHdf5.cmake)
include(cmake/Embed.cmake)
include(mechanisms/builtin/Embed.cmake)

add_library(corerun_library SHARED $<TARGET_OBJECTS:corerun_core>)
set_target_properties(corerun_library PROPERTIES OUTPUT_NAME corerun EXPORT_NAME corerun)
target_link_libraries(corerun_library PRIVATE ${system_libraries})
target_link_options(corerun_library PRIVATE LINKER:-z,nodelete) # its threads outlast a dlclose

# The bridge again, for NEURON 8. The rest comes from the archive, as far as the bridge calls it.
list(FILTER bridge_8 INCLUDE REGEX "/io/(neuron/(abi|snapshot|driver)|python)/[^/]*$")
list(FILTER bridge_8 EXCLUDE REGEX "(_9|/coreneuron_entry)\\.c$")
add_library(corerun_neuron8 SHARED ${bridge_8})
target_compile_definitions(corerun_neuron8 PRIVATE CR_NEURON_8=1)
target_link_libraries(corerun_neuron8 PRIVATE corerun_core)
target_link_options(corerun_neuron8 PRIVATE LINKER:-z,nodelete)
if(CORERUN_SANITIZE OR CORERUN_FUZZ) # nothing that they run loads it
  set_target_properties(corerun_neuron8 PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
include(cmake/Exports.cmake)

add_executable(corerun_command io/cli/main.c)
set_target_properties(corerun_command PROPERTIES OUTPUT_NAME corerun)
target_link_libraries(corerun_command PRIVATE corerun_core)

include(cmake/Install.cmake)

if(CORERUN_FUZZ OR CORERUN_TESTS)
  add_subdirectory(tests/fuzz)
endif()
if(CORERUN_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
