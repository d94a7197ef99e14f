#pragma once

#include <cstdint>
#include <string_view>

namespace pumice::runtime {

enum class Aliasing : std::uint8_t {
  None,
  Selects,           ///< The result is a view of the first argument.
  Reshapes,          ///< The same, and elements keep their row-major places.
  ReshapesOrCopies,  ///< A view only if the argument is contiguous.
};

/// Of an ATen operator, by its name as a file spells it.
Aliasing aliasing_of(std::string_view name);

}  // namespace pumice::runtime
