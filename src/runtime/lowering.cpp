#include "runtime/lowering.h"

#include "base/fail.h"
#include "runtime/overloaded.h"
#include "runtime/resident_tensor.h"
#include "runtime/sizes.h"
#include "runtime/tensor_format.h"

namespace pumice::runtime {

std::string label_of(const CallStep& step) {
  const std::string& source = step.options.source;
  if (source.empty()) return step.name;
  return source.find(step.name) == std::string::npos ? step.name + " (" + source + ")" : source;
}

Lowering::Lowering(const Program& program, Environment& environment, const TensorFormat& default_format,
                   Headroom headroom)
    : program_(program), environment_(environment), default_format_(default_format), headroom_(headroom) {
  builder_.read_input = [this](ir::TensorId input, std::int64_t address) {
    return element_of_input(input, address);
  };
}

void Lowering::apply(const Step& step) {
  std::visit(Overloaded{[&](const DeclareStep& declared) { declare(declared.value); },
                        [&](const CallStep& call) { bind_call(call, lower_call(call)); },
                        [&](const AssignStep& assigned) { assign(assigned); },
                        [&](const ViewStep& view) { make_view(view); },
                        [&](const NodeStep& node) { add_node(node.node); },
                        [&](const OutputStep& result) { output(result); }},
             step);
}

Lowering::Slot& Lowering::slot(ValueRef ref) {
  if (slots_.size() < program_.values.size()) {
    slots_.resize(program_.values.size());
    trace_.values.resize(program_.values.size());
  }
  return slots_[static_cast<std::size_t>(ref.index)];
}

ir::Tensor& Lowering::shape_of(ValueRef ref) {
  program_.require_tensor(ref);
  slot(ref).used = true;
  return std::get<ir::Tensor>(trace_[ref].value);
}

ir::Index Lowering::constant_from(const Source& source) {
  const std::int64_t value = environment_.read(source);
  std::vector<Probe>& probes =
      source.kind == Source::Kind::Dimension ? trace_.fixed_dimensions : trace_.probes;
  probes.push_back({source, Probe::Use::Constant, value});
  return value;
}

ir::Index Lowering::integer_from(const Source& source) {
  const std::int64_t value = environment_.read(source);
  const int symbol = builder_.symbols().count();
  ir::Index index = builder_.symbols().add_integer(value);
  if (builder_.symbols().count() == symbol) return constant_from(source);
  trace_.probes.push_back({source, Probe::Use::NewSymbol, symbol});
  trace_.symbols.push_back(value);
  return index;
}

ir::Index Lowering::size_from(const Source& source, std::int64_t bound) {
  const std::int64_t value = environment_.read(source);
  // Broadcasting and emptiness turn on 0 and 1, so nearly every operator would guard on them.
  if (value < 2) return constant_from(source);
  if (const auto shared = size_symbols_.find(value); shared != size_symbols_.end()) {
    trace_.probes.push_back({source, Probe::Use::SharedSymbol, shared->second.first});
    return shared->second.second;
  }
  if (headroom_ == Headroom::None) bound = value;
  const int symbol = builder_.symbols().count();
  ir::Index index =
      builder_.symbols().add_size(value, is_remote_bound(bound, value) ? std::nullopt : std::optional(bound));
  if (builder_.symbols().count() == symbol) return constant_from(source);
  trace_.probes.push_back({source, Probe::Use::NewSymbol, symbol});
  trace_.symbols.push_back(value);
  size_symbols_.emplace(value, std::pair(symbol, index));
  return index;
}

std::optional<ir::Index> Lowering::element_of_input(ir::TensorId input, std::int64_t address) {
  const auto found = host_inputs_.find(input);
  if (found == host_inputs_.end()) return std::nullopt;
  const auto [element, is_new] = elements_.try_emplace({input, address});
  if (is_new) element->second = integer_from({Source::Kind::Element, found->second.index, address});
  trace_.reads_elements = true;
  return element->second;
}

ir::Layout Lowering::requested_layout(ValueRef ref, const ir::Tensor& tensor) {
  const auto capabilities = [&]() -> const Capabilities& { return environment_.capabilities(); };
  return layout_of(resolve_format(program_.requested_format(ref), default_format_, tensor, capabilities),
                   tensor.rank());
}

void Lowering::declare(ValueRef ref) {
  slot(ref);
  if (const auto* tensor = program_.find<DeclaredTensor>(ref)) {
    declare_tensor(ref, *tensor);
  } else if (const auto* constant = program_.find<Constant>(ref)) {
    trace_[ref].value =
        builder_.constant(constant->sizes, constant->dtype, constant->data.bytes, constant->data.strides);
  } else if (const auto* staging = program_.find<Staging>(ref)) {
    const ir::Tensor memory = builder_.resident({staging->numel}, staging->dtype);
    trace_.ports.push_back({ref, memory, true, false});
    trace_[ref].value = memory;
  } else {
    const SymInt& symint = *program_.find<SymInt>(ref);
    const ir::Index value = integer_from({Source::Kind::SymInt, ref.index});
    // With this guard, sizes made from it get memory for its bound at once.
    if (headroom_ == Headroom::Generous && !is_remote_bound(symint.options.max, symint.value))
      builder_.holds(value <= symint.options.max);
    trace_[ref].value = value;
  }
}

void Lowering::declare_tensor(ValueRef ref, const DeclaredTensor& tensor) {
  if (!tensor.is_input()) {
    ir::Sizes sizes = tensor.like == ValueRef{} ? to_indices(tensor.sizes) : shape_of(tensor.like).sizes;
    trace_[ref].value = ir::Tensor{-1, tensor.dtype, std::move(sizes)};
    return;
  }
  const TensorOptions& options = tensor.options;
  ir::Sizes sizes;
  for (std::size_t dim = 0; dim < tensor.sizes.size(); ++dim) {
    const Source source{Source::Kind::Dimension, ref.index, static_cast<std::int64_t>(dim)};
    sizes.push_back(tensor.is_dynamic(dim)
                        ? size_from(source, options.max_sizes.empty() ? kUnbounded : options.max_sizes[dim])
                        : constant_from(source));
  }

  builder_.set_source(program_.describe(ref));
  ir::Tensor value;
  if (tensor.resident) {
    value = builder_.resident(sizes, tensor.dtype, tensor.resident->resident()->layout());
    trace_.ports.push_back({ref, value, true, false});
  } else {
    std::optional<ir::Layout> layout;
    if (!options.dim_order.empty()) layout = ir::Layout{.order = options.dim_order, .blocks = {}};
    value = builder_.input(sizes, tensor.dtype, layout);
    host_inputs_[value.id] = ref;
    trace_.ports.push_back({tensor.staging, value, true, false});
    trace_[tensor.staging].value = value;
    if (options.format != TensorFormat{}) value = builder_.pin(value, requested_layout(ref, value));
  }
  trace_[ref].value = value;
  claim_shared_object(ref);
}

ops::Value Lowering::value_of(ValueRef ref) {
  if (const auto* literal = program_.find<Literal>(ref)) return literal->value;
  if (const auto* list = program_.find<List>(ref)) {
    std::vector<ops::Value> items;
    for (const ValueRef item : list->items) items.push_back(value_of(item));
    return items;
  }
  if (program_.is_tensor(ref)) return read(ref);
  if (program_.find<Params>(ref)) program_.wrong_type(ref, "an argument for an operator");
  return trace_[ref].value;
}

ops::Value Lowering::value_of(const Argument& argument) {
  return std::visit(Overloaded{[&](ValueRef ref) { return value_of(ref); },
                               [](std::int64_t number) { return ops::Value(ir::Index(number)); },
                               [&](const Argument::List& list) {
                                 std::vector<ops::Value> items;
                                 for (const Argument& item : list) items.push_back(value_of(item));
                                 return ops::Value(std::move(items));
                               },
                               [](const auto& other) { return ops::Value(other); }},
                    argument.get());
}

Lowering::Outcome Lowering::lower_call(const CallStep& step) {
  Outcome outcome;
  ops::Call& call = outcome.call;
  call.name = step.name;
  builder_.set_source(label_of(step));
  for (const Argument& argument : step.arguments) call.arguments.push_back(value_of(argument));
  for (const auto& [name, argument] : step.options.keywords)
    call.keywords.emplace_back(name, value_of(argument));
  for (const std::optional<DType>& dtype : step.options.result_dtypes) {
    if (!dtype) break;
    call.result_dtypes.push_back(*dtype);
  }
  try {
    outcome.lowered = ops::lower(builder_, call);
  } catch (const Error& error) {
    if (step.options.source.empty()) throw;
    fail(error.kind(), "{} (at {})", error.what(), step.options.source);
  }
  return outcome;
}

void Lowering::bind_call(const CallStep& step, Outcome outcome) {
  for (const auto& [position, value] : outcome.lowered.mutations) {
    const auto index = static_cast<std::size_t>(position);
    const auto* target =
        index < step.arguments.size() ? std::get_if<ValueRef>(&step.arguments[index].get()) : nullptr;
    require(target != nullptr, "{} changes argument {}, which must be passed by position", step.name,
            position);
    write(*target, value);
  }
  bind_result(step.result, outcome.lowered.result);
  link_operator_views(step, outcome);
}

void Lowering::bind_result(ValueRef ref, const ops::Value& value) {
  if (ref == ValueRef{}) return;
  slot(ref);
  if (const auto* list = program_.find<List>(ref)) {
    const auto& items = std::get<std::vector<ops::Value>>(value);
    require(items.size() == list->items.size(), "an operator that had {} results would now have {}",
            list->items.size(), items.size());
    for (std::size_t index = 0; index < items.size(); ++index) bind_result(list->items[index], items[index]);
    return;
  }
  const auto* tensor = std::get_if<ir::Tensor>(&value);
  const bool has_format = tensor != nullptr && program_.requested_format(ref) != TensorFormat{};
  trace_[ref].value = has_format ? builder_.pin(*tensor, requested_layout(ref, *tensor)) : value;
}

void Lowering::assign(const AssignStep& step) {
  builder_.set_source("assign");
  ir::Tensor value = read(step.value);
  ir::Tensor target = shape_of(step.target);
  if (value.dtype != target.dtype || !ir::identical(value.sizes, target.sizes)) {
    target = builder_.map(target.sizes, target.dtype, [](const ir::Coords&) { return ir::Expr(0); });
    const ops::Call copy{
        .name = "aten.copy.default", .arguments = {target, value}, .keywords = {}, .result_dtypes = {}};
    value = std::get<ir::Tensor>(ops::lower(builder_, copy).result);
  }
  detach_operator_views(step.target);
  write(step.target, value);
}

void Lowering::output(const OutputStep& step) {
  builder_.set_source("output");
  const ir::Tensor value = read(step.tensor);
  ir::Tensor memory;
  if (const auto* destination = program_.find<Destination>(step.port)) {
    memory = builder_.resident(value.sizes, value.dtype, destination->tensor.resident()->layout());
    builder_.assign(memory, value);
  } else {
    memory = builder_.output(value);
  }
  trace_.ports.push_back({step.port, memory, false, true});
  slot(step.port);
  trace_[step.port].value = value;
}

std::pair<ir::Graph, Trace> Lowering::finish() && {
  builder_.set_source("state");
  for (Port& port : trace_.ports) {
    if (!port.read || !trace_[port.value].mutated) continue;
    builder_.assign(port.tensor, std::get<ir::Tensor>(trace_[port.value].value));
    port.written = true;
  }
  trace_.values.resize(program_.values.size());
  return {std::move(builder_.graph()), std::move(trace_)};
}

}  // namespace pumice::runtime
