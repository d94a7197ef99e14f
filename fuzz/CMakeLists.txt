# libFuzzer programs. The `fuzz` preset instruments the layers that they link.

foreach(name IN ITEMS model data)
  add_executable(fuzz_${name} ${name}.cpp)
  pumice_link_layers(fuzz_${name} all)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()
