#pragma once

#include "ops/tensors.h"

namespace pumice::ops {

/// The elements that x[indices] names, by NumPy's rules: the index tensors broadcast to one shape, which
/// takes the place of the indexed dimensions if those are adjacent and otherwise comes first.
class AdvancedIndex {
 public:
  /// Reads the argument indices, in which None keeps a dimension.
  explicit AdvancedIndex(Context& op);

  const Sizes& shape() const { return shape_; }
  /// The sizes of the dimensions that are not indexed.
  const Sizes& kept() const { return kept_; }
  /// Sizes or coordinates of the selection, from those in the kept dimensions and those in the shape.
  Coords arranged(const Coords& kept, const Coords& point) const;
  /// The coordinates in x of an element of the selection.
  Coords source(const Coords& at) const;

 private:
  Context& op_;
  /// One for each dimension of x.
  Values indices_;
  Sizes shape_;
  Sizes kept_;
  int place_ = 0;
};

bool is_mask(const Tensor& index);

/// For gather and scatter: the index has the rank of `tensor` and is no larger, except along `free_dim`.
void require_index_fits(Context& op, const Tensor& index, const Tensor& tensor, int free_dim,
                        std::string_view what);

}  // namespace pumice::ops
