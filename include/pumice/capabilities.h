#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "pumice/dtype.h"

namespace pumice {

/// Which entries of a cooperative matrix each lane of a subgroup holds. Vulkan leaves this to the driver, so
/// the device measures it. Each bit of the lane number and of the element number adds a fixed step to the
/// position; a lane bit with a zero step means that lanes hold copies.
struct FragmentLayout {
  struct Step {
    int row = 0;
    int column = 0;

    bool operator==(const Step&) const = default;
  };
  std::vector<Step> lane_bits;     ///< Lowest first; log2(subgroup size) of them.
  std::vector<Step> element_bits;  ///< Lowest first; log2(matrix.length()) of them.

  bool operator==(const FragmentLayout&) const = default;
};

/// One shape of KHR cooperative matrix product, C[m, n] += A[m, k] * B[k, n], at subgroup scope.
struct MatrixUnit {
  DType operand = DType::Float16;  ///< Float16 or BFloat16 with float32 sums, or Int8 with int32 sums.
  int m = 0;
  int n = 0;
  int k = 0;
  FragmentLayout a;
  FragmentLayout b;
  FragmentLayout c;

  bool operator==(const MatrixUnit&) const = default;
};

/// What kernels may rely on. The defaults are plain Vulkan 1.1 at its minimum limits.
struct Capabilities {
  bool float16 = false;  ///< float16_t arithmetic and 16-bit buffer access.
  bool int8 = false;     ///< int8_t arithmetic and 8-bit buffer access.
  bool int64 = false;
  bool float64 = false;
  bool integer_dot_product = false;
  bool preserves_special_values = false;  ///< The SignedZeroInfNanPreserve execution mode for float32.
  bool subgroup_shuffle = false;  ///< Shuffles, votes and arithmetic, in full subgroups of `subgroup_size`.
  bool timestamps = false;        ///< Dispatches can be timed on the device.
  bool software = false;          ///< A CPU implementation, which compiles large kernels slowly.
  int subgroup_size = 32;
  int compute_units =
      8;  ///< Multiprocessors, where the driver tells; otherwise a guess from the device type.
  std::vector<MatrixUnit> matrix_units;

  int max_invocations = 128;
  std::array<int, 3> max_workgroup = {128, 128, 64};
  std::array<std::int64_t, 3> max_groups = {65535, 65535, 65535};
  int max_shared_bytes = 16384;
  int max_storage_buffers = 16;  ///< Per kernel.
  int max_storage_images = 4;    ///< Per kernel.
  std::int64_t max_binding_bytes = std::int64_t{1} << 27;
  std::int64_t max_allocation_bytes = std::int64_t{1} << 30;
  std::int64_t max_uniform_bytes = 16384;
  std::int64_t binding_alignment = 256;  ///< Of offsets into storage and uniform buffers.
  int max_image_2d = 4096;
  int max_image_3d = 256;
};

}  // namespace pumice
