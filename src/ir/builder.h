#pragma once

#include <any>
#include <functional>

#include "ir/graph.h"

namespace pumice::ir {

/// The most dimensions and elements that a tensor may have.
constexpr int kMaxRank = 16;
constexpr std::int64_t kMaxElements = (std::int64_t{1} << 31) - (1 << 16);

using Element = FunctionRef<Expr(const Coords&)>;
/// An operand of a product at (batch, row or column, depth).
using ProductOperand = FunctionRef<Expr(const Coords&, const Coords&, const Coords&)>;
/// An operand of attention at (batch, query or key, feature).
using AttentionOperand = FunctionRef<Expr(const Coords&, const Index&, const Index&)>;

/// Any group may be empty. Put the dimension that should be contiguous (channels) last in `depth` and
/// `columns`.
struct ProductShape {
  Sizes batch;
  Sizes rows;
  Sizes columns;
  Sizes depth;
};

struct AttentionShape {
  Sizes batch;
  Index queries;
  Index keys;
  Index depth;
  Index features;
};

struct Write {
  Coords coords;
  Expr value;
  Expr condition = {};
};

struct Sorted {
  Tensor positions;  ///< Int32, along the last dimension.
  Tensor keys;
};

constexpr std::int64_t kShortestSortedRun = 8;
/// The keys and positions of a run fit in the 16 KiB of shared memory that every device has.
constexpr std::int64_t longest_sorted_run(DType key) { return key == DType::Int32 ? 2048 : 1024; }

/// Adds primitives to a graph. Operators say what each element is, and the passes decide what exists in
/// memory: views and cheap maps cost no dispatch, and work on constants alone happens at load. Empty tensors
/// need no care.
class Builder {
 public:
  Graph& graph() { return graph_; }
  Symbols& symbols() { return graph_.symbols; }
  bool holds(const Condition& condition) { return symbols().holds(condition); }

  // Primitives

  /// `element` is converted to `dtype`. Float16 and BFloat16 are rounded only where they reach memory or a
  /// `cast`.
  Tensor map(const Sizes& sizes, DType dtype, Element element);
  /// For use inside a map's element, and inside another `reduce`. An empty reduction gives the identity; on
  /// Bool, Maximum is "any" and Minimum "all". A reduction that ignores some of the map's axes is computed
  /// once for all of them, so a softmax or a norm is one map. Small windows are unrolled.
  Expr reduce(Reduction reduction, const Sizes& extents, Element element);
  /// The result's sizes are batch, rows, columns. `operand` is the operands' dtype in the model; sums are
  /// taken in its register type. Use Int8 only if both lie in [-128, 127]. Weights belong in `b`. No
  /// reductions inside.
  Tensor product(const ProductShape& shape, DType result, DType operand, ProductOperand a, ProductOperand b);
  /// The result's sizes are batch, queries, features. `score` turns (product, batch, query, key) into the
  /// softmax's argument; write a mask as select(visible, score, -infinity) so that masked keys are skipped. A
  /// fully masked row gives zeros. For grouped heads make the last batch axis the place within the group,
  /// unused by key and value.
  Tensor attention(const AttentionShape& shape, DType dtype, AttentionOperand query, AttentionOperand key,
                   AttentionOperand value,
                   FunctionRef<Expr(const Expr&, const Coords&, const Index&, const Index&)> score);
  /// The running reduction along the last dimension. It starts afresh where `restarts` is true, and at each
  /// multiple of `run`, a power of two. No reductions inside.
  Tensor scan(const Sizes& sizes, DType dtype, Reduction reduction, std::int64_t run, Element element,
              Element restarts);
  /// Orders each `run` elements along the last dimension by Int32 or Int64 keys, and equal keys by position.
  /// `run` is a power of two from `kShortestSortedRun` to `longest_sorted_run`.
  Sorted sort(const Tensor& keys, std::int64_t run);
  /// A copy of `base` (made in place where that is safe) with one write for each point of `domain`. Writes
  /// that differ only in the last `ordered_axes` axes happen in order, and others must not collide. `write`
  /// gets the tensor being written, which it may read at the coordinates that it writes, in order to
  /// accumulate.
  Tensor scatter(const Tensor& base, const Sizes& domain, int ordered_axes,
                 FunctionRef<Write(const Coords&, const Tensor&)> write);

  // Views

  Tensor reshape(const Tensor& tensor, const Sizes& sizes);
  Tensor permute(const Tensor& tensor, const std::vector<int>& order);
  /// The parts have one dtype and rank, and agree in every other dimension.
  Tensor concatenate(const std::vector<Tensor>& parts, int dim);

  /// The first element of an integer or bool tensor, if the host can know it before the run: it is computed
  /// from constants, sizes and elements of inputs.
  std::optional<Index> item(const Tensor& tensor);
  /// The same for a tensor whose elements count up along `dim` and are otherwise equal, as positions do.
  std::optional<Index> start_of_run(const Tensor& tensor, int dim);
  /// The first element of a tensor that is a constant or a view of one.
  std::optional<double> constant_item(const Tensor& tensor);

  // The graph's boundary, for the runtime

  /// Boundary tensors are row-major unless a layout is given. Buffers are read and written in whole 16-byte
  /// units.
  Tensor input(const Sizes& sizes, DType dtype, std::optional<Layout> layout = std::nullopt);
  Tensor output(const Tensor& value, std::optional<Layout> layout = std::nullopt);
  Tensor resident(const Sizes& sizes, DType dtype, std::optional<Layout> layout = std::nullopt);
  /// At the end of a run `resident` takes `value`, which has its sizes. Every read sees the old contents.
  void assign(const Tensor& resident, const Tensor& value);
  /// `strides` count elements, and may be empty for row-major. They are checked against `data`.
  Tensor constant(const std::vector<std::int64_t>& sizes, DType dtype, std::span<const std::byte> data,
                  const std::vector<std::int64_t>& strides = {});
  /// The same values, kept in memory with this layout and dtype. Use it for what a custom kernel reads or
  /// updates.
  Tensor pin(const Tensor& value, const Layout& layout);
  /// Memory for a custom kernel to write.
  Tensor pinned(const Sizes& sizes, DType dtype, const Layout& layout);
  void custom(Custom kernel);

  /// Labels the nodes added from now on.
  void set_source(std::string label);
  /// Lets `item` turn the element at an address of an input into a symbol.
  std::function<std::optional<Index>(TensorId input, std::int64_t address)> read_input;
  /// What operators leave for later ones, such as the integers behind a dequantised tensor.
  std::any operator_notes;

 private:
  Tensor add(Role role, const Sizes& sizes, DType dtype, std::optional<Layout> layout = std::nullopt);
  void add_node(Node node);
  Tensor copy(const Tensor& value, const Tensor& destination);
  Expr host_value(const Expr& value, int depth);

  Graph graph_;
  /// The index of the node that alone defines a tensor as a map, or -1.
  std::vector<int> definitions_;
};

}  // namespace pumice::ir
