#pragma once

#include <optional>
#include <span>
#include <vector>

#include "pumice/device.h"

namespace pumice::gpu {

/// For each operand type, the device's largest matrix shape whose fragment layouts can be measured and give a
/// right product. The result is cached on disk.
std::vector<MatrixUnit> measure_matrix_units(const Device& device);

/// Where an element of a lane's fragment lies in its matrix.
FragmentLayout::Step position_in(const FragmentLayout& layout, int lane, int element);

/// The layout that explains every observed position, `positions[lane * length + element]`, and covers a
/// matrix of that size; or nothing if there is none.
std::optional<FragmentLayout> fit_layout(std::span<const FragmentLayout::Step> positions, int lanes, int rows,
                                         int columns);

}  // namespace pumice::gpu
