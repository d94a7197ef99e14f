#pragma once

#include "kernels/block.h"

namespace pumice::kernels {

/// The points of a scan or sort. A line is one run of the node's last axis, in `width` neighbouring rows, and
/// an invocation handles a piece of a line at a time.
class Lines {
 public:
  /// Rows are ordered as `operand` lies in memory. If they are interleaved there, a line takes up to
  /// `most_rows`.
  Lines(const Kernel& kernel, const ir::Expr& operand, std::int64_t run, int most_rows);

  bool are_interleaved() const { return interleaved_; }
  int width() const { return width_; }
  ir::Index count() const { return runs_ * ir::length_of(rows_) / width_; }
  /// Of the longest line.
  ir::Index length() const { return ir::min(ir::extent_of(along_), run_); }

  /// Gives a block its variables `line` and `piece`, with what the kernel rounds their extents up to.
  struct Pieces {
    ir::Index lines;
    ir::Index in_line;
    int length;
  };
  struct Point {
    int row;
    int step;
    ir::Rewriter bound;  ///< Binds the node's axes.
    ir::Index run_start;
    ir::Expr exists;  ///< Empty if it always does.

    ir::Expr value_or(const ir::Expr& operand, const ir::Expr& absent) {
      return exists.empty() ? bound(operand) : ir::branch(exists, bound(operand), absent);
    }
  };
  std::vector<Point> points(Block& block, const Pieces& pieces) const;

  /// Adds the node's stores at a point whose rewriter also replaces the results.
  void store(Block& block, Point& point) const;

 private:
  const ir::Node& node_;
  ir::Index along_;
  ir::Coords rows_;
  std::int64_t run_;
  ir::Index runs_;
  bool interleaved_ = false;
  int width_ = 1;
};

}  // namespace pumice::kernels
