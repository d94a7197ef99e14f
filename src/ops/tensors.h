// What the operator families share: coordinates, dtypes, broadcasting, checks and simple views.
#pragma once

#include "ops/context.h"

namespace pumice::ops {

// Lists of coordinates or sizes

Coords replaced(Coords at, int dim, const Index& value);
Coords inserted(Coords at, int dim, const Index& value);
Coords removed(Coords at, int dim);
Coords head(const Coords& at, int count);
Coords tail(const Coords& at, int count);
/// All but the first `count`, and all but the last.
Coords after(const Coords& at, int count);
Coords before_last(const Coords& at, int count);
Coords join(std::initializer_list<Coords> parts);
Sizes to_sizes(const std::vector<std::int64_t>& integers);

/// Whether 0 <= position < size.
Expr within(const Index& position, const Index& size);
Expr within(const Coords& at, const Sizes& sizes);
Index clamped(const Index& position, const Index& low, const Index& high);
/// Brings a constant such as the largest int64, which stands for "the end", to where arithmetic cannot
/// overflow.
Index saturated(const Index& position);
/// An integer from the data as a coordinate, where negative ones count from the end.
Index wrapped_index(const Expr& value, const Index& size);

// Dtypes

DType promote_types(DType left, DType right);
/// PyTorch's common type of tensors and numbers, in which numbers and rank-0 tensors count for less.
DType result_type(const Values& operands);
/// Float32 in place of an integer or bool type.
DType to_floating(DType dtype);
bool is_integer(DType dtype);
/// What Builder::product should be told of operands of this dtype.
DType product_dtype(DType dtype);
/// The dtype of a sum over the input: the argument dtype, or else the input's with integers widened to int64.
DType accumulation_dtype(Context& op);
/// For arithmetic in `dtype`: 16-bit floats are computed in float32.
Expr computed_as(const Expr& value, DType dtype);

// Checks

bool same_sizes(Context& op, const Sizes& left, const Sizes& right);
bool is_empty(Context& op, const Sizes& sizes);
void require_sizes(Context& op, const Tensor& tensor, const Sizes& sizes, std::string_view what);
void require_equal(Context& op, const Index& actual, const Index& expected, std::string_view what);
void require_rank(const Tensor& tensor, int least, int most, std::string_view what);
void require_floating(const Tensor& tensor, std::string_view what = "the input");
void require_integer(const Tensor& tensor, std::string_view what);
/// Indices from the data are checked as a kernel reads them, except into a dimension that has no element to
/// read.
void require_indexable(Context& op, const Index& size, const Sizes& index_sizes);
/// Which dimensions a list names, none of them twice.
std::vector<bool> dim_set(const std::vector<std::int64_t>& dims, int rank);

// Broadcasting

Sizes broadcast(Context& op, const Sizes& left, const Sizes& right);
/// The sizes of a tensor, and none for a number or None.
Sizes sizes_of(const Value& operand);
void require_broadcastable(Context& op, const Sizes& from, const Sizes& to, std::string_view what);
/// The coordinates within `sizes` of the point `at` of a shape that they broadcast to.
Coords broadcast_coords(Context& op, const Sizes& sizes, const Coords& at);
/// An element of a tensor that is broadcast to the shape of `at`, or a number.
Expr element_of(Context& op, const Value& operand, const Coords& at = {});

// Simple tensors

Tensor filled(Context& op, const Sizes& sizes, DType dtype, const Expr& value);
Tensor convert(Context& op, const Tensor& tensor, DType dtype);
Tensor flattened(Context& op, const Tensor& tensor);
Tensor at_least_1d(Context& op, const Tensor& tensor);
Tensor unsqueezed(Context& op, const Tensor& tensor, int dim);
Tensor expanded(Context& op, const Tensor& tensor, const Sizes& sizes);
Tensor selected(Context& op, const Tensor& x, int dim, const Index& position);
Tensor narrow(Context& op, const Tensor& tensor, int dim, const Index& start, const Index& length);
Tensor move_dim(Context& op, const Tensor& tensor, int from, int to);
/// An optional argument with one element for each of `count` channels, as a vector.
std::optional<Tensor> channel_vector(Context& op, std::string_view name, const Index& count);

}  // namespace pumice::ops
