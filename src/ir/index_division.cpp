// Quotients, remainders and comparisons of indices: the rules that make views free and loads contiguous.
#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "ir/atom.h"

namespace pumice::ir {
namespace {

using Kind = Atom::Kind;

/// value == quotient * divisor + rest
struct Split {
  Index quotient;
  Index rest;
};

/// Takes out the terms that `divisor` divides, and leaves a constant in [0, divisor).
Split split_by_constant(const Index& value, std::int64_t divisor) {
  std::vector<Term> whole;
  std::vector<Term> rest;
  for (const Term& term : value.terms()) {
    if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, term.monomial});
    } else {
      rest.push_back(term);
    }
  }
  const std::int64_t turns = floor_divide(value.constant_term(), divisor);
  const std::int64_t remainder = value.constant_term() % divisor;
  const std::int64_t offset = remainder < 0 ? remainder + divisor : remainder;
  if (whole.empty()) return {turns, value.with_constant(offset)};
  return {Index(turns, std::move(whole)), Index(offset, std::move(rest))};
}

/// Polynomial long division by the divisor's term of highest degree.
Split split_by_symbols(const Index& value, const Index& divisor) {
  const Term& leading = *std::max_element(
      divisor.terms().begin(), divisor.terms().end(), [](const Term& left, const Term& right) {
        return left.monomial->factors.size() < right.monomial->factors.size();
      });
  Split split{0, value};
  constexpr int kMaxSteps = 32;
  for (int step = 0; step < kMaxSteps; ++step) {
    std::optional<Index> part;
    for (const Term& term : split.rest.terms()) {
      if ((part = exact_quotient(term, leading))) break;
    }
    if (!part) break;
    split = {split.quotient + *part, split.rest - *part * divisor};
  }
  return split;
}

/// value / divisor, where the value provably stays within one period.
std::optional<std::int64_t> only_period(const Index& value, const Index& divisor) {
  if (divisor.is_constant()) {
    const std::int64_t period = floor_divide(value.range().low, divisor.constant_term());
    if (period == floor_divide(value.range().high, divisor.constant_term())) return period;
    return std::nullopt;
  }
  if (value.range().low >= 0 && (value < divisor).decided() == true) return 0;
  if (value.range().high < 0 && (value >= -divisor).decided() == true) return -1;
  return std::nullopt;
}

/// A factor of the divisor with value == factor * quotient + rest and the rest in [0, factor).
std::optional<std::pair<std::int64_t, Split>> split_off_low_digits(const Index& value, std::int64_t divisor) {
  std::vector<std::int64_t> factors;
  for (const Term& term : value.terms()) {
    const std::int64_t factor = std::gcd(term.coefficient % divisor, divisor);
    for (std::size_t i = 0, count = factors.size(); i < count && count < 16; ++i) {
      factors.push_back(std::gcd(factor, factors[i]));
    }
    factors.push_back(factor);
  }
  std::sort(factors.rbegin(), factors.rend());
  factors.erase(std::unique(factors.begin(), factors.end()), factors.end());
  for (const std::int64_t factor : factors) {
    if (factor == 1 || factor == divisor) continue;
    const Split split = split_by_constant(value, factor);
    if (const auto period = only_period(split.rest, factor)) {
      return std::pair(factor, Split{split.quotient + *period, split.rest - Index(*period) * factor});
    }
  }
  return std::nullopt;
}

Index quotient_atom(const Index& dividend, const Index& divisor) {
  const Range top = dividend.range();
  const std::int64_t least = std::max<std::int64_t>(divisor.range().low, 1);
  const std::int64_t most = std::max(divisor.range().high, least);
  const Range range = {floor_divide(top.low, top.low < 0 ? least : most),
                       floor_divide(top.high, top.high < 0 ? most : least)};
  if (range.low == range.high) return range.low;
  return make_atom({.kind = Kind::Quotient, .left = dividend, .right = divisor, .range = range});
}

Index remainder_atom(const Index& dividend, const Index& divisor) {
  const Range range = {0, std::max<std::int64_t>(divisor.range().high - 1, 0)};
  return make_atom({.kind = Kind::Remainder, .left = dividend, .right = divisor, .range = range});
}

/// The atom of `kind` with a constant divisor that `index` consists of, or null.
const Atom* as_division(const Index& index, Kind kind) {
  const Atom* atom = as_atom(index);
  return atom != nullptr && atom->kind == kind && atom->right.is_constant() ? atom : nullptr;
}

Index divide_by_constant(const Index& dividend, std::int64_t divisor) {
  const auto [quotient, rest] = split_by_constant(dividend, divisor);
  if (const auto period = only_period(rest, divisor)) return quotient + *period;
  if (const auto digits = split_off_low_digits(rest, divisor)) {
    return quotient + digits->second.quotient / (divisor / digits->first);
  }
  if (const Atom* inner = as_division(rest.with_constant(0), Kind::Quotient)) {
    return quotient + (inner->left + inner->right * rest.constant_term()) / (inner->right * divisor);
  }
  if (const Atom* inner = as_division(rest, Kind::Remainder);
      inner != nullptr && divisible(inner->right, divisor)) {
    return quotient + inner->left / divisor % (inner->right / divisor);
  }
  return quotient + quotient_atom(rest, divisor);
}

Index remainder_by_constant(const Index& dividend, std::int64_t divisor) {
  const Index rest = split_by_constant(dividend, divisor).rest;
  if (const auto period = only_period(rest, divisor)) return rest - Index(*period) * divisor;
  if (const auto digits = split_off_low_digits(rest, divisor)) {
    return digits->second.quotient % (divisor / digits->first) * digits->first + digits->second.rest;
  }
  if (const Atom* inner = as_division(rest, Kind::Remainder);
      inner != nullptr && divisible(inner->right, divisor)) {
    return inner->left % divisor;
  }
  return remainder_atom(rest, divisor);
}

/// The greatest common divisor of the coefficients.
std::int64_t content_of(const Index& index) {
  const std::int64_t factor = common_factor(index);
  return std::gcd(factor, index.constant_term() % factor);
}

void check_divisor(const Index& divisor) { require(!divisor.is(0), "division of a size by zero"); }

int count_divisions(const Index& index) {
  return static_cast<int>(std::count_if(index.terms().begin(), index.terms().end(), [](const Term& term) {
    return std::any_of(term.monomial->factors.begin(), term.monomial->factors.end(), [](const auto& factor) {
      return factor->varies && (factor->kind == Kind::Quotient || factor->kind == Kind::Remainder);
    });
  }));
}

/// The index with one remainder written through its quotient, if that cancels the quotient.
std::optional<Index> cancel_one_remainder(const Index& index) {
  const int divisions = count_divisions(index);
  if (divisions < 2) return std::nullopt;
  for (const Term& term : index.terms()) {
    for (const auto& factor : term.monomial->factors) {
      if (factor->kind != Kind::Remainder || !factor->varies) continue;
      const Index remainder = to_index(factor);
      const Index scale = exact_quotient(term, remainder.terms().front()).value_or(0);
      const Index expanded = factor->left - factor->left / factor->right * factor->right;
      const Index candidate = index + scale * (expanded - remainder);
      if (count_divisions(candidate) <= divisions - 2 + count_divisions(factor->left)) return candidate;
    }
  }
  return std::nullopt;
}

Index largest(const std::shared_ptr<const Atom>& atom) {
  if (!atom->varies) return to_index(atom);
  switch (atom->kind) {
    case Kind::Axis:
    case Kind::Data: return atom->left - 1;
    case Kind::Quotient:
      return atom->right.varies() ? Index(atom->range.high) : largest(atom->left) / atom->right;
    case Kind::Remainder: return largest(atom->right) - 1;
    case Kind::Minimum: return min(largest(atom->left), largest(atom->right));
    default: return max(largest(atom->left), largest(atom->right));
  }
}

bool has_symbols(const Index& index) {
  bool found = false;
  for_each_atom(index, [&](const Atom& atom) {
    found |= atom.kind == Kind::Symbol || (atom.is_leaf() && !atom.left.is_constant());
  });
  return found;
}

Index extremum(Kind kind, const Index& left, const Index& right) {
  const bool lower = kind == Kind::Minimum;
  // Ranges first: the difference from a bound such as the largest int64 may overflow.
  if (left.range().high <= right.range().low) return lower ? left : right;
  if (right.range().high <= left.range().low) return lower ? right : left;
  if ((left <= right).decided() == true) return lower ? left : right;
  if ((right <= left).decided() == true) return lower ? right : left;
  const auto [low_least, low_most] = std::minmax({left.range().low, right.range().low});
  const auto [high_least, high_most] = std::minmax({left.range().high, right.range().high});
  const bool ordered = left.fingerprint() < right.fingerprint();
  return make_atom({.kind = kind,
                    .left = ordered ? left : right,
                    .right = ordered ? right : left,
                    .range = lower ? Range{low_least, high_least} : Range{low_most, high_most}});
}

/// left - right for a comparison. Only its sign matters, so far-off constants are brought within reach.
Index difference(const Index& left, const Index& right) {
  if (left.range().low > right.range().high) return 1;
  if (left.range().high < right.range().low) return -1;
  return left.is_constant() && right.is_constant() ? Index(0) : left - right;
}

}  // namespace

Index operator/(const Index& dividend, const Index& divisor) {
  check_divisor(divisor);
  if (divisor.is(1)) return dividend;
  if (divisor.is_constant()) {
    if (dividend.is_constant()) return floor_divide(dividend.constant_term(), divisor.constant_term());
    if (divisor.constant_term() < 0) return -dividend / -divisor;
    return divide_by_constant(dividend, divisor.constant_term());
  }
  if (const std::int64_t content = content_of(divisor); content > 1)
    return dividend / content / (divisor / content);
  const auto [quotient, rest] = split_by_symbols(dividend, divisor);
  if (const auto period = only_period(rest, divisor)) return quotient + *period;
  return rest.range().low >= 0 ? quotient + quotient_atom(rest, divisor) : quotient_atom(dividend, divisor);
}

Index operator%(const Index& dividend, const Index& divisor) {
  check_divisor(divisor);
  if (divisor.is(1)) return 0;
  if (divisor.is_constant()) {
    if (divisor.constant_term() < 0) return -(-dividend % -divisor);
    return remainder_by_constant(dividend, divisor.constant_term());
  }
  if (const std::int64_t content = content_of(divisor); content > 1) {
    return dividend / content % (divisor / content) * content + dividend % content;
  }
  const Index rest = split_by_symbols(dividend, divisor).rest;
  if (const auto period = only_period(rest, divisor)) return rest - divisor * *period;
  return remainder_atom(rest.range().low >= 0 ? rest : dividend, divisor);
}

Index ceil_div(const Index& dividend, const Index& divisor) { return (dividend + divisor - 1) / divisor; }

Index min(const Index& left, const Index& right) { return extremum(Kind::Minimum, left, right); }

Index max(const Index& left, const Index& right) { return extremum(Kind::Maximum, left, right); }

Index recombine(const Index& index) {
  Index result = index;
  constexpr int kMaxSteps = 32;
  for (int step = 0; step < kMaxSteps; ++step) {
    const auto simpler = cancel_one_remainder(result);
    if (!simpler) break;
    result = *simpler;
  }
  return result;
}

Index largest(const Index& index) {
  if (!index.varies()) return index;
  Index result = index.constant_term();
  for (const Term& term : index.terms()) {
    const auto& factors = term.monomial->factors;
    const bool monotonic = std::all_of(factors.begin(), factors.end(),
                                       [](const auto& factor) { return factor->range.low >= 0; });
    if (!term.monomial->varies) {
      result = result + to_index(term);
    } else if (monotonic && term.coefficient > 0) {
      Index part = term.coefficient;
      for (const auto& factor : factors) part = part * largest(factor);
      result = result + part;
    } else {
      result = result + to_index(term).range().high;
    }
  }
  return result;
}

std::optional<bool> Condition::decided() const {
  const Range range = value.range();
  if (kind != Kind::NonNegative) {
    if (range.low > 0 || range.high < 0) return kind == Kind::NonZero;
    if (range.low == range.high) return kind == Kind::Zero;
    return std::nullopt;
  }
  if (range.low >= 0 || range.high < 0) return range.low >= 0;
  // Ranges forget that an axis and its extent are related.
  constexpr std::int64_t kSafe = std::int64_t{1} << 60;
  if (!value.varies() || range.low < -kSafe || range.high > kSafe || !has_symbols(value)) return std::nullopt;
  if (largest(-value).range().high <= 0) return true;
  if (largest(value).range().high < 0) return false;
  return std::nullopt;
}

bool Condition::holds_for(std::int64_t number) const {
  return kind == Kind::NonNegative ? number >= 0 : (number == 0) == (kind == Kind::Zero);
}

Condition Condition::operator!() const {
  if (kind == Kind::NonNegative) return {kind, -value - 1};
  return {kind == Kind::Zero ? Kind::NonZero : Kind::Zero, value};
}

Condition operator==(const Index& left, const Index& right) {
  return {Condition::Kind::Zero, difference(left, right)};
}
Condition operator!=(const Index& left, const Index& right) { return !(left == right); }
Condition operator>=(const Index& left, const Index& right) {
  return {Condition::Kind::NonNegative, difference(left, right)};
}
Condition operator<(const Index& left, const Index& right) { return !(left >= right); }
Condition operator<=(const Index& left, const Index& right) { return right >= left; }
Condition operator>(const Index& left, const Index& right) { return right < left; }

}  // namespace pumice::ir
