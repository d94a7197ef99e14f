#include "kernels/lines.h"

#include "kernels/access_pattern.h"

namespace pumice::kernels {

Lines::Lines(const Kernel& kernel, const ir::Expr& operand, std::int64_t run, int most_rows)
    : node_(kernel.node()),
      along_(node_.axes.back()),
      rows_(ir::slice(node_.axes, 0, node_.axes.size() - 1)),
      run_(run),
      runs_(ir::extent_of(along_).range().high <= run ? 1 : ir::ceil_div(ir::extent_of(along_), run)) {
  const ir::Expr load = main_load(kernel.graph(), operand);
  if (load.empty()) return;
  rows_ = in_memory_order(kernel.graph(), load->tensor(), load->indices, rows_);
  const auto is_contiguous = [&](const ir::Index& axis) {
    return stride_along(kernel.graph(), load->tensor(), load->indices, axis) == 1;
  };
  interleaved_ = !rows_.empty() && is_contiguous(rows_.back()) && !is_contiguous(along_);
  while (interleaved_ && width_ < most_rows && ir::divisible(ir::extent_of(rows_.back()), 2 * width_))
    width_ *= 2;
}

std::vector<Lines::Point> Lines::points(Block& block, const Pieces& pieces) const {
  const ir::Index line = block.variable("line", pieces.lines);
  const ir::Index piece = block.variable("piece", pieces.in_line);
  const ir::Coords place = ir::unflatten(line, {runs_, ir::length_of(rows_) / width_});
  const ir::Index run_start = place[0] * run_;
  std::vector<Point> points;
  for (int row = 0; row < width_; ++row) {
    for (int step = 0; step < pieces.length; ++step) {
      const ir::Index position = run_start + piece * pieces.length + step;
      points.push_back(
          {row, step, {}, run_start, ir::both(line < count(), position < ir::extent_of(along_))});
      ir::bind_flat(points.back().bound, rows_, place[1] * width_ + row);
      points.back().bound.bind({along_}, {position});
    }
  }
  return points;
}

void Lines::store(Block& block, Point& point) const {
  for (ir::Store store : node_.stores) {
    point.bound.apply(store);
    block.store(store, point.exists);
  }
}

}  // namespace pumice::kernels
