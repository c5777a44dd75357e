find_path(CMOCKA_INCLUDE_DIR cmocka.h)
find_library(CMOCKA_LIBRARY cmocka)
if(NOT CMOCKA_INCLUDE_DIR OR NOT CMOCKA_LIBRARY)
  message(FATAL_ERROR "The unit tests need CMocka: install it, or pass -DCORERUN_TESTS=OFF")
endif()

add_library(mock_cuda SHARED mock_cuda.c)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY mock)

# Each test_*.c is a program; any other source here is shared by them all.
file(GLOB programs CONFIGURE_DEPENDS test_*.c)
file(GLOB helpers CONFIGURE_DEPENDS *.c)
list(FILTER helpers EXCLUDE REGEX "/(test|mock)_[^/]*$")

add_library(unit_base INTERFACE)
target_include_directories(unit_base SYSTEM INTERFACE ${CMOCKA_INCLUDE_DIR})
target_compile_definitions(unit_base INTERFACE CORERUN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(unit_base INTERFACE corerun_core ${CMOCKA_LIBRARY})
if(helpers)
  add_library(unit_helpers STATIC ${helpers})
  target_link_libraries(unit_helpers PUBLIC unit_base)
endif()

foreach(program IN LISTS programs)
  cmake_path(GET program STEM name)
  add_executable(${name} ${program})
  target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:unit_helpers> unit_base)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77
                       ENVIRONMENT CORERUN_CACHE=${CMAKE_CURRENT_BINARY_DIR}/kernel-cache)
endforeach()

# Open MPI leaks in plug-ins that it has unloaded by then, so no suppression can name them.
set_property(TEST test_mpi_exchange APPEND PROPERTY ENVIRONMENT LSAN_OPTIONS=detect_leaks=0)
