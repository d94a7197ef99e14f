#pragma once

#include "formats/pte/pte_file.h"

namespace pumice::formats {

/// Gives the values of an execution plan their slots, as its instructions read and write them in order.
///
/// A plan says some things only through its memory addresses. A tensor that is read without having been
/// written is a view of the last tensor written at its address, or, if there is none, a buffer that lasts
/// between runs.
class PlanValues {
 public:
  PlanValues(PteFile& file, const wire::Plan& plan, MethodBuilder& builder);

  const wire::PlanValue& at(std::int64_t index) const { return *item_at(plan_.values(), index, "value"); }
  const wire::PlanTensor* tensor_at(std::int64_t index) const { return at(index).content_as_Tensor(); }
  DType dtype_of(const wire::PlanTensor& tensor) const;
  Sizes sizes_of(const wire::PlanTensor& tensor) const;
  /// Empty for row-major.
  std::vector<int> dim_order_of(const wire::PlanTensor& tensor) const;

  /// Some instruction sets this number, so reads that come earlier may be in a loop with it.
  void expect_write(std::int64_t index);

  /// Whether an earlier instruction, or the file itself, has given it a value.
  bool has_value(std::int64_t index) const;

  Slot read(std::int64_t index);
  Slot write(std::int64_t index);
  /// For the target of `copy_`, which need not have a value yet.
  Slot overwrite(std::int64_t index);
  /// Makes the value another name for a tensor that was changed in place.
  void alias(std::int64_t index, Slot slot);

  /// Moves that give numbers their initial values, to run before everything else.
  const std::vector<Instruction>& prologue() const { return prologue_; }

 private:
  using Address = std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>;
  std::optional<Address> address_of(const wire::PlanTensor& tensor) const;
  Slot read_item(std::int64_t index);
  Slot read_tensor(std::int64_t index, const wire::PlanTensor& tensor);
  Slot add_stored(const wire::PlanTensor& tensor);
  Slot add_state(std::int64_t index);

  PteFile& file_;
  const wire::Plan& plan_;
  MethodBuilder& builder_;
  std::vector<std::optional<Slot>> slots_;
  std::vector<bool> written_numbers_;
  std::map<Address, std::int64_t> first_value_at_;
  std::map<Address, Slot> last_written_at_;
  std::vector<Instruction> prologue_;
};

}  // namespace pumice::formats
