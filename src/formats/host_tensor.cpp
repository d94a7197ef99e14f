#include "pumice/host_tensor.h"

#include <cmath>
#include <new>

#include "base/fail.h"
#include "formats/tensor_data.h"

namespace pumice {

HostTensor::HostTensor(DType dtype, std::vector<std::int64_t> sizes, std::shared_ptr<std::byte> data)
    : dtype_(dtype),
      sizes_(std::move(sizes)),
      byte_count_(static_cast<std::size_t>(formats::byte_count(sizes_, dtype, ErrorKind::InvalidArgument))),
      data_(std::move(data)) {}

HostTensor::HostTensor(DType dtype, std::vector<std::int64_t> sizes)
    : HostTensor(dtype, std::move(sizes), nullptr) {
  static constexpr std::align_val_t kAlignment{64};
  auto* memory = static_cast<std::byte*>(::operator new(byte_count_, kAlignment, std::nothrow));
  if (memory == nullptr) {
    fail(ErrorKind::OutOfMemory, "no host memory for the tensor {}", formats::describe(dtype, sizes_));
  }
  data_.reset(memory, [](std::byte* elements) { ::operator delete(elements, kAlignment); });
}

HostTensor::HostTensor(const TensorView& source) : HostTensor(source, source.dtype) {}

HostTensor::HostTensor(const TensorView& source, DType dtype)
    : HostTensor(dtype, {source.sizes.begin(), source.sizes.end()}) {
  formats::copy_fitting_elements(source, dtype, data_.get());
}

double relative_error(std::span<const double> actual, std::span<const double> expected) {
  require(actual.size() == expected.size(), "cannot compare {} elements with {}", actual.size(),
          expected.size());
  double difference = 0;
  double magnitude = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (std::isfinite(expected[i]) && std::isfinite(actual[i])) {
      difference += (actual[i] - expected[i]) * (actual[i] - expected[i]);
      magnitude += expected[i] * expected[i];
    } else if (actual[i] != expected[i] && !(std::isnan(actual[i]) && std::isnan(expected[i]))) {
      return INFINITY;
    }
  }
  return difference == 0 ? 0 : std::isinf(difference) ? INFINITY : std::sqrt(difference / magnitude);
}

}  // namespace pumice
