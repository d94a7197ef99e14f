#include "formats/scalar_types.h"

#include <fmt/format.h>

#include "ops/operators.h"

namespace pumice::formats {
namespace {

std::string name_of_missing_type(std::int64_t code) {
  if (code >= 8 && code <= 10) return "a complex dtype";
  if (code >= 12 && code <= 17) return "a quantised dtype such as qint8";
  if (code >= 23 && code <= 26) return "a float8 dtype";
  if (code >= 27 && code <= 29) return "uint16, uint32 or uint64";
  return fmt::format("the dtype numbered {}", code);
}

}  // namespace

DType dtype_from_scalar_type(std::int64_t code, ProgramBuilder& program) {
  const std::optional<DType> dtype = ops::dtype_from_code(code);
  if (!dtype) program.report(fmt::format("tensors of {} are not supported", name_of_missing_type(code)));
  return dtype.value_or(DType::UInt8);
}

}  // namespace pumice::formats
