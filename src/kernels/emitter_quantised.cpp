// Turns quantised weights into float16 two at a time, with no conversion instruction: a small integer placed
// in the low bits of 1024.0 is a float16 already. That is a third of the work of going through float32.
#include <fmt/format.h>

#include "kernels/emitter.h"

namespace pumice::kernels {
namespace {

/// (field - offset - zero_point) * scale, where the field is some bits of a loaded byte.
struct Dequantised {
  ir::Expr byte;
  int shift = 0;
  int mask = 255;
  std::int64_t offset = 0;
  ir::Expr zero_point;
  ir::Expr scale;
};

bool is_byte(const ir::Expr& expr) {
  return expr->op == ir::Op::Load && (expr->values == DType::Int8 || expr->values == DType::UInt8);
}

std::optional<Dequantised> match_dequantised(ir::Expr expr) {
  Dequantised parts;
  // Takes off an operation whose second operand is a small constant.
  const auto peel = [&](ir::Op op) -> std::optional<int> {
    if (expr->op != op || expr->arguments[1]->op != ir::Op::Constant ||
        std::abs(expr->arguments[1]->number()) > 255)
      return std::nullopt;
    return static_cast<int>(std::exchange(expr, ir::Expr(expr->arguments[0]))->arguments[1]->integer);
  };
  if (expr->op == ir::Op::Cast && expr->values == DType::Float16) expr = ir::Expr(expr->arguments[0]);
  if (expr->op == ir::Op::Multiply)
    parts.scale = std::exchange(expr, ir::Expr(expr->arguments[0]))->arguments[1];
  if (expr->op == ir::Op::Cast && is_floating(expr->values)) expr = ir::Expr(expr->arguments[0]);
  if (expr.type() != DType::Int32) return std::nullopt;
  if (expr->op == ir::Op::Subtract && is_byte(expr->arguments[1])) {
    parts.zero_point = std::exchange(expr, ir::Expr(expr->arguments[0]))->arguments[1];
  }
  parts.offset = peel(ir::Op::Subtract).value_or(0);
  if (const std::optional<int> mask = peel(ir::Op::And)) {
    parts.mask = *mask;
    parts.shift = peel(ir::Op::ShiftRight).value_or(0);
    if (parts.mask != 15 || (parts.shift != 0 && parts.shift != 4)) return std::nullopt;
  }
  parts.byte = expr;
  // A scale for 8 bits is small enough to lose digits in float16, unless it is stored so.
  const bool scalable = parts.scale.empty() || parts.mask == 15 || parts.scale->values == DType::Float16;
  return is_byte(expr) && scalable ? std::optional(parts) : std::nullopt;
}

}  // namespace

std::optional<std::string> Emitter::dequantise_pair(const ir::Expr& first, const ir::Expr& second) {
  const std::optional<Dequantised> low = match_dequantised(first);
  const std::optional<Dequantised> high = match_dequantised(second);
  if (!kernel_.capabilities().float16 || !low || !high || !ir::identical(low->scale, high->scale) ||
      !ir::identical(low->zero_point, high->zero_point)) {
    return std::nullopt;
  }
  std::array<std::string, 2> words;
  std::array<std::int64_t, 2> halves{};
  std::array<double, 2> factors{};
  std::array<double, 2> biases{};
  unsigned masks = 0;
  unsigned flips = 0;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const Dequantised& part = i == 0 ? *low : *high;
    const Scope::Access& access = access_of(part.byte);
    if (!access.offset.is_constant() || vector_of(access).location.bytes == 0) return std::nullopt;
    const std::int64_t byte = access.offset.constant_term() % 4;
    words[i] = fmt::format("{} >> {}", word_of(access), byte % 2 * 8);
    halves[i] = byte / 2;
    const int sign = part.mask == 255 && part.byte->values == DType::Int8 ? 128 : 0;
    masks |= static_cast<unsigned>(part.mask << part.shift) << 16 * i;
    flips |= static_cast<unsigned>(0x6400 | sign) << 16 * i;
    factors[i] = 1.0 / (1 << part.shift);
    biases[i] = -1024 * factors[i] - sign - static_cast<double>(part.offset);
  }
  const bool in_place = words[0] == words[1] && halves[0] < halves[1];
  const std::string bytes =
      in_place ? words[0] : fmt::format("pair_of({}, {}, {}, {})", words[0], halves[0], words[1], halves[1]);
  std::string pair = fmt::format(
      "fma(unpackFloat2x16({} & {:#x}u ^ in_register({:#x}u)), f16vec2({:.4f}, {:.4f}), f16vec2({:.1f}, "
      "{:.1f}))",
      bytes, masks, flips, factors[0], factors[1], biases[0], biases[1]);
  if (!low->zero_point.empty()) pair = fmt::format("({} - float16_t({}))", pair, value(low->zero_point));
  // Precise, or the scale could be folded into the constants, where the 1024 would swamp it.
  pair = bind("precise f16vec2", pair);
  if (!low->scale.empty()) pair = fmt::format("{} * float16_t({})", pair, value(low->scale));
  return bind("uint", fmt::format("packFloat2x16({})", pair));
}

}  // namespace pumice::kernels
