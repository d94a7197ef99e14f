#pragma once

#include "ir/rewrite.h"
#include "passes/passes.h"

namespace pumice::passes {

/// A value for each tensor of a graph.
template <typename Value>
class PerTensor {
 public:
  explicit PerTensor(const ir::Graph& graph, const Value& initial = {})
      : entries_(graph.tensors.size(), {initial}), initial_(initial) {}

  /// Tensors added since have the initial value.
  Value& operator[](ir::TensorId id) {
    if (static_cast<std::size_t>(id) >= entries_.size())
      entries_.resize(static_cast<std::size_t>(id) + 1, {initial_});
    return entries_[static_cast<std::size_t>(id)].value;
  }
  const Value& operator[](ir::TensorId id) const {
    return static_cast<std::size_t>(id) < entries_.size() ? entries_[static_cast<std::size_t>(id)].value
                                                          : initial_;
  }

 private:
  struct Entry {
    Value value;
  };
  std::vector<Entry> entries_;
  Value initial_;
};

/// The positions of the nodes that read and write each tensor, in order.
struct Usage {
  explicit Usage(const ir::Graph& graph);

  PerTensor<std::vector<std::size_t>> readers;
  PerTensor<std::vector<std::size_t>> writers;
};

/// What has been read and written so far in a walk over the nodes, to tell how far one may move.
class Hazards {
 public:
  explicit Hazards(const ir::Graph& graph) : graph_(graph), last_read_(graph, -1), last_write_(graph, -1) {}

  void note(const ir::Node& node, std::size_t position);
  /// Whether `node` is independent of every node after `position`, so that it can cross them in either
  /// direction.
  bool commutes_since(const ir::Node& node, std::size_t position) const;

 private:
  const ir::Graph& graph_;
  PerTensor<std::ptrdiff_t> last_read_;
  PerTensor<std::ptrdiff_t> last_write_;
};

/// An intermediate that the passes may drop, rename or lay out as they like.
bool is_free(const ir::TensorInfo& tensor);
bool is_constant(const ir::TensorInfo& tensor);
bool runs_at_load(const ir::Graph& graph, const ir::Node& node);
bool is_heavy(const ir::Node& node);
/// Whether the node alone defines a free tensor as a map of tensors that do not change afterwards.
bool is_inlinable(const ir::Graph& graph, const Usage& usage, std::size_t position);
/// Whether its value is the same in every run.
bool is_fixed(const ir::Graph& graph, const ir::Expr& expr);
/// Which tensors are the same in every run.
PerTensor<bool> find_fixed_tensors(const ir::Graph& graph);

std::int64_t element_count(const ir::Graph& graph, ir::TensorId tensor);
/// The number of points spanned by the axes that an expression depends on.
std::int64_t points_of(const ir::Graph& graph, const ir::Expr& expr);
/// The distinct loads of a tensor.
std::vector<ir::Expr> loads_of(const ir::Node& node, ir::TensorId tensor);
/// Whether the device can bind all of a node's tensors, and its code is of a size that compiles quickly.
bool fits_one_kernel(const ir::Graph& graph, const ir::Node& node, const Target& target,
                     int further_buffers = 0);
/// Whether the node is a map or scatter with no order or reduction of its own.
bool can_be_epilogue(const ir::Graph& graph, const ir::Node& node, bool may_update = false);
/// Whether the node reads a tensor that it writes. Its kernel accesses that one word at a time.
bool updates_in_place(const ir::Node& node);

/// Makes a node read the value of a definition in place of its tensor.
void inline_definition(ir::Node& node, const ir::Node& definition);
/// Makes a node read `to` wherever it read `from`. They have the same sizes.
void redirect_loads(const ir::Graph& graph, ir::Node& node, ir::TensorId from, ir::TensorId to);
/// A node that copies a tensor to another of the same sizes.
ir::Node make_copy(const ir::Graph& graph, ir::TensorId from, ir::TensorId to, std::vector<int> sources = {});
/// Adds nodes that write folded tensors after the others that do.
void add_load_steps(ir::Graph& graph, std::vector<ir::Node> steps);
void add_sources(ir::Node& node, const ir::Node& absorbed);
/// Marks a node for `remove_dead_code`.
void clear(ir::Node& node);

}  // namespace pumice::passes
