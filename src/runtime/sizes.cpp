#include "runtime/sizes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "ir/builder.h"

namespace pumice::runtime {

void check_sizes(SizesView sizes) {
  if (sizes.size() > ir::kMaxRank) {
    fail(ErrorKind::Unsupported, "a tensor has {} dimensions, and the limit is {}", sizes.size(),
         ir::kMaxRank);
  }
  std::int64_t count = 1;
  for (const std::int64_t size : sizes) {
    if (size < 0) fail(ErrorKind::InvalidArgument, "sizes {} include a negative one", to_string(sizes));
    if (size > ir::kMaxElements / count) {
      fail(ErrorKind::Unsupported, "sizes {} are past the limit of {} elements", to_string(sizes),
           ir::kMaxElements);
    }
    count *= std::max<std::int64_t>(size, 1);
  }
}

void check_bounds(std::int64_t value, const SymIntOptions& options) {
  require(value >= options.min && value <= options.max, "{} is outside the bounds of {}, {} to {}", value,
          options.name.empty() ? "the SymInt" : std::string_view(options.name), options.min, options.max);
}

void check_resize(SizesView sizes, std::size_t rank, const TensorOptions& options) {
  require(sizes.size() == rank, "it has {} dimensions", rank);
  check_sizes(sizes);
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    const std::int64_t low = options.min_sizes.empty() ? 0 : options.min_sizes[dim];
    const std::int64_t high = options.max_sizes.empty() ? kUnbounded : options.max_sizes[dim];
    require(low != high || sizes[dim] == low, "dimension {} is {}, but must be {}", dim, sizes[dim], low);
    require(sizes[dim] >= low, "dimension {} is {}, below its bound of {}", dim, sizes[dim], low);
    require(sizes[dim] <= high, "dimension {} is {}, above its bound of {}", dim, sizes[dim], high);
  }
}

void check_options(SizesView sizes, const TensorOptions& options) {
  for (const Sizes* bounds : {&options.min_sizes, &options.max_sizes}) {
    require(bounds->empty() || bounds->size() == sizes.size(), "there are {} bounds for {} dimensions",
            bounds->size(), sizes.size());
  }
  check_resize(sizes, sizes.size(), options);
  check_dim_order(options.dim_order, sizes.size());
  for (const int dim : options.dynamic_dims) checked_dim(dim, sizes.size());
}

void check_dim_order(const std::vector<int>& order, std::size_t rank) {
  std::vector<int> dims(rank);
  std::iota(dims.begin(), dims.end(), 0);
  require(order.empty() || std::ranges::is_permutation(order, dims),
          "the dim order {} does not list each of {} dimensions once", order, rank);
}

std::size_t checked_dim(std::int64_t dim, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  require(dim >= -count && dim < count, "there is no dimension {} in a tensor of {} dimensions", dim, rank);
  return static_cast<std::size_t>(dim < 0 ? dim + count : dim);
}

bool is_remote_bound(std::int64_t bound, std::int64_t size) { return bound > (1 << 16) && bound / 8 > size; }

std::int64_t numel(SizesView sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies<>());
}

std::string to_string(SizesView sizes) { return fmt::format("[{}]", fmt::join(sizes, ", ")); }

ir::Sizes to_indices(SizesView sizes) { return {sizes.begin(), sizes.end()}; }

ConstantData owned(ConstantData data) {
  if (data.owner) return data;
  const auto copy = std::make_shared<const std::vector<std::byte>>(data.bytes.begin(), data.bytes.end());
  return {.bytes = *copy, .owner = copy, .strides = std::move(data.strides)};
}

}  // namespace pumice::runtime
