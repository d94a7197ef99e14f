#pragma once

#include "runtime/trace.h"
#include "runtime/workspace.h"

namespace pumice::runtime {

/// The integers of a plan that depend on its symbols, in one buffer that the host writes: the parameters of
/// kernels, and the group counts of indirect dispatches.
class ParameterTable {
 public:
  struct Range {
    std::int64_t offset = 0;
    std::int64_t bytes = 0;
  };

  explicit ParameterTable(std::int64_t alignment) : alignment_(alignment) {}

  /// Equal lists share a range.
  Range add(std::span<const ir::Index> integers);
  Range add(ValueRef params, const Program& program);
  void allocate(Allocator& allocator);
  gpu::Buffer slice(const Range& range) const { return buffer_.slice(range.offset, range.bytes); }
  std::int64_t bytes() const { return size_; }

  /// Writes the words that differ from the last time.
  void update(std::span<const std::int64_t> symbols);
  void copy_params(const Program& program);

 private:
  struct Word {
    std::int64_t offset = 0;
    int slot = 0;
    std::int32_t written = 0;
  };
  Range append(std::size_t bytes);

  std::int64_t alignment_;
  std::int64_t size_ = 0;
  ir::Evaluator evaluator_;
  std::vector<Word> words_;
  std::map<Fingerprint, Range> ranges_;
  std::map<ValueRef, Range> params_;
  gpu::Buffer buffer_;
};

}  // namespace pumice::runtime
