#pragma once

#include "ir/expr.h"

namespace pumice::ir {

/// The part of an index that polynomial arithmetic cannot look into.
struct Atom {
  enum class Kind : std::uint8_t { Symbol, Axis, Data, Quotient, Remainder, Minimum, Maximum };

  Kind kind = Kind::Symbol;
  int id = 0;
  /// The operands. For an axis or a datum, `left` is the extent.
  Index left = {};
  Index right = {};
  /// Data only.
  Expr value = {};

  Range range = {};
  Fingerprint fingerprint = {};
  bool varies = false;
  bool has_data = false;

  bool is_leaf() const { return kind <= Kind::Data; }
};

/// A product of atoms, in the order of their fingerprints.
struct Monomial {
  std::vector<std::shared_ptr<const Atom>> factors;
  Range range;
  Fingerprint fingerprint;
  bool varies = false;
  bool has_data = false;
};

struct Term {
  std::int64_t coefficient = 1;
  std::shared_ptr<const Monomial> monomial;
};

/// Completes the atom's fingerprint and makes it an index, with no simplification.
Index make_atom(Atom atom);
Index to_index(const Term& term);
Index to_index(const std::shared_ptr<const Atom>& atom);
/// The atom that `index` consists of, or null.
const Atom* as_atom(const Index& index);
/// `term` divided by `divisor`, if nothing remains.
std::optional<Index> exact_quotient(const Term& term, const Term& divisor);

/// An upper bound that is free of axes and data.
Index largest(const Index& index);
/// Joins quotients and remainders again: (x / c) * c + x % c becomes x.
Index recombine(const Index& index);

/// The extent of an axis. An axis of extent 1 is the constant 0.
Index extent_of(const Index& axis);
Sizes extents_of(const Coords& axes);
/// The number of points that the axes span.
Index length_of(const Coords& axes);
/// A position that is not negative, or the last point of the axes if it lies past that.
Index clamp(const Index& position, const Coords& axes);
/// Axes numbered by position.
Coords axes_for(const Sizes& extents);

Coords joined(std::initializer_list<Coords> groups);
Coords slice(const Coords& coords, std::size_t first, std::size_t count);
/// The greatest common divisor of the terms' coefficients, and 0 for a constant.
std::int64_t common_factor(const Index& index);

/// These stop at plus and minus 2^62.
std::int64_t saturating_add(std::int64_t left, std::int64_t right);
std::int64_t saturating_multiply(std::int64_t left, std::int64_t right);
std::int64_t floor_divide(std::int64_t dividend, std::int64_t divisor);

}  // namespace pumice::ir
