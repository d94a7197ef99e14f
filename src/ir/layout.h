#pragma once

#include <array>

#include "ir/index.h"

namespace pumice::ir {

enum class Storage : std::uint8_t { Buffer, Texture2D, Texture3D };

/// Where a tensor's elements lie. Memory is dense for the sizes of the present run, not for their bounds.
struct Layout {
  struct Block {
    int dim = 0;
    std::int64_t size = 1;
    bool operator==(const Block&) const = default;
  };

  /// Every dimension, outermost first.
  std::vector<int> order;
  /// Pieces of dimensions that lie inside all of `order`, outermost first. A dimension is padded to whole
  /// blocks. Channels-packed NCHW is {{1, 4}}. A texture has one block of 4, its texel (none at rank 0).
  std::vector<Block> blocks;
  Storage storage = Storage::Buffer;
  /// Textures: the image axes of the last three dimensions of `order`, innermost first (width, height,
  /// channels), then which of those three the remaining dimensions are stacked along. A 2D texture stacks z
  /// along y.
  std::array<int, 4> axis_map = {0, 1, 2, 2};
  /// The GLSL format of an application's image, such as "rgba8". Empty if it follows from the dtype.
  std::string texel_format = {};

  static Layout contiguous(int rank);
  /// Row-major with `dim` in blocks of 4.
  static Layout packed(int rank, int dim, Storage storage = Storage::Buffer);

  bool operator==(const Layout&) const = default;

  /// Elements in memory, padding included.
  Index element_count(const Sizes& sizes) const;
  /// The position of an element in a buffer.
  Index address(const Coords& coords, const Sizes& sizes) const;
  /// x, y, z and component of an element in a texture.
  std::array<Index, 4> texel(const Coords& coords, const Sizes& sizes) const;
  std::array<Index, 3> image_extent(const Sizes& sizes) const;
};

std::string to_string(const Layout& layout);

}  // namespace pumice::ir
