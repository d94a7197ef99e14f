#include "runtime/program.h"

#include <fmt/format.h>

#include "base/fail.h"
#include "runtime/overloaded.h"

namespace pumice::runtime {
namespace {

ValueType type_of_literal(const ops::Value& value) {
  if (std::holds_alternative<bool>(value)) return ValueType::Bool;
  if (std::holds_alternative<ir::Index>(value)) return ValueType::Int;
  if (std::holds_alternative<double>(value)) return ValueType::Double;
  if (std::holds_alternative<std::string>(value)) return ValueType::String;
  if (std::holds_alternative<DType>(value)) return ValueType::ScalarType;
  return ValueType::None;
}

/// Lists may share items, so without these limits a few could expand past any stack or memory.
void measure(List& list, const Program& program) {
  constexpr int kMostDepth = 16;
  constexpr std::int64_t kMostItems = 1 << 20;
  for (const ValueRef item : list.items) {
    const List* inner = program.find<List>(item);
    list.depth = std::max(list.depth, inner != nullptr ? inner->depth + 1 : 1);
    list.total_items += inner != nullptr ? inner->total_items + 1 : 1;
  }
  if (list.depth > kMostDepth || list.total_items > kMostItems) {
    fail(ErrorKind::Unsupported, "a list is past the limit of {} levels or {} items", kMostDepth, kMostItems);
  }
}

}  // namespace

std::string_view name_of(ValueType type) {
  constexpr std::array kNames = {"None",   "tensor",  "constant",   "staging buffer", "params buffer",
                                 "Int",    "Double",  "Bool",       "SymInt",         "dtype",
                                 "string", "IntList", "DoubleList", "BoolList",       "value list"};
  return kNames[static_cast<std::size_t>(type)];
}

ValueRef Program::add(Value value) {
  if (auto* list = std::get_if<List>(&value)) measure(*list, *this);
  values.push_back(std::move(value));
  return {static_cast<std::int32_t>(values.size() - 1)};
}

const Value& Program::operator[](ValueRef ref) const {
  static const Value none = Literal{};
  if (ref == ValueRef{}) return none;
  require(ref.index >= 0 && static_cast<std::size_t>(ref.index) < values.size(),
          "%{} is not a value of this graph", ref.index);
  return values[static_cast<std::size_t>(ref.index)];
}

ValueType Program::type_of(ValueRef ref) const {
  return std::visit(Overloaded{[](const Literal& literal) { return type_of_literal(literal.value); },
                               [](const List& list) { return list.type; },
                               [](const Computed& computed) { return computed.type; },
                               [](const DeclaredTensor&) { return ValueType::Tensor; },
                               [](const Constant&) { return ValueType::TensorRef; },
                               [](const SymInt&) { return ValueType::SymInt; },
                               [](const Staging&) { return ValueType::Staging; },
                               [](const Destination&) { return ValueType::Tensor; },
                               [](const Params&) { return ValueType::Params; }},
                    (*this)[ref]);
}

bool Program::is_tensor(ValueRef ref) const {
  const ValueType type = type_of(ref);
  return type == ValueType::Tensor || type == ValueType::TensorRef || type == ValueType::Staging;
}

std::string Program::describe(ValueRef ref) const {
  if (type_of(ref) == ValueType::None) return "None";
  std::string_view kind = name_of(type_of(ref));
  std::string_view name;
  if (const auto* tensor = find<DeclaredTensor>(ref)) {
    name = tensor->options.name;
    if (tensor->is_input()) kind = "input";
  } else if (const auto* symint = find<SymInt>(ref)) {
    name = symint->options.name;
  }
  return name.empty() ? fmt::format("{} %{}", kind, ref.index) : fmt::format("{} '{}'", kind, name);
}

void Program::wrong_type(ValueRef ref, std::string_view expected) const {
  fail(ErrorKind::InvalidArgument, "expected {}, but got {}", expected, describe(ref));
}

void Program::require_tensor(ValueRef ref) const {
  if (!is_tensor(ref)) wrong_type(ref, "a tensor");
}

DType Program::dtype_of(ValueRef tensor) const {
  require_tensor(tensor);
  if (const auto* declared = find<DeclaredTensor>(tensor)) return declared->dtype;
  if (const auto* computed = find<Computed>(tensor)) return computed->dtype;
  if (const auto* constant = find<Constant>(tensor)) return constant->dtype;
  if (const auto* staging = find<Staging>(tensor)) return staging->dtype;
  return device_tensor(tensor)->dtype();
}

TensorFormat Program::requested_format(ValueRef tensor) const {
  if (const auto* declared = find<DeclaredTensor>(tensor)) return declared->options.format;
  if (const auto* computed = find<Computed>(tensor)) return computed->format;
  if (find<Staging>(tensor)) return {StorageType::Buffer, MemoryLayout::WidthPacked};
  return {};
}

const DeviceTensor* Program::device_tensor(ValueRef ref) const {
  if (const auto* destination = find<Destination>(ref)) return &destination->tensor;
  const auto* declared = find<DeclaredTensor>(ref);
  return declared != nullptr && declared->resident ? &*declared->resident : nullptr;
}

void Program::for_each_input(FunctionRef<void(ValueRef, DeclaredTensor&)> visit) {
  for (const IOValueRef& input : inputs) {
    if (input.staging != ValueRef{}) visit(input.value, *find<DeclaredTensor>(input.value));
  }
  for (const ValueRef input : resident_inputs) visit(input, *find<DeclaredTensor>(input));
}

void Program::roll_back(const Mark& mark) {
  values.resize(mark.values);
  steps.resize(mark.steps);
  nodes.resize(mark.nodes);
  resident_inputs.resize(mark.resident_inputs);
  node_formats.erase(node_formats.lower_bound({static_cast<std::int32_t>(mark.values)}), node_formats.end());
}

}  // namespace pumice::runtime
