#include "runtime/node_functions.h"

#include <algorithm>

#include "base/fail.h"

namespace pumice::runtime {
namespace {

void flatten_results(NodeResults& results) {
  std::vector<std::int64_t> flat;
  for (std::size_t entry = 0; entry < results.view.size(); ++entry) {
    const Sizes& sizes = results.view[entry];
    flat.push_back(results.set[entry] ? std::ssize(sizes) : -1);
    if (results.set[entry]) flat.insert(flat.end(), sizes.begin(), sizes.end());
  }
  flat.insert(flat.end(), results.global_size.begin(), results.global_size.end());
  results.varies.resize(flat.size());
  for (std::size_t position = 0; position < std::min(flat.size(), results.flat.size()); ++position) {
    if (flat[position] != results.flat[position]) results.varies[position] = true;
  }
  results.flat = std::move(flat);
}

}  // namespace

const NodeResults& NodeFunctions::call(std::size_t node, const NodeView& view, ComputeGraph& graph) {
  if (memos_.size() <= node) memos_.resize(node + 1);
  Memo& memo = memos_[node];
  if (memo.view == view) return memo.results;

  memo.view.reset();
  memo.results.view = view;
  memo.results.set.assign(view.size(), false);
  running_ = &program_.nodes[node];
  results_ = &memo.results;
  try {
    if (running_->definition.resize) running_->definition.resize(graph);
    if (running_->definition.global_size) memo.results.global_size = running_->definition.global_size(graph);
  } catch (...) {
    running_ = nullptr;
    throw;
  }
  running_ = nullptr;
  flatten_results(memo.results);
  memo.view = view;
  return memo.results;
}

void NodeFunctions::forget_from(std::size_t node) { memos_.resize(std::min(memos_.size(), node)); }

std::size_t NodeFunctions::entry_of(ValueRef ref) const {
  const auto found = std::ranges::find(running_->watched, ref);
  if (found == running_->watched.end()) {
    fail(ErrorKind::InvalidArgument, "{} is not among the node's args or resize_args",
         program_.describe(ref));
  }
  return static_cast<std::size_t>(found - running_->watched.begin());
}

void NodeFunctions::set(ValueRef ref, const Sizes& sizes) {
  const std::size_t entry = entry_of(ref);
  results_->view[entry] = sizes;
  results_->set[entry] = true;
}

}  // namespace pumice::runtime
