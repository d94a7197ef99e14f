#include "passes/axis_algebra.h"

#include <algorithm>

namespace pumice::passes {
namespace {

constexpr int kMostCuts = 12;

struct Cut {
  int axis;
  ir::Index low_extent;
};

/// An axis that some division straddles, and the extent of the digit to cut from its low end.
std::optional<Cut> find_cut(const ir::Coords& indices, const std::set<int>& cuttable) {
  std::optional<Cut> cut;
  const auto examine = [&](const ir::Atom& division) {
    if (division.kind != ir::Atom::Kind::Quotient && division.kind != ir::Atom::Kind::Remainder) return;
    for (const ir::Term& term : division.left.terms()) {
      for (const auto& factor : term.monomial->factors) {
        if (cut || factor->kind != ir::Atom::Kind::Axis || !cuttable.contains(factor->id)) continue;
        const ir::Index stride = ir::exact_quotient(term, ir::to_index(factor).terms().front()).value_or(0);
        if (stride.varies() || stride.range().low <= 0 || !(division.right % stride).is(0)) continue;
        const ir::Index low = division.right / stride;
        if (!low.is(1) && !low.varies() && (factor->left % low).is(0) && !ir::identical(factor->left, low))
          cut = {factor->id, low};
      }
    }
  };
  for (const ir::Index& index : indices) ir::for_each_atom(index, examine);
  return cut;
}

}  // namespace

ir::Coords Refinement::originals() const {
  ir::Coords coords;
  for (const ir::Coords& parts : digits) coords.push_back(ir::flatten(parts, ir::extents_of(parts)));
  return coords;
}

ir::Coords Refinement::all_digits() const {
  ir::Coords all;
  for (const ir::Coords& parts : digits) all.insert(all.end(), parts.begin(), parts.end());
  return all;
}

Refinement refine_axes(ir::Graph& graph, const ir::Coords& axes, const ir::Coords& indices) {
  Refinement refinement;
  for (const ir::Index& axis : axes) refinement.digits.push_back(graph.fresh_axes({ir::extent_of(axis)}));
  for (int step = 0; step < kMostCuts; ++step) {
    ir::Rewriter to_digits;
    to_digits.bind(axes, refinement.originals());
    std::set<int> cuttable;
    for (const ir::Index& digit : refinement.all_digits()) cuttable.merge(ir::free_axes(digit));
    const std::optional<Cut> cut = find_cut(to_digits(indices), cuttable);
    if (!cut) break;
    for (ir::Coords& parts : refinement.digits) {
      const auto found = std::find_if(parts.begin(), parts.end(), [&](const ir::Index& digit) {
        return ir::contains({cut->axis}, digit);
      });
      if (found == parts.end()) continue;
      const ir::Coords halves = graph.fresh_axes({ir::extent_of(*found) / cut->low_extent, cut->low_extent});
      *found = halves[1];
      parts.insert(found, halves[0]);
    }
  }
  return refinement;
}

std::optional<ir::Coords> invert(ir::Graph& graph, const ir::Coords& axes, const ir::Coords& coords,
                                 const ir::Sizes& sizes, const ir::Coords& target) {
  if (ir::identical(coords, axes) && ir::identical(ir::extents_of(axes), sizes)) return target;
  if (!ir::identical(ir::length_of(axes), ir::product(sizes))) return std::nullopt;
  const ir::Index position = ir::flatten(coords, sizes);
  const Refinement refinement = refine_axes(graph, axes, {position});
  ir::Rewriter to_digits;
  to_digits.bind(axes, refinement.originals());

  // One to one means that the position is a number whose digits are the axes, in some order.
  ir::Index rest = to_digits(position);
  ir::Coords unplaced = refinement.all_digits();
  std::erase_if(unplaced, [](const ir::Index& digit) { return digit.is_constant(); });
  ir::Coords ordered;
  while (!unplaced.empty()) {
    const ir::Index stride = ir::length_of(ordered);
    const auto next = std::find_if(unplaced.begin(), unplaced.end(), [&](const ir::Index& digit) {
      return !ir::contains(ir::free_axes(rest - stride * digit), digit);
    });
    if (next == unplaced.end()) return std::nullopt;
    rest = rest - stride * *next;
    ordered.insert(ordered.begin(), *next);
    unplaced.erase(next);
  }
  if (!rest.is(0)) return std::nullopt;
  ir::Rewriter to_target;
  ir::bind_flat(to_target, ordered, ir::flatten(target, sizes));
  return to_target(refinement.originals());
}

}  // namespace pumice::passes
