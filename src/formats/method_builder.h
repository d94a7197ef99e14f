#pragma once

#include <set>
#include <string_view>

#include "formats/bytes.h"
#include "formats/program.h"

namespace pumice::formats {

/// Collects a Program, and holds all of its methods together to the limit on size.
class ProgramBuilder {
 public:
  explicit ProgramBuilder(std::string format) { program_.format = std::move(format); }

  /// Counts toward kMaxProgramItems.
  void spend(std::size_t items);
  /// Adds to the problems, unless it is there already.
  void report(std::string problem);
  State add_state(Constant initial);
  const Constant& initial_value(State state) const { return program_.states[state.index]; }
  void add_method(Method method);
  Program finish() && { return std::move(program_); }

 private:
  Program program_;
  std::int64_t spent_ = 0;
  std::set<std::string> reported_;
};

/// Appends values and instructions to a method, for the readers of all formats.
class MethodBuilder {
 public:
  MethodBuilder(ProgramBuilder& program, std::string name);

  ProgramBuilder& program() { return program_; }
  Method& method() { return method_; }

  Slot add(Value value);
  Slot integer(std::int64_t value) { return add(value); }
  Slot list(std::vector<Slot> items) { return add(List{std::move(items)}); }
  Slot tensor(DType dtype, std::size_t rank) { return add(Variable{dtype, rank}); }
  Slot number() { return add(Variable{}); }
  /// Checks that `data` holds every element.
  Slot constant(DType dtype, Sizes sizes, ConstantData data);
  Value& operator[](Slot slot) { return method_.values[static_cast<std::size_t>(slot)]; }
  /// The dtype and rank of a tensor of any kind. For other values, no dtype.
  Variable declared(Slot slot) const;

  /// Appends the call, in several steps if the size of its result depends on data.
  void call(Call call);
  /// Appends a call with one result, and returns that.
  Slot compute(std::string_view name, std::vector<Slot> arguments, Variable result,
               std::vector<std::pair<std::string, Slot>> keywords = {});
  void move(Slot from, Slot to);
  /// If the slot holds a constant, it becomes state that starts with that value.
  void make_writable(Slot slot);
  /// Whether an operator may have changed this value in place, itself or through a view.
  bool is_mutated(Slot slot) const { return mutated_.contains(slot); }

  /// The tensor that a view shows part of; for any other value, itself.
  Slot base_of(Slot slot) const;
  /// A view with the dimensions in the order in which they lay in PyTorch's memory, which `as_strided` counts
  /// in.
  Slot in_memory_order(Slot tensor, const std::vector<int>& dim_order);

  int add_label() { return method_.label_count++; }
  void place(int label);
  void jump(int label, Slot unless = kNone);
  /// In turn `index` of a loop of `count` turns, makes each row that row of its stack.
  void store_rows(const std::vector<Slot>& stacks, const std::vector<Slot>& rows, Slot index, Slot count);

  void add_output(ValueInfo info, Slot slot) { method_.outputs.push_back({std::move(info), slot}); }
  void finish() &&;

 private:
  void append(Call call);
  void track_mutation(const Call& call);
  void spend_on(Slot slot, int depth);

  ProgramBuilder& program_;
  Method method_;
  std::map<Slot, Slot> bases_;  ///< Of the results of view operators.
  std::set<Slot> mutated_;
};

/// Describes a number, a string or None.
ValueInfo describe_literal(const Value& value);
/// Describes a tensor of these sizes, or with `may_shrink`, of any sizes up to them.
ValueInfo describe_bounded(DType dtype, const Sizes& sizes, bool may_shrink);

}  // namespace pumice::formats
