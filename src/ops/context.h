#pragma once

#include "base/fail.h"
#include "ops/schema.h"

namespace pumice::ops {

using ir::branch;
using ir::cast;
using ir::Coords;
using ir::Expr;
using ir::Index;
using ir::Reduction;
using ir::select;
using ir::Sizes;
using ir::Tensor;

using Values = std::vector<Value>;

class Context;

/// The elements of an elementwise operator's tensors and numbers, in the order of its schema. None is empty.
using Terms = const std::vector<Expr>&;

/// A row of the operator table.
struct Operator {
  /// Separated by spaces. A name without "::" is in the aten namespace, and one that starts with it is in
  /// none. The `out`, `_copy` and in-place spellings follow from these.
  std::string_view names;
  std::string_view schema;
  Value (*lower)(Context&);
  /// What an elementwise operator computes. Its `lower` says how dtypes combine.
  Expr (*formula)(Terms) = nullptr;
};

/// One call while it is lowered. Arguments are found by their names in the schema and have the schema's
/// types. One that the schema lacks reads as None, so that a function can serve several overloads.
class Context {
 public:
  Context(ir::Builder& builder, const Operator& entry, std::string_view name, const Schema& schema,
          Values values, std::span<const DType> result_dtypes);

  ir::Builder& builder() const { return builder_; }
  const Operator& entry() const { return entry_; }
  /// Without namespace or overload, such as "max_pool2d".
  std::string_view name() const { return name_; }
  bool is_named(std::string_view part) const { return name_.find(part) != std::string_view::npos; }
  /// The 2 of "max_pool2d".
  int spatial_rank() const;

  const Schema& schema() const { return schema_; }
  const Values& values() const { return values_; }
  const Value& value(std::string_view name) const;
  bool has(std::string_view name) const { return value(name).index() != 0; }
  /// The first argument.
  const Tensor& input() const { return std::get<Tensor>(values_[0]); }
  const Tensor& tensor(std::string_view name) const { return std::get<Tensor>(value(name)); }
  std::optional<Tensor> optional_tensor(std::string_view name) const;
  std::vector<Tensor> tensors(std::string_view name) const;
  const Index& index(std::string_view name) const { return std::get<Index>(value(name)); }
  /// None reads as an empty list.
  Sizes indices(std::string_view name) const;
  /// These specialise the plan to the present values. Prefer `index` for anything that may follow a size.
  std::int64_t integer(std::string_view name) const { return specialise(index(name)); }
  std::vector<std::int64_t> integers(std::string_view name) const;
  /// One integer for each of `count` dimensions, each at least `least`. A single one stands for all.
  std::vector<std::int64_t> per_dimension(std::string_view name, int count, std::int64_t least) const;
  /// A dimension of a tensor of that rank, counted from the end if negative.
  int dim(std::string_view name, int rank) const;
  double real(std::string_view name) const;
  /// None reads as false, and as the empty string.
  bool flag(std::string_view name) const;
  std::string_view text(std::string_view name) const;

  /// What the file says of a result.
  std::optional<DType> recorded_dtype(std::size_t result = 0) const;
  /// The argument, or else what the file says of the result, or else `fallback`.
  DType dtype(std::string_view name, DType fallback, std::size_t result = 0) const;

  /// Gives a tensor argument a new value.
  void mutate(std::string_view name, const Tensor& value);
  std::vector<std::pair<int, Tensor>> take_mutations() { return std::move(mutations_); }

  Tensor map(const Sizes& sizes, DType dtype, ir::Element element) {
    return builder_.map(sizes, dtype, element);
  }
  Expr reduce(Reduction reduction, const Sizes& extents, ir::Element element) {
    return builder_.reduce(reduction, extents, element);
  }
  Tensor reshape(const Tensor& tensor, const Sizes& sizes) { return builder_.reshape(tensor, sizes); }
  bool holds(const ir::Condition& condition) const { return builder_.holds(condition); }
  std::int64_t specialise(const Index& index) const { return builder_.symbols().specialise(index); }
  std::int64_t bound(const Index& index) const { return builder_.symbols().bound(index); }
  /// The present values, for messages.
  std::int64_t hint(const Index& index) const { return builder_.symbols().hint(index); }
  std::string describe(const Sizes& sizes) const;

 private:
  ir::Builder& builder_;
  const Operator& entry_;
  std::string_view name_;
  const Schema& schema_;
  Values values_;
  std::span<const DType> result_dtypes_;
  std::vector<std::pair<int, Tensor>> mutations_;
  Value none_;
};

/// Rank 0 accepts 0 and -1, as in PyTorch.
int wrap_dim(std::int64_t dim, int rank);

}  // namespace pumice::ops
