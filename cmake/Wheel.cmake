# The wheel's layout: the extension in pumice/, the command in pumice/bin, and every library in pumice/lib.

set_target_properties(pumice PROPERTIES INSTALL_RPATH ${PUMICE_ORIGIN})
set_target_properties(pumice_cli PROPERTIES INSTALL_RPATH ${PUMICE_ORIGIN}/../lib)
set_target_properties(pumice_python PROPERTIES INSTALL_RPATH ${PUMICE_ORIGIN}/lib)
install(TARGETS pumice DESTINATION pumice/lib)
install(TARGETS pumice_cli DESTINATION pumice/bin)
install(TARGETS pumice_python DESTINATION pumice)

# A wheel holds no links, so each library is copied under the name by which it is loaded.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES
    LIBRARIES $<TARGET_FILE:pumice>
    RESOLVED_DEPENDENCIES_VAR libraries
    PRE_INCLUDE_REGEXES "glslang|SPIRV|fmt|miniz"
    PRE_EXCLUDE_REGEXES ".*")
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(COPY_FILE ${library} ${CMAKE_INSTALL_PREFIX}/pumice/lib/${name})
  endforeach()
]])
