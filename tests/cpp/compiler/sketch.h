#pragma once

#include <algorithm>

#include "ops/operators.h"
#include "passes/schedule.h"

namespace pumice::testing {

using List = std::vector<ops::Value>;

inline List integers(std::initializer_list<int> values) {
  List list;
  for (const int value : values) list.emplace_back(ir::Index(value));
  return list;
}

/// A device like a large desktop GPU, whose matrix units differ from those of any device that the tests run
/// on.
inline passes::Target desktop_target() {
  passes::Target target;
  Capabilities& device = target.capabilities;
  device.float16 = device.int8 = device.int64 = device.float64 = true;
  device.integer_dot_product = device.preserves_special_values = device.subgroup_shuffle = true;
  device.compute_units = 128;
  device.max_invocations = device.max_workgroup[0] = 1024;
  device.max_shared_bytes = 48 << 10;
  device.max_storage_buffers = 64;
  device.max_binding_bytes = device.max_allocation_bytes = std::int64_t{1} << 31;
  const FragmentLayout sums = {{{0, 2}, {0, 4}, {1, 0}, {2, 0}, {4, 0}}, {{0, 1}, {8, 0}, {0, 8}}};
  const FragmentLayout right = {{{2, 0}, {4, 0}, {0, 1}, {0, 2}, {0, 4}}, {{1, 0}, {8, 0}, {0, 8}}};
  device.matrix_units = {{DType::Float16, 16, 16, 16, sums, right, sums},
                         {DType::BFloat16, 16, 16, 16, sums, right, sums},
                         {DType::Int8,
                          16,
                          16,
                          32,
                          {{{0, 4}, {0, 8}, {1, 0}, {2, 0}, {4, 0}}, {{0, 1}, {0, 2}, {8, 0}, {0, 16}}},
                          {{{4, 0}, {8, 0}, {0, 1}, {0, 2}, {0, 4}}, {{1, 0}, {2, 0}, {16, 0}, {0, 8}}},
                          sums}};
  return target;
}

/// A graph that is compiled and never run, so that its weights can all be zeros.
class Sketch {
 public:
  ir::Builder builder;

  ir::Tensor input(const ir::Sizes& sizes, DType dtype = DType::Float32) {
    return builder.input(sizes, dtype);
  }

  ir::Tensor weight(const std::vector<std::int64_t>& sizes, DType dtype = DType::Float32) {
    auto bytes = static_cast<std::size_t>(size_of(dtype));
    for (const std::int64_t size : sizes) bytes *= static_cast<std::size_t>(size);
    return builder.constant(sizes, dtype, weights_.emplace_back(bytes));
  }

  /// The operator's first result.
  ir::Tensor operator()(const std::string& name, List arguments) {
    const ops::Value result = ops::lower(builder, {"aten." + name, std::move(arguments), {}, {}}).result;
    return std::get<ir::Tensor>(std::holds_alternative<List>(result) ? std::get<List>(result)[0] : result);
  }

  ir::Tensor linear(const ir::Tensor& x, std::int64_t width) {
    return (*this)("linear.default", {x, weight({width, x.sizes.back().constant_term()}), weight({width})});
  }

  ir::Tensor convolution(const ir::Tensor& x, std::int64_t channels, int window, int stride = 1,
                         int groups = 1) {
    return (*this)(
        "conv2d.default",
        {x, weight({channels, x.sizes[1].constant_term() / groups, window, window}), weight({channels}),
         integers({stride}), integers({window / 2}), integers({1}), ir::Index(groups)});
  }

  passes::Schedule compile(const ir::Tensor& output, const passes::Target& target = desktop_target()) const {
    ir::Builder finished = builder;
    finished.output(output);
    return passes::compile(finished.graph(), target);
  }

 private:
  std::vector<std::vector<std::byte>> weights_;
};

/// The kind of each kernel of a run, such as "map product+product rows". A plus joins those of one level.
inline std::string outline(const passes::Schedule& schedule) {
  std::string text;
  for (const std::vector<passes::Dispatch>& level : schedule.levels) {
    for (const passes::Dispatch& dispatch : level) {
      text += (text.empty()                ? ""
               : &dispatch == level.data() ? " "
                                           : "+") +
              dispatch.name.substr(0, dispatch.name.find(' '));
    }
  }
  return text;
}

}  // namespace pumice::testing
