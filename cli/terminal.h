#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "pumice/graph_options.h"

namespace pumice::cli {

using Json = nlohmann::ordered_json;

/// With control characters escaped, so that a name from a file cannot command the terminal.
std::string printable(std::string_view text);
/// Such as "97.5 MiB".
std::string format_bytes(std::int64_t bytes);

/// One line on standard error.
void print_error(std::string_view message);
void print_json(const Json& report);
/// Aligns the cells in columns. `alignment` has '<' or '>' for each.
void print_table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment);

/// Shows a step's progress on standard error once it has taken a second, if that is a terminal.
std::function<bool(const Progress&)> progress_line();

}  // namespace pumice::cli
