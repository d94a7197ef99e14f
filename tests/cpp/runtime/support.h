#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <numeric>
#include <random>

#include "pumice/compute_graph.h"

namespace pumice::test {

using Floats = std::vector<float>;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr DType kFloat = DType::Float32;

/// Holds the device open between tests, so that its pipelines are found again.
inline const Device& shared_device() {
  static const Device device = Device::shared();
  return device;
}

inline ComputeGraph make_graph(GraphOptions options = {}) {
  if (!options.device) options.device = shared_device();
  return ComputeGraph(std::move(options));
}

inline std::int64_t count_of(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies<>());
}

template <typename Element = float>
std::vector<Element> counting(std::int64_t count, Element first = 0) {
  std::vector<Element> values(static_cast<std::size_t>(count));
  std::iota(values.begin(), values.end(), first);
  return values;
}

/// Multiples of 1/64 in [-1, 1], the same with every standard library.
inline Floats random_floats(std::int64_t count, std::uint32_t seed) {
  std::mt19937 random(seed);
  Floats values(static_cast<std::size_t>(count));
  for (float& value : values) value = static_cast<float>(random() % 129) / 64 - 1;
  return values;
}

inline Floats mapped(Floats values, const std::function<float(float)>& function) {
  for (float& value : values) value = function(value);
  return values;
}

inline auto near(const Floats& expected, float tolerance = 1e-4F) {
  return testing::Pointwise(testing::FloatNear(tolerance), expected);
}

/// Resizes and fills the first input, runs, and reads the first output.
inline Floats run(ComputeGraph& graph, const Sizes& sizes, const Floats& input) {
  graph.resize_input(0, sizes);
  graph.copy_into_staging(graph.inputs()[0].staging, input);
  graph.execute();
  return graph.read_staging<float>(graph.outputs()[0].staging);
}

inline Floats run(ComputeGraph& graph, const Floats& input) {
  return run(graph, graph.sizes_of(graph.inputs()[0]), input);
}

inline Floats read(const DeviceTensor& tensor) {
  Floats values(tensor.nbytes() / sizeof(float));
  tensor.read(std::as_writable_bytes(std::span(values)));
  return values;
}

inline void write(DeviceTensor tensor, const Sizes& sizes, const Floats& values) {
  tensor.write(sizes, std::as_bytes(std::span(values)));
}

/// Matches a callable that throws an Error of this kind, with this in its message.
inline auto fails_with(const std::string& text, ErrorKind kind = ErrorKind::InvalidArgument) {
  return testing::Throws<Error>(testing::AllOf(testing::Property(&Error::what, HasSubstr(text)),
                                               testing::Property(&Error::kind, kind)));
}

/// A compute shader with the preamble that custom nodes need. `i` is the invocation.
inline std::string shader(const std::string& declarations, const std::string& body) {
  return "#version 450\nlayout(local_size_x_id = 0, local_size_y_id = 1, local_size_z_id = 2) in;\n" +
         declarations +
         "\nvoid main() {\nivec3 position = ivec3(gl_GlobalInvocationID);\nint i = position.x;\n" + body +
         "\n}\n";
}

/// A node that sets y[i] to `expression`, which may use x[i] and the element count n.
inline CustomNode map_node(ComputeGraph& graph, ValueRef x, ValueRef y, const std::string& expression) {
  return {.name = "map",
          .glsl = shader("layout(binding = 0) writeonly buffer Y { float y[]; };"
                         "layout(binding = 1) readonly buffer X { float x[]; };"
                         "layout(binding = 2) uniform N { int n; };",
                         "if (i < n) y[i] = " + expression + ";"),
          .args = {{{y}, Access::Write}, {{x}, Access::Read}},
          .params = {graph.numel_ubo(y)}};
}

/// x [rows, depth] times the transpose of weight [columns, depth].
inline Floats linear(const Floats& x, const Floats& weight, std::size_t depth) {
  Floats result;
  for (std::size_t row = 0; row < x.size(); row += depth) {
    for (std::size_t column = 0; column < weight.size(); column += depth) {
      result.push_back(std::inner_product(&x[row], &x[row] + depth, &weight[column], 0.0F));
    }
  }
  return result;
}

}  // namespace pumice::test
