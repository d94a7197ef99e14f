#include "formats/read_program.h"

#include <fmt/ranges.h>

#include <set>

#include "formats/data_dependent.h"
#include "formats/file_types.h"
#include "formats/pt2/pt2_reader.h"
#include "formats/pte/pte_reader.h"
#include "formats/pte/vulkan_delegate.h"
#include "formats/tensor_data.h"
#include "ops/operators.h"
#include "runtime/custom_operators.h"

namespace pumice::formats {
namespace {

MethodInfo describe_method(const Method& method, const Program& program, const GraphOptions& options) {
  MethodInfo info{.name = method.name,
                  .backends = method.backends,
                  .input_tree = method.input_tree,
                  .output_tree = method.output_tree};
  for (const MethodInput& input : method.inputs) info.inputs.push_back(input.info);
  for (const MethodOutput& output : method.outputs) info.outputs.push_back(output.info);
  std::map<std::string_view, std::int64_t> calls;
  for (const Instruction& instruction : method.instructions) {
    if (const auto* call = std::get_if<Call>(&instruction)) ++calls[call->name];
  }
  for (const auto& [name, count] : calls) {
    info.operators.push_back({std::string(name), count,
                              runtime::find_custom_operator(options.custom_operators, name) != nullptr ||
                                  ops::is_supported(name)});
  }
  for (const Value& value : method.values) {
    const auto* state = std::get_if<State>(&value);
    if (state != nullptr)
      info.state_bytes += byte_count(program.states[state->index].sizes, program.states[state->index].dtype);
  }
  return info;
}

}  // namespace

Program read_program(const Bytes& file, const ModelOptions& options) {
  if (file.has_at(4, "ET12")) return read_pte(file, options);
  if (file.has_at(4, "VH00")) return read_vulkan_delegate(file, options);
  if (file.has_at(0, "PK\3\4") || file.has_at(0, "{\"") || file.has_at(0, "{\n"))
    return read_pt2(file, options);
  fail(ErrorKind::InvalidModel, "this is {}, not a .pte or .pt2 model", name_of_file_type(file));
}

ModelInfo describe_program(const Program& program, const GraphOptions& options) {
  ModelInfo info{.format = program.format, .problems = program.problems};
  std::set<std::string> missing;
  std::map<const std::byte*, std::size_t> weights;
  for (const Method& method : program.methods) {
    for (const OperatorUse& use :
         info.methods.emplace_back(describe_method(method, program, options)).operators) {
      if (use.supported) continue;
      const std::string quoted = fmt::format("{:?}", use.name);
      missing.insert(quoted.substr(1, quoted.size() - 2));
    }
    for (const Value& value : method.values) {
      const auto* constant = std::get_if<Constant>(&value);
      if (constant == nullptr) continue;
      std::size_t& bytes = weights[constant->data.bytes.data()];
      bytes = std::max(bytes, constant->data.bytes.size());
    }
    info.exported_as_float16 = info.exported_as_float16 || method.float16;
  }
  for (const auto& [address, bytes] : weights) info.weight_bytes += static_cast<std::int64_t>(bytes);
  if (program.methods.empty()) info.problems.emplace_back("it has no methods");
  if (!missing.empty()) {
    info.problems.push_back(
        fmt::format("unsupported operators: {}{}", fmt::join(missing, ", "),
                    program.format == "pt2" ? " (pumice.export decomposes those that it can)" : ""));
  }
  return info;
}

}  // namespace pumice::formats

bool pumice::supports_operator(std::string_view name) {
  constexpr std::string_view kHigherOrder = "higher_order.";
  static const std::set<std::string_view> kInlined = {
      "cond", "invoke_subgraph", "map_impl", "scan", "while_loop", "wrap_with_set_grad_enabled"};
  const std::size_t start = name.find(kHigherOrder);
  if (start != std::string_view::npos) return kInlined.contains(name.substr(start + kHigherOrder.size()));
  return formats::is_split_by_readers(name) || ops::is_supported(name);
}
