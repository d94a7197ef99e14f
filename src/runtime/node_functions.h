#pragma once

#include "runtime/trace.h"

namespace pumice::runtime {

/// Calls the resize and size functions of nodes, and remembers their answers. While one runs, the graph's
/// queries are answered from here, so that it sees its arguments as they are at its own place in the program.
class NodeFunctions {
 public:
  explicit NodeFunctions(const Program& program) : program_(program) {}

  const NodeResults& call(std::size_t node, const NodeView& view, ComputeGraph& graph);
  const NodeResults& last_results(std::size_t node) const { return memos_[node].results; }
  void forget_from(std::size_t node);

  bool is_running() const { return running_ != nullptr; }
  /// For the running function. The value of a SymInt counts as its one size.
  const Sizes& get(ValueRef ref) const { return results_->view[entry_of(ref)]; }
  void set(ValueRef ref, const Sizes& sizes);

 private:
  struct Memo {
    std::optional<NodeView> view;
    NodeResults results;
  };
  std::size_t entry_of(ValueRef ref) const;

  const Program& program_;
  std::deque<Memo> memos_;
  const Node* running_ = nullptr;
  NodeResults* results_ = nullptr;
};

}  // namespace pumice::runtime
