# A project of its own, built against an installed corerun:
#     cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.21)
project(corerun_examples LANGUAGES C)

find_package(corerun 0.1 REQUIRED)
add_executable(spikes spikes.c)
target_link_libraries(spikes PRIVATE corerun::corerun)
