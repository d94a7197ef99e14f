#include "kernels/unit.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace pumice::kernels {
namespace {

using Step = FragmentLayout::Step;

int log2_of(int power) { return std::countr_zero(static_cast<unsigned>(power)); }

/// Adds the bits that count `count` entries, `stride` apart along `side`.
void add_bits(std::vector<Step>& bits, int Step::* side, int count, int stride) {
  for (int step = 1; step < count; step *= 2) {
    bits.emplace_back();
    bits.back().*side = step * stride;
  }
}

/// Each bit moves along one side by a power of two, and no two lanes hold the same sum.
bool is_regular(const MatrixUnit& unit) {
  const auto regular = [](const Step& step) {
    return (step.row == 0 || step.column == 0) &&
           std::popcount(static_cast<unsigned>(step.row + step.column)) <= 1;
  };
  for (const FragmentLayout* layout : {&unit.a, &unit.b, &unit.c}) {
    if (!std::all_of(layout->lane_bits.begin(), layout->lane_bits.end(), regular)) return false;
    if (!std::all_of(layout->element_bits.begin(), layout->element_bits.end(), regular)) return false;
  }
  const int per_word = 4 / size_of(unit.operand);
  return elements_of(unit.c) << unit.c.lane_bits.size() == unit.m * unit.n && elements_of(unit.c) % 4 == 0 &&
         elements_of(unit.a) % per_word == 0 && elements_of(unit.b) % per_word == 0;
}

}  // namespace

std::string_view Unit::name() const {
  constexpr std::array<std::string_view, 4> kNames = {"plain", "dot", "matrix", "split"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::optional<Unit> matrix_unit(DType operand, const Target& target) {
  if (target.simple_kernels || !target.capabilities.subgroup_shuffle) return std::nullopt;
  const bool split = operand == DType::Float32;
  for (const MatrixUnit& hardware : target.capabilities.matrix_units) {
    if (hardware.operand != (split ? DType::BFloat16 : operand) || !is_regular(hardware)) continue;
    Unit unit{hardware, split ? Unit::Kind::SplitMatrix : Unit::Kind::Matrix};
    unit.operand = operand;
    return unit;
  }
  return std::nullopt;
}

Unit plain_unit(DType operand, int row_lanes, int column_lanes, const Target& target) {
  constexpr int kColumnsInLane = 4;
  Unit unit;
  const bool dot =
      operand == DType::Int8 && target.capabilities.integer_dot_product && !target.simple_kernels;
  unit.kind = dot ? Unit::Kind::Dot : Unit::Kind::Scalar;
  unit.operand = dot ? operand : std::max(ir::register_type(operand), DType::Int32);
  unit.m = row_lanes;
  unit.n = column_lanes * kColumnsInLane;
  unit.k = dot ? 16 : 4;
  add_bits(unit.a.lane_bits, kColumn, column_lanes, 0);
  add_bits(unit.a.lane_bits, kRow, row_lanes, 1);
  add_bits(unit.a.element_bits, kColumn, unit.k, 1);
  add_bits(unit.b.lane_bits, kColumn, column_lanes, kColumnsInLane);
  add_bits(unit.b.lane_bits, kRow, row_lanes, 0);
  add_bits(unit.b.element_bits, kRow, unit.k, 1);
  add_bits(unit.b.element_bits, kColumn, kColumnsInLane, 1);
  add_bits(unit.c.lane_bits, kColumn, column_lanes, kColumnsInLane);
  add_bits(unit.c.lane_bits, kRow, row_lanes, 1);
  add_bits(unit.c.element_bits, kColumn, kColumnsInLane, 1);
  return unit;
}

void define_unit(Kernel& kernel, const Unit& unit) {
  kernel.include("unit.glsl");
  kernel.define("UNIT_KIND", static_cast<int>(unit.kind));
  kernel.define(fmt::format("OPERAND_IS_{}", name_of(unit.operand)), 1);
  kernel.define("UNIT_M", unit.m);
  kernel.define("UNIT_N", unit.n);
  kernel.define("UNIT_K", unit.k);
  kernel.define("LANES", unit.lanes());
  kernel.define("A_WORDS", elements_of(unit.a) / unit.per_word());
  kernel.define("B_WORDS", elements_of(unit.b) / unit.per_word());
  kernel.define("C_LENGTH", elements_of(unit.c));
  kernel.define_text("Sum", kernel.type_name(unit.sum()));
  const std::string sum = kernel.type_name(unit.sum());
  kernel.define_text("Sum4", sum == "float"    ? "vec4"
                             : sum == "int"    ? "ivec4"
                             : sum == "double" ? "dvec4"
                                               : "i64vec4");
  kernel.define_text("Word", unit.per_word() > 1 ? "uint" : "Sum");
  if (unit.is_matrix()) kernel.define("SUBGROUP_SIZE", unit.lanes());
}

Ordering::Ordering(const FragmentLayout& layout, int Step::* side, int size, int units, int run) {
  const auto in_lanes = [&](int bit) {
    return std::any_of(layout.lane_bits.begin(), layout.lane_bits.end(),
                       [&](const Step& step) { return step.*side == 1 << bit; });
  };
  // From the lowest weight up: a run within the lane, the lanes, and the rest of what the lane holds.
  std::array<std::vector<int>, 3> groups;
  for (int bit = 0; bit < log2_of(size * units); ++bit) {
    groups[in_lanes(bit) ? 1 : std::ssize(groups[0]) < log2_of(run) ? 0 : 2].push_back(bit);
  }
  weights_.resize(static_cast<std::size_t>(log2_of(size * units)));
  int weight = 1;
  for (const std::vector<int>& group : groups) {
    for (const int bit : group) weights_[static_cast<std::size_t>(bit)] = std::exchange(weight, weight * 2);
  }
}

void Ordering::interleave(int run) {
  for (int& weight : weights_) {
    if (weight < run) weight = weight == 1 ? run / 2 : weight / 2;
  }
}

std::int64_t Ordering::operator()(int slot) const {
  if (weights_.empty()) return slot;
  std::int64_t place = 0;
  for (std::size_t bit = 0; bit < weights_.size(); ++bit) place += (slot >> bit & 1) != 0 ? weights_[bit] : 0;
  return place;
}

ir::Index place_of(const FragmentLayout& layout, int Step::* side, const Ordering& ordering,
                   const ir::Index& lane, int element, int first) {
  int slot = first;
  for (std::size_t bit = 0; bit < layout.element_bits.size(); ++bit)
    slot += (element >> bit & 1) * (layout.element_bits[bit].*side);
  ir::Index place = ordering(slot);
  // Lane bits whose weights double one after another are one field of the lane's number.
  for (std::size_t bit = 0, width = 1; bit < layout.lane_bits.size(); bit += std::exchange(width, 1)) {
    const std::int64_t weight = ordering(layout.lane_bits[bit].*side);
    while (bit + width < layout.lane_bits.size() &&
           ordering(layout.lane_bits[bit + width].*side) == weight << width)
      ++width;
    if (weight != 0) place = place + lane / (1 << bit) % (1 << width) * weight;
  }
  return place;
}

int held_along(const FragmentLayout& layout, int Step::* side) {
  return 1 << std::count_if(layout.element_bits.begin(), layout.element_bits.end(),
                            [&](const Step& step) { return step.*side != 0; });
}

void assign_fragments(Block& block, const Unit& unit, const FragmentLayout& layout, int units,
                      FunctionRef<Entry(int unit, int element)> entry) {
  for (int number = 0; number < units; ++number) {
    for (int word = 0; word < elements_of(layout) / unit.per_word(); ++word) {
      std::vector<ir::Expr> values;
      std::vector<ir::Expr> guards;
      for (int i = 0; i < unit.per_word(); ++i) {
        const auto [value, guard] = entry(number, word * unit.per_word() + i);
        values.push_back(value);
        guards.push_back(guard);
      }
      const std::string target = fmt::format("words[{}][{}]", number, word);
      if (unit.per_word() > 1) {
        block.assign_packed(target, values, guards, unit.operand);
      } else {
        block.assign(target, values[0], guards[0]);
      }
    }
  }
}

}  // namespace pumice::kernels
