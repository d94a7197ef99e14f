#pragma once

#include <string_view>

namespace pumice {

/// The text of a .glsl or .comp file under src/, by its name without folders, such as "math.glsl".
std::string_view embedded_shader(std::string_view file_name);

}  // namespace pumice
