// Generates the elements and the epilogue that scan.comp calls.
#include <fmt/format.h>

#include <algorithm>

#include "kernels/access_pattern.h"
#include "kernels/generate.h"
#include "kernels/lines.h"

namespace pumice::kernels {
namespace {

constexpr int kMostRowsInLine = 4;
constexpr std::int64_t kThreadsToFillUnit = 1024;

class ScanKernel {
 public:
  explicit ScanKernel(Kernel& kernel)
      : kernel_(kernel),
        scan_(std::get<ir::Scan>(kernel.node().primitive)),
        lines_(kernel, scan_.element, scan_.run, kMostRowsInLine),
        piece_length_(lines_.width() > 1 || kernel.capabilities().software ? 4 : 8) {
    choose_lanes();
  }

  Dispatch generate() {
    const Capabilities& device = kernel_.capabilities();
    kernel_.define_text("Element", kernel_.type_name(scan_.element.type()));
    kernel_.define("SEGMENTED", is_segmented() ? 1 : 0);
    kernel_.define("WIDTH", lines_.width());
    kernel_.define("PIECE_LENGTH", piece_length_);
    kernel_.define("LANES", lanes_);
    kernel_.define("ACROSS_LINES", lines_.are_interleaved() ? 1 : 0);
    kernel_.define("TURNS", turns());
    if (device.subgroup_shuffle && threads_ % device.subgroup_size == 0 && size_of(scan_.element.type()) == 4)
      kernel_.define("SUBGROUP_SIZE", device.subgroup_size);
    write_reduction();
    write_load();
    write_finish();
    return kernel_.finish(
        fmt::format("scan {}x{}{}", threads_ / lanes_, lanes_, lines_.are_interleaved() ? " across" : ""),
        "scan.comp", groups(), threads_);
  }

 private:
  bool is_segmented() const { return !ir::is_constant(scan_.restarts, 0); }
  ir::Expr identity() const { return ir::identity_of(scan_.reduction, scan_.element.type()); }
  ir::Index groups() const { return ir::ceil_div(lines_.count(), threads_ / lanes_); }
  ir::Index turns() const { return ir::ceil_div(lines_.length(), lanes_ * piece_length_); }
  Lines::Pieces pieces() const { return {groups() * (threads_ / lanes_), turns() * lanes_, piece_length_}; }

  /// A line gets more lanes than its loads need only while the device has room for them.
  void choose_lanes() {
    const Capabilities& device = kernel_.capabilities();
    const int total_bytes = lines_.width() * size_of(scan_.element.type()) * (is_segmented() ? 2 : 1);
    const int most_threads =
        floor_power_of_two(std::min({device.max_invocations, device.max_workgroup[0],
                                     device.software ? 128 : 512, device.max_shared_bytes / total_bytes}));
    const std::int64_t count = kernel_.hint(lines_.count());
    const int least_lines =
        lines_.are_interleaved()
            ? std::min(ceil_power_of_two(count),
                       std::clamp(floor_power_of_two(count / device.compute_units), 4, 32))
            : 1;
    const int wanted = std::max(ceil_power_of_two(device.compute_units * kThreadsToFillUnit / count),
                                lines_.are_interleaved() ? 4 : device.subgroup_size);
    const int pieces = ceil_power_of_two((kernel_.hint(lines_.length()) + piece_length_ - 1) / piece_length_);
    lanes_ = std::min({wanted, pieces, most_threads / least_lines});
    threads_ = std::min(std::max(least_lines * lanes_, 64), most_threads);
  }

  void write_reduction() {
    const DType type = scan_.element.type();
    Block start(kernel_);
    start.assign("Element value", identity());
    kernel_.add_function("Element identity()", start.finish() + "  return value;\n");
    Block both(kernel_);
    both.assign("Element value", ir::combine(scan_.reduction, named("left", type), named("right", type)));
    kernel_.add_function("Element combine(Element left, Element right)", both.finish() + "  return value;\n");
  }

  void write_load() {
    Block block(kernel_);
    for (Lines::Point& point : lines_.points(block, pieces())) {
      const std::string place = fmt::format("[{}][{}]", point.row, point.step);
      block.assign("elements" + place, point.value_or(scan_.element, identity()));
      block.assign("restarts" + place, point.value_or(scan_.restarts, false));
    }
    block.finish_in_halves(
        {"Fetched", "fetch_piece", "unpack_piece", "int line, int piece",
         "out Element elements[WIDTH][PIECE_LENGTH], out bool restarts[WIDTH][PIECE_LENGTH]"});
  }

  void write_finish() {
    Block block(kernel_);
    for (Lines::Point& point : lines_.points(block, pieces())) {
      name_results(point.bound, [&](int) { return fmt::format("results[{}][{}]", point.row, point.step); });
      lines_.store(block, point);
    }
    kernel_.add_function("void finish(int line, int piece, Element results[WIDTH][PIECE_LENGTH])",
                         block.finish());
  }

  Kernel& kernel_;
  const ir::Scan& scan_;
  const Lines lines_;
  const int piece_length_;
  int lanes_ = 1;
  int threads_ = 1;
};

}  // namespace

Dispatch generate_scan(Kernel& kernel) { return ScanKernel(kernel).generate(); }

}  // namespace pumice::kernels
