// Single elements that the host can know before a run.
#include <bit>
#include <cmath>
#include <cstring>

#include "ir/builder.h"
#include "ir/rewrite.h"

namespace pumice::ir {
namespace {

/// Longer chains of maps are left to the device.
constexpr int kMaxDepth = 16;

template <typename Number>
Number read(const TensorInfo& tensor, std::int64_t address) {
  Number number{};
  std::memcpy(&number, tensor.data.data() + static_cast<std::size_t>(address) * sizeof(Number),
              sizeof(Number));
  return number;
}

double half_to_double(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double magnitude = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

Expr element_of(const TensorInfo& tensor, std::int64_t address) {
  switch (tensor.dtype) {
    case DType::Bool: return read<std::uint8_t>(tensor, address) != 0;
    case DType::UInt8: return int{read<std::uint8_t>(tensor, address)};
    case DType::Int8: return int{read<std::int8_t>(tensor, address)};
    case DType::Int16: return int{read<std::int16_t>(tensor, address)};
    case DType::Int32: return read<std::int32_t>(tensor, address);
    case DType::Int64: return cast(read<std::int64_t>(tensor, address), DType::Int64);
    case DType::Float16: return half_to_double(read<std::uint16_t>(tensor, address));
    case DType::BFloat16:
      return double{std::bit_cast<float>(std::uint32_t{read<std::uint16_t>(tensor, address)} << 16)};
    case DType::Float32: return double{read<float>(tensor, address)};
    default: return constant(read<double>(tensor, address), DType::Float64);
  }
}

}  // namespace

Expr Builder::host_value(const Expr& value, int depth) {
  if (value->has_reduce) return value;
  Rewriter rewriter;
  rewriter.after = [&](const Expr& expr) -> Expr {
    if (expr->op != Op::Load || depth == kMaxDepth) return expr;
    const TensorInfo& tensor = graph_[expr->tensor()];
    if (const int node = definitions_[static_cast<std::size_t>(expr->tensor())]; node >= 0) {
      return host_value(value_at(graph_.nodes[static_cast<std::size_t>(node)], expr->indices), depth + 1);
    }
    if (tensor.role != Role::Constant && tensor.role != Role::Input) return expr;
    const Index position = tensor.layout->address(expr->indices, tensor.sizes);
    if (position.varies()) return expr;
    const std::int64_t address = symbols().specialise(position);
    // A load under a branch that is not taken may lie outside.
    if (address < 0 || !holds(address < tensor.layout->element_count(tensor.sizes))) return expr;
    if (tensor.role == Role::Constant) return element_of(tensor, address);
    if (is_floating(tensor.dtype) || !read_input) return expr;
    const std::optional<Index> symbol = read_input(expr->tensor(), address);
    if (ir::product(tensor.sizes).is(1)) graph_[expr->tensor()].known_value = symbol;
    return symbol ? cast(Expr(*symbol), expr.type()) : expr;
  };
  return rewriter(value);
}

std::optional<Index> Builder::item(const Tensor& tensor) {
  if (is_floating(tensor.dtype) || ir::product(tensor.sizes).is(0)) return std::nullopt;
  const Expr value = host_value(tensor(Coords(tensor.sizes.size())), 0);
  if (value->op == Op::Test && !value->indices[0].varies()) return holds(value->condition()) ? 1 : 0;
  const std::optional<Index> index = as_index(value);
  return index && !index->varies() ? index : std::nullopt;
}

std::optional<Index> Builder::start_of_run(const Tensor& tensor, int dim) {
  if (is_floating(tensor.dtype) || ir::product(tensor.sizes).is(0)) return std::nullopt;
  const Coords axes = axes_for(tensor.sizes);
  const std::optional<Index> index = as_index(host_value(tensor(axes), 0));
  if (!index) return std::nullopt;
  const Index start = *index - axes.at(static_cast<std::size_t>(dim));
  return start.varies() ? std::nullopt : std::optional(start);
}

std::optional<double> Builder::constant_item(const Tensor& tensor) {
  if (ir::product(tensor.sizes).is(0)) return std::nullopt;
  const auto reader = std::exchange(read_input, nullptr);
  const Expr value = host_value(tensor(Coords(tensor.sizes.size())), 0);
  read_input = reader;
  return value->op == Op::Constant ? std::optional(value->number()) : std::nullopt;
}

}  // namespace pumice::ir
