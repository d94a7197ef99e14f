#include "formats/model/piece.h"

#include <set>

#include "formats/bytes.h"
#include "formats/limits.h"
#include "formats/tensor_data.h"
#include "runtime/overloaded.h"

namespace pumice::formats {
namespace {

/// Larger inputs are not copied for lowering to look into.
constexpr std::int64_t kMaxExampleElements = 1 << 16;

class PieceBuilder {
 public:
  PieceBuilder(const PieceContext& context, std::span<const Input> inputs)
      : context_(context), method_(context.method), inputs_(inputs), piece_{ComputeGraph(context.options)} {}

  Piece build(std::size_t start) && {
    for (std::size_t position = 0; start == 0 && position < inputs_.size(); ++position) {
      if (std::holds_alternative<TensorView>(inputs_[position]))
        unstaged_inputs_[method_.inputs[position].slot] = position;
    }
    for (position_ = start; position_ < method_.instructions.size();) {
      const Instruction& instruction = method_.instructions[position_++];
      if (const auto exit = std::visit([&](const auto& step) { return apply(step); }, instruction)) {
        hand_over(*exit);
        return std::move(piece_);
      }
    }
    return_outputs();
    return std::move(piece_);
  }

 private:
  using Exit = std::optional<Piece::Continue>;

  ComputeGraph& graph() { return piece_.graph; }
  const Value& value_at(Slot slot) const { return method_.values[static_cast<std::size_t>(slot)]; }
  bool is_tensor(ValueRef value) {
    const ValueType type = graph().type_of(value);
    return type == ValueType::Tensor || type == ValueType::TensorRef;
  }
  ValueRef copy_of(ValueRef tensor) { return graph().add_operator("aten.clone.default", {tensor}); }
  ValueRef converted(ValueRef value, std::optional<DType> dtype) {
    if (!dtype || !is_tensor(value) || graph().dtype_of(value) == dtype) return value;
    return graph().add_operator("aten._to_copy.default", {value}, {.keywords = {{"dtype", *dtype}}});
  }

  // Instructions

  Exit apply(const Call& call) {
    std::vector<Argument> arguments;
    CallOptions options{.source = call.source};
    for (const Slot slot : call.arguments) arguments.push_back(argument(slot));
    for (const auto& [name, slot] : call.keywords) options.keywords.emplace_back(name, argument(slot));
    for (const Slot slot : call.results) {
      const auto* variable = std::get_if<Variable>(&value_at(slot));
      options.result_dtypes.push_back(variable != nullptr ? variable->dtype : std::nullopt);
    }
    ValueRef result;
    try {
      result = graph().add_operator(call.name, arguments, options);
    } catch (const Error& error) {
      const bool needs_device = error.kind() == ErrorKind::Unsupported && call.name == kItemOperator &&
                                call.arguments.size() == 1 && call.results.size() == 1;
      if (!needs_device) throw;
      const ValueRef tensor = value_of(call.arguments[0]);
      graph().set_output_tensor(tensor);
      piece_.numbers.emplace_back(call.results[0], tensor);
      changed_.erase(call.results[0]);
      return Piece::Continue{position_};
    }
    bind_results(call, result);
    return std::nullopt;
  }

  Exit apply(const Move& move) {
    const ValueRef source = value_of(move.from);
    const auto* variable = std::get_if<Variable>(&value_at(move.to));
    const bool may_change = std::holds_alternative<State>(value_at(move.from));
    set(move.to, converted(may_change ? copy_of(source) : source,
                           variable != nullptr ? variable->dtype : std::nullopt));
    return std::nullopt;
  }

  // Stopping here keeps the loop's body from being compiled twice.
  Exit apply(const Label& label) {
    return context_.flow.starts_loop(label) ? Exit(Piece::Continue{position_}) : std::nullopt;
  }

  Exit apply(const Jump& jump) {
    const std::size_t target = context_.flow.target_of(jump);
    const Value& condition = value_at(jump.condition);
    const auto* literal = std::get_if<bool>(&condition);
    if (literal != nullptr && *literal) return std::nullopt;
    if (literal == nullptr && jump.condition != kNone) {
      return Piece::Continue{position_, value_of(jump.condition), target};
    }
    if (target < position_ && std::exchange(went_back_, true)) return Piece::Continue{target};
    position_ = target;
    return std::nullopt;
  }

  void flatten(ValueRef value, std::vector<ValueRef>& leaves) {
    const ValueType type = graph().type_of(value);
    if (type == ValueType::ValueList || type == ValueType::IntList) {
      for (const ValueRef item : graph().get_value_list(value)) flatten(item, leaves);
    } else {
      leaves.push_back(value);
    }
  }

  void bind_results(const Call& call, ValueRef result) {
    std::vector<ValueRef> leaves;
    flatten(result, leaves);
    // Some operators that work in place declare a result that has no use.
    if (graph().type_of(result) == ValueType::None) leaves.resize(call.results.size());
    require(leaves.size() >= call.results.size(), "{} gives {} results where the model expects {}", call.name,
            leaves.size(), call.results.size());
    for (std::size_t i = 0; i < call.results.size(); ++i) {
      if (call.results[i] != kNone) set(call.results[i], leaves[i]);
    }
  }

  void set(Slot slot, ValueRef value) {
    if (std::holds_alternative<State>(value_at(slot))) return graph().assign(value_of(slot), value);
    values_[slot] = value;
    changed_.insert(slot);
    unstaged_inputs_.erase(slot);
  }

  // Values

  Argument argument(Slot slot) {
    return std::visit(runtime::Overloaded{[](std::monostate) { return Argument(std::nullopt); },
                                          [&](const List& list) {
                                            Argument::List items;
                                            for (const Slot item : list.items)
                                              items.push_back(argument(item));
                                            return Argument(items);
                                          },
                                          [&]<typename Type>(const Type& value) {
                                            if constexpr (std::is_constructible_v<Argument, Type>) {
                                              return Argument(value);
                                            } else {
                                              return Argument(value_of(slot));
                                            }
                                          }},
                      value_at(slot));
  }

  ValueRef value_of(Slot slot) {
    if (const auto found = values_.find(slot); found != values_.end()) return found->second;
    return values_[slot] = std::visit(
               runtime::Overloaded{[](std::monostate) { return ValueRef{}; },
                                   [&](const std::string& text) { return graph().add_string(text); },
                                   [&](const List&) { return graph().add_scalar_list(argument(slot)); },
                                   [&](const Constant& constant) { return add_constant(constant); },
                                   [&](const State& state) { return add_state(state); },
                                   [&](const Variable& variable) {
                                     return variable.dtype ? add_tensor(slot) : add_number(slot);
                                   },
                                   [&](const auto& scalar) { return graph().add_scalar(scalar); }},
               value_at(slot));
  }

  // Tied weights become one constant.
  ValueRef add_constant(const Constant& constant) {
    const auto [entry, is_new] = constants_.try_emplace(
        {constant.data.bytes.data(), constant.dtype, constant.sizes, constant.data.strides});
    if (is_new) entry->second = graph().add_tensorref(constant.sizes, constant.dtype, constant.data);
    return converted(entry->second, constant.original_dtype);
  }

  ValueRef add_state(State state) {
    const auto [entry, is_new] = states_.try_emplace(state.index);
    if (is_new) entry->second = graph().add_tensor(context_.states[state.index]);
    return entry->second;
  }

  ValueRef add_tensor(Slot slot) {
    if (const auto input = unstaged_inputs_.extract(slot)) {
      changed_.insert(slot);
      return add_input(input.mapped());
    }
    const auto stored = context_.frame.tensors.find(slot);
    if (stored == context_.frame.tensors.end() && method_.changing_views.contains(slot))
      return remake_view(slot);
    check(stored != context_.frame.tensors.end(), "the program reads a tensor before anything sets it");
    return resident_[slot] = graph().add_tensor(stored->second);
  }

  ValueRef remake_view(Slot view) {
    if (++views_being_remade_ > kMaxNesting)
      fail(ErrorKind::Unsupported, "views nest past the limit of {}", kMaxNesting);
    apply(*method_.changing_views.at(view));
    --views_being_remade_;
    return values_[view];
  }

  bool is_remade_later(Slot slot) {
    const auto view = method_.changing_views.find(slot);
    if (view == method_.changing_views.end() || view->second->arguments.empty()) return false;
    const auto base = values_.find(view->second->arguments[0]);
    return base != values_.end() && is_tensor(base->second) &&
           graph().is_view_of(values_[slot], base->second);
  }

  ValueRef add_input(std::size_t position) {
    const MethodInput& input = method_.inputs[position];
    const auto& tensor = std::get<TensorView>(inputs_[position]);
    const Sizes sizes(tensor.sizes.begin(), tensor.sizes.end());
    TensorOptions options{
        .name = input.info.name.empty() ? "input " + std::to_string(position) : input.info.name,
        .min_sizes = input.info.min_sizes,
        .max_sizes = input.info.max_sizes,
        .dim_order = input.dim_order};
    for (const SizeRule& rule : input.rules) options.dynamic_dims.push_back(static_cast<int>(rule.dim));
    if (tensor.data != nullptr && !is_floating(tensor.dtype) && input.dim_order.empty() &&
        byte_count(sizes, DType::UInt8) <= kMaxExampleElements) {
      const HostTensor wide(tensor, DType::Int64);
      options.example_values.assign(wide.elements<std::int64_t>().begin(),
                                    wide.elements<std::int64_t>().end());
    }
    const IOValueRef added = graph().add_input_tensor(sizes, input.info.dtype, options);
    piece_.inputs.push_back({position, added.staging});
    return added.value;
  }

  ValueRef add_number(Slot slot) {
    const auto stored = context_.frame.numbers.find(slot);
    check(stored != context_.frame.numbers.end(), "the program reads a number before anything sets it");
    if (const auto* real = std::get_if<double>(&stored->second)) {
      piece_.fixed_floats.emplace_back(slot, *real);
      return graph().add_scalar(*real);
    }
    const auto* truth = std::get_if<bool>(&stored->second);
    const ValueRef symint =
        graph().add_symint(truth != nullptr ? *truth : std::get<std::int64_t>(stored->second),
                           {.min = std::numeric_limits<std::int64_t>::min(), .max = kUnbounded});
    piece_.symints.emplace_back(slot, symint);
    return truth != nullptr ? graph().add_operator("_operator.ne", {symint, 0}) : symint;
  }

  // Exits

  void add_output(ValueRef value) {
    if (is_tensor(value)) {
      graph().set_output_tensor(value);
    } else if (graph().type_of(value) != ValueType::None) {
      graph().set_val_as_output(value);
    }
  }

  void return_outputs() {
    Piece::Return exit;
    for (const MethodOutput& output : method_.outputs) {
      ValueRef value = converted(value_of(output.slot), output.info.dtype);
      if (is_tensor(value)) {
        value = graph().set_output_tensor(value);
      } else {
        add_output(value);
      }
      exit.outputs.push_back(value);
    }
    piece_.exit = std::move(exit);
  }

  /// Leaves in the frame whatever later pieces may read.
  void hand_over(Piece::Continue exit) {
    const std::vector<bool> live = context_.flow.live_at(exit.next);
    const std::vector<bool> live_otherwise =
        exit.condition == ValueRef{} ? live : context_.flow.live_at(exit.otherwise);
    const auto is_live = [&](Slot slot) {
      return live[static_cast<std::size_t>(slot)] || live_otherwise[static_cast<std::size_t>(slot)];
    };
    for (const auto& [slot, position] : std::map(unstaged_inputs_)) {
      if (is_live(slot)) value_of(slot);
    }
    add_output(exit.condition);

    std::vector<std::pair<ValueRef, ValueRef>> updates;
    for (const Slot slot : changed_) {
      const ValueRef value = values_[slot];
      if (!is_live(slot) || graph().type_of(value) == ValueType::None) continue;
      if (!is_tensor(value)) {
        add_output(value);
        piece_.numbers.emplace_back(slot, value);
      } else if (is_remade_later(slot)) {
        continue;
      } else if (resident_.contains(slot)) {
        updates.emplace_back(resident_[slot], copy_of(value));
      } else {
        const DeviceTensor& stored =
            context_.frame.tensors.try_emplace(slot, graph().sizes_of(value), graph().dtype_of(value))
                .first->second;
        graph().set_output_tensor(converted(value, stored.dtype()), stored);
      }
    }
    for (const auto& [target, value] : updates) graph().assign(target, value);
    piece_.exit = exit;
  }

  const PieceContext& context_;
  const Method& method_;
  std::span<const Input> inputs_;
  Piece piece_;
  std::size_t position_ = 0;
  bool went_back_ = false;
  int views_being_remade_ = 0;
  std::map<Slot, ValueRef> values_;
  std::set<Slot> changed_;  ///< Variables whose value is in this graph, and not yet in the frame.
  std::map<Slot, std::size_t> unstaged_inputs_;
  std::map<Slot, ValueRef> resident_;  ///< Tensors that this graph reads from the frame.
  std::map<std::size_t, ValueRef> states_;
  std::map<std::tuple<const std::byte*, DType, Sizes, Sizes>, ValueRef> constants_;
};

}  // namespace

void Frame::take_numbers(const Method& method, std::span<const Input> inputs) {
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    std::visit(
        [&]<typename Type>(const Type& value) {
          if constexpr (std::is_arithmetic_v<Type>) numbers[method.inputs[position].slot] = value;
        },
        inputs[position]);
  }
}

Piece build_piece(const PieceContext& context, std::size_t start, std::span<const Input> inputs) {
  return PieceBuilder(context, inputs).build(start);
}

}  // namespace pumice::formats
