#include "formats/method_builder.h"

#include <algorithm>

#include "formats/data_dependent.h"
#include "formats/limits.h"
#include "formats/operator_names.h"
#include "formats/tensor_data.h"

namespace pumice::formats {

void ProgramBuilder::spend(std::size_t items) {
  spent_ += static_cast<std::int64_t>(items);
  if (spent_ > kMaxProgramItems) {
    fail(ErrorKind::Unsupported, "the program is past the limit of {} values, calls and arguments",
         kMaxProgramItems);
  }
}

void ProgramBuilder::report(std::string problem) {
  spend(problem.size());
  if (reported_.insert(problem).second) program_.problems.push_back(std::move(problem));
}

State ProgramBuilder::add_state(Constant initial) {
  if (!initial.data.strides.empty() && initial.data.strides != strides_in_order(initial.sizes)) {
    const auto dense = std::make_shared<HostTensor>(
        TensorView{initial.data.bytes.data(), initial.dtype, initial.sizes, initial.data.strides});
    initial.data = {.bytes = dense->bytes(), .owner = dense};
  }
  initial.data.strides.clear();
  program_.states.push_back(std::move(initial));
  return {program_.states.size() - 1};
}

void ProgramBuilder::add_method(Method method) {
  if (program_.methods.size() == kMaxMethods) {
    fail(ErrorKind::Unsupported, "the program is past the limit of {} methods", kMaxMethods);
  }
  program_.methods.push_back(std::move(method));
}

MethodBuilder::MethodBuilder(ProgramBuilder& program, std::string name) : program_(program) {
  program_.spend(name.size());
  method_.name = std::move(name);
  add(std::monostate{});
}

Slot MethodBuilder::add(Value value) {
  method_.values.push_back(std::move(value));
  const auto slot = static_cast<Slot>(method_.values.size() - 1);
  spend_on(slot, 0);
  return slot;
}

Slot MethodBuilder::constant(DType dtype, Sizes sizes, ConstantData data) {
  const auto extent = static_cast<std::size_t>(byte_extent(sizes, data.strides, dtype));
  check(extent <= data.bytes.size(), "the constant {} needs {} bytes, and has {}", describe(dtype, sizes),
        extent, data.bytes.size());
  data.bytes = data.bytes.first(extent);
  if (data.strides == strides_in_order(sizes)) data.strides.clear();
  return add(Constant{dtype, std::move(sizes), std::move(data)});
}

Variable MethodBuilder::declared(Slot slot) const {
  const Value& value = method_.values[static_cast<std::size_t>(slot)];
  if (const auto* variable = std::get_if<Variable>(&value)) return *variable;
  const auto* state = std::get_if<State>(&value);
  const Constant* constant =
      state != nullptr ? &program_.initial_value(*state) : std::get_if<Constant>(&value);
  return constant != nullptr ? Variable{constant->dtype, constant->sizes.size()} : Variable{};
}

void MethodBuilder::call(Call call) {
  if (!split_data_dependent(*this, call)) append(std::move(call));
}

Slot MethodBuilder::compute(std::string_view name, std::vector<Slot> arguments, Variable result,
                            std::vector<std::pair<std::string, Slot>> keywords) {
  const Slot slot = add(result);
  call({std::string(name), std::move(arguments), std::move(keywords), {slot}});
  return slot;
}

void MethodBuilder::append(Call call) {
  program_.spend(1 + call.name.size() / 8 + call.source.size() / 8 + call.results.size());
  for (const Slot argument : call.arguments) spend_on(argument, 0);
  for (const auto& [name, argument] : call.keywords) spend_on(argument, 0);
  for (const Slot result : call.results) {
    check(result == kNone || std::holds_alternative<Variable>((*this)[result]) ||
              std::holds_alternative<State>((*this)[result]),
          "{:?} writes its result to a constant", call.name);
  }
  track_mutation(call);
  method_.instructions.emplace_back(std::move(call));
}

Slot MethodBuilder::base_of(Slot slot) const {
  const auto found = bases_.find(slot);
  return found == bases_.end() ? slot : found->second;
}

Slot MethodBuilder::in_memory_order(Slot tensor, const std::vector<int>& dim_order) {
  if (std::ranges::is_sorted(dim_order)) return tensor;
  std::vector<Slot> dims;
  for (const int dim : dim_order) dims.push_back(integer(dim));
  return compute("aten.permute.default", {tensor, list(dims)}, declared(tensor));
}

void MethodBuilder::track_mutation(const Call& call) {
  for (const std::size_t position : mutated_arguments(call.name)) {
    if (position >= call.arguments.size()) continue;
    const Slot base = base_of(call.arguments[position]);
    make_writable(base);
    mutated_.insert(base);
  }
  if (!call.arguments.empty() && may_return_view(call.name)) {
    for (const Slot result : call.results) bases_[result] = base_of(call.arguments[0]);
  }
}

void MethodBuilder::spend_on(Slot slot, int depth) {
  if (depth > kMaxNesting) fail(ErrorKind::Unsupported, "lists nest past the limit of {}", kMaxNesting);
  const auto* text = std::get_if<std::string>(&(*this)[slot]);
  program_.spend(1 + (text != nullptr ? text->size() : 0));
  if (const auto* items = std::get_if<List>(&(*this)[slot])) {
    for (const Slot item : items->items) spend_on(item, depth + 1);
  }
}

void MethodBuilder::move(Slot from, Slot to) {
  check(std::holds_alternative<Variable>((*this)[to]) || std::holds_alternative<State>((*this)[to]),
        "the program writes to a constant");
  check(!std::holds_alternative<List>((*this)[from]), "the program moves a list");
  program_.spend(1);
  method_.instructions.emplace_back(Move{from, to});
}

void MethodBuilder::make_writable(Slot slot) {
  if (auto* constant = std::get_if<Constant>(&(*this)[slot])) (*this)[slot] = program_.add_state(*constant);
}

void MethodBuilder::place(int label) { method_.instructions.emplace_back(Label{label}); }

void MethodBuilder::jump(int label, Slot unless) {
  spend_on(unless, 0);
  method_.instructions.emplace_back(Jump{label, unless});
}

// The sizes of a row are known only once the body has run, so the first turn makes the stacks.
void MethodBuilder::store_rows(const std::vector<Slot>& stacks, const std::vector<Slot>& rows, Slot index,
                               Slot count) {
  if (stacks.empty()) return;
  const int later_turn = add_label();
  const int done = add_label();
  const Slot zero = integer(0);
  jump(later_turn, compute("_operator.eq", {index, zero}, {}));
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    std::vector<Slot> sizes(1 + declared(rows[i]).rank, integer(-1));
    sizes[0] = count;
    call({"aten.expand_copy.default", {rows[i], list(sizes)}, {}, {stacks[i]}});
  }
  jump(done);
  place(later_turn);
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    call({"aten.select_scatter.default", {stacks[i], rows[i], zero, index}, {}, {stacks[i]}});
  }
  place(done);
}

void MethodBuilder::finish() && {
  for (const Instruction& instruction : method_.instructions) {
    const auto* call = std::get_if<Call>(&instruction);
    if (call == nullptr || call->results.empty()) continue;
    if (!bases_.contains(call->results[0]) || !is_mutated(base_of(call->results[0]))) continue;
    const auto shared = std::make_shared<const Call>(*call);
    for (const Slot view : call->results) method_.changing_views[view] = shared;
  }
  method_.changing_views.erase(kNone);
  program_.add_method(std::move(method_));
}

ValueInfo describe_literal(const Value& value) {
  ValueInfo info;
  std::visit(
      [&]<typename Type>(const Type& literal) {
        if constexpr (std::is_arithmetic_v<Type> || std::is_same_v<Type, std::string>) {
          info.example.emplace<Type>(literal);
        } else {
          check(std::is_same_v<Type, std::monostate>, "an input or output is not a tensor, number or string");
        }
      },
      value);
  info.kind = static_cast<ValueInfo::Kind>(info.example.index());
  return info;
}

ValueInfo describe_bounded(DType dtype, const Sizes& sizes, bool may_shrink) {
  byte_count(sizes, dtype);
  ValueInfo info{.kind = ValueInfo::Kind::Tensor, .dtype = dtype, .max_sizes = sizes, .example_sizes = sizes};
  // The exporter never lets a dimension of 1 vary.
  for (const std::int64_t size : sizes) info.min_sizes.push_back(may_shrink && size > 1 ? 0 : size);
  return info;
}

}  // namespace pumice::formats
