cmake_minimum_required(VERSION 3.20)
project(corerun VERSION 0.1.0 LANGUAGES C CXX)

option(CORERUN_WERROR "Treat warnings as errors" OFF)
option(CORERUN_SANITIZE "Build with ASan and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The host repeats the kernels' running sums of time, so it must round as they do.
add_compile_options(-Wall -Wextra -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE CORERUN_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
if(CORERUN_WERROR)
  add_compile_options(-Werror)
endif()
if(CORERUN_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(OpenMP REQUIRED COMPONENTS C)

file(GLOB nmodl_sources CONFIGURE_DEPENDS nmodl_out/*.c)
file(GLOB engine_sources CONFIGURE_DEPENDS coreengine/*.c)
add_library(corerun_engine STATIC ${nmodl_sources} ${engine_sources})
target_link_libraries(corerun_engine PUBLIC OpenMP::OpenMP_C m ${CMAKE_DL_LIBS})
