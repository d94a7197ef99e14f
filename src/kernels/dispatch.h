#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "pumice/capabilities.h"

namespace pumice::kernels {

/// Bindings of descriptor set 0 in every generated kernel.
/// The status is a storage buffer of four int32: a Fault, then for an index that index and its extent.
constexpr int kStatusBinding = 0;
enum class Fault : std::uint8_t {
  None,
  IndexOutOfRange,
  Int64Overflow,  ///< A value needs more than 32 bits, on a device without 64-bit integers.
};
/// A uniform buffer of tightly packed int32, padded to 16 bytes. Declared only if there are parameters.
constexpr int kParameterBinding = 1;
constexpr int kFirstTensorBinding = 2;

/// GLSL for an entry of the parameter buffer.
std::string parameter_name(std::size_t number);

/// A storage buffer, or a storage image in the general layout if the tensor's layout says so.
struct Binding {
  ir::TensorId tensor = -1;
  /// A buffer tensor lies in pieces of `piece_bytes`; all but the largest tensors have one.
  int piece = 0;
  bool written = false;
};

/// The widest load or store.
constexpr int kVectorBytes = 16;

std::int64_t piece_bytes(const Capabilities& capabilities);
/// The room that a buffer tensor needs at the bounds of its sizes, in whole vectors.
std::int64_t buffer_bytes(const ir::TensorInfo& tensor);

/// The type of each of a texel's four components: Float32, Float16, or Int32 for every integer type and Bool.
/// Tensors of other types cannot be textures.
std::optional<DType> texel_type(DType dtype);

struct Dispatch {
  /// The kernel and its variant, for profiles.
  std::string name;
  /// Complete but for #include of embedded shaders. Empty for a custom kernel.
  std::string glsl;
  /// If nonzero, the pipeline needs full subgroups of this size.
  int subgroup_size = 0;
  /// In order from kFirstTensorBinding. For a custom kernel, its reads and then its writes.
  std::vector<Binding> bindings;
  /// Within the device's limits; may be zero.
  std::array<ir::Index, 3> groups = {1, 1, 1};
  std::vector<ir::Index> parameters;
  /// The id of a custom kernel.
  std::optional<int> custom;

  /// Indices into Graph::sources, and the work at the hinted sizes.
  std::vector<int> sources;
  double flops = 0;
  double bytes = 0;
};

/// What to compile for.
struct Target {
  Capabilities capabilities;
  /// Keep float32 intermediates and weights in float16. Sums stay in float32.
  bool half_precision = false;
  /// Off: nothing is fused, and each primitive is one dispatch.
  bool optimise = true;
  /// Small tiles and no matrix units, for a driver that failed to build a pipeline.
  bool simple_kernels = false;
  /// For intermediates with no layout of their own. One that cannot be a texture goes to a buffer.
  ir::Storage storage = ir::Storage::Buffer;
  /// For the same: the dimension to pack in fours, from the end (0 width, 1 height, 2 channels).
  std::optional<int> packed_dim;
  /// For the same, if they are textures.
  std::array<int, 4> axis_map = ir::Layout().axis_map;
  /// Invocations in a workgroup, for kernels that are free to choose.
  std::optional<int> workgroup_size;
  /// Picks among the variants of a kernel for one problem, which come in the cost model's order. Where it is
  /// empty the first is used. It is called from several threads.
  std::function<std::size_t(const std::string& problem, const std::vector<std::string>& variants)>
      choose_variant;
};

/// Whether a tensor can have this texture layout on the device, at the bounds of its sizes.
bool fits_texture(const ir::Layout& layout, const ir::Sizes& bounds, DType dtype,
                  const Capabilities& capabilities);

}  // namespace pumice::kernels
