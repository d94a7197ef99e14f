#include "terminal.h"

#include <fmt/format.h>

#include <chrono>
#include <nlohmann/json.hpp>

#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

namespace pumice::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

bool errors_go_to_terminal() { return isatty(2) != 0; }

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    result += letter == '\n'                ? " "
              : code < 0x20 || code == 0x7f ? fmt::format("\\x{:02x}", code)
                                            : std::string(1, letter);
  }
  return result;
}

std::string format_bytes(std::int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto amount = static_cast<double>(bytes) / 1024;
  std::string_view prefixes = "KMGT";
  for (; amount >= 1024 && prefixes.size() > 1; amount /= 1024) prefixes.remove_prefix(1);
  return fmt::format("{:.1f} {}iB", amount, prefixes[0]);
}

void print_error(std::string_view message) {
  std::fflush(stdout);
  std::fputs(
      fmt::format("{}pumice: {}\n", errors_go_to_terminal() ? kEraseLine : "", printable(message)).c_str(),
      stderr);
}

void print_json(const Json& report) {
  fmt::println("{}", report.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment) {
  std::vector<std::size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], printable(row[column]).size());
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string cell = printable(row[column]);
      line += alignment[column] == '>' ? fmt::format("{:>{}}  ", cell, widths[column])
                                       : fmt::format("{:<{}}  ", cell, widths[column]);
    }
    fmt::println("{}", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::function<bool(const Progress&)> progress_line() {
  using Clock = std::chrono::steady_clock;
  if (!errors_go_to_terminal()) return {};
  return [quiet_until = Clock::now() + std::chrono::seconds(1),
          shown = false](const Progress& progress) mutable {
    const bool show = progress.done < progress.total && Clock::now() > quiet_until;
    if (show) {
      fmt::print(stderr, "{}{} {}%", kEraseLine, progress.stage, 100 * progress.done / progress.total);
    } else if (shown) {
      fmt::print(stderr, "{}", kEraseLine);
    }
    shown = show;
    return true;
  };
}

}  // namespace pumice::cli
