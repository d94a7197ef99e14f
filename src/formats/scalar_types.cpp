#include "formats/scalar_types.h"

#include <fmt/format.h>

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
  switch (code) {
    case 0: return DType::UInt8;
    case 1: return DType::Int8;
    case 2: return DType::Int16;
    case 3: return DType::Int32;
    case 4: return DType::Int64;
    case 5: return DType::Float16;
    case 6: return DType::Float32;
    case 7: return DType::Float64;
    case 11: return DType::Bool;
    case 15: return DType::BFloat16;
    default:
      program.report(fmt::format("tensors of {} are not supported", name_of_missing_type(code)));
      return DType::UInt8;
  }
}

}  // namespace pumice::formats
