find_package(CLI11 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
if(sources)
  add_executable(pumice_cli ${sources})
  set_target_properties(pumice_cli PROPERTIES OUTPUT_NAME pumice)
  target_link_libraries(pumice_cli PRIVATE pumice pumice_warnings CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
  target_compile_definitions(pumice_cli PRIVATE PUMICE_VERSION="${PROJECT_VERSION}")
endif()
