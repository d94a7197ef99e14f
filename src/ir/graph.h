#pragma once

#include <cstddef>
#include <variant>

#include "ir/expr.h"
#include "ir/layout.h"
#include "ir/symbols.h"

namespace pumice::ir {

enum class Role : std::uint8_t {
  Intermediate,
  Constant,  ///< Uploaded from `data`.
  Folded,    ///< Computed from constants when the model loads.
  Input,     ///< In host-visible memory.
  Output,    ///< In host-visible memory.
  Resident,  ///< In device memory that the runtime or the application owns, and that outlives a run.
  Local,     ///< In the shared memory of each workgroup of the node whose prologue writes it.
};

struct TensorInfo {
  Role role = Role::Intermediate;
  /// After the passes, the type in memory, which for an intermediate or folded tensor may be narrower than
  /// asked.
  DType dtype = DType::Float32;
  Sizes sizes;
  /// The most that each size can be. Set by the passes.
  Sizes bounds;
  /// Where it is absent the layout pass chooses. Present for every tensor in use after the passes.
  std::optional<Layout> layout;
  /// Constant only. The memory belongs to the caller.
  std::span<const std::byte> data;
  /// An input of one element that the host reads as a symbol.
  std::optional<Index> known_value;
  /// Must exist in memory as it is described, because a custom kernel uses it.
  bool pinned = false;
  /// Its writers each fill a part of their own, so they may run in any order.
  bool in_parts = false;
  /// The resident tensor that takes this value at the end of a run.
  std::optional<TensorId> destination;
};

/// One write for each point of a node's axes at which `condition` is empty or true.
struct Store {
  TensorId tensor = -1;
  Coords coords;
  Expr value;
  Expr condition;
};

/// Only the stores, whose expressions may hold reductions.
struct Map {};

/// A map whose last `ordered_axes` axes run in order within one invocation, and that may read what it writes.
struct Scatter {
  int ordered_axes = 0;
};

/// The sum over `depth` of a * b. The node's axes are the batch, then the rows, then the columns.
struct Product {
  int batch_axes = 0;
  int row_axes = 0;
  Coords depth;
  Expr a;  ///< Of batch, rows and depth.
  /// Of batch, columns and depth. Several give several results, which one epilogue can combine.
  std::vector<Expr> b;
  /// The narrowest type that holds the operands as exactly as the model needs.
  DType operand = DType::Float32;
};

/// softmax(score(query . key)) . value. The node's axes are the batch, the query and the value's feature.
/// Its second result is the logarithm of the softmax's denominator.
struct Attention {
  Index key_axis;
  Index depth_axis;
  Expr query;  ///< Of batch, query and depth.
  Expr key;    ///< Of batch, key and depth.
  Expr value;  ///< Of batch, key and feature.
  Expr score;  ///< Of batch, query, key and the product, `result(0)`. Minus infinity masks a key.
  bool masked_rows_are_zero = true;  ///< Otherwise NaN, as from a plain softmax.
  DType operand = DType::Float32;
};

/// The running reduction of `element` along the node's last axis, each element included.
struct Scan {
  Reduction reduction = Reduction::Sum;
  Expr element;
  Expr restarts;         ///< True where it starts afresh.
  std::int64_t run = 0;  ///< It also does so at each multiple of this power of two.
};

/// Orders each run of the node's last axis by an integer key, and equal keys by position. Its results are the
/// position and the key of the element that comes to each place.
struct Sort {
  Expr key;
  std::int64_t run = 0;  ///< A power of two.
};

/// A kernel that the runtime knows by `id`.
struct Custom {
  int id = 0;
  std::vector<TensorId> reads;
  std::vector<TensorId> writes;
};

struct Node {
  Coords axes;
  std::variant<Map, Scatter, Product, Attention, Scan, Sort, Custom> primitive;
  /// Those of a product, attention, scan or sort get its results from `result(0)` and up.
  std::vector<Store> stores;
  /// Indices into Graph::sources.
  std::vector<int> sources;
  /// None, or a small map with reductions that each workgroup of a product computes for itself first.
  std::vector<Node> prologue = {};
};

struct Graph {
  Symbols symbols;
  std::vector<TensorInfo> tensors;
  /// In an order in which they can run.
  std::vector<Node> nodes;
  /// Labels of the operators that nodes came from.
  std::vector<std::string> sources;
  int next_axis = kFirstFreshAxis;

  /// A node's own axes are numbered by position, below this; bound axes are unique in the graph.
  static constexpr int kFirstFreshAxis = 1024;

  Tensor add_tensor(TensorInfo info);
  Tensor add_intermediate(const Sizes& sizes, DType dtype);
  Tensor handle(TensorId id) const;
  TensorInfo& operator[](TensorId id) { return tensors[static_cast<std::size_t>(id)]; }
  const TensorInfo& operator[](TensorId id) const { return tensors[static_cast<std::size_t>(id)]; }
  Coords fresh_axes(const Sizes& extents);
};

/// A readable listing of the nodes.
std::string to_string(const Graph& graph);

}  // namespace pumice::ir
