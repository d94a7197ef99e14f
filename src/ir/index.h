#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/fingerprint.h"
#include "base/function_ref.h"

namespace pumice::ir {

struct Atom;
struct Polynomial;
struct Term;

/// Inclusive bounds.
struct Range {
  std::int64_t low = 0;
  std::int64_t high = 0;
};

/// A symbolic integer: a size, a SymInt, a coordinate or an address. It is a polynomial over atoms
/// (ir/atom.h) and simplifies as it is built. Kernels evaluate it in 32 bits; overflow of 64 bits while
/// building is an error.
class Index {
 public:
  Index(std::int64_t value = 0) : constant_(value) {}
  Index(int value) : constant_(value) {}
  Index(double) = delete;
  Index(std::int64_t constant, std::vector<Term> terms);

  /// A value that is fixed during a run and known to the host.
  static Index symbol(int id, Range range);
  /// A loop variable in [0, extent).
  static Index axis(int id, const Index& extent);

  bool is_constant() const { return polynomial_ == nullptr; }
  /// True if this is that constant. Use Symbols::holds for a decision that must also be right for symbols.
  bool is(std::int64_t value) const { return is_constant() && constant_ == value; }
  std::int64_t constant_term() const { return constant_; }
  Index with_constant(std::int64_t constant) const;
  std::span<const Term> terms() const;
  Range range() const;
  Fingerprint fingerprint() const;
  /// False if only constants and symbols occur.
  bool varies() const;
  friend bool has_data(const Index& index);

 private:
  std::int64_t constant_ = 0;
  std::shared_ptr<const Polynomial> polynomial_;
};

using Sizes = std::vector<Index>;
using Coords = std::vector<Index>;

Index operator+(const Index& left, const Index& right);
Index operator-(const Index& left, const Index& right);
Index operator-(const Index& value);
Index operator*(const Index& left, const Index& right);
/// Rounds down, as Python's // does. A symbolic divisor must be positive; a constant zero is an error.
Index operator/(const Index& dividend, const Index& divisor);
/// Has the divisor's sign, as in Python.
Index operator%(const Index& dividend, const Index& divisor);
Index ceil_div(const Index& dividend, const Index& divisor);
Index min(const Index& left, const Index& right);
Index max(const Index& left, const Index& right);

/// Whether it depends on the values in a tensor.
bool has_data(const Index& index);
bool identical(const Index& left, const Index& right);
bool identical(const Sizes& left, const Sizes& right);
/// True only if it is provable.
bool divisible(const Index& value, std::int64_t divisor);

Index product(const Sizes& sizes);
/// The row-major position of `coords`, and its inverse.
Index flatten(const Coords& coords, const Sizes& sizes);
Coords unflatten(const Index& position, const Sizes& sizes);

/// A comparison. It is not a bool: decide it with Symbols::holds, or use it in a kernel as an Expr.
struct Condition {
  enum class Kind : std::uint8_t { NonNegative, Zero, NonZero };
  Kind kind;
  Index value;

  /// The answer, where it is the same for all values of the symbols and axes.
  std::optional<bool> decided() const;
  bool holds_for(std::int64_t number) const;
  Condition operator!() const;
};

Condition operator==(const Index& left, const Index& right);
Condition operator!=(const Index& left, const Index& right);
Condition operator<(const Index& left, const Index& right);
Condition operator<=(const Index& left, const Index& right);
Condition operator>(const Index& left, const Index& right);
Condition operator>=(const Index& left, const Index& right);

/// Replaces, all at once, the leaf atoms for which `replace` gives a value.
Index substitute(const Index& index, FunctionRef<std::optional<Index>(const Atom&)> replace);
/// Visits every atom, the operands of a quotient, remainder, minimum or maximum included.
void for_each_atom(const Index& index, FunctionRef<void(const Atom&)> visit);

std::string to_string(const Index& index);
std::string to_string(const Sizes& sizes);

}  // namespace pumice::ir
