#pragma once

#include "kernels/block.h"

namespace pumice::kernels {

/// The smallest matrix product that a team of invocations does together, C[m, n] += A[m, k] * B[k, n], and
/// which entries each lane holds. Kernels fill the operands and read the sums in registers, entry by entry,
/// so they are the same for matrix hardware and for plain arithmetic. The GLSL side is unit.glsl.
struct Unit : MatrixUnit {
  enum class Kind : std::uint8_t {
    Scalar,       ///< Multiply-adds.
    Dot,          ///< Dot products of four int8.
    Matrix,       ///< A cooperative matrix.
    SplitMatrix,  ///< Float32 as the sum of three bfloat16, in six cooperative products.
  };
  Kind kind = Kind::Scalar;

  bool is_matrix() const { return kind >= Kind::Matrix; }
  int lanes() const { return 1 << a.lane_bits.size(); }
  DType sum() const { return ir::register_type(operand); }
  /// Operand entries in one register.
  int per_word() const { return kind == Kind::Dot || kind == Kind::Matrix ? 4 / size_of(operand) : 1; }
  std::string_view name() const;
};

/// The unit on matrix hardware for operands of this type, if the device has one.
std::optional<Unit> matrix_unit(DType operand, const Target& target);
/// A unit whose lanes each hold one row and four columns.
Unit plain_unit(DType operand, int row_lanes, int column_lanes, const Target& target);

/// Gives unit.glsl its constants.
void define_unit(Kernel& kernel, const Unit& unit);

/// A renumbering of the rows or columns of several units side by side. A product's depth may be summed in any
/// order, and its columns computed in any, so they are renumbered to give each lane a run that is contiguous
/// in memory.
class Ordering {
 public:
  /// The identity.
  Ordering() = default;
  /// For `units` units of `size` entries, of which a lane holds those that `layout` says along `side`.
  Ordering(const FragmentLayout& layout, int FragmentLayout::Step::* side, int size, int units, int run);

  /// Makes neighbouring slots half of `run` apart, which a lane must hold.
  void interleave(int run);

  std::int64_t operator()(int slot) const;

 private:
  std::vector<int> weights_;
};

/// The row or column of a lane's element. `first` is the slot at which the unit starts.
ir::Index place_of(const FragmentLayout& layout, int FragmentLayout::Step::* side, const Ordering& ordering,
                   const ir::Index& lane, int element, int first = 0);

inline constexpr auto kRow = &FragmentLayout::Step::row;
inline constexpr auto kColumn = &FragmentLayout::Step::column;

inline int elements_of(const FragmentLayout& layout) { return 1 << layout.element_bits.size(); }
/// How many different rows or columns a lane holds.
int held_along(const FragmentLayout& layout, int FragmentLayout::Step::* side);

/// An entry of an operand, and when its coordinates are in range.
struct Entry {
  ir::Expr value;
  ir::Expr guard;
};

/// Assigns `words[unit][word]` for `units` fragments.
void assign_fragments(Block& block, const Unit& unit, const FragmentLayout& layout, int units,
                      FunctionRef<Entry(int unit, int element)> entry);

}  // namespace pumice::kernels
