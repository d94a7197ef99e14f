# The Python package. After a build it can be imported from python/ in the build folder.

find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(PUMICE_PYTHON_BUILD_DIR ${PROJECT_BINARY_DIR}/python)

file(GLOB sources CONFIGURE_DEPENDS python/native/*.cpp)
nanobind_add_module(pumice_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(pumice_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${PUMICE_PYTHON_BUILD_DIR}/pumice)
target_link_libraries(pumice_python PRIVATE pumice pumice_warnings)
target_compile_definitions(pumice_python PRIVATE PUMICE_VERSION="${PROJECT_VERSION}")

file(GLOB modules CONFIGURE_DEPENDS python/pumice/*.py python/pumice/*.pyi python/pumice/py.typed)
file(MAKE_DIRECTORY ${PUMICE_PYTHON_BUILD_DIR}/pumice)
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${PUMICE_PYTHON_BUILD_DIR}/pumice/${name} SYMBOLIC COPY_ON_ERROR)
endforeach()

# torch.compile finds a backend through package metadata, which pip writes only when it does the installing.
set(PUMICE_PYTHON_METADATA_DIR ${PUMICE_PYTHON_BUILD_DIR}/pumice.dist-info)
file(CONFIGURE OUTPUT ${PUMICE_PYTHON_METADATA_DIR}/METADATA
     CONTENT "Metadata-Version: 2.1\nName: pumice\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT ${PUMICE_PYTHON_METADATA_DIR}/entry_points.txt
     CONTENT "[torch_dynamo_backends]\npumice = pumice._backend:compile_graph\n")
