#include "ir/symbols.h"

#include <algorithm>
#include <bit>

#include "base/fail.h"
#include "ir/atom.h"

namespace pumice::ir {
namespace {

/// Sums of two such integers still fit a kernel's 32 bits.
constexpr std::int64_t kLargestInteger = (std::int64_t{1} << 30) - 1;

/// Doubling keeps the number of plans logarithmic in the size.
std::int64_t room_for(std::int64_t size) {
  constexpr std::uint64_t kLeastRoom = 8;
  const auto wanted = static_cast<std::uint64_t>(std::clamp<std::int64_t>(size, 0, kLargestInteger));
  return std::max(size, static_cast<std::int64_t>(std::max(std::bit_ceil(wanted), kLeastRoom)));
}

bool is_limited(std::int64_t bound) { return bound < kLargestInteger / 2; }

}  // namespace

Index Symbols::add(std::int64_t hint, Range range) {
  const Index unlimited = Index::symbol(count(), {INT64_MIN, INT64_MAX});
  // On a symbol with no range, since the real one would make these conditions trivially true.
  guards_.push_back({Condition::Kind::NonNegative, unlimited - range.low});
  guards_.push_back({Condition::Kind::NonNegative, -unlimited + range.high});
  hints_.push_back(hint);
  return Index::symbol(count() - 1, range);
}

Index Symbols::add_size(std::int64_t hint, std::optional<std::int64_t> bound) {
  const std::int64_t high = bound && is_limited(*bound) ? std::max(*bound, hint) : room_for(hint);
  return add(hint, {std::min<std::int64_t>(hint, 2), high});
}

Index Symbols::add_integer(std::int64_t hint) {
  if (hint < -kLargestInteger || hint > kLargestInteger) {
    guards_.push_back({Condition::Kind::Zero, Index::symbol(count(), {INT64_MIN, INT64_MAX}) - hint});
    hints_.push_back(hint);
    return hint;
  }
  return add(hint, hint >= 0 ? Range{0, kLargestInteger} : Range{-kLargestInteger, -1});
}

bool Symbols::holds(const Condition& condition) {
  if (const auto answer = condition.decided()) return *answer;
  const bool answer = condition.holds_for(hint(condition.value));
  const Condition guard = answer ? condition : !condition;
  if (recorded_.insert(guard.value.fingerprint().add(static_cast<int>(guard.kind))).second)
    guards_.push_back(guard);
  return answer;
}

std::int64_t Symbols::specialise(const Index& index) {
  const std::int64_t value = hint(index);
  holds(index == value);
  return value;
}

std::int64_t Symbols::bound(const Index& index) {
  std::int64_t limit = index.range().high;
  if (is_limited(limit) || index.is_constant()) return limit;
  for (const Condition& guard : guards_) {
    if (guard.kind == Condition::Kind::NonZero) continue;
    limit = std::min(limit, (index + guard.value).range().high);
    if (guard.kind == Condition::Kind::Zero) limit = std::min(limit, (index - guard.value).range().high);
  }
  if (is_limited(limit)) return limit;
  limit = room_for(hint(index));
  holds(index <= limit);
  return limit;
}

std::int64_t Symbols::hint(const Index& index) const {
  const Index value = substitute(index, [&](const Atom& atom) -> std::optional<Index> {
    if (atom.kind != Atom::Kind::Symbol) fail(ErrorKind::Internal, "a size depends on a coordinate");
    return hints_.at(static_cast<std::size_t>(atom.id));
  });
  return value.constant_term();
}

int Evaluator::append(Operation operation, int left, int right) {
  values_.push_back(0);
  steps_.push_back({operation, static_cast<int>(values_.size()) - 1, left, right});
  return steps_.back().result;
}

int Evaluator::add(const Atom& atom) {
  if (const auto known = slots_.find(atom.fingerprint); known != slots_.end()) return known->second;
  const auto binary = [&](Operation operation) {
    const int left = add(atom.left);
    return append(operation, left, add(atom.right));
  };
  const auto evaluate = [&] {
    switch (atom.kind) {
      case Atom::Kind::Symbol: return append(Operation::Symbol, atom.id, 0);
      case Atom::Kind::Quotient: return binary(Operation::Quotient);
      case Atom::Kind::Remainder: return binary(Operation::Remainder);
      case Atom::Kind::Minimum: return binary(Operation::Minimum);
      case Atom::Kind::Maximum: return binary(Operation::Maximum);
      default: fail(ErrorKind::Internal, "a size depends on a coordinate");
    }
  };
  const int slot = evaluate();
  return slots_[atom.fingerprint] = slot;
}

int Evaluator::add(const Index& index) {
  if (const auto known = slots_.find(index.fingerprint()); known != slots_.end()) return known->second;
  int slot = -1;
  if (index.is_constant()) {
    values_.push_back(index.constant_term());
    slot = static_cast<int>(values_.size()) - 1;
  } else if (index.constant_term() != 0) {
    slot = add(Index(index.constant_term()));
  }
  for (const Term& term : index.terms()) {
    int part = term.coefficient == 1 ? -1 : add(Index(term.coefficient));
    for (const auto& factor : term.monomial->factors) {
      part = part < 0 ? add(*factor) : append(Operation::Multiply, part, add(*factor));
    }
    slot = slot < 0 ? part : append(Operation::Add, slot, part);
  }
  return slots_[index.fingerprint()] = slot;
}

void Evaluator::run(std::span<const std::int64_t> symbols) {
  for (const Step& step : steps_) {
    std::int64_t& result = values_[static_cast<std::size_t>(step.result)];
    if (step.operation == Operation::Symbol) {
      result = symbols[static_cast<std::size_t>(step.left)];
      continue;
    }
    const std::int64_t left = (*this)[step.left];
    const std::int64_t right = (*this)[step.right];
    switch (step.operation) {
      case Operation::Add: result = saturating_add(left, right); break;
      case Operation::Multiply: result = saturating_multiply(left, right); break;
      case Operation::Quotient: result = right == 0 ? 0 : floor_divide(left, right); break;
      case Operation::Remainder:
        result = right <= 0 ? 0 : saturating_add(left % right, left % right < 0 ? right : 0);
        break;
      case Operation::Minimum: result = std::min(left, right); break;
      default: result = std::max(left, right);
    }
  }
}

}  // namespace pumice::ir
