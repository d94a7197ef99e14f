#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "pumice/dtype.h"
#include "pumice/export.h"

namespace pumice {

/// A tensor in the caller's memory. It owns nothing, not even its sizes.
struct TensorView {
  const void* data = nullptr;
  DType dtype = DType::Float32;
  std::span<const std::int64_t> sizes = {};
  std::span<const std::int64_t> strides = {};  ///< In elements, of any sign. Empty means row-major.
};

/// A row-major tensor in host memory. Copies share the elements.
class PUMICE_API HostTensor {
 public:
  /// Allocates the elements, aligned to 64 bytes, and leaves them unset.
  HostTensor(DType dtype, std::vector<std::int64_t> sizes);
  /// Shares elements that are there already.
  HostTensor(DType dtype, std::vector<std::int64_t> sizes, std::shared_ptr<std::byte> data);
  /// Copies the elements of `source`.
  explicit HostTensor(const TensorView& source);
  /// Converts them too: anything to a floating-point type, or integers and bools to a type that they all fit
  /// in.
  HostTensor(const TensorView& source, DType dtype);

  DType dtype() const { return dtype_; }
  const std::vector<std::int64_t>& sizes() const { return sizes_; }
  std::span<std::byte> bytes() const { return {data_.get(), byte_count_}; }
  /// The elements as `T`, which must be the type that `dtype()` names.
  template <typename T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(data_.get()), byte_count_ / sizeof(T)};
  }

  TensorView view() const { return {data_.get(), dtype_, sizes_}; }

 private:
  DType dtype_;
  std::vector<std::int64_t> sizes_;
  std::size_t byte_count_;
  std::shared_ptr<std::byte> data_;
};

/// The L2 norm of the difference over that of `expected`. Infinities and NaNs must be the same in both.
PUMICE_API double relative_error(std::span<const double> actual, std::span<const double> expected);

/// Reads a NumPy .npy file of any format version, byte order and memory order.
PUMICE_API HostTensor load_npy(const std::filesystem::path& path);

/// Writes a .npy file, whole or not at all. NumPy has no bfloat16, so that is saved as float32.
PUMICE_API void save_npy(const std::filesystem::path& path, const TensorView& tensor);

}  // namespace pumice
