#include "formats/model/control_flow.h"

#include <algorithm>

namespace pumice::formats {
namespace {

void append_operands(const Call& call, std::vector<Slot>& operands) {
  operands.insert(operands.end(), call.arguments.begin(), call.arguments.end());
  for (const auto& [name, argument] : call.keywords) operands.push_back(argument);
}

/// Marks the slots that a block of instructions reads before it sets them.
class ExposedReads {
 public:
  explicit ExposedReads(const Method& method)
      : method_(method), exposed_(method.values.size()), set_in_(method.values.size()) {}

  void start_block() { ++block_; }
  void set(Slot slot) { set_in_[static_cast<std::size_t>(slot)] = block_; }
  void read(Slot first) {
    for (pending_.assign(1, first); !pending_.empty();) {
      const Slot slot = pending_.back();
      const auto index = static_cast<std::size_t>(slot);
      pending_.pop_back();
      if (const auto* list = std::get_if<List>(&method_.values[index])) {
        pending_.insert(pending_.end(), list->items.begin(), list->items.end());
      } else if (set_in_[index] != block_ && !exposed_[index]) {
        exposed_[index] = true;
        const auto view = method_.changing_views.find(slot);
        if (view != method_.changing_views.end()) append_operands(*view->second, pending_);
      }
    }
  }

  void operator()(const Call& call) {
    std::vector<Slot> operands;
    append_operands(call, operands);
    for (const Slot operand : operands) read(operand);
    for (const Slot result : call.results) set(result);
  }
  void operator()(const Move& move) {
    read(move.from);
    set(move.to);
  }
  void operator()(const Label&) { start_block(); }
  void operator()(const Jump& jump) {
    read(jump.condition);
    start_block();
  }

  std::vector<bool> finish() && { return std::move(exposed_); }

 private:
  const Method& method_;
  std::vector<bool> exposed_;
  std::vector<int> set_in_;
  std::vector<Slot> pending_;
  int block_ = 1;
};

}  // namespace

ControlFlow::ControlFlow(const Method& method)
    : method_(method),
      labels_(static_cast<std::size_t>(method.label_count), method.instructions.size()),
      loop_starts_(labels_.size()) {
  for (std::size_t position = 0; position < method.instructions.size(); ++position) {
    if (const auto* label = std::get_if<Label>(&method.instructions[position])) {
      labels_[static_cast<std::size_t>(label->id)] = position;
    } else if (const auto* jump = std::get_if<Jump>(&method.instructions[position]);
               jump && target_of(*jump) <= position) {
      loop_starts_[static_cast<std::size_t>(jump->label)] = true;
    }
  }
}

std::vector<bool> ControlFlow::live_at(std::size_t position) const {
  const std::vector<Instruction>& instructions = method_.instructions;
  std::size_t first_reachable = position;
  for (std::size_t i = instructions.size(); i-- > first_reachable;) {
    if (const auto* jump = std::get_if<Jump>(&instructions[i]))
      first_reachable = std::min(first_reachable, target_of(*jump));
  }
  ExposedReads reads(method_);
  for (std::size_t i = first_reachable; i < instructions.size(); ++i) {
    if (i == position) reads.start_block();
    std::visit(reads, instructions[i]);
  }
  if (position == instructions.size()) reads.start_block();
  for (const MethodOutput& output : method_.outputs) reads.read(output.slot);
  return std::move(reads).finish();
}

}  // namespace pumice::formats
