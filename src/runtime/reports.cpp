#include "runtime/reports.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/lowering.h"
#include "runtime/overloaded.h"
#include "runtime/sizes.h"

namespace pumice::runtime {
namespace {

PlannedTensor::Role planned_role(ir::Role role) {
  switch (role) {
    case ir::Role::Input: return PlannedTensor::Role::Input;
    case ir::Role::Output: return PlannedTensor::Role::Output;
    case ir::Role::Resident: return PlannedTensor::Role::State;
    case ir::Role::Intermediate: return PlannedTensor::Role::Activation;
    default: return PlannedTensor::Role::Weight;
  }
}

template <typename Item>
void append_once(std::vector<Item>& items, const Item& item) {
  if (std::ranges::find(items, item) == items.end()) items.push_back(item);
}

/// Writes the steps of a program, with the types that a trace gave to their results.
class ProgramPrinter {
 public:
  ProgramPrinter(const Program& program, const Trace& trace) : program_(program), trace_(trace) {}

  std::string operator()(const DeclareStep& step) const {
    return fmt::format("{} = {}", typed(step.value), program_.describe(step.value));
  }
  std::string operator()(const CallStep& step) const {
    std::vector<std::string> arguments;
    for (const Argument& argument : step.arguments) arguments.push_back(text(argument));
    for (const auto& [name, argument] : step.options.keywords)
      arguments.push_back(name + "=" + text(argument));
    return fmt::format("{} = {}({}){}{}", typed(step.result), step.name, fmt::join(arguments, ", "),
                       step.options.source.empty() ? "" : "  # ", step.options.source);
  }
  std::string operator()(const AssignStep& step) const {
    return fmt::format("assign({}, {})", text(step.target), text(step.value));
  }
  std::string operator()(const ViewStep& step) const {
    const std::string change =
        std::visit(Overloaded{[](std::monostate) { return std::string(); },
                              [](const ViewStep::Transpose& swap) {
                                return fmt::format(", transpose=({}, {})", swap.first, swap.second);
                              },
                              [](const ViewStep::Window& window) {
                                return fmt::format(", sizes={}, dim_order={}, offset={}", window.sizes,
                                                   window.dim_order, window.offset);
                              }},
                   step.change);
    return fmt::format("{} = view({}{})", text(step.view), text(step.base), change);
  }
  std::string operator()(const NodeStep& step) const {
    constexpr std::array kAccess = {"read", "write", "update"};
    const CustomNode& node = program_.nodes[step.node].definition;
    std::vector<std::string> groups;
    for (const ArgGroup& group : node.args) {
      groups.push_back(
          fmt::format("{}={}", kAccess[static_cast<std::size_t>(group.access)], text(group.refs)));
    }
    if (!node.resize_args.empty()) groups.push_back("resize_args=" + text(node.resize_args));
    return fmt::format("node '{}'({})", node.name, fmt::join(groups, ", "));
  }
  std::string operator()(const OutputStep& step) const {
    return fmt::format("output({})", text(step.tensor));
  }

 private:
  std::string text(const Argument& argument) const {
    return std::visit(Overloaded{[&](ValueRef ref) { return text_of_value(ref); },
                                 [&](const Argument::List& items) {
                                   std::vector<std::string> parts;
                                   for (const Argument& item : items) parts.push_back(text(item));
                                   return fmt::format("[{}]", fmt::join(parts, ", "));
                                 },
                                 [](DType dtype) { return std::string(name_of(dtype)); },
                                 [](const std::string& string) { return fmt::format("{:?}", string); },
                                 [](auto number) { return fmt::format("{}", number); }},
                      argument.get());
  }

  std::string text_of_value(ValueRef ref) const {
    if (const auto* list = program_.find<List>(ref)) return text(list->items);
    const auto* literal = program_.find<Literal>(ref);
    if (literal == nullptr) return fmt::format("%{}", ref.index);
    if (const auto* index = std::get_if<ir::Index>(&literal->value)) return text(index->constant_term());
    if (const auto* number = std::get_if<double>(&literal->value)) return text(*number);
    if (const auto* flag = std::get_if<bool>(&literal->value)) return text(*flag);
    if (const auto* dtype = std::get_if<DType>(&literal->value)) return text(*dtype);
    if (const auto* string = std::get_if<std::string>(&literal->value)) return text(*string);
    return "None";
  }

  std::string typed(ValueRef ref) const {
    if (const auto* list = program_.find<List>(ref)) {
      std::vector<std::string> parts;
      for (const ValueRef item : list->items) parts.push_back(typed(item));
      return fmt::format("({})", fmt::join(parts, ", "));
    }
    if (!program_.is_tensor(ref)) return text(ref);
    const auto& tensor = std::get<ir::Tensor>(trace_[ref].value);
    return fmt::format("{}: {}{}", text(ref), name_of(tensor.dtype), ir::to_string(tensor.sizes));
  }

  const Program& program_;
  const Trace& trace_;
};

}  // namespace

PlanInfo describe_plan(const Plan& plan) {
  const passes::Schedule& schedule = plan.schedule();
  PlanInfo info;
  std::map<ir::TensorId, int> numbers;
  const auto number_of = [&](ir::TensorId id) {
    const auto [entry, is_new] = numbers.try_emplace(id, static_cast<int>(info.tensors.size()));
    if (!is_new) return entry->second;
    const ir::TensorInfo& tensor = schedule.graph[id];
    const passes::Placement& placement = schedule.placements[static_cast<std::size_t>(id)];
    const PlannedTensor planned{fmt::format("{}{} {}", name_of(tensor.dtype), ir::to_string(tensor.sizes),
                                            tensor.layout ? ir::to_string(*tensor.layout) : ""),
                                planned_role(tensor.role), bytes_of(placement, tensor.dtype)};
    if (planned.role == PlannedTensor::Role::Weight) info.weight_bytes += planned.bytes;
    const bool owns_image = placement.image_extent[0] != 0 && !placement.reuses_image;
    if (planned.role == PlannedTensor::Role::Activation && owns_image) info.activation_bytes += planned.bytes;
    info.tensors.push_back(planned);
    return entry->second;
  };

  for (std::size_t level = 0; level < schedule.levels.size(); ++level) {
    for (const passes::Dispatch& dispatch : schedule.levels[level]) {
      DispatchInfo& described = info.dispatches.emplace_back();
      described.level = static_cast<int>(level);
      described.flops = dispatch.flops;
      described.bytes = dispatch.bytes;
      for (const int source : dispatch.sources) {
        described.sources.push_back(schedule.graph.sources[static_cast<std::size_t>(source)]);
      }
      described.name = dispatch.custom && !described.sources.empty() ? described.sources[0] : dispatch.name;
      for (const kernels::Binding& binding : dispatch.bindings) {
        append_once(binding.written ? described.writes : described.reads, number_of(binding.tensor));
      }
    }
  }
  for (const std::int64_t bytes : schedule.arena_bytes) info.activation_bytes += bytes;
  return info;
}

std::string dump_plan(const PlanInfo& info) {
  constexpr std::array kRoles = {"input", "output", "state", "weight", "activation"};
  std::string text;
  for (std::size_t index = 0; index < info.tensors.size(); ++index) {
    const PlannedTensor& tensor = info.tensors[index];
    text += fmt::format("t{}: {} {}, {} bytes\n", index, kRoles[static_cast<std::size_t>(tensor.role)],
                        tensor.description, tensor.bytes);
  }
  const auto names = [](const std::vector<int>& tensors) {
    return tensors.empty() ? std::string() : fmt::format("t{}", fmt::join(tensors, ", t"));
  };
  for (const DispatchInfo& dispatch : info.dispatches) {
    text += fmt::format("level {}: {} = {}({})  # {}\n", dispatch.level, names(dispatch.writes),
                        dispatch.name, names(dispatch.reads), fmt::join(dispatch.sources, ", "));
  }
  return text + fmt::format("{} bytes of weights, {} bytes of activations\n", info.weight_bytes,
                            info.activation_bytes);
}

std::string dump_program(const Program& program, const Trace& trace) {
  std::string text;
  for (const Step& step : program.steps) text += std::visit(ProgramPrinter(program, trace), step) + "\n";
  return text;
}

}  // namespace pumice::runtime
