# libpumice: one object library per layer of src/, linked into a shared library that exports only PUMICE_API.

find_package(Threads REQUIRED)
find_package(fmt 11 CONFIG REQUIRED)
find_package(glslang CONFIG REQUIRED)
find_package(VulkanHeaders 1.4 CONFIG REQUIRED)
find_package(flatbuffers CONFIG REQUIRED)
find_package(nlohmann_json 3.11 CONFIG REQUIRED)
find_package(miniz CONFIG REQUIRED)
find_path(PUMICE_VMA_INCLUDE_DIR vk_mem_alloc.h PATH_SUFFIXES vma REQUIRED)
find_path(PUMICE_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Lowest first: a layer includes only those before it.
set(PUMICE_LAYERS base gpu ir kernels passes ops runtime formats)
set(PUMICE_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)

add_library(pumice_warnings INTERFACE)
if(NOT MSVC)
  target_compile_options(pumice_warnings INTERFACE -Wall -Wextra -Wno-missing-field-initializers
                         $<$<BOOL:${PUMICE_WARNINGS_AS_ERRORS}>:-Werror>)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports these falsely inside std::string, std::optional and std::vector.
  target_compile_options(pumice_warnings INTERFACE -Wno-restrict -Wno-maybe-uninitialized -Wno-array-bounds
                         -Wno-stringop-overflow -Wno-stringop-overread)
  target_compile_options(pumice_warnings INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>) # For unity builds.
endif()

# What code needs in order to include and link the private headers.
add_library(pumice_internal INTERFACE)
target_include_directories(pumice_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(pumice_internal SYSTEM INTERFACE
  ${PUMICE_GENERATED_DIR} ${PUMICE_VMA_INCLUDE_DIR} ${PUMICE_XXHASH_INCLUDE_DIR})
target_compile_definitions(pumice_internal INTERFACE PUMICE_BUILDING_LIBRARY PUMICE_VERSION="${PROJECT_VERSION}")
target_link_libraries(pumice_internal INTERFACE
  pumice_warnings fmt::fmt glslang::glslang glslang::SPIRV glslang::glslang-default-resource-limits
  Vulkan::Headers flatbuffers::flatbuffers nlohmann_json::nlohmann_json miniz::miniz Threads::Threads
  ${CMAKE_DL_LIBS})

file(GLOB_RECURSE shaders CONFIGURE_DEPENDS src/*.glsl src/*.comp)
add_custom_command(
  OUTPUT ${PUMICE_GENERATED_DIR}/embedded_shaders.inc
  COMMAND ${CMAKE_COMMAND} "-DFILES=${shaders}" -DOUTPUT=${PUMICE_GENERATED_DIR}/embedded_shaders.inc
          -P ${CMAKE_CURRENT_LIST_DIR}/Embed.cmake
  DEPENDS ${shaders} ${CMAKE_CURRENT_LIST_DIR}/Embed.cmake
  COMMENT "Embedding shaders"
  VERBATIM)
set(generated_files ${PUMICE_GENERATED_DIR}/embedded_shaders.inc)

# The executorch wheel overwrites an environment's flatc with one of another version, so `make` keeps a copy.
find_program(PUMICE_FLATC flatc-for-pumice)
if(NOT PUMICE_FLATC)
  set(PUMICE_FLATC flatbuffers::flatc)
endif()
file(GLOB_RECURSE schemas CONFIGURE_DEPENDS src/formats/*.fbs)
foreach(schema IN LISTS schemas)
  cmake_path(GET schema STEM name)
  add_custom_command(
    OUTPUT ${PUMICE_GENERATED_DIR}/${name}_generated.h
    COMMAND ${PUMICE_FLATC} --cpp --cpp-std c++17 --scoped-enums -o ${PUMICE_GENERATED_DIR} ${schema}
    DEPENDS ${schemas}
    VERBATIM)
  list(APPEND generated_files ${PUMICE_GENERATED_DIR}/${name}_generated.h)
endforeach()

add_custom_target(pumice_generated DEPENDS ${generated_files})

add_library(pumice SHARED)
add_library(pumice::pumice ALIAS pumice)
target_compile_features(pumice PUBLIC cxx_std_20)
target_include_directories(pumice PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(pumice PRIVATE pumice_internal)
if(LINUX)
  target_link_options(pumice PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
endif()

foreach(layer IN LISTS PUMICE_LAYERS)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${layer}/*.cpp)
  if(sources)
    add_library(pumice_${layer} OBJECT ${sources})
    add_dependencies(pumice_${layer} pumice_generated)
    target_link_libraries(pumice_${layer} PRIVATE pumice_internal)
    target_sources(pumice PRIVATE $<TARGET_OBJECTS:pumice_${layer}>)
  endif()
endforeach()

if(PUMICE_ENVIRONMENT_PREFIX AND TARGET pumice_gpu)
  file(REAL_PATH ${PUMICE_ENVIRONMENT_PREFIX} prefix)
  target_compile_definitions(pumice_gpu PRIVATE PUMICE_ENVIRONMENT_PREFIX="${prefix}")
endif()
