#include "kernels/scope.h"

#include <algorithm>
#include <numeric>

namespace pumice::kernels {
namespace {

/// Windows up to this size are written out, so that neighbouring outputs share their loads.
constexpr std::int64_t kMaxUnrolled = 9;
/// As a loop, a short reduction would wait for each of its loads in turn.
constexpr std::int64_t kMaxUnrolledInOneAxis = 16;

Fingerprint with_test(Fingerprint fingerprint, const ir::Expr& test) {
  return test.empty() ? fingerprint : fingerprint.add(test->fingerprint);
}

/// The reduction over one axis, written out.
ir::Expr unroll(ir::Reduction reduction, const ir::Index& axis, const ir::Expr& body) {
  ir::Expr total = ir::substitute(body, {axis}, {0});
  for (std::int64_t step = 1; step < ir::extent_of(axis).constant_term(); ++step) {
    total = ir::combine(reduction, total, ir::substitute(body, {axis}, {step}));
  }
  return total;
}

}  // namespace

ir::Expr named(std::string name, DType type) {
  return ir::make_expr({.op = ir::Op::Result, .type = type, .function = std::move(name)});
}

void name_results(ir::Rewriter& rewriter, std::function<std::string(int)> name_of_result) {
  rewriter.before = [name = std::move(name_of_result)](const ir::Expr& expr) -> std::optional<ir::Expr> {
    if (expr->op != ir::Op::Result) return std::nullopt;
    return named(name(static_cast<int>(expr->integer)), expr.type());
  };
}

ir::Index Variables::add(std::string name, const ir::Index& extent) {
  names_.push_back(std::move(name));
  return ir::Index::axis(-static_cast<int>(names_.size()), extent);
}

Fingerprint Location::vector_key() const {
  Fingerprint key;
  key.add(slot).add(bytes);
  for (const ir::Index& coordinate : position) key.add(coordinate.fingerprint());
  return key;
}

Location locate(Kernel& kernel, ir::TensorId tensor, const ir::Coords& coords) {
  const int slot = kernel.slot(tensor);
  const ir::TensorInfo& info = kernel.tensor(slot);
  if (info.layout->storage != ir::Storage::Buffer) {
    const auto [x, y, z, component] = info.layout->texel(coords, info.sizes);
    const bool flat = info.layout->storage == ir::Storage::Texture2D;
    return {slot, flat ? ir::Coords{x, y} : ir::Coords{x, y, z}, 0, component};
  }
  const ir::Index address = info.layout->address(coords, info.sizes);
  const int size = size_of(info.dtype);
  const auto aligned = static_cast<int>(std::gcd(ir::common_factor(address), kVectorBytes / size));
  const int bytes = std::max({kernel.updates(slot) ? 0 : aligned * size, size, 4});
  return {slot, {address / (bytes / size)}, bytes, address % (bytes / size)};
}

ir::Expr Scope::test_of(const Vector& vector) {
  ir::Expr any = false;
  for (const ir::Expr& test : vector.tests) any = any | (test.empty() ? ir::Expr(true) : test);
  return ir::both(any, {});
}

Predicate Scope::narrow(const Predicate& outer, const ir::Expr& condition) {
  if (condition.empty()) return outer;
  return {ir::both(outer.test, lower(condition, outer)), outer.from_data || condition->has_load};
}

ir::Coords Scope::lower(const ir::Coords& coords, const Predicate& predicate) {
  ir::Coords lowered;
  for (const ir::Index& coordinate : coords) {
    lowered.push_back(ir::substitute(coordinate, [&](const ir::Atom& atom) -> std::optional<ir::Index> {
      if (atom.kind != ir::Atom::Kind::Data) return std::nullopt;
      const Fingerprint key = with_test(atom.fingerprint, predicate.test);
      if (const auto known = data_variables_.find(key); known != data_variables_.end()) return known->second;
      const ir::Expr value = lower(atom.value, predicate);
      // An extent of 1 would make the variable a constant, and lose its check.
      const ir::Index variable = variables_.add(variables_.fresh_name(), ir::max(atom.left, 2));
      data[ir::as_atom(variable)->id] = {value, atom.left, predicate.test};
      return data_variables_[key] = variable;
    }));
  }
  return lowered;
}

ir::Expr Scope::lower(const ir::Expr& expr, const Predicate& predicate) {
  if (expr->op == ir::Op::Constant || expr->op == ir::Op::Result) return expr;
  const Fingerprint key = with_test(expr->fingerprint, predicate.test);
  if (const auto known = lowered_.find(key); known != lowered_.end()) return known->second;
  const ir::Expr lowered = lower_new(expr, predicate);
  return lowered_[key] = lowered;
}

ir::Expr Scope::lower_new(const ir::Expr& expr, const Predicate& predicate) {
  if (expr->op == ir::Op::Load) return lower_load(expr, predicate);
  if (expr->op == ir::Op::Reduce) return lower_reduce(expr, predicate);
  if (expr->op == ir::Op::Branch) {
    const ir::Expr& condition = expr->arguments[0];
    const ir::Expr test = lower(condition, predicate);
    const ir::Expr if_true = lower(expr->arguments[1], narrow(predicate, condition));
    return ir::select(test, if_true, lower(expr->arguments[2], narrow(predicate, ~condition)));
  }
  std::vector<ir::Expr> arguments;
  for (const ir::Expr& argument : expr->arguments) arguments.push_back(lower(argument, predicate));
  return ir::rebuild(*expr, std::move(arguments), lower(expr->indices, predicate));
}

ir::Expr Scope::lower_load(const ir::Expr& load, const Predicate& predicate) {
  if (!predicate.test.empty() && ir::is_constant(predicate.test, 0)) return ir::constant(0, load.type());
  const Location location = locate(kernel_, load->tensor(), lower(load->indices, predicate));
  // A test that reads data may depend on the very vector that it would join.
  const Fingerprint key = with_test(location.vector_key(), predicate.from_data ? predicate.test : ir::Expr());
  const int number = vector_numbers_.emplace(key, static_cast<int>(vectors.size())).first->second;
  if (number == static_cast<int>(vectors.size())) vectors.push_back({location, {}});

  Vector& vector = vectors[static_cast<std::size_t>(number)];
  const auto same = [&](const ir::Expr& test) { return ir::identical(test, predicate.test); };
  if (std::none_of(vector.tests.begin(), vector.tests.end(), same)) vector.tests.push_back(predicate.test);
  const DType stored = kernel_.tensor(location.slot).dtype;
  const auto first_byte = static_cast<int>(location.offset.range().low) * size_of(stored);
  vector.first_word = std::min(vector.first_word, first_byte / 4);
  vector.last_word = std::max(vector.last_word, (first_byte + size_of(stored) - 1) / 4);
  accesses.push_back({number, location.offset});
  return ir::make_expr({.op = ir::Op::Load,
                        .type = load.type(),
                        .values = stored,
                        .integer = static_cast<std::int64_t>(accesses.size()) - 1});
}

ir::Expr Scope::lower_reduce(const ir::Expr& reduce, const Predicate& predicate) {
  ir::Coords axes = reduce->indices;
  ir::Expr body = reduce->arguments[0];
  for (std::int64_t unrolled = 1; !axes.empty(); axes.pop_back()) {
    const ir::Index extent = ir::extent_of(axes.back());
    unrolled *= extent.constant_term();
    if (!extent.is_constant() ||
        unrolled > (reduce->indices.size() == 1 ? kMaxUnrolledInOneAxis : kMaxUnrolled))
      break;
    body = unroll(reduce->reduction(), axes.back(), body);
  }
  if (axes.empty()) return lower(body, predicate);

  // The copies of one reduction in an invocation's tile share a loop, and so their vector loads.
  const Fingerprint key = axes[0].fingerprint();
  auto loop = std::find_if(loops.begin(), loops.end(), [&](const Loop& known) { return known.key == key; });
  if (loop == loops.end()) {
    loops.push_back({key, {}, std::make_unique<Scope>(kernel_, variables_), {}});
    loop = loops.end() - 1;
    for (const ir::Index& axis : axes)
      loop->variables.push_back(variables_.add(variables_.fresh_name(), ir::extent_of(axis)));
  }
  Predicate inside = predicate;
  if (predicate.from_data) {
    loop->captures.emplace_back(variables_.fresh_name(), predicate.test);
    inside.test = named(loop->captures.back().first, DType::Bool);
  }
  totals.push_back({static_cast<int>(loop - loops.begin()), reduce->reduction(),
                    loop->body->lower(ir::substitute(body, axes, loop->variables), inside)});
  return ir::result(-static_cast<int>(totals.size()), reduce.type());
}

}  // namespace pumice::kernels
