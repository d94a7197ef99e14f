#pragma once

#include <map>
#include <set>

#include "ir/index.h"

namespace pumice::ir {

/// The host-side unknowns of one lowering, with the values that they had then (hints). Every decision taken
/// from a hint is recorded as a guard, and the lowering is valid for any values that pass the guards.
class Symbols {
 public:
  /// A dimension of at least 2. Without a bound it gets room to grow, and a guard fails beyond that.
  Index add_size(std::int64_t hint, std::optional<std::int64_t> bound = std::nullopt);
  /// Any integer. One that needs more than 31 bits is specialised.
  Index add_integer(std::int64_t hint);
  /// Symbols are numbered from 0 in the order in which they were added.
  int count() const { return static_cast<int>(hints_.size()); }

  bool holds(const Condition& condition);
  /// The present value, with a guard that it stays so. Each new value costs a new plan: use it sparingly.
  std::int64_t specialise(const Index& index);
  /// The most that `index` can be under the guards. One is added if nothing limits it.
  std::int64_t bound(const Index& index);
  /// The present value with no guard: for messages, and for choices that affect only speed.
  std::int64_t hint(const Index& index) const;

  /// In the order recorded. They include each symbol's range.
  const std::vector<Condition>& guards() const { return guards_; }

 private:
  Index add(std::int64_t hint, Range range);

  std::vector<std::int64_t> hints_;
  std::vector<Condition> guards_;
  std::set<Fingerprint> recorded_;
};

/// Computes many indices from the symbols' values, sharing common parts and allocating nothing.
/// Values that fail the guards are safe to try: arithmetic saturates, and division by zero gives zero.
class Evaluator {
 public:
  /// Returns the slot to read after `run`.
  int add(const Index& index);
  /// `symbols` has a value for each symbol that occurs.
  void run(std::span<const std::int64_t> symbols);
  std::int64_t operator[](int slot) const { return values_[static_cast<std::size_t>(slot)]; }

 private:
  enum class Operation : std::uint8_t { Symbol, Add, Multiply, Quotient, Remainder, Minimum, Maximum };
  struct Step {
    Operation operation;
    int result;
    int left;
    int right;
  };
  int add(const Atom& atom);
  int append(Operation operation, int left, int right);

  std::vector<Step> steps_;
  std::vector<std::int64_t> values_;
  std::map<Fingerprint, int> slots_;
};

}  // namespace pumice::ir
