#include "gpu/matrix_units.h"

#include <functional>

#include "gpu/support.h"

namespace pumice::gpu::test {
namespace {

using Position = FragmentLayout::Step;

std::optional<FragmentLayout> fit(int lanes, int length, int side,
                                  const std::function<Position(int, int)>& place) {
  std::vector<Position> positions;
  for (int index = 0; index < lanes * length; ++index)
    positions.push_back(place(index / length, index % length));
  return fit_layout(positions, lanes, side, side);
}

TEST(FragmentLayout, FitsInterleavedLanes) {
  const auto layout = fit(32, 8, 16, [](int lane, int element) {
    return Position{lane / 4 + 8 * (element / 2 % 2), 2 * (lane % 4) + element % 2 + 8 * (element / 4)};
  });
  EXPECT_EQ(layout, (FragmentLayout{{{0, 2}, {0, 4}, {1, 0}, {2, 0}, {4, 0}}, {{0, 1}, {8, 0}, {0, 8}}}));
}

TEST(FragmentLayout, FitsLanesThatHoldCopies) {
  const auto layout = fit(8, 4, 4, [](int lane, int element) { return Position{lane % 4, element}; });
  EXPECT_EQ(layout, (FragmentLayout{{{1, 0}, {2, 0}, {0, 0}}, {{0, 1}, {0, 2}}}));
}

TEST(FragmentLayout, RefusesWhatStepsCannotDescribe) {
  const std::function<Position(int, int)> placements[] = {
      [](int lane, int element) { return Position{lane, element ^ lane}; },
      [](int lane, int element) { return Position{lane, element / 2}; },
      [](int lane, int element) { return Position{3 - lane, element}; },
      [](int lane, int element) { return Position{lane, 2 * element}; },
  };
  for (const auto& place : placements) EXPECT_EQ(fit(4, 4, 4, place), std::nullopt);
}

TEST(MatrixUnits, CoverTheirMatrices) {
  const Capabilities& capabilities = device_at().capabilities();
  if (capabilities.matrix_units.empty()) GTEST_SKIP() << "no matrix units";
  for (const MatrixUnit& unit : capabilities.matrix_units) {
    const std::pair<const FragmentLayout&, Position> matrices[] = {{unit.a, {unit.m - 1, unit.k - 1}},
                                                                   {unit.b, {unit.k - 1, unit.n - 1}},
                                                                   {unit.c, {unit.m - 1, unit.n - 1}}};
    for (const auto& [layout, last] : matrices) {
      EXPECT_EQ(1 << layout.lane_bits.size(), capabilities.subgroup_size);
      EXPECT_EQ(position_in(layout, capabilities.subgroup_size - 1, (1 << layout.element_bits.size()) - 1),
                last);
    }
  }
}

}  // namespace
}  // namespace pumice::gpu::test
