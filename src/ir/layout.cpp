#include "ir/layout.h"

#include <numeric>

namespace pumice::ir {
namespace {

/// Coordinates and extents in memory order: the dimensions of `order`, then the blocks.
struct Digits {
  Coords values;
  Sizes extents;
};

Digits digits_of(const Layout& layout, Coords coords, Sizes sizes) {
  const std::size_t count = layout.order.size() + layout.blocks.size();
  Digits digits{Coords(count), Sizes(count)};
  for (std::size_t i = layout.blocks.size(); i-- > 0;) {
    const auto dim = static_cast<std::size_t>(layout.blocks[i].dim);
    const Index size = layout.blocks[i].size;
    digits.values[layout.order.size() + i] = coords[dim] % size;
    digits.extents[layout.order.size() + i] = size;
    coords[dim] = coords[dim] / size;
    sizes[dim] = ceil_div(sizes[dim], size);
  }
  for (std::size_t i = 0; i < layout.order.size(); ++i) {
    digits.values[i] = coords[static_cast<std::size_t>(layout.order[i])];
    digits.extents[i] = sizes[static_cast<std::size_t>(layout.order[i])];
  }
  return digits;
}

struct ImagePlace {
  std::array<Index, 4> texel;
  std::array<Index, 3> extent = {1, 1, 1};
};

ImagePlace place_in_image(const Layout& layout, const Coords& coords, const Sizes& sizes) {
  Digits digits = digits_of(layout, coords, sizes);
  ImagePlace place;
  if (!layout.blocks.empty()) place.texel[3] = digits.values.back();
  digits.values.resize(layout.order.size());
  digits.extents.resize(layout.order.size());
  for (std::size_t i = 0; i < 3 && !digits.values.empty(); ++i) {
    const auto axis = static_cast<std::size_t>(layout.axis_map[i]);
    place.texel[axis] = digits.values.back();
    place.extent[axis] = digits.extents.back();
    digits.values.pop_back();
    digits.extents.pop_back();
  }
  const auto stack = [&](std::size_t axis, const Index& layer, const Index& layers) {
    place.texel[axis] = layer * place.extent[axis] + place.texel[axis];
    place.extent[axis] = place.extent[axis] * layers;
  };
  stack(static_cast<std::size_t>(layout.axis_map[static_cast<std::size_t>(layout.axis_map[3])]),
        flatten(digits.values, digits.extents), product(digits.extents));
  if (layout.storage == Storage::Texture2D) {
    stack(1, place.texel[2], place.extent[2]);
    place.texel[2] = 0;
    place.extent[2] = 1;
  }
  return place;
}

}  // namespace

Layout Layout::contiguous(int rank) {
  Layout layout;
  layout.order.resize(static_cast<std::size_t>(rank));
  std::iota(layout.order.begin(), layout.order.end(), 0);
  return layout;
}

Layout Layout::packed(int rank, int dim, Storage storage) {
  Layout layout = contiguous(rank);
  if (rank > 0) layout.blocks = {{dim, 4}};
  layout.storage = storage;
  return layout;
}

Index Layout::element_count(const Sizes& sizes) const {
  return product(digits_of(*this, Coords(sizes.size()), sizes).extents);
}

Index Layout::address(const Coords& coords, const Sizes& sizes) const {
  const Digits digits = digits_of(*this, coords, sizes);
  return flatten(digits.values, digits.extents);
}

std::array<Index, 4> Layout::texel(const Coords& coords, const Sizes& sizes) const {
  return place_in_image(*this, coords, sizes).texel;
}

std::array<Index, 3> Layout::image_extent(const Sizes& sizes) const {
  return place_in_image(*this, Coords(sizes.size()), sizes).extent;
}

}  // namespace pumice::ir
