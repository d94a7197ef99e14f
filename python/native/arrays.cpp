#include "arrays.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "pumice/error.h"

namespace nb = nanobind;

namespace pumice::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr auto kTypeCodes = std::to_array<std::pair<DType, Code>>({
    {DType::Float32, Code::Float},
    {DType::Int64, Code::Int},
    {DType::Float16, Code::Float},
    {DType::Bool, Code::Bool},
    {DType::Int32, Code::Int},
    {DType::UInt8, Code::UInt},
    {DType::Int8, Code::Int},
    {DType::Int16, Code::Int},
    {DType::BFloat16, Code::Bfloat},
    {DType::Float64, Code::Float},
});

nb::dlpack::dtype dlpack_type(DType dtype) {
  const Code code = std::ranges::find(kTypeCodes, dtype, &std::pair<DType, Code>::first)->second;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_of(const Array& array) {
  for (const auto& [dtype, code] : kTypeCodes) {
    if (dlpack_type(dtype) == array.dtype()) return dtype;
  }
  throw Error(ErrorKind::Unsupported,
              "a tensor's dtype must be bool, uint8, a signed integer, or a real type of 16 bits or more");
}

HostTensor widen_bfloat16(const HostTensor& narrow) {
  HostTensor wide(DType::Float32, narrow.sizes());
  std::ranges::transform(narrow.elements<std::uint16_t>(), wide.elements<float>().begin(),
                         [](std::uint32_t bits) { return std::bit_cast<float>(bits << 16); });
  return wide;
}

template <typename... Framework>
nb::object hand_over(HostTensor tensor) {
  auto* kept = new HostTensor(std::move(tensor));
  const nb::capsule owner(kept, [](void* pointer) noexcept { delete static_cast<HostTensor*>(pointer); });
  const std::vector<std::size_t> shape(kept->sizes().begin(), kept->sizes().end());
  return nb::ndarray<Framework...>(kept->bytes().data(), shape.size(), shape.data(), owner, nullptr,
                                   dlpack_type(kept->dtype()), nb::device::cpu::value)
      .cast();
}

}  // namespace

TensorView view_of(const Array& array) {
  return {
      array.data(), dtype_of(array), {array.shape_ptr(), array.ndim()}, {array.stride_ptr(), array.ndim()}};
}

nb::object to_numpy(HostTensor tensor) {
  return hand_over<nb::numpy>(tensor.dtype() == DType::BFloat16 ? widen_bfloat16(tensor) : std::move(tensor));
}

nb::object to_dlpack(HostTensor tensor) { return hand_over<>(std::move(tensor)); }

}  // namespace pumice::python
