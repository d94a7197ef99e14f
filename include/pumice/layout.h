#pragma once

#include <cstdint>

namespace pumice {

/// The kind of GPU memory that holds a tensor.
enum class StorageType : std::uint8_t { Automatic, Buffer, Texture3D, Texture2D };

/// Which elements lie side by side. Width is a tensor's last dimension, height the one before, channels the
/// third from the end. A buffer has the packed dimension innermost; a texture has four of its elements in
/// each texel.
enum class MemoryLayout : std::uint8_t {
  Automatic,  ///< Left open until the graph is compiled for a device.
  WidthPacked,
  HeightPacked,
  ChannelsPacked,
  PackedInt8_4W,    ///< Four int8 values along the width in each word.
  PackedInt8_4C,    ///< Four channels in each word; a pixel's words are adjacent.
  PackedInt8_4C1W,  ///< Four channels in each word; a row's words are adjacent.
  PackedInt8_4W4C,  ///< Blocks of four words, for four columns, each with four channels.
  PackedInt8_4H4W,  ///< Blocks of four words, for four rows, each with four columns.
};

/// Which dimensions a texture's x, y and z axes follow. Batches are laid end to end along the channels' axis.
enum class AxisMap : std::uint8_t {
  WidthHeightChannels,
  ChannelsWidthHeight,
};

/// How a tensor is stored.
struct TensorFormat {
  StorageType storage = StorageType::Automatic;
  MemoryLayout layout = MemoryLayout::Automatic;
  AxisMap axis_map = AxisMap::WidthHeightChannels;

  bool operator==(const TensorFormat&) const = default;
};

}  // namespace pumice
