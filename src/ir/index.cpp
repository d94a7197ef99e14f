// Polynomial arithmetic on indices. Division is in index_division.cpp.
#include "ir/index.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "ir/atom.h"

namespace pumice::ir {

/// Terms in the order of their monomials' fingerprints. The constant is kept apart, in the index.
struct Polynomial {
  std::vector<Term> terms;
  Range range;
  Fingerprint fingerprint;
  bool varies = false;
  bool has_data = false;
};

namespace {

constexpr std::int64_t kSaturated = std::int64_t{1} << 62;
constexpr std::size_t kMaxTerms = 4096;
constexpr std::size_t kMaxFactors = 64;

[[noreturn]] void overflow() { fail(ErrorKind::Unsupported, "a size or index overflows 64 bits"); }
[[noreturn]] void too_complex() { fail(ErrorKind::Unsupported, "an expression of sizes is too complex"); }

std::int64_t checked_add(std::int64_t left, std::int64_t right) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(left, right, &sum)) overflow();
  return sum;
}

std::int64_t checked_multiply(std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(left, right, &result)) overflow();
  return result;
}

Range multiply(const Range& left, const Range& right) {
  const auto [low, high] =
      std::minmax({saturating_multiply(left.low, right.low), saturating_multiply(left.low, right.high),
                   saturating_multiply(left.high, right.low), saturating_multiply(left.high, right.high)});
  return {low, high};
}

std::shared_ptr<const Monomial> make_monomial(std::vector<std::shared_ptr<const Atom>> factors) {
  if (factors.size() > kMaxFactors) too_complex();
  std::sort(factors.begin(), factors.end(),
            [](const auto& left, const auto& right) { return left->fingerprint < right->fingerprint; });
  auto monomial = std::make_shared<Monomial>();
  monomial->range = {1, 1};
  for (const auto& factor : factors) {
    monomial->range = multiply(monomial->range, factor->range);
    monomial->fingerprint.add(factor->fingerprint);
    monomial->varies |= factor->varies;
    monomial->has_data |= factor->has_data;
  }
  monomial->factors = std::move(factors);
  return monomial;
}

Index shifted(const Index& index, std::int64_t amount) {
  return index.with_constant(checked_add(index.constant_term(), amount));
}

Index rebuild(const Atom& atom, const Index& left, const Index& right) {
  switch (atom.kind) {
    case Atom::Kind::Quotient: return left / right;
    case Atom::Kind::Remainder: return left % right;
    case Atom::Kind::Minimum: return min(left, right);
    default: return max(left, right);
  }
}

std::optional<Index> substitute_atom(const Atom& atom,
                                     FunctionRef<std::optional<Index>(const Atom&)> replace) {
  if (atom.is_leaf()) return replace(atom);
  const Index left = substitute(atom.left, replace);
  const Index right = substitute(atom.right, replace);
  if (identical(left, atom.left) && identical(right, atom.right)) return std::nullopt;
  return rebuild(atom, left, right);
}

}  // namespace

std::int64_t saturating_add(std::int64_t left, std::int64_t right) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(left, right, &sum)) return left < 0 ? -kSaturated : kSaturated;
  return std::clamp(sum, -kSaturated, kSaturated);
}

std::int64_t saturating_multiply(std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(left, right, &result))
    return (left < 0) != (right < 0) ? -kSaturated : kSaturated;
  return std::clamp(result, -kSaturated, kSaturated);
}

std::int64_t floor_divide(std::int64_t dividend, std::int64_t divisor) {
  if (divisor == -1) return saturating_multiply(dividend, -1);
  const std::int64_t quotient = dividend / divisor;
  return dividend % divisor != 0 && (dividend < 0) != (divisor < 0) ? quotient - 1 : quotient;
}

Index::Index(std::int64_t constant, std::vector<Term> terms) : constant_(constant) {
  std::sort(terms.begin(), terms.end(), [](const Term& left, const Term& right) {
    return left.monomial->fingerprint < right.monomial->fingerprint;
  });
  std::size_t kept = 0;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    if (kept > 0 && terms[kept - 1].monomial->fingerprint == terms[i].monomial->fingerprint) {
      terms[kept - 1].coefficient = checked_add(terms[kept - 1].coefficient, terms[i].coefficient);
    } else if (kept++ != i) {
      terms[kept - 1] = std::move(terms[i]);
    }
  }
  terms.resize(kept);
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
  if (terms.empty()) return;
  if (terms.size() > kMaxTerms) too_complex();

  auto polynomial = std::make_shared<Polynomial>();
  for (const Term& term : terms) {
    const Range range = multiply(term.monomial->range, {term.coefficient, term.coefficient});
    polynomial->range = {saturating_add(polynomial->range.low, range.low),
                         saturating_add(polynomial->range.high, range.high)};
    polynomial->fingerprint.add(term.monomial->fingerprint).add(term.coefficient);
    polynomial->varies |= term.monomial->varies;
    polynomial->has_data |= term.monomial->has_data;
  }
  polynomial->terms = std::move(terms);
  polynomial_ = std::move(polynomial);
}

Index Index::symbol(int id, Range range) {
  return make_atom({.kind = Atom::Kind::Symbol, .id = id, .range = range});
}

Index Index::axis(int id, const Index& extent) {
  if (extent.range().high <= 1) return 0;
  return make_atom(
      {.kind = Atom::Kind::Axis, .id = id, .left = extent, .range = {0, extent.range().high - 1}});
}

Index Index::with_constant(std::int64_t constant) const {
  Index result = *this;
  result.constant_ = constant;
  return result;
}

std::span<const Term> Index::terms() const {
  return polynomial_ ? std::span<const Term>(polynomial_->terms) : std::span<const Term>();
}

Range Index::range() const {
  if (!polynomial_) return {constant_, constant_};
  return {saturating_add(polynomial_->range.low, constant_),
          saturating_add(polynomial_->range.high, constant_)};
}

Fingerprint Index::fingerprint() const {
  return (polynomial_ ? Fingerprint(polynomial_->fingerprint) : Fingerprint()).add(constant_);
}

bool Index::varies() const { return polynomial_ && polynomial_->varies; }

Index make_atom(Atom atom) {
  atom.fingerprint.add(static_cast<int>(atom.kind)).add(atom.id).add(atom.range.low).add(atom.range.high);
  atom.fingerprint.add(atom.left.fingerprint()).add(atom.right.fingerprint());
  atom.varies = atom.kind == Atom::Kind::Axis || atom.kind == Atom::Kind::Data || atom.left.varies() ||
                atom.right.varies();
  atom.has_data =
      atom.kind == Atom::Kind::Data || (!atom.is_leaf() && (has_data(atom.left) || has_data(atom.right)));
  return to_index(std::make_shared<const Atom>(std::move(atom)));
}

Index to_index(const Term& term) { return {0, {term}}; }

Index to_index(const std::shared_ptr<const Atom>& atom) { return to_index(Term{1, make_monomial({atom})}); }

const Atom* as_atom(const Index& index) {
  if (index.constant_term() != 0 || index.terms().size() != 1) return nullptr;
  const Term& term = index.terms().front();
  return term.coefficient == 1 && term.monomial->factors.size() == 1 ? term.monomial->factors[0].get()
                                                                     : nullptr;
}

std::optional<Index> exact_quotient(const Term& term, const Term& divisor) {
  if (divisor.coefficient != -1 && term.coefficient % divisor.coefficient != 0) return std::nullopt;
  auto factors = term.monomial->factors;
  for (const auto& wanted : divisor.monomial->factors) {
    const auto found = std::find_if(factors.begin(), factors.end(), [&](const auto& factor) {
      return factor->fingerprint == wanted->fingerprint;
    });
    if (found == factors.end()) return std::nullopt;
    factors.erase(found);
  }
  const std::int64_t coefficient = floor_divide(term.coefficient, divisor.coefficient);
  if (factors.empty()) return coefficient;
  return to_index(Term{coefficient, make_monomial(std::move(factors))});
}

Index operator+(const Index& left, const Index& right) {
  if (right.is_constant()) return shifted(left, right.constant_term());
  if (left.is_constant()) return shifted(right, left.constant_term());
  std::vector<Term> terms;
  terms.reserve(left.terms().size() + right.terms().size());
  terms.insert(terms.end(), left.terms().begin(), left.terms().end());
  terms.insert(terms.end(), right.terms().begin(), right.terms().end());
  return {checked_add(left.constant_term(), right.constant_term()), std::move(terms)};
}

Index operator-(const Index& value) { return value * -1; }

Index operator-(const Index& left, const Index& right) { return left + -right; }

Index operator*(const Index& left, const Index& right) {
  if (left.is(1)) return right;
  if (right.is(1)) return left;
  if (left.terms().size() * right.terms().size() > kMaxTerms) too_complex();
  std::vector<Term> terms;
  const auto add_scaled = [&](const Index& index, std::int64_t scale) {
    if (scale == 0) return;
    for (const Term& term : index.terms())
      terms.push_back({checked_multiply(term.coefficient, scale), term.monomial});
  };
  add_scaled(left, right.constant_term());
  add_scaled(right, left.constant_term());
  for (const Term& first : left.terms()) {
    for (const Term& second : right.terms()) {
      auto factors = first.monomial->factors;
      factors.insert(factors.end(), second.monomial->factors.begin(), second.monomial->factors.end());
      terms.push_back(
          {checked_multiply(first.coefficient, second.coefficient), make_monomial(std::move(factors))});
    }
  }
  return {checked_multiply(left.constant_term(), right.constant_term()), std::move(terms)};
}

bool identical(const Index& left, const Index& right) {
  if (left.constant_term() != right.constant_term() || left.terms().size() != right.terms().size())
    return false;
  return left.terms().data() == right.terms().data() || left.fingerprint() == right.fingerprint();
}

bool identical(const Sizes& left, const Sizes& right) {
  return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                    [](const Index& first, const Index& second) { return identical(first, second); });
}

bool divisible(const Index& value, std::int64_t divisor) {
  return value.constant_term() % divisor == 0 &&
         std::all_of(value.terms().begin(), value.terms().end(),
                     [&](const Term& term) { return term.coefficient % divisor == 0; });
}

Index product(const Sizes& sizes) {
  Index result = 1;
  for (const Index& size : sizes) result = result * size;
  return result;
}

Index flatten(const Coords& coords, const Sizes& sizes) {
  Index position = 0;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) position = position * sizes[dim] + coords.at(dim);
  return recombine(position);
}

Coords unflatten(const Index& position, const Sizes& sizes) {
  Coords coords(sizes.size());
  const auto outermost =
      std::find_if(sizes.begin(), sizes.end(), [](const Index& size) { return !size.is(1); });
  const auto first = static_cast<std::size_t>(outermost - sizes.begin());
  Index rest = position;
  for (std::size_t dim = sizes.size(); dim-- > first;) {
    coords[dim] = dim == first ? rest : rest % sizes[dim];
    if (dim != first) rest = rest / sizes[dim];
  }
  return coords;
}

Coords joined(std::initializer_list<Coords> groups) {
  Coords all;
  for (const Coords& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

Coords slice(const Coords& coords, std::size_t first, std::size_t count) {
  const auto start = coords.begin() + static_cast<std::ptrdiff_t>(first);
  return {start, start + static_cast<std::ptrdiff_t>(count)};
}

std::int64_t common_factor(const Index& index) {
  std::int64_t factor = 0;
  for (const Term& term : index.terms())
    factor = term.coefficient == INT64_MIN ? 1 : std::gcd(factor, term.coefficient);
  return factor;
}

Index extent_of(const Index& axis) { return axis.is_constant() ? Index(1) : as_atom(axis)->left; }

Sizes extents_of(const Coords& axes) {
  Sizes extents;
  for (const Index& axis : axes) extents.push_back(extent_of(axis));
  return extents;
}

Index length_of(const Coords& axes) { return product(extents_of(axes)); }

Index clamp(const Index& position, const Coords& axes) { return min(position, length_of(axes) - 1); }

Coords axes_for(const Sizes& extents) {
  Coords axes;
  for (const Index& extent : extents) axes.push_back(Index::axis(static_cast<int>(axes.size()), extent));
  return axes;
}

Index substitute(const Index& index, FunctionRef<std::optional<Index>(const Atom&)> replace) {
  std::int64_t constant = index.constant_term();
  std::vector<Term> terms;
  bool changed = false;
  for (const Term& term : index.terms()) {
    const auto& factors = term.monomial->factors;
    std::optional<Index> rebuilt;
    for (std::size_t i = 0; i < factors.size(); ++i) {
      const std::optional<Index> replacement = substitute_atom(*factors[i], replace);
      if (replacement && !rebuilt) {
        rebuilt = 1;
        for (std::size_t before = 0; before < i; ++before) rebuilt = *rebuilt * to_index(factors[before]);
      }
      if (rebuilt) rebuilt = *rebuilt * (replacement ? *replacement : to_index(factors[i]));
    }
    if (!rebuilt) {
      terms.push_back(term);
      continue;
    }
    changed = true;
    constant = checked_add(constant, checked_multiply(rebuilt->constant_term(), term.coefficient));
    for (const Term& part : rebuilt->terms()) {
      terms.push_back({checked_multiply(part.coefficient, term.coefficient), part.monomial});
    }
  }
  return changed ? recombine(Index(constant, std::move(terms))) : index;
}

bool has_data(const Index& index) { return index.polynomial_ && index.polynomial_->has_data; }

void for_each_atom(const Index& index, FunctionRef<void(const Atom&)> visit) {
  for (const Term& term : index.terms()) {
    for (const auto& factor : term.monomial->factors) {
      visit(*factor);
      if (factor->is_leaf()) continue;
      for_each_atom(factor->left, visit);
      for_each_atom(factor->right, visit);
    }
  }
}

}  // namespace pumice::ir
