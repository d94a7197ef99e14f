// Layers that both the float operators and the quantised ones are made of. Each works in integers, or keeps
// its weight packed, where its arguments were dequantised (ops/quantised.h).
#pragma once

#include "ops/window.h"

namespace pumice::ops {

struct Convolution {
  Window window;
  std::int64_t groups = 1;
  bool transposed = false;
  std::vector<std::int64_t> output_padding;
};

/// Adds the arguments groups, transposed and output_padding to those of the window.
Convolution read_convolution(Context& op, const Sizes& kernel);

/// The weight and bias have PyTorch's sizes.
Tensor convolution(Context& op, const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
                   const Convolution& geometry);

/// x times the transposed weight, plus the bias.
Tensor linear(Context& op, const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias);

/// Rows of `table` for each of `ids`.
Tensor embedding(Context& op, const Tensor& table, const Tensor& ids);

/// Reads the argument upscale_factor.
Tensor pixel_shuffle(Context& op, const Tensor& x);

}  // namespace pumice::ops
