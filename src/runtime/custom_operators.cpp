#include "runtime/custom_operators.h"

namespace pumice::runtime {
namespace {

std::string plain_operator_name(std::string_view name) {
  constexpr std::string_view kPythonPrefix = "torch.ops.";
  if (name.starts_with(kPythonPrefix)) name.remove_prefix(kPythonPrefix.size());
  if (name.ends_with(".default") || name.ends_with(".out")) name = name.substr(0, name.rfind('.'));
  if (name.ends_with("_out")) name.remove_suffix(4);
  std::string plain(name);
  if (const std::size_t colons = plain.find("::"); colons != std::string::npos) plain.replace(colons, 2, ".");
  return plain;
}

}  // namespace

const CustomOperators::value_type* find_custom_operator(const CustomOperators& operators,
                                                        std::string_view name) {
  if (const auto exact = operators.find(name); exact != operators.end()) return &*exact;
  for (const auto& entry : operators) {
    if (plain_operator_name(entry.first) == plain_operator_name(name)) return &entry;
  }
  return nullptr;
}

}  // namespace pumice::runtime
