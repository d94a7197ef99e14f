#include "formats/pte/pte_reader.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/operator_names.h"
#include "formats/pte/delegate_call.h"

namespace pumice::formats {
namespace {

using ValueIndices = std::vector<std::int64_t>;
using Steps = std::span<const wire::Step* const>;

/// Reads one execution plan into a method.
class PlanReader {
 public:
  PlanReader(PteFile& file, const wire::Plan& plan, ProgramBuilder& program)
      : file_(file),
        plan_(plan),
        builder_(program, std::string(view_of(plan.name()))),
        values_(file, plan, builder_) {}

  void read() && {
    std::vector<std::vector<const wire::Step*>> chains;
    for (const auto* chain : copy_of<const wire::Chain*>(plan_.chains(), builder_.program())) {
      find_written_numbers(
          chains.emplace_back(copy_of<const wire::Step*>(chain->steps(), builder_.program())));
    }
    read_inputs();
    for (const Steps steps : chains) read_chain(steps);
    read_outputs();
    std::vector<Instruction>& instructions = builder_.method().instructions;
    instructions.insert(instructions.begin(), values_.prologue().begin(), values_.prologue().end());
    std::move(builder_).finish();
  }

 private:
  ValueIndices indices(const flatbuffers::Vector<std::int32_t>* items) {
    return copy_of<std::int64_t>(items, builder_.program());
  }

  std::string name_of_operator(const wire::Invocation& call) {
    const wire::OperatorName& entry = *item_at(plan_.operators(), call.target(), "operator");
    const std::string_view overload = view_of(entry.overload());
    builder_.program().spend(1 + (view_of(entry.name()).size() + overload.size()) / 8);
    return fmt::format("{}{}{}", view_of(entry.name()), overload.empty() ? "" : ".", overload);
  }

  void find_written_numbers(Steps steps) {
    for (const wire::Step* step : steps) {
      if (const wire::Invocation* call = step->action_as_Kernel();
          call != nullptr && count_of(call->arguments()) > 0) {
        values_.expect_write(call->arguments()->Get(call->arguments()->size() - 1));
      } else if (const wire::MoveValue* move = step->action_as_Move()) {
        values_.expect_write(move->destination());
      }
    }
  }

  ValueInfo describe_value(std::int64_t index) {
    const wire::PlanTensor* tensor = values_.tensor_at(index);
    if (tensor == nullptr) return describe_literal(builder_[add_literal(builder_, values_.at(index))]);
    return describe_bounded(values_.dtype_of(*tensor), values_.sizes_of(*tensor),
                            tensor->dynamism() != wire::Dynamism::Static);
  }

  void read_inputs() {
    for (const std::int64_t index : indices(plan_.inputs())) {
      MethodInput input{describe_value(index)};
      const bool may_vary =
          input.info.kind == ValueInfo::Kind::Tensor || input.info.kind == ValueInfo::Kind::Int;
      input.slot = may_vary ? values_.write(index) : values_.read(index);
      if (const wire::PlanTensor* tensor = values_.tensor_at(index))
        input.dim_order = values_.dim_order_of(*tensor);
      builder_.method().inputs.push_back(std::move(input));
    }
  }

  void read_outputs() {
    std::map<Slot, int> mutated_inputs;
    for (int position = 0; const MethodInput& input : builder_.method().inputs) {
      if (builder_.is_mutated(input.slot)) mutated_inputs[input.slot] = position;
      ++position;
    }
    for (const std::int64_t index : indices(plan_.outputs())) {
      const Slot slot = values_.read(index);
      if (const auto* list = std::get_if<List>(&builder_[slot])) {  // A method that only reports a setting.
        for (const Slot item : list->items) builder_.add_output(describe_literal(builder_[item]), item);
      } else {
        ValueInfo info = describe_value(index);
        if (const auto input = mutated_inputs.extract(slot)) info.mutated_input = input.mapped();
        builder_.add_output(std::move(info), slot);
      }
    }
  }

  void read_chain(Steps steps) {
    std::map<std::int64_t, int> labels;
    for (const wire::Step* step : steps) {
      const wire::JumpUnless* jump = step->action_as_Jump();
      if (jump == nullptr || labels.contains(jump->destination())) continue;
      check(jump->destination() >= 0 && jump->destination() <= std::ssize(steps),
            "a jump leaves the program");
      labels[jump->destination()] = builder_.add_label();
    }
    for (std::int64_t position = 0;; ++position) {
      if (labels.contains(position)) builder_.place(labels[position]);
      if (position == std::ssize(steps)) return;
      const wire::Step& step = *steps[static_cast<std::size_t>(position)];
      if (const wire::Invocation* kernel = step.action_as_Kernel()) {
        read_kernel_call(*kernel, position, steps.subspan(static_cast<std::size_t>(position) + 1));
      } else if (const wire::Invocation* delegate = step.action_as_Delegate()) {
        read_delegate_call(*delegate);
      } else if (const wire::MoveValue* move = step.action_as_Move()) {
        const Slot source = values_.read(move->source());
        builder_.move(source, values_.write(move->destination()));
      } else if (const wire::JumpUnless* jump = step.action_as_Jump()) {
        builder_.jump(labels[jump->destination()], values_.read(jump->condition()));
      } else {
        check(step.action_type() == wire::Action::Free, "instruction {} is empty, or of an unknown kind",
              position);
      }
    }
  }

  /// A call lists its `out` arguments, and then its results again. Removes both, and returns the results.
  ValueIndices take_results(ValueIndices& arguments, bool has_out_arguments) {
    const auto items_of = [&](std::int64_t index) {
      const wire::Indices* list = values_.at(index).content_as_TensorList();
      return list != nullptr ? indices(list->items()) : ValueIndices{index};
    };
    ValueIndices results = items_of(arguments.back());
    const bool is_number = results.size() == 1 && values_.tensor_at(results[0]) == nullptr;
    arguments.pop_back();
    if (!has_out_arguments || is_number || arguments.empty()) return results;
    if (items_of(arguments.back()) == results) {
      arguments.pop_back();
    } else if (arguments.size() >= results.size() &&
               std::equal(results.rbegin(), results.rend(), arguments.rbegin())) {
      arguments.resize(arguments.size() - results.size());
    }
    return results;
  }

  void read_kernel_call(const wire::Invocation& kernel, std::int64_t position, Steps later) {
    Call call{.name = name_of_operator(kernel), .source = fmt::format("instruction {}", position)};
    ValueIndices arguments = indices(kernel.arguments());
    check(!arguments.empty(), "a call of {:?} has no result", call.name);
    if (call.name == "executorch_prim::et_copy_index.tensor") return read_row_store(arguments, later);
    if (call.name == "executorch_prim::et_view.default") call.name = "aten.view.default";

    const bool in_place = is_in_place(call.name);
    const ValueIndices results = take_results(arguments, !in_place);
    for (const std::int64_t index : arguments) {
      const bool overwritten = call.name == "aten::copy_" && call.arguments.empty();
      call.arguments.push_back(overwritten ? values_.overwrite(index) : values_.read(index));
    }
    if (const auto* strided = stem_of(call.name) == "as_strided_copy" && !arguments.empty()
                                  ? values_.tensor_at(arguments[0])
                                  : nullptr) {
      call.arguments[0] = builder_.in_memory_order(call.arguments[0], values_.dim_order_of(*strided));
    }
    if (in_place && results.size() == 1 && !arguments.empty()) {
      values_.alias(results[0], call.arguments[0]);
    } else {
      for (const std::int64_t index : results) call.results.push_back(values_.write(index));
    }
    builder_.call(std::move(call));
  }

  /// The stack's length is the number of turns, which the loop compares its counter with further on.
  void read_row_store(const ValueIndices& arguments, Steps later) {
    check(arguments.size() == 3, "a call of et_copy_index has {} arguments", arguments.size());
    for (const wire::Step* step : later) {
      const wire::Invocation* kernel = step->action_as_Kernel();
      if (kernel == nullptr) break;
      const ValueIndices compared = indices(kernel->arguments());
      if (name_of_operator(*kernel) == "executorch_prim::eq.Scalar" && compared.size() == 3 &&
          compared[0] == arguments[2]) {
        const Slot row = values_.read(arguments[1]);
        return builder_.store_rows({values_.write(arguments[0])}, {row}, values_.read(arguments[2]),
                                   values_.read(compared[1]));
      }
    }
    fail(ErrorKind::Unsupported, "the program calls et_copy_index outside a counted loop");
  }

  void read_delegate_call(const wire::Invocation& call) {
    const wire::Delegate& entry = *item_at(plan_.delegates(), call.target(), "delegate");
    const ValueIndices arguments = indices(call.arguments());
    const std::string_view backend = view_of(entry.backend());
    builder_.program().spend(backend.size());
    builder_.method().backends.emplace_back(backend);
    if (backend != kVulkanBackend) {
      builder_.program().report(
          fmt::format("it was lowered for the backend {:?}: export it again with VulkanPartitioner or with "
                      "no partitioner",
                      backend));
      for (const std::int64_t index : arguments) values_.write(index);
      return;
    }

    VulkanDelegate delegate(file_.blob_of(entry), builder_, file_.named_data());
    append_delegate_call(delegate, arguments, values_, builder_);
  }

  PteFile& file_;
  const wire::Plan& plan_;
  MethodBuilder builder_;
  PlanValues values_;
};

}  // namespace

Program read_pte(const Bytes& bytes, const ModelOptions& options) {
  ProgramBuilder program("pte");
  PteFile file(bytes, options, program);
  for (const auto* plan : copy_of<const wire::Plan*>(file.root().plans(), program)) {
    PlanReader(file, *plan, program).read();
  }
  return std::move(program).finish();
}

}  // namespace pumice::formats
