// Loads, and the packing of values into words. Buffers are read as 32-bit words whatever they hold, so that
// reading needs no 8- or 16-bit types and elements that are only moved are never converted.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "kernels/emitter.h"

namespace pumice::kernels {
namespace {

/// The narrowest aligned run of words that covers those in use.
struct WordRun {
  int first;
  int count;
};

WordRun run_of(const Scope::Vector& vector) {
  int count = 1;
  while (vector.first_word / count != vector.last_word / count) count *= 2;
  return {vector.first_word / count * count, count};
}

bool is_positive_zero(const ir::Expr& expr) {
  return ir::is_constant(expr, 0) && ir::identical(expr, ir::constant(0, expr.type()));
}

bool implies(const ir::Expr& premise, const ir::Expr& conclusion) {
  if (ir::identical(premise, conclusion)) return true;
  if (conclusion->op == ir::Op::And) {
    return implies(premise, conclusion->arguments[0]) && implies(premise, conclusion->arguments[1]);
  }
  return premise->op == ir::Op::And &&
         (implies(premise->arguments[0], conclusion) || implies(premise->arguments[1], conclusion));
}

}  // namespace

const Scope::Access& Emitter::access_of(const ir::Expr& load) const {
  return scope_.accesses[static_cast<std::size_t>(load->integer)];
}

const Scope::Vector& Emitter::vector_of(const Scope::Access& access) const {
  return scope_.vectors[static_cast<std::size_t>(access.vector)];
}

std::string Emitter::texel_position(const ir::Coords& position) {
  std::vector<std::string> parts;
  for (const ir::Index& coordinate : position) parts.push_back(index(coordinate));
  return fmt::format("ivec{}({})", parts.size(), fmt::join(parts, ", "));
}

std::string Emitter::vector_type(int number) const {
  const Scope::Vector& loaded = scope_.vectors[static_cast<std::size_t>(number)];
  if (loaded.location.bytes == 0) return fmt::format("Texel{}", loaded.location.slot);
  return run_of(loaded).count == 1 ? "uint" : fmt::format("uvec{}", run_of(loaded).count);
}

std::string Emitter::vector(int number) {
  if (const auto known = vector_names_.find(number); known != vector_names_.end()) return known->second;
  const Scope::Vector& loaded = scope_.vectors[static_cast<std::size_t>(number)];
  const Location& location = loaded.location;
  const std::string type = vector_type(number);
  std::string code;
  if (location.bytes == 0) {
    code = fmt::format("imageLoad(t{}, {})", location.slot, texel_position(location.position));
  } else {
    const auto [first, count] = run_of(loaded);
    const ir::Index position = location.position[0] * (location.bytes / (4 * count)) + first / count;
    code = kernel_.read(location.slot, 4 * count, index(position));
  }
  if (const ir::Expr test = Scope::test_of(loaded); !test.empty())
    code = fmt::format("{} ? {} : {}(0)", value(test), code, type);
  return vector_names_[number] = bind(type, code);
}

std::string Emitter::word_of(const Scope::Access& access, int following) {
  const Scope::Vector& loaded = vector_of(access);
  const auto [first, count] = run_of(loaded);
  const std::int64_t word =
      access.offset.range().low * size_of(kernel_.tensor(loaded.location.slot).dtype) / 4;
  return count == 1 ? vector(access.vector)
                    : fmt::format("{}[{}]", vector(access.vector), word + following - first);
}

std::string Emitter::load(const ir::Expr& load) {
  const Scope::Access& access = access_of(load);
  const DType dtype = load->values;
  if (vector_of(access).location.bytes == 0) {
    return fmt::format("{}({}[{}])", kernel_.type_name(load.type()), vector(access.vector),
                       index(access.offset));
  }
  const std::string word = word_of(access);
  if (size_of(dtype) == 8)
    return fmt::format("unpack_{}(uvec2({}, {}))", name_of(dtype), word, word_of(access, 1));
  if (size_of(dtype) == 4)
    return fmt::format("{}({})", dtype == DType::Float32 ? "uintBitsToFloat" : "int", word);
  const ir::Index place = access.offset % (4 / size_of(dtype));
  if (dtype == DType::Float16 && place.is_constant())
    return fmt::format("unpackHalf2x16({})[{}]", word, index(place));
  const std::string shift = index(place * (8 * size_of(dtype)));
  switch (dtype) {
    case DType::Float16: return fmt::format("unpackHalf2x16({} >> {}).x", word, shift);
    case DType::BFloat16: return fmt::format("uintBitsToFloat({} >> {} << 16)", word, shift);
    case DType::Bool: return fmt::format("({} >> {} & 255u) != 0u", word, shift);
    case DType::UInt8: return fmt::format("int({} >> {} & 255u)", word, shift);
    default: return fmt::format("bitfieldExtract(int({}), {}, {})", word, shift, 8 * size_of(dtype));
  }
}

bool Emitter::is_zero_unless(const ir::Expr& expr, const ir::Expr& condition) const {
  if (expr->op == ir::Op::Select) {
    return is_zero_unless(expr->arguments[1], condition) && is_zero_unless(expr->arguments[2], condition);
  }
  if (expr->op != ir::Op::Load) return is_positive_zero(expr);
  const std::vector<ir::Expr>& tests = vector_of(access_of(expr)).tests;
  return std::all_of(tests.begin(), tests.end(),
                     [&](const ir::Expr& test) { return !test.empty() && implies(test, condition); });
}

ir::Expr Emitter::without_zero_fill(const ir::Expr& expr) const {
  const bool redundant = expr->op == ir::Op::Select && is_positive_zero(expr->arguments[2]) &&
                         is_zero_unless(expr->arguments[1], expr->arguments[0]);
  return redundant ? without_zero_fill(expr->arguments[1]) : expr;
}

bool Emitter::is_stored_as(const ir::Expr& expr, DType dtype) const {
  if (expr->op == ir::Op::Select)
    return is_stored_as(expr->arguments[1], dtype) && is_stored_as(expr->arguments[2], dtype);
  if (expr->op != ir::Op::Load)
    return is_floating(dtype) ? is_positive_zero(expr) : expr->op == ir::Op::Constant;
  return expr->values == dtype && vector_of(access_of(expr)).location.bytes != 0;
}

bool Emitter::is_whole_word(std::span<const ir::Expr> values, DType dtype) const {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i]->op != ir::Op::Load || !is_stored_as(values[i], dtype)) return false;
    const Scope::Access& first = access_of(values[0]);
    const Scope::Access& access = access_of(values[i]);
    if (access.vector != first.vector || !(access.offset - first.offset).is(static_cast<std::int64_t>(i)))
      return false;
  }
  const ir::Index& offset = access_of(values[0]).offset;
  return offset.is_constant() && ir::divisible(offset, 4 / size_of(dtype));
}

/// An element smaller than a word, in the low bits of a word whose other bits are zero.
std::string Emitter::bits(const ir::Expr& element, DType dtype) {
  const ir::Expr expr = without_zero_fill(element);
  const int width = 8 * size_of(dtype);
  const int mask = (1 << width) - 1;
  if (!is_stored_as(expr, dtype)) {
    if (dtype == DType::Float16) return fmt::format("packHalf2x16(vec2({}, 0.0))", value(expr));
    if (dtype == DType::BFloat16)
      return fmt::format("(floatBitsToUint(round_to_bfloat16({})) >> 16)", value(expr));
    return fmt::format("(uint({}) & {}u)", value(expr), mask);
  }
  if (expr->op == ir::Op::Select) {
    const std::string test = value(expr->arguments[0]);
    const std::string if_true = bits(expr->arguments[1], dtype);
    return fmt::format("({} ? {} : {})", test, if_true, bits(expr->arguments[2], dtype));
  }
  if (expr->op != ir::Op::Load) return fmt::format("{}u", expr->integer & mask);
  const Scope::Access& access = access_of(expr);
  const std::string word = word_of(access);
  return fmt::format("({} >> {} & {}u)", word, index(access.offset % (32 / width) * width), mask);
}

std::string Emitter::pack(std::span<const ir::Expr> values, DType dtype) {
  if (size_of(dtype) == 8) return fmt::format("pack_{}({})", name_of(dtype), value(values[0]));
  if (size_of(dtype) == 4)
    return fmt::format("{}({})", dtype == DType::Float32 ? "floatBitsToUint" : "uint", value(values[0]));

  std::vector<ir::Expr> elements;
  for (const ir::Expr& element : values) elements.push_back(without_zero_fill(element));
  const auto all = [&](const auto& test) { return std::all_of(elements.begin(), elements.end(), test); };
  if (is_whole_word(elements, dtype)) return word_of(access_of(elements[0]));
  const bool moved = all([&](const ir::Expr& element) { return is_stored_as(element, dtype); });
  const bool chosen_together = all([&](const ir::Expr& element) {
    return element->op == ir::Op::Select && ir::identical(element->arguments[0], elements[0]->arguments[0]);
  });
  if (chosen_together) {
    std::array<std::string, 3> parts = {value(elements[0]->arguments[0])};
    for (std::size_t side = 1; side < parts.size(); ++side) {
      std::vector<ir::Expr> chosen;
      for (const ir::Expr& element : elements) chosen.push_back(element->arguments[side]);
      parts[side] = pack(chosen, dtype);
    }
    return bind("uint", fmt::format("{} ? {} : {}", parts[0], parts[1], parts[2]));
  }
  if (dtype == DType::Float16 && !moved && elements.size() == 2) {
    if (auto pair = dequantise_pair(elements[0], elements[1])) return *std::move(pair);
    const std::string low = value(elements[0]);
    return bind("uint", fmt::format("packHalf2x16(vec2({}, {}))", low, value(elements[1])));
  }
  const auto at_known_place = [&](const ir::Expr& element) {
    return element->op == ir::Op::Load && access_of(element).offset.is_constant();
  };
  if (dtype == DType::Float16 && moved && elements.size() == 2 && all(at_known_place)) {
    const auto half = [&](const Scope::Access& access) {
      return fmt::format("{}, {}", word_of(access), index(access.offset % 2));
    };
    const std::string low = half(access_of(elements[0]));
    return bind("uint", fmt::format("pair_of({}, {})", low, half(access_of(elements[1]))));
  }
  std::string word = bits(elements[0], dtype);
  for (std::size_t i = 1; i < elements.size(); ++i) {
    word += fmt::format(" | {} << {}", bits(elements[i], dtype), 8 * size_of(dtype) * static_cast<int>(i));
  }
  return bind("uint", word);
}

}  // namespace pumice::kernels
