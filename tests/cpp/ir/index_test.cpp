#include <gtest/gtest.h>

#include <array>
#include <random>

#include "ir/atom.h"
#include "ir/layout.h"
#include "ir/symbols.h"
#include "pumice/error.h"

namespace pumice::ir {
namespace {

constexpr int kSamples = 24;

/// An index with the values that plain arithmetic gives it at some points.
struct Sampled {
  Index index;
  std::array<std::int64_t, kSamples> values;
};

TEST(Index, SimplificationNeverChangesAValue) {
  std::mt19937 random(7);
  const auto below = [&](std::int64_t limit) {
    return static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(limit));
  };
  const Index size = Index::symbol(0, {2, 12});
  std::vector<Sampled> leaves = {{size, {}},
                                 {Index::axis(0, 6), {}},
                                 {Index::axis(1, 16), {}},
                                 {Index::axis(2, size), {}},
                                 {Index::axis(3, size * 8), {}}};
  for (std::size_t sample = 0; sample < kSamples; ++sample) {
    const std::int64_t length = 2 + below(11);
    const std::array<std::int64_t, 5> values = {length, below(6), below(16), below(length),
                                                below(8 * length)};
    for (std::size_t leaf = 0; leaf < leaves.size(); ++leaf) leaves[leaf].values[sample] = values[leaf];
  }
  const auto constant = [](std::int64_t value) {
    Sampled sampled{value, {}};
    sampled.values.fill(value);
    return sampled;
  };
  const auto apply = [](std::int64_t operation, const Sampled& left, const Sampled& right) {
    const auto compute = [&](const Index& a, const Index& b) {
      return std::array{a + b, a - b, a * b, min(a, b), max(a, b)}.at(static_cast<std::size_t>(operation));
    };
    Sampled result{operation < 5    ? compute(left.index, right.index)
                   : operation == 5 ? left.index / right.index
                                    : left.index % right.index,
                   {}};
    for (std::size_t i = 0; i < kSamples; ++i) {
      const std::int64_t a = left.values[i];
      const std::int64_t b = right.values[i];
      result.values[i] = operation < 5    ? compute(a, b).constant_term()
                         : operation == 5 ? floor_divide(a, b)
                                          : a - floor_divide(a, b) * b;
    }
    return result;
  };

  for (int round = 0; round < 300; ++round) {
    std::vector<Sampled> pool = leaves;
    for (int step = 0; step < 8; ++step) {
      const auto any = [&] { return pool[static_cast<std::size_t>(below(std::ssize(pool)))]; };
      const std::int64_t operation =
          std::array{0, 0, 0, 1, 2, 2, 3, 4, 5, 5, 6, 6}[static_cast<std::size_t>(below(12))];
      Sampled right = constant(std::array{2, 3, 4, 6, 8, 16}[static_cast<std::size_t>(below(6))]);
      if (operation == 2 || operation >= 5) {
        if (below(3) == 0) right = apply(below(2) * 2, leaves[0], constant(1 + below(4)));
      } else if (below(4) != 0) {
        right = any();
      }
      pool.push_back(apply(operation, any(), right));
      const Sampled& made = pool.back();
      for (std::size_t sample = 0; sample < kSamples; ++sample) {
        const auto value_of = [&](const Index& index) {
          return substitute(
                     index,
                     [&](const Atom& atom) -> std::optional<Index> {
                       return leaves[atom.kind == Atom::Kind::Symbol ? 0
                                                                     : static_cast<std::size_t>(atom.id) + 1]
                           .values[sample];
                     })
              .constant_term();
        };
        const std::int64_t expected = made.values[sample];
        ASSERT_EQ(value_of(recombine(made.index)), expected) << to_string(made.index);
        ASSERT_LE(made.index.range().low, expected) << to_string(made.index);
        ASSERT_GE(made.index.range().high, expected) << to_string(made.index);
        ASSERT_GE(value_of(largest(made.index)), expected) << to_string(made.index);
      }
    }
  }
}

TEST(Index, ReshapesCancel) {
  const Index batch = Index::symbol(0, {2, 8});
  const Index length = Index::symbol(1, {2, 512});
  for (const Sizes& sizes : {Sizes{3, 5, 7, 4}, Sizes{batch, length, 12, 64}, Sizes{batch, 12, length, 64},
                             Sizes{1, length - 1, 6}}) {
    const Index position = Index::axis(0, product(sizes));
    EXPECT_EQ(to_string(flatten(unflatten(position, sizes), sizes)), to_string(position));
    const Coords axes = axes_for(sizes);
    EXPECT_EQ(to_string(unflatten(flatten(axes, sizes), sizes)), to_string(axes));
  }
}

TEST(Index, OverflowIsAnError) { EXPECT_THROW(Index(INT64_MAX) * 2, Error); }

TEST(Symbols, GuardsHoldForTheHintAndFailElsewhere) {
  Symbols symbols;
  const Index position = symbols.add_integer(5);
  const Index length = symbols.add_size(3, 64);
  ASSERT_TRUE(symbols.holds(position + length <= 512));
  EXPECT_EQ(symbols.bound(position + length), 512);

  Evaluator evaluator;
  std::vector<int> slots;
  for (const Condition& guard : symbols.guards()) slots.push_back(evaluator.add(guard.value));
  const auto passes = [&](std::array<std::int64_t, 2> values) {
    evaluator.run(values);
    bool all = true;
    for (std::size_t i = 0; i < slots.size(); ++i) all &= symbols.guards()[i].holds_for(evaluator[slots[i]]);
    return all;
  };
  EXPECT_TRUE(passes({5, 3}));
  EXPECT_TRUE(passes({448, 64}));
  EXPECT_FALSE(passes({449, 64}));
  EXPECT_FALSE(passes({0, 65}));
  EXPECT_FALSE(passes({0, 1}));
  EXPECT_FALSE(passes({INT64_MAX, 2}));
}

TEST(Layout, PadsPackedDimensions) {
  const Layout layout = Layout::packed(3, 0);
  EXPECT_EQ(layout.element_count({5, 2, 3}).constant_term(), 48);
  EXPECT_EQ(layout.address({4, 1, 2}, {5, 2, 3}).constant_term(), 44);
  const std::array<Index, 4> texel =
      Layout::packed(4, 1, Storage::Texture3D).texel({1, 6, 1, 2}, {2, 7, 2, 3});
  EXPECT_EQ(to_string(Coords(texel.begin(), texel.end())), "[2, 1, 3, 2]");
}

}  // namespace
}  // namespace pumice::ir
