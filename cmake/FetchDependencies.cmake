# Installs the packages marked "# library" in environment.yml into the build folder.

find_program(PUMICE_CONDA NAMES micromamba mamba conda $ENV{MAMBA_EXE} $ENV{CONDA_EXE})
if(NOT PUMICE_CONDA)
  message(FATAL_ERROR "Building Pumice needs micromamba, mamba or conda, to get glslang and its other libraries. "
                      "If they are installed already, set PUMICE_FETCH_DEPENDENCIES to OFF.")
endif()

file(STRINGS ${PROJECT_SOURCE_DIR}/environment.yml packages REGEX "# library$")
list(TRANSFORM packages REPLACE "^ *- ([^ ]+) .*" "\\1")
set(prefix ${PROJECT_BINARY_DIR}/dependencies)
if(NOT packages STREQUAL PUMICE_FETCHED_PACKAGES)
  file(REMOVE_RECURSE ${prefix})
  execute_process(
    COMMAND ${PUMICE_CONDA} create --yes --quiet --prefix ${prefix} --override-channels --channel conda-forge ${packages}
    COMMAND_ERROR_IS_FATAL ANY)
  set(PUMICE_FETCHED_PACKAGES "${packages}" CACHE INTERNAL "")
endif()
list(PREPEND CMAKE_PREFIX_PATH ${prefix})
