#include "pumice/dtype.h"

#include <array>

namespace pumice {
namespace {

struct Facts {
  std::string_view name;
  int bytes;
};

constexpr std::array<Facts, 10> kFacts = {{
    {"bool", 1},
    {"uint8", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
}};

}  // namespace

std::string_view name_of(DType dtype) { return kFacts.at(static_cast<std::size_t>(dtype)).name; }

int size_of(DType dtype) { return kFacts.at(static_cast<std::size_t>(dtype)).bytes; }

}  // namespace pumice
