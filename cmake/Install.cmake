# A wheel has the library and the command inside the Python package. Any other install has the usual folders and a CMake package.

if(SKBUILD)
  install(TARGETS corerun_library corerun_neuron8 LIBRARY DESTINATION corerun)
  install(TARGETS corerun_command RUNTIME DESTINATION corerun)
  if(CORERUN_NOTICES) # a wheel for other machines; auditwheel adds what HDF5 needs
    file(REAL_PATH ${hdf5_library} hdf5_file)
    install(PROGRAMS ${hdf5_file} DESTINATION corerun RENAME ${own_hdf5})
    install(DIRECTORY ${CORERUN_NOTICES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
  endif()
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
