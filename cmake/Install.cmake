# A wheel has the library inside the Python package. Any other install has the usual folders and a CMake package.

if(SKBUILD)
  install(TARGETS corerun_library LIBRARY DESTINATION corerun)
  install(TARGETS corerun_command RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/corerun)

install(TARGETS corerun_library EXPORT corerun INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS corerun_command)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT corerun NAMESPACE corerun:: FILE corerun-config.cmake DESTINATION ${package_directory})
write_basic_package_version_file(corerun-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/corerun-config-version.cmake DESTINATION ${package_directory})
