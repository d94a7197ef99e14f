#pragma once

#include "kernels/dispatch.h"

namespace pumice::passes {

using kernels::Dispatch;
using kernels::Target;

/// The memory of one tensor.
struct Placement {
  struct Piece {
    /// A multiple of 16, enough for the bounds of the tensor's sizes.
    std::int64_t bytes = 0;
    /// Intermediates only. The runtime provides the memory of every other role.
    int arena = -1;
    std::int64_t offset = 0;
  };
  /// Empty for a texture, and for a tensor that is empty or that no dispatch uses.
  std::vector<Piece> pieces;
  /// Nonzero for a texture in use.
  std::array<std::int64_t, 3> image_extent = {0, 0, 0};
  /// An intermediate texture takes over the image of this earlier one, whose life is over.
  std::optional<ir::TensorId> reuses_image;
  /// Constant and folded tensors: equal keys mean equal contents, across graphs, while the caller's data
  /// lives.
  Fingerprint key;
  /// A run uses it. Constant and folded tensors that are not kept are needed only by load steps.
  bool kept = false;
};

struct Schedule {
  /// The optimised graph. Tensors keep their ids, and its symbols hold every guard.
  ir::Graph graph;
  /// Indexed by tensor id.
  std::vector<Placement> placements;
  std::vector<std::int64_t> arena_bytes;
  /// The most that the pieces of any one level take.
  std::int64_t live_bytes = 0;
  /// Run once, in order. Each reads constant and folded tensors, and writes one folded tensor. A step that
  /// reads another's result, or writes the same tensor, needs a barrier before it. Groups and parameters are
  /// constants.
  std::vector<Dispatch> load_steps;
  /// A run: dispatches of a level are independent, and a full barrier separates levels.
  std::vector<std::vector<Dispatch>> levels;
};

/// Optimises a graph for a device and generates its kernels. Needs no GPU.
Schedule compile(ir::Graph graph, const Target& target);

}  // namespace pumice::passes
