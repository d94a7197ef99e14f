// .npy and .ptd files.

#include "exercise.h"
#include "formats/npy.h"
#include "formats/pte/named_data.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace formats = pumice::formats;
  const formats::Bytes file(std::as_bytes(std::span(data, size)), nullptr);
  pumice::fuzz::tolerate_refusal([&] { formats::parse_npy(file); });
  pumice::fuzz::tolerate_refusal([&] {
    formats::ProgramBuilder program("pte");
    formats::NamedData({}, program).add_data_file(file);
  });
  return 0;
}
