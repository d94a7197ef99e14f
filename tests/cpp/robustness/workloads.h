#pragma once

// Small but complete uses of the public API. Each checks its own answers.

#include "pumice/model.h"
#include "runtime/support.h"

namespace pumice::test {

inline Model load_digits(const Device& device) {
  return Model("examples/digits/model.pte", {.graph = {.device = device}});
}

inline Floats floats_of(const HostTensor& tensor) {
  return {tensor.elements<float>().begin(), tensor.elements<float>().end()};
}

inline HostTensor classify(Model& model, const HostTensor& image) {
  return std::get<HostTensor>(model.run({image.view()}).at(0));
}

inline void check_digit(Model& model) {
  const HostTensor scores = classify(model, load_npy("examples/digits/sample.npy"));
  EXPECT_THAT(floats_of(scores), near(floats_of(load_npy("examples/digits/expected.npy")), 1e-3F));
}

/// Adds the column sums of a linear layer over any number of rows to its state, and returns that.
class RunningSum {
 public:
  explicit RunningSum(const GraphOptions& options) : graph_(options) {
    const IOValueRef x = graph_.add_input_tensor({2, kDepth}, kFloat, {.dynamic_dims = {0}});
    const ValueRef weight = graph_.add_tensorref({kColumns, kDepth}, kFloat, weight_);
    const ValueRef y = graph_.add_operator("aten.linear.default", {x, weight});
    const ValueRef total = graph_.add_tensor(DeviceTensor({kColumns}, kFloat));
    const ValueRef sums = graph_.add_operator("aten.sum.dim_IntList", {y, {0}});
    graph_.set_output_tensor(graph_.add_operator("aten.add_.Tensor", {total, sums}));
  }

  /// A step that throws must leave the state as it was, or the next one fails its check.
  void step(std::int64_t rows) {
    const Floats x = random_floats(rows * kDepth, static_cast<std::uint32_t>(rows));
    const Floats actual = run(graph_, {rows, kDepth}, x);
    const Floats y = linear(x, weight_, kDepth);
    for (std::size_t index = 0; index < y.size(); ++index) expected_[index % kColumns] += y[index];
    EXPECT_THAT(actual, near(expected_, 1e-3F));
  }

 private:
  static constexpr std::int64_t kDepth = 12;
  static constexpr std::int64_t kColumns = 5;

  Floats weight_ = random_floats(kColumns * kDepth, 1);
  Floats expected_ = Floats(kColumns);
  ComputeGraph graph_;
};

}  // namespace pumice::test
