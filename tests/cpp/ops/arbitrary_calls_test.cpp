// Whatever a file passes to an operator, the call is refused or its kernels stay inside their tensors.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "ir/atom.h"
#include "ir/expr_node.h"
#include "ops/table.h"

namespace pumice::ops {
namespace {

/// Makes arguments of the right types with arbitrary values, mostly small enough to get past the first
/// checks.
class ArbitraryArguments {
 public:
  explicit ArbitraryArguments(ir::Builder& builder, std::mt19937& random)
      : builder_(builder), random_(random) {}

  Value operator()(const Parameter& parameter) {
    if (parameter.fallback && below(2) == 0) return *parameter.fallback;
    if (!parameter.list) return item(parameter);
    Values items(below(2) == 0 ? 1 + below(2) : below(5));
    for (Value& one : items) one = item(parameter);
    return items;
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }

  Value item(const Parameter& parameter) {
    constexpr std::array<std::int64_t, 5> kExtremes = {INT64_MIN, INT32_MIN, 1 << 28, INT32_MAX, INT64_MAX};
    constexpr std::array kReals = {0.0, 0.5, 2.0, -1.0, 1e300, std::numeric_limits<double>::quiet_NaN()};
    constexpr std::array kWords = {"none", "sum",     "mean",     "floor",
                                   "same", "reflect", "circular", "ASYMMETRIC"};
    if (parameter.optional && below(3) == 0) return {};
    switch (parameter.type) {
      case Type::Tensor: return any_tensor();
      case Type::Operand: return below(2) == 0 ? any_tensor() : Value(kReals[below(kReals.size())]);
      case Type::Scalar:
        if (below(2) == 0) return kReals[below(kReals.size())];
        [[fallthrough]];
      case Type::Int:
        return Index(below(12) == 0 ? kExtremes[below(kExtremes.size())] : below(2) == 0 ? 1 : below(5) - 1);
      case Type::Float: return kReals[below(kReals.size())];
      case Type::Bool: return below(2) == 0;
      case Type::String: return std::string(kWords[below(kWords.size())]);
      case Type::ScalarType: return static_cast<DType>(below(10));
      default: return {};
    }
  }

  Value any_tensor() {
    Sizes sizes(below(2) == 0 ? rank_ : below(5));
    for (Index& size : sizes) size = below(4) == 0 ? below(5) : 2;
    return builder_.input(sizes, below(2) == 0 ? DType::Float32 : static_cast<DType>(below(10)));
  }

  ir::Builder& builder_;
  std::mt19937& random_;
  int rank_ = below(5);
};

/// Follows a node's loads and stores at one random point, in which each axis is at one of its ends or
/// between.
class BoundsProbe {
 public:
  BoundsProbe(const ir::Graph& graph, std::uint32_t seed) : graph_(graph), seed_(seed) {}

  bool stays_inside(const ir::Node& node) {
    if (const auto* product = std::get_if<ir::Product>(&node.primitive)) {
      visit(product->a);
      for (const Expr& operand : product->b) visit(operand);
    } else if (const auto* attention = std::get_if<ir::Attention>(&node.primitive)) {
      for (const Expr& part : {attention->query, attention->key, attention->value, attention->score})
        visit(part);
    }
    for (const ir::Store& store : node.stores) {
      visit(store.value);
      if (store.condition.empty() || truth_of(store.condition) != false) check(store.tensor, store.coords);
    }
    return inside_;
  }

 private:
  /// Kernels check data against its extent, so it is free to take any value below that.
  std::int64_t value_of(const Index& index) {
    const auto leaf = [&](const ir::Atom& atom) -> std::optional<Index> {
      if (atom.kind == ir::Atom::Kind::Data) visit(atom.value);
      const std::uint64_t choice = Fingerprint(atom.fingerprint).add(seed_).low >> 8;
      const std::int64_t last = std::max<std::int64_t>(value_of(atom.left) - 1, 0);
      return choice % 3 == 0   ? 0
             : choice % 3 == 1 ? last
                               : static_cast<std::int64_t>(choice / 3) % (last + 1);
    };
    return substitute(index, leaf).constant_term();
  }

  /// Empty where it depends on the data.
  std::optional<bool> truth_of(const Expr& condition) {
    if (condition->op == ir::Op::Test)
      return condition->condition().holds_for(value_of(condition->indices[0]));
    if (condition->op != ir::Op::And) return std::nullopt;
    const std::optional<bool> left = truth_of(condition->arguments[0]);
    const std::optional<bool> right = truth_of(condition->arguments[1]);
    return left == false || right == true ? left : right == false ? right : std::nullopt;
  }

  void check(ir::TensorId tensor, const Coords& at) {
    for (std::size_t dim = 0; dim < at.size(); ++dim) {
      const std::int64_t position = value_of(at[dim]);
      inside_ &= position >= 0 && position < graph_[tensor].sizes[dim].constant_term();
    }
  }

  void visit(const Expr& expr) {
    if (!expr->has_load || !seen_.insert(expr->fingerprint).second) return;
    if (expr->op == ir::Op::Load) return check(expr->tensor(), expr->indices);
    const std::optional<bool> taken =
        expr->op == ir::Op::Branch ? truth_of(expr->arguments[0]) : std::nullopt;
    if (taken) return visit(expr->arguments[*taken ? 1 : 2]);
    for (const Expr& argument : expr->arguments) visit(argument);
  }

  const ir::Graph& graph_;
  std::uint32_t seed_;
  std::set<Fingerprint> seen_;
  bool inside_ = true;
};

TEST(BoundsProbe, FindsALoadPastTheEnd) {
  ir::Builder builder;
  const Tensor x = builder.input({2}, DType::Float32);
  builder.map({2}, x.dtype, [&](const Coords& at) { return x({at[0] + 2}); });
  EXPECT_FALSE(BoundsProbe(builder.graph(), 0).stays_inside(builder.graph().nodes.back()));
}

void try_arbitrary_call(const std::string& name, const Schema& schema, std::mt19937& random) {
  constexpr int kProbes = 4;
  ir::Builder builder;
  ArbitraryArguments arbitrary(builder, random);
  Call call{name};
  for (const Parameter& parameter : schema) call.arguments.push_back(arbitrary(parameter));
  try {
    lower(builder, call);
  } catch (const Error& error) {
    EXPECT_NE(error.kind(), ErrorKind::Internal) << error.what();
    return;
  }
  for (const ir::Node& node : builder.graph().nodes) {
    for (int probe = 0; probe < kProbes; ++probe) {
      ASSERT_TRUE(BoundsProbe(builder.graph(), random()).stays_inside(node)) << to_string(builder.graph());
    }
  }
}

/// `--gtest_shuffle --gtest_repeat=N` tries other seeds.
TEST(ArbitraryCalls, AreRefusedOrStayInsideTheirTensors) {
  std::mt19937 random(GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 0);
  for (const Family& family : families()) {
    for (const Operator& entry : family.operators) {
      const Schema schema = parse_schema(entry.schema);
      for (const std::string& name : qualified_names(entry)) {
        SCOPED_TRACE(name);
        for (int turn = 0; turn < (entry.formula != nullptr ? 4 : 100); ++turn) {
          EXPECT_NO_THROW(try_arbitrary_call(name, schema, random));
        }
      }
    }
  }
}

}  // namespace
}  // namespace pumice::ops
