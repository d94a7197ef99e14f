#include "formats/tensor_data.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/half.h"
#include "formats/bytes.h"
#include "formats/limits.h"

namespace pumice::formats {
namespace {

/// Elements at a fixed distance from one another.
struct Row {
  const std::byte* first;
  std::int64_t step;  ///< In bytes.
  std::int64_t count;

  template <typename Element>
  Element at(std::int64_t index) const {
    Element element;
    std::memcpy(&element, first + index * step, sizeof element);
    return element;
  }
};

template <typename Element>
Row row_of(const Element* elements, std::int64_t count) {
  return {reinterpret_cast<const std::byte*>(elements), sizeof(Element), count};
}

template <typename From, typename Convert>
void convert_row(const Row& row, void* destination, Convert convert) {
  for (std::int64_t i = 0; i < row.count; ++i) {
    const auto element = convert(row.at<From>(i));
    std::memcpy(static_cast<std::byte*>(destination) + i * std::int64_t{sizeof element}, &element,
                sizeof element);
  }
}

template <typename From, typename To>
void cast_row(const Row& row, void* destination) {
  convert_row<From>(row, destination, [](From element) { return static_cast<To>(element); });
}

void gather_row(const Row& row, int width, std::byte* destination) {
  if (row.step == width) {
    std::memcpy(destination, row.first, static_cast<std::size_t>(row.count * width));
    return;
  }
  switch (width) {
    case 1: return cast_row<std::uint8_t, std::uint8_t>(row, destination);
    case 2: return cast_row<std::uint16_t, std::uint16_t>(row, destination);
    case 4: return cast_row<std::uint32_t, std::uint32_t>(row, destination);
    default: return cast_row<std::uint64_t, std::uint64_t>(row, destination);
  }
}

template <typename Wide>
void widen_row(const Row& row, DType dtype, Wide* wide) {
  switch (dtype) {
    case DType::Bool:
    case DType::UInt8: return cast_row<std::uint8_t, Wide>(row, wide);
    case DType::Int8: return cast_row<std::int8_t, Wide>(row, wide);
    case DType::Int16: return cast_row<std::int16_t, Wide>(row, wide);
    case DType::Int32: return cast_row<std::int32_t, Wide>(row, wide);
    case DType::Int64: return cast_row<std::int64_t, Wide>(row, wide);
    case DType::Float32: return cast_row<float, Wide>(row, wide);
    case DType::Float64: return cast_row<double, Wide>(row, wide);
    case DType::Float16:
      return convert_row<std::uint16_t>(row, wide,
                                        [](auto bits) { return static_cast<Wide>(from_float16(bits)); });
    case DType::BFloat16:
      return convert_row<std::uint16_t>(row, wide,
                                        [](auto bits) { return static_cast<Wide>(from_bfloat16(bits)); });
  }
}

void narrow_floats(const Row& row, DType dtype, std::byte* destination) {
  switch (dtype) {
    case DType::Float16:
      return convert_row<double>(row, destination,
                                 [](double x) { return to_float16(static_cast<float>(x)); });
    case DType::BFloat16:
      return convert_row<double>(row, destination,
                                 [](double x) { return to_bfloat16(static_cast<float>(x)); });
    case DType::Float32: return cast_row<double, float>(row, destination);
    default: return cast_row<double, double>(row, destination);
  }
}

bool integer_fits(std::int64_t value, DType dtype) {
  switch (dtype) {
    case DType::Bool: return value == 0 || value == 1;
    case DType::UInt8: return std::in_range<std::uint8_t>(value);
    case DType::Int8: return std::in_range<std::int8_t>(value);
    case DType::Int16: return std::in_range<std::int16_t>(value);
    case DType::Int32: return std::in_range<std::int32_t>(value);
    default: return true;
  }
}

/// Converts through a block of the widest type, so that each dtype needs one loop in and one out.
std::optional<std::int64_t> copy_row(const Row& row, DType from, DType to, std::byte* destination) {
  if (from == to) {
    gather_row(row, size_of(to), destination);
    return std::nullopt;
  }
  constexpr std::int64_t kBlock = 512;
  for (std::int64_t done = 0; done < row.count; done += kBlock) {
    const Row part{row.first + done * row.step, row.step, std::min(kBlock, row.count - done)};
    std::byte* out = destination + done * size_of(to);
    if (is_floating(to)) {
      std::array<double, kBlock> wide;
      widen_row(part, from, wide.data());
      narrow_floats(row_of(wide.data(), part.count), to, out);
    } else {
      std::array<std::int64_t, kBlock> wide;
      widen_row(part, from, wide.data());
      for (const std::int64_t value : std::span(wide.data(), static_cast<std::size_t>(part.count))) {
        if (!integer_fits(value, to)) return value;
      }
      gather_row(row_of(wide.data(), part.count), size_of(to), out);  // The low bytes come first.
    }
  }
  return std::nullopt;
}

}  // namespace

std::int64_t byte_count(SizeSpan sizes, DType dtype, ErrorKind if_negative) {
  if (sizes.size() > kMaxRank) {
    fail(ErrorKind::Unsupported, "a tensor has {} dimensions; the limit is {}", sizes.size(), kMaxRank);
  }
  std::int64_t bytes = size_of(dtype);
  bool empty = false;
  for (const std::int64_t size : sizes) {
    if (size < 0) fail(if_negative, "the tensor {} has a negative size", describe(dtype, sizes));
    if (size > kMaxTensorBytes / bytes) {
      fail(ErrorKind::Unsupported, "the tensor {} is past the limit of {} bytes", describe(dtype, sizes),
           kMaxTensorBytes);
    }
    empty = empty || size == 0;
    bytes *= std::max<std::int64_t>(size, 1);
  }
  return empty ? 0 : bytes;
}

std::int64_t byte_extent(SizeSpan sizes, SizeSpan strides, DType dtype) {
  const std::int64_t dense = byte_count(sizes, dtype);
  if (strides.empty()) return dense;
  check(strides.size() == sizes.size(), "the tensor {} has {} strides", describe(dtype, sizes),
        strides.size());
  std::int64_t last = 0;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    check(strides[dim] >= 0 && strides[dim] <= kMaxTensorBytes / std::max<std::int64_t>(sizes[dim], 1),
          "the tensor {} has a stride of {}", describe(dtype, sizes), strides[dim]);
    last += (sizes[dim] - 1) * strides[dim];
  }
  return dense == 0 ? 0 : (last + 1) * size_of(dtype);
}

Sizes strides_in_order(SizeSpan sizes, std::span<const int> dim_order) {
  Sizes strides(sizes.size());
  std::int64_t stride = 1;
  for (std::size_t place = sizes.size(); place-- > 0;) {
    const std::size_t dim = dim_order.empty() ? place : static_cast<std::size_t>(dim_order[place]);
    strides[dim] = stride;
    stride *= std::max<std::int64_t>(sizes[dim], 1);
  }
  return strides;
}

std::optional<std::int64_t> copy_elements(const TensorView& source, DType dtype, std::byte* destination) {
  require(is_floating(dtype) || !is_floating(source.dtype), "cannot convert {} to {}", name_of(source.dtype),
          name_of(dtype));
  require(source.strides.empty() || source.strides.size() == source.sizes.size(),
          "a tensor has {} sizes but {} strides", source.sizes.size(), source.strides.size());
  if (byte_count(source.sizes, dtype, ErrorKind::InvalidArgument) == 0) return std::nullopt;
  require(source.data != nullptr, "the data of a tensor is null");

  // Innermost first, with neighbours merged where they are evenly spaced.
  struct Axis {
    std::int64_t count;
    std::int64_t step;
    std::int64_t position;
  };
  const int width = size_of(source.dtype);
  std::array<Axis, kMaxRank + 1> axes;
  axes[0] = {1, width, 0};
  std::size_t outermost = 0;
  for (std::size_t dim = source.sizes.size(); dim-- > 0;) {
    if (source.sizes[dim] == 1) continue;
    Axis& inner = axes[outermost];
    if (source.strides.empty() || source.strides[dim] * width == inner.count * inner.step) {
      inner.count *= source.sizes[dim];
    } else {
      (inner.count == 1 ? inner : axes[++outermost]) = {source.sizes[dim], source.strides[dim] * width, 0};
    }
  }

  for (std::int64_t offset = 0;; destination += axes[0].count * size_of(dtype)) {
    const Row row{static_cast<const std::byte*>(source.data) + offset, axes[0].step, axes[0].count};
    if (const auto misfit = copy_row(row, source.dtype, dtype, destination)) return misfit;
    std::size_t level = 1;
    for (; level <= outermost && ++axes[level].position == axes[level].count; ++level) {
      offset -= (axes[level].count - 1) * axes[level].step;
      axes[level].position = 0;
    }
    if (level > outermost) return std::nullopt;
    offset += axes[level].step;
  }
}

void copy_fitting_elements(const TensorView& source, DType dtype, std::byte* destination) {
  if (const auto misfit = copy_elements(source, dtype, destination)) {
    fail(ErrorKind::InvalidArgument, "the element {} does not fit in {}", *misfit, name_of(dtype));
  }
}

std::string describe(DType dtype, SizeSpan sizes) {
  return fmt::format("{}[{}]", name_of(dtype), fmt::join(sizes, ", "));
}

}  // namespace pumice::formats
