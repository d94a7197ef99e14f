// Generates the keys and the epilogue that sort.comp calls.
#include <fmt/format.h>

#include <algorithm>

#include "kernels/access_pattern.h"
#include "kernels/generate.h"
#include "kernels/lines.h"

namespace pumice::kernels {

Dispatch generate_sort(Kernel& kernel) {
  constexpr int kPieceLength = 8;
  constexpr int kLeastThreads = 64;
  const auto& sort = std::get<ir::Sort>(kernel.node().primitive);
  const Capabilities& device = kernel.capabilities();
  const auto run = static_cast<int>(sort.run);
  const int group_pieces = std::max(run / kPieceLength, kLeastThreads);
  const int group_lines = group_pieces * kPieceLength / run;
  const int threads =
      floor_power_of_two(std::min({group_pieces, device.max_invocations, device.max_workgroup[0]}));
  const Lines lines(kernel, sort.key, run, 1);
  const ir::Index groups = ir::ceil_div(lines.count(), group_lines);
  const Lines::Pieces pieces = {groups * group_lines, run / kPieceLength, kPieceLength};

  const std::string key = kernel.type_name(sort.key.type());
  kernel.define_text("Key", key);
  kernel.define_text("Entry", key == "int" ? "ivec2" : "i64vec2");
  kernel.define("RUN", run);
  kernel.define("GROUP_PIECES", group_pieces);

  // What lies past the end of a row has the largest key and the last positions, so it stays there.
  Block load(kernel);
  const ir::Expr largest = ir::identity_of(ir::Reduction::Minimum, sort.key.type());
  for (Lines::Point& point : lines.points(load, pieces))
    load.assign(fmt::format("keys[{}]", point.step), point.value_or(sort.key, largest));
  kernel.add_function("void load_keys(int line, int piece, out Key keys[8])", load.finish());

  Block finish(kernel);
  for (Lines::Point& point : lines.points(finish, pieces)) {
    point.bound.before = [&](const ir::Expr& expr) -> std::optional<ir::Expr> {
      if (expr->op != ir::Op::Result) return std::nullopt;
      if (expr->integer == 1) return named(fmt::format("entries[{}].x", point.step), expr.type());
      return named(fmt::format("int(entries[{}].y)", point.step), expr.type()) + ir::Expr(point.run_start);
    };
    lines.store(finish, point);
  }
  kernel.add_function("void finish(int line, int piece, Entry entries[8])", finish.finish());
  return kernel.finish(fmt::format("sort {}x{}", group_lines, run), "sort.comp", groups, threads);
}

}  // namespace pumice::kernels
