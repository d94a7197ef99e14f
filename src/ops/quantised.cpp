#include "ops/quantised.h"

#include <algorithm>
#include <map>

#include "ops/groups.h"
#include "ops/math.h"

namespace pumice::ops {
namespace {

using Sources = std::map<ir::TensorId, Quantised>;

Sources& sources_of(Context& op) {
  std::any& notes = op.builder().operator_notes;
  return notes.has_value() ? std::any_cast<Sources&>(notes) : notes.emplace<Sources>();
}

bool varies_along(const Quantised& source, const std::vector<bool>& dims) {
  for (std::size_t dim = 0; dim < dims.size(); ++dim) {
    if (dims[dim] && source.affine.varies[dim] && !source.sizes[dim].is(1)) return true;
  }
  return false;
}

/// Two values a byte, each plus 8, the even one in the low half.
StoredElement packed_in_pairs(Context& op, const Tensor& integers) {
  const int last = integers.rank() - 1;
  const Tensor bytes =
      op.map(replaced(integers.sizes, last, integers.sizes[last] / 2), DType::UInt8, [&](const Coords& at) {
        const auto half = [&](int which) {
          return (integers(replaced(at, last, at[last] * 2 + which)) + 8) & 15;
        };
        return half(0) | (half(1) << 4);
      });
  return
      [bytes](const Coords& at) { return packed_field(bytes, before_last(at, 1), at.back(), 4, false) - 8; };
}

bool is_stored_zeros(Context& op, const Tensor& tensor) {
  const ir::TensorInfo& info = op.builder().graph()[tensor.id];
  return info.role == ir::Role::Constant &&
         std::ranges::all_of(info.data, [](std::byte byte) { return byte == std::byte{0}; });
}

/// Parameters are used in 32 bits, whatever they are stored in.
StoredElement block_parameter(Context& op, const Value& given, const Sizes& counts, const Sizes& block,
                              std::string_view what) {
  const auto* tensor = std::get_if<Tensor>(&given);
  if (tensor == nullptr) return [number = element_of(op, given)](const Coords&) { return number; };
  require_equal(op, ir::product(tensor->sizes), ir::product(counts), what);
  return [stored = *tensor, counts, block](const Coords& at) {
    Coords place;
    for (std::size_t dim = 0; dim < at.size(); ++dim)
      place.push_back(counts[dim].is(1) ? 0 : at[dim] / block[dim]);
    const Expr parameter = stored(ir::unflatten(ir::flatten(place, counts), stored.sizes));
    return cast(parameter, is_floating(stored.dtype) ? DType::Float32 : DType::Int32);
  };
}

}  // namespace

Sizes block_counts(Context& op, const Sizes& sizes, const Sizes& block) {
  Sizes counts;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    const bool whole = !block[dim].is(1) && op.holds(block[dim] == sizes[dim]);
    require(whole || (op.holds(block[dim] > 0) && op.holds(sizes[dim] % block[dim] == 0)),
            "blocks of {} do not divide a size of {}", op.hint(block[dim]), op.hint(sizes[dim]));
    counts.push_back(whole ? 1 : sizes[dim] / block[dim]);
  }
  return counts;
}

Affine per_tensor(Context& op, const Tensor& x, std::string_view scale, std::string_view zero_point) {
  return Affine::per_tensor(x.rank(), op.real(scale), Expr(op.index(zero_point)));
}

Affine blockwise(Context& op, const Sizes& sizes, const Sizes& block, const Value& scales,
                 const Value& zero_points) {
  const Sizes counts = block_counts(op, sizes, block);
  // Symmetric weights come with a tensor of zeros, and only without it can a product be taken in integers.
  const auto* zeros = std::get_if<Tensor>(&zero_points);
  const bool symmetric = zero_points.index() == 0 || (zeros != nullptr && is_stored_zeros(op, *zeros));
  Affine affine{block_parameter(op, scales, counts, block, "the number of scales"),
                block_parameter(op, symmetric ? Value(Index(0)) : zero_points, counts, block,
                                "the number of zero points"),
                {}};
  for (const Index& count : counts) affine.varies.push_back(!count.is(1));
  return affine;
}

Affine Affine::per_tensor(int rank, const Expr& scale, const Expr& zero_point) {
  return {[scale](const Coords&) { return scale; }, [zero_point](const Coords&) { return zero_point; },
          std::vector<bool>(rank)};
}

Expr Quantised::centred(const Coords& at) const { return integer(at) - affine.zero_point(at); }

Expr Quantised::value(const Coords& at) const { return cast(centred(at), DType::Float32) * affine.scale(at); }

Quantised Quantised::permuted(const std::vector<int>& order) const {
  const auto reorder = [&](const StoredElement& element) -> StoredElement {
    return [element, order](const Coords& at) {
      Coords source(at.size());
      for (std::size_t dim = 0; dim < at.size(); ++dim) source[order[dim]] = at[dim];
      return element(source);
    };
  };
  Quantised result{{}, reorder(integer), {reorder(affine.scale), reorder(affine.zero_point), {}}, fits_int8};
  for (const int dim : order) {
    result.sizes.push_back(sizes[dim]);
    result.affine.varies.push_back(affine.varies[dim]);
  }
  return result;
}

Tensor dequantise(Context& op, const Quantised& source, DType dtype) {
  require(is_floating(dtype), "cannot dequantise to {}", name_of(dtype));
  const Tensor reals = op.map(source.sizes, dtype, [&](const Coords& at) { return source.value(at); });
  note_source(op, reals, source);
  return reals;
}

Tensor dequantise(Context& op, const Tensor& integers, const Affine& affine, DType dtype, ir::Range range) {
  require_integer(integers, "the quantised tensor");
  Quantised source{integers.sizes, integers, affine, integers.dtype <= DType::Int8};
  const bool stored = op.builder().graph()[integers.id].role == ir::Role::Constant;
  if (stored && range.low >= -8 && range.high <= 7 && integers.rank() == 2 &&
      op.holds(integers.sizes[1] % 2 == 0)) {
    source.integer = packed_in_pairs(op, integers);
  } else if (integers.dtype == DType::UInt8) {
    source.integer = [integers](const Coords& at) { return integers(at) - 128; };
    source.affine.zero_point = [unsigned_zero = affine.zero_point](const Coords& at) {
      return unsigned_zero(at) - 128;
    };
  }
  return dequantise(op, source, dtype);
}

Tensor quantise(Context& op, const Tensor& x, const Affine& affine, DType dtype, ir::Range range,
                bool rounds_last) {
  require_floating(x);
  require(is_integer(dtype), "cannot quantise to {}", name_of(dtype));
  require(range.low <= range.high, "quant_min is above quant_max");
  return op.map(x.sizes, dtype, [&](const Coords& at) {
    const Expr scale = affine.scale(at);
    const Expr inverse = literal(scale) ? Expr(1 / *literal(scale)) : divide(1.0, scale);
    const Expr scaled = x(at) * inverse;
    const Expr zero_point = affine.zero_point(at);
    return clamp(rounds_last ? round_to_even(scaled + zero_point) : round_to_even(scaled) + zero_point,
                 static_cast<double>(range.low), static_cast<double>(range.high));
  });
}

const Quantised* quantised_source(Context& op, const Tensor& tensor) {
  const Sources& sources = sources_of(op);
  const auto found = sources.find(tensor.id);
  return found == sources.end() ? nullptr : &found->second;
}

void note_source(Context& op, const Tensor& tensor, Quantised source) {
  sources_of(op).emplace(tensor.id, std::move(source));
}

Expr packed_field(const Tensor& bytes, const Coords& row, const Index& position, int bits, bool high_first) {
  const int fields = 8 / bits;
  const Index place = high_first ? Index(fields - 1) - position % fields : position % fields;
  return (bytes(join({row, {position / fields}})) >> Expr(place * bits)) & ((1 << bits) - 1);
}

Operands::Operands(Context& op, const Tensor& x, const std::vector<bool>& x_depth, const Tensor& weight,
                   const std::vector<bool>& weight_depth, bool whole_depth)
    : op_(op),
      x_(x),
      weight_(weight),
      dtype_(promote_types(x.dtype, weight.dtype)),
      weight_source_(quantised_source(op, weight)) {
  if (weight_source_ == nullptr) return;
  scale_weight_after_ = weight_source_->fits_int8 && !varies_along(*weight_source_, weight_depth);
  const Quantised* x_source = quantised_source(op, x);
  if (!scale_weight_after_ || !whole_depth || x_source == nullptr || !x_source->fits_int8) return;
  if (varies_along(*x_source, x_depth) || is_empty(op, x.sizes) || is_empty(op, weight.sizes)) return;
  const Expr x_zero = x_source->affine.zero_point(Coords(x.rank()));
  const double known_zero = literal(x_zero).value_or(0);
  if (is_floating(x_zero.type()) || known_zero < -128 || known_zero > 127) return;
  if (literal(weight_source_->affine.zero_point(Coords(weight.rank()))) != 0) return;
  x_source_ = x_source;
  const Tensor integers = op.map(weight.sizes, DType::Int8, weight_source_->integer);
  weight_sums_ = reduce_groups(op, integers, weight_depth, true, DType::Int32,
                               [](const Group& group) { return group.fold(Reduction::Sum); });
}

DType Operands::operand_dtype() const { return x_source_ != nullptr ? DType::Int8 : product_dtype(dtype_); }

DType Operands::sum_dtype() const { return is_plain() ? dtype_ : ir::register_type(operand_dtype()); }

Expr Operands::activation(const Coords& at) const {
  return x_source_ != nullptr ? x_source_->integer(at) : x_(at);
}

Expr Operands::padding(const Coords& at) const {
  return x_source_ != nullptr ? x_source_->affine.zero_point(at) : 0;
}

Expr Operands::weight(const Coords& at) const {
  if (weight_source_ == nullptr) return weight_(at);
  return scale_weight_after_ ? weight_source_->centred(at) : weight_source_->value(at);
}

Expr Operands::finish(const Expr& sum, const Coords& x_at, const Coords& weight_at) const {
  if (is_plain()) return sum;
  const Expr weight_scale = weight_source_->affine.scale(weight_at);
  if (x_source_ == nullptr) return sum * weight_scale;
  const Expr offset = x_source_->affine.zero_point(x_at) * element_of(op_, weight_sums_, weight_at);
  return (sum - offset) * (x_source_->affine.scale(x_at) * weight_scale);
}

}  // namespace pumice::ops
