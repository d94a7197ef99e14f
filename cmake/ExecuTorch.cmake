# The ExecuTorch backend. It is compiled against the user's own ExecuTorch, so it ships as source.

set(adapter ${PROJECT_SOURCE_DIR}/executorch/vulkan_backend.cpp)

# A program that links this target and ExecuTorch has Pumice as its VulkanBackend.
add_library(pumice_executorch INTERFACE)
add_library(pumice::executorch ALIAS pumice_executorch)
set_target_properties(pumice_executorch PROPERTIES EXPORT_NAME executorch)
target_link_libraries(pumice_executorch INTERFACE pumice)
target_sources(pumice_executorch INTERFACE
  $<BUILD_INTERFACE:${adapter}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_DATADIR}/pumice/vulkan_backend.cpp>)
if(NOT SKBUILD)
  install(TARGETS pumice_executorch EXPORT pumice)
  install(FILES ${adapter} DESTINATION ${CMAKE_INSTALL_DATADIR}/pumice)
endif()

# What `import pumice.executorch` compiles.
if(TARGET pumice_python)
  set(sources ${PUMICE_PYTHON_BUILD_DIR}/pumice/executorch_adapter)
  configure_file(${adapter} ${sources}/vulkan_backend.cpp COPYONLY)
  configure_file(include/pumice/c_api.h ${sources}/pumice/c_api.h COPYONLY)
  configure_file(include/pumice/export.h ${sources}/pumice/export.h COPYONLY)
  if(SKBUILD)
    install(DIRECTORY ${sources} DESTINATION pumice)
  else()
    install(DIRECTORY ${sources} DESTINATION ${site_packages}/pumice)
  endif()
endif()
