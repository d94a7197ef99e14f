# Writes OUTPUT: for each of FILES, a C++ initialiser of its name and its text.

set(entries "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"pumice_glsl(${text})pumice_glsl\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${entries}")
