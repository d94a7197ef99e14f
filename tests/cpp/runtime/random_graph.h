#pragma once

#include <set>

#include "runtime/support.h"

namespace pumice::test {

/// A random program with branches and views, which is valid for each of a few sizes of its one input.
class RandomGraph {
 public:
  /// Programs of one seed start alike, so a failure can be narrowed down by asking for fewer operators.
  RandomGraph(std::uint32_t seed, int operators);

  const std::vector<Sizes>& input_sizes() const { return input_sizes_; }
  /// `formats` go to the results of the operators, in turn.
  ComputeGraph build(GraphOptions options, const Sizes& sizes, bool dynamic,
                     std::span<const TensorFormat> formats = {}) const;

 private:
  /// Adds one operator to a graph, given the tensors so far.
  using Recipe = std::function<ValueRef(ComputeGraph&, const std::vector<ValueRef>&, const CallOptions&)>;

  /// `shapes` are the tensors' sizes for the first input. The result may be invalid, or empty.
  Recipe propose(const std::vector<Sizes>& shapes, std::vector<std::size_t>& operands);
  Recipe propose_view(std::size_t a, const Sizes& sizes);
  Recipe propose_attention(std::size_t a, std::size_t b);
  /// Each state is listed among the inputs of the graph.
  Recipe propose_state(std::size_t a, const Sizes& sizes);
  Recipe propose_contraction(std::size_t a, const Sizes& sizes);
  std::int64_t below(std::int64_t limit) {
    return static_cast<std::int64_t>(random_() % static_cast<std::uint32_t>(limit));
  }
  template <typename Item>
  Item one_of(std::initializer_list<Item> items) {
    return items.begin()[below(std::ssize(items))];
  }

  std::mt19937 random_;
  std::vector<Sizes> input_sizes_;
  std::vector<int> dynamic_dims_;
  std::vector<Recipe> recipes_;
  std::set<std::size_t> outputs_;
};

}  // namespace pumice::test
