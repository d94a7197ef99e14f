// .pte and .pt2 files, bare delegates and bare .pt2 programs, through reading and lowering.

#include "exercise.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  pumice::fuzz::tolerate_refusal([&] { pumice::fuzz::read_and_lower(std::as_bytes(std::span(data, size))); });
  return 0;
}
