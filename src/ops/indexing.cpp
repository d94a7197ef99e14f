// Operators that read at positions found in the data.
#include "ops/indexing.h"

#include "ops/layers.h"
#include "ops/quantised.h"
#include "ops/table.h"

namespace pumice::ops {
namespace {

Value lower_embedding(Context& op) { return embedding(op, op.input(), op.tensor("indices")); }

Value lower_index_select(Context& op) {
  const Tensor x = at_least_1d(op, op.input());
  const int dim = op.dim("dim", x.rank());
  require_rank(op.tensor("index"), 0, 1, "the index");
  const Tensor index = at_least_1d(op, op.tensor("index"));
  require_integer(index, "the index");
  require_indexable(op, x.sizes[dim], index.sizes);
  const Tensor result = op.map(replaced(x.sizes, dim, index.sizes[0]), x.dtype, [&](const Coords& at) {
    return x(replaced(at, dim, ir::checked_index(index({at[dim]}), x.sizes[dim])));
  });
  return op.input().rank() == 0 ? op.reshape(result, {}) : result;
}

Value lower_gather(Context& op) {
  const Tensor x = at_least_1d(op, op.input());
  const Tensor index = at_least_1d(op, op.tensor("index"));
  const int dim = op.dim("dim", x.rank());
  if (is_empty(op, index.sizes)) return filled(op, index.sizes, x.dtype, false);
  require_index_fits(op, index, x, dim, "the input");
  require_indexable(op, x.sizes[dim], index.sizes);
  const Tensor result = op.map(index.sizes, x.dtype, [&](const Coords& at) {
    return x(replaced(at, dim, ir::checked_index(index(at), x.sizes[dim])));
  });
  return op.reshape(result, op.tensor("index").sizes);
}

Value lower_take(Context& op) {
  const Tensor flat = flattened(op, op.input());
  const Tensor& index = op.tensor("index");
  require_integer(index, "the index");
  require_indexable(op, flat.sizes[0], index.sizes);
  return op.map(index.sizes, flat.dtype,
                [&](const Coords& at) { return flat({wrapped_index(index(at), flat.sizes[0])}); });
}

Value lower_index(Context& op) {
  const AdvancedIndex index(op);
  return op.map(index.arranged(index.kept(), index.shape()), op.input().dtype,
                [&](const Coords& at) { return op.input()(index.source(at)); });
}

constexpr Operator kIndexing[] = {
    {"embedding",
     "Tensor weight, Tensor indices, int padding_idx=-1, bool scale_grad_by_freq=False, bool sparse=False",
     lower_embedding},
    {"index_select", "Tensor self, int dim, Tensor index", lower_index_select},
    {"gather", "Tensor self, int dim, Tensor index, bool sparse_grad=False", lower_gather},
    {"take", "Tensor self, Tensor index", lower_take},
    {"index.Tensor _unsafe_index.Tensor", "Tensor self, Tensor?[] indices", lower_index},
};

}  // namespace

AdvancedIndex::AdvancedIndex(Context& op) : op_(op), indices_(std::get<Values>(op.value("indices"))) {
  const Tensor& x = op.input();
  require(std::ssize(indices_) <= x.rank(), "has {} indices for rank {}", indices_.size(), x.rank());
  indices_.resize(x.rank());
  int runs = 0;
  for (int dim = 0; dim < x.rank(); ++dim) {
    const auto* index = std::get_if<Tensor>(&indices_[dim]);
    if (index == nullptr) {
      kept_.push_back(x.sizes[dim]);
      continue;
    }
    if (is_mask(*index))
      fail(ErrorKind::Unsupported, "the number of elements that this mask selects depends on the data");
    require_integer(*index, "an index");
    shape_ = broadcast(op, shape_, index->sizes);
    if (dim == 0 || indices_[dim - 1].index() == 0) place_ = ++runs == 1 ? dim : 0;
  }
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (indices_[dim].index() != 0) require_indexable(op, x.sizes[dim], shape_);
  }
}

Coords AdvancedIndex::arranged(const Coords& kept, const Coords& point) const {
  return join({head(kept, place_), point, after(kept, place_)});
}

Coords AdvancedIndex::source(const Coords& at) const {
  const int end = place_ + static_cast<int>(shape_.size());
  const Coords point = after(head(at, end), place_);
  Coords source = join({head(at, place_), after(at, end)});
  for (int dim = 0; dim < std::ssize(indices_); ++dim) {
    if (indices_[dim].index() == 0) continue;
    source =
        inserted(source, dim, wrapped_index(element_of(op_, indices_[dim], point), op_.input().sizes[dim]));
  }
  return source;
}

bool is_mask(const Tensor& index) { return index.dtype <= DType::UInt8; }

void require_index_fits(Context& op, const Tensor& index, const Tensor& tensor, int free_dim,
                        std::string_view what) {
  require_integer(index, "the index");
  require_rank(index, tensor.rank(), tensor.rank(), "the index");
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    if (dim == free_dim || op.holds(index.sizes[dim] <= tensor.sizes[dim])) continue;
    fail(ErrorKind::InvalidArgument, "an index of sizes {} is larger than {} of sizes {}",
         op.describe(index.sizes), what, op.describe(tensor.sizes));
  }
}

Tensor embedding(Context& op, const Tensor& table, const Tensor& ids) {
  require_rank(table, 2, 2, "the weight");
  require_integer(ids, "the indices");
  require_indexable(op, table.sizes[0], ids.sizes);
  const Quantised* source = quantised_source(op, table);
  return op.map(join({ids.sizes, {table.sizes[1]}}), table.dtype, [&](const Coords& at) {
    const Coords element = {ir::checked_index(ids(before_last(at, 1)), table.sizes[0]), at.back()};
    return source != nullptr ? source->value(element) : table(element);
  });
}

Operators indexing_operators() { return kIndexing; }

}  // namespace pumice::ops
