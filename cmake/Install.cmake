# `cmake --install`: the library, its headers, the command, and files for find_package and pkg-config.

include(CMakePackageConfigHelpers)

# Lets `target`, installed in `folder`, find libpumice beside it and other libraries where they were linked.
function(pumice_set_install_rpath target folder)
  file(RELATIVE_PATH to_libraries /${folder} /${CMAKE_INSTALL_LIBDIR})
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH ${PUMICE_ORIGIN}/${to_libraries} INSTALL_RPATH_USE_LINK_PATH ON)
  if(PUMICE_ENVIRONMENT_PREFIX) # CMake leaves out link paths inside the source tree.
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${PUMICE_ENVIRONMENT_PREFIX}/lib)
  endif()
endfunction()

set_target_properties(pumice PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
pumice_set_install_rpath(pumice ${CMAKE_INSTALL_LIBDIR})
install(TARGETS pumice EXPORT pumice)
install(DIRECTORY include/pumice TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/pumice)
install(EXPORT pumice NAMESPACE pumice:: FILE pumice-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(pumice-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/pumice-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH pkgconfig_to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(cmake/pumice.pc.in pumice.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/pumice.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(TARGET pumice_cli)
  pumice_set_install_rpath(pumice_cli ${CMAKE_INSTALL_BINDIR})
  install(TARGETS pumice_cli)
endif()

if(TARGET pumice_python)
  set(site_packages lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages)
  pumice_set_install_rpath(pumice_python ${site_packages}/pumice)
  install(TARGETS pumice_python DESTINATION ${site_packages}/pumice)
  install(DIRECTORY python/pumice ${PUMICE_PYTHON_METADATA_DIR} DESTINATION ${site_packages}
          PATTERN __pycache__ EXCLUDE)
endif()
