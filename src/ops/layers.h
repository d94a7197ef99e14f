// Layers that several operators are made of. Convolution, linear and embedding work in integers, or keep
// their weight packed, where their arguments were dequantised (ops/quantised.h).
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

/// `path` lists pairs of operands to multiply, as torch.einsum plans them. Without it they go from left to
/// right.
Tensor einsum(Context& op, std::string equation, const std::vector<Tensor>& tensors,
              const std::vector<std::int64_t>& path = {});

/// Rows of `table` for each of `ids`.
Tensor embedding(Context& op, const Tensor& table, const Tensor& ids);

/// Reads the argument upscale_factor.
Tensor pixel_shuffle(Context& op, const Tensor& x);

}  // namespace pumice::ops
