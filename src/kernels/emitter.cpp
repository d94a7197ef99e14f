#include "kernels/emitter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/fail.h"
#include "kernels/share_pipelines.h"

namespace pumice::kernels {
namespace {

using ir::Op;

struct Spelling {
  Op op;
  std::string_view pattern;
  std::string_view on_bool = {};
  /// For int64 held in 32 bits, where an overflow must be reported.
  std::string_view narrowed = {};
};

constexpr std::array<Spelling, 18> kSpellings = {{
    {Op::Select, "{} ? {} : {}"},
    {Op::Add, "{} + {}", {}, "checked_add({}, {})"},
    {Op::Subtract, "{} - {}", {}, "checked_subtract({}, {})"},
    {Op::Multiply, "{} * {}", {}, "checked_multiply({}, {})"},
    {Op::Divide, "{} / {}"},
    {Op::Negate, "-{}"},
    {Op::Equal, "{} == {}"},
    {Op::Less, "{} < {}"},
    {Op::LessEqual, "{} <= {}"},
    {Op::And, "{} & {}", "{} && {}"},
    {Op::Or, "{} | {}", "{} || {}"},
    {Op::Xor, "{} ^ {}", "{} != {}"},
    {Op::Not, "~{}", "!{}"},
    {Op::ShiftLeft, "{} << {}", {}, "checked_shift_left({}, {})"},
    {Op::ShiftRight, "{} >> {}", {}, "{} >> min({}, 31)"},
    {Op::Maximum, "maximum({}, {})"},
    {Op::Minimum, "minimum({}, {})"},
    {Op::Exp, "exponential({})"},
}};

/// Longer loops are left to the driver.
constexpr std::int64_t kMaxUnrolledTurns = 8;

/// The most recently declared variable in a term. Those declared earlier change less often.
int newest_variable(const ir::Term& term) {
  int newest = 0;
  ir::for_each_atom(ir::to_index(term), [&](const ir::Atom& atom) {
    if (atom.kind == ir::Atom::Kind::Axis) newest = std::max(newest, -atom.id);
  });
  return newest;
}

/// Whether the operand is a constant that the compiler gains little from knowing.
bool is_shiftable(const ir::Expr& operation, const ir::Expr& operand) {
  const bool scales =
      operation->op == Op::Multiply || operation->op == Op::Maximum || operation->op == Op::Minimum;
  return operand->op == Op::Constant && size_of(operand.type()) == 4 &&
         (scales || operation->op == Op::Add || operation->op == Op::Subtract);
}

std::string shiftable_integer(std::int64_t integer) {
  return fmt::format(
      "int({})",
      shiftable(static_cast<std::uint32_t>(std::clamp<std::int64_t>(integer, INT32_MIN, INT32_MAX))));
}

std::string shiftable_literal(const ir::Expr& constant) {
  if (constant.type() == DType::Int32) return shiftable_integer(constant->integer);
  const auto number = static_cast<float>(ir::cast(constant, DType::Float32)->real);
  return fmt::format("uintBitsToFloat({})", shiftable(std::bit_cast<std::uint32_t>(number)));
}

}  // namespace

void Emitter::line(std::string_view code) { text_.append("  ").append(code).append("\n"); }

std::string Emitter::bind(std::string_view type, std::string_view code) {
  const auto [entry, added] = bound_.try_emplace(std::string(code));
  if (added) {
    entry->second = variables_.fresh_name();
    line(fmt::format("{} {} = {};", type, entry->second, code));
  }
  return entry->second;
}

std::string Emitter::value(const ir::Expr& expr) {
  if (expr->op == Op::Constant) return literal(expr);
  if (const auto known = names_.find(expr->fingerprint); known != names_.end()) return known->second;
  std::string name = compute(without_zero_fill(expr));
  return names_[expr->fingerprint] = std::move(name);
}

std::string Emitter::compute(const ir::Expr& expr) {
  const std::string type = kernel_.type_name(expr.type());
  switch (expr->op) {
    case Op::Position: return fmt::format("{}({})", type, index(expr->indices[0]));
    case Op::Test: {
      constexpr std::array<std::string_view, 3> kRelations = {">=", "==", "!="};
      const ir::Index& tested = expr->indices[0];
      return bind(type, fmt::format("{} {} {}", index(tested.with_constant(0)),
                                    kRelations.at(static_cast<std::size_t>(expr->integer)),
                                    index(-ir::Index(tested.constant_term()))));
    }
    case Op::Load: return bind(type, load(expr));
    case Op::Cast: return bind(type, convert(expr->arguments[0], expr->values));
    case Op::Result: {
      if (!expr->function.empty()) return expr->function;
      const auto total = static_cast<int>(-1 - expr->integer);
      if (!total_names_.contains(total)) write_loop(scope_.totals.at(static_cast<std::size_t>(total)).loop);
      return total_names_[total];
    }
    default: break;
  }
  std::vector<std::string> operands;
  for (const ir::Expr& argument : expr->arguments)
    operands.push_back(is_shiftable(expr, argument) ? shiftable_literal(argument) : value(argument));
  if (expr->op == Op::Call) {
    kernel_.include("math.glsl");
    return bind(type, fmt::format("{}({}({}))", type, expr->function, fmt::join(operands, ", ")));
  }
  const auto* spelling = std::find_if(kSpellings.begin(), kSpellings.end(),
                                      [&](const Spelling& known) { return known.op == expr->op; });
  if (spelling == kSpellings.end()) fail(ErrorKind::Internal, "{} was not lowered", ir::to_string(expr));
  std::string_view pattern = spelling->pattern;
  if (expr.type() == DType::Bool && !spelling->on_bool.empty()) pattern = spelling->on_bool;
  if (expr.type() == DType::Int64 && !kernel_.capabilities().int64 && !spelling->narrowed.empty())
    pattern = spelling->narrowed;
  operands.resize(3);
  return bind(type, fmt::format(fmt::runtime(pattern), operands[0], operands[1], operands[2]));
}

std::string Emitter::literal(const ir::Expr& constant) const {
  const std::int64_t integer = constant->integer;
  switch (constant.type()) {
    case DType::Bool: return integer != 0 ? "true" : "false";
    case DType::Float32: {
      const auto number = static_cast<float>(ir::cast(constant, DType::Float32)->real);
      if (std::isnormal(number)) return fmt::format("({:.9e})", number);
      return fmt::format("uintBitsToFloat({:#x}u)", std::bit_cast<std::uint32_t>(number));
    }
    case DType::Float64: {
      const auto bits = std::bit_cast<std::uint64_t>(constant->real);
      // Naming the type refuses a device that lacks it.
      return fmt::format("{}(packDouble2x32(uvec2({:#x}u, {:#x}u)))", kernel_.type_name(DType::Float64),
                         bits & UINT32_MAX, bits >> 32);
    }
    case DType::Int64:
      if (kernel_.capabilities().int64)
        return fmt::format("int64_t({:#x}ul)", static_cast<std::uint64_t>(integer));
      // The extremes are identities of reductions and open bounds of clamps, which 32 bits can stand in for.
      if ((integer < INT32_MIN || integer > INT32_MAX) && integer != INT64_MIN && integer != INT64_MAX) {
        fail(ErrorKind::Unsupported, "the constant {} needs 64-bit integers, which the device lacks",
             integer);
      }
      [[fallthrough]];
    default: return integer <= INT32_MIN ? "int(0x80000000u)" : kernel_.uniform(integer);
  }
}

std::string Emitter::convert(const ir::Expr& operand, DType dtype) {
  const std::string text = value(operand);
  const bool from_real = is_floating(operand.type());
  switch (dtype) {
    case DType::Bool: return from_real ? fmt::format("!({} == 0)", text) : fmt::format("{} != 0", text);
    case DType::UInt8: return fmt::format("int({}) & 255", text);
    case DType::Int8:
    case DType::Int16: return fmt::format("bitfieldExtract(int({}), 0, {})", text, 8 * size_of(dtype));
    case DType::Float16:
    case DType::BFloat16: return fmt::format("round_to_{}(float({}))", name_of(dtype), text);
    case DType::Int64:
      if (from_real && !kernel_.capabilities().int64) return fmt::format("checked_truncate(float({}))", text);
      [[fallthrough]];
    default: return fmt::format("{}({})", kernel_.type_name(dtype), text);
  }
}

std::string Emitter::atom(const ir::Atom& atom) {
  using Kind = ir::Atom::Kind;
  if (atom.kind == Kind::Axis) {
    if (atom.id >= 0) fail(ErrorKind::Internal, "axis {} has no value in a kernel", atom.id);
    std::string name = variables_.name(atom.id);
    if (const auto datum = scope_.data.find(atom.id);
        datum != scope_.data.end() && checked_.insert(atom.id).second) {
      const auto& [unchecked, extent, test] = datum->second;
      const std::string number = value(unchecked);
      line(fmt::format("bool {}_in_range = check_index({}, {}, {});", name, number, index(extent),
                       test.empty() ? "true" : value(test)));
      line(fmt::format("int {0} = {0}_in_range ? int({1}) : 0;", name, number));
    }
    return name;
  }
  const std::string left = index(atom.left);
  const std::string right = index(atom.right);
  if (atom.kind == Kind::Minimum || atom.kind == Kind::Maximum) {
    return bind("int", fmt::format("{}({}, {})", atom.kind == Kind::Minimum ? "min" : "max", left, right));
  }
  const bool quotient = atom.kind == Kind::Quotient;
  const auto divisor = static_cast<std::uint64_t>(atom.right.constant_term());
  if (atom.right.is_constant() && std::has_single_bit(divisor) && divisor <= INT32_MAX) {
    return bind("int", quotient ? fmt::format("{} >> {}", left, std::countr_zero(divisor))
                                : fmt::format("{} & {}", left, divisor - 1));
  }
  if (atom.left.range().low >= 0)
    return bind("int", fmt::format("int(uint({}) {} uint({}))", left, quotient ? '/' : '%', right));
  return bind("int", fmt::format("floor_{}({}, {})", quotient ? "divide" : "remainder", left, right));
}

std::string Emitter::index(const ir::Index& index) {
  if (!index.varies()) return kernel_.uniform(index);
  const Fingerprint key = index.fingerprint();
  if (const auto known = names_.find(key); known != names_.end()) return known->second;
  if (index.constant_term() != 0) {
    std::string name = bind("int", fmt::format("{} + {}", this->index(index.with_constant(0)),
                                               shiftable_integer(index.constant_term())));
    return names_[key] = std::move(name);
  }
  // Summing from the slowest part to the fastest lets the driver lift partial sums out of loops.
  ir::Index fixed;
  std::vector<std::pair<int, ir::Term>> terms;
  for (const ir::Term& term : index.terms()) {
    if (term.monomial->varies) {
      terms.emplace_back(newest_variable(term), term);
    } else {
      fixed = fixed + ir::to_index(term);
    }
  }
  std::stable_sort(terms.begin(), terms.end(),
                   [](const auto& left, const auto& right) { return left.first < right.first; });
  std::string sum = fixed.is(0) ? "" : kernel_.uniform(fixed);
  for (const auto& [newest, term] : terms) {
    ir::Index scale = term.coefficient;
    std::vector<std::string> factors;
    for (const auto& factor : term.monomial->factors) {
      if (factor->varies) {
        factors.push_back(atom(*factor));
      } else {
        scale = scale * ir::to_index(factor);
      }
    }
    if (!scale.is(1)) factors.push_back(kernel_.uniform(scale));
    const std::string part = fmt::to_string(fmt::join(factors, " * "));
    sum = !sum.empty()         ? bind("int", fmt::format("{} + {}", sum, part))
          : factors.size() > 1 ? bind("int", part)
                               : part;
  }
  return names_[key] = sum;
}

ir::Expr Emitter::in_range(const ir::Coords& coords) {
  ir::Expr all;
  for (const ir::Index& coordinate : coords) {
    ir::for_each_atom(coordinate, [&](const ir::Atom& part) {
      if (part.kind == ir::Atom::Kind::Axis && scope_.data.contains(part.id)) {
        all = ir::both(all, named(atom(part) + "_in_range", DType::Bool));
      }
    });
  }
  return all;
}

void Emitter::write_loop(int number) {
  const Scope::Loop& loop = scope_.loops[static_cast<std::size_t>(number)];
  for (const auto& [name, test] : loop.captures) line(fmt::format("bool {} = {};", name, value(test)));
  std::vector<std::pair<std::string, const Scope::Total*>> members;
  for (std::size_t i = 0; i < scope_.totals.size(); ++i) {
    const Scope::Total& total = scope_.totals[i];
    if (total.loop != number) continue;
    members.emplace_back(total_names_[static_cast<int>(i)] = variables_.fresh_name(), &total);
    line(fmt::format("{} {} = {};", kernel_.type_name(total.body.type()), members.back().first,
                     value(ir::identity_of(total.reduction, total.body.type()))));
  }
  for (const ir::Index& variable : loop.variables) {
    const ir::Index turns = ir::extent_of(variable);
    const bool brief = turns.is_constant() && turns.constant_term() <= kMaxUnrolledTurns;
    line(fmt::format("{0}for (int {1} = 0; {1} < {2}; ++{1})", brief ? "UNROLL_FOR_SPEED " : "",
                     variables_.name(ir::as_atom(variable)->id), index(turns)));
  }
  line("{");
  Emitter body(kernel_, variables_, *loop.body, text_);
  for (const auto& [name, total] : members) {
    const ir::Expr updated = ir::combine(total->reduction, named(name, total->body.type()), total->body);
    line(fmt::format("{} = {};", name, body.value(updated)));
  }
  line("}");
}

}  // namespace pumice::kernels
