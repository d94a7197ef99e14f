#pragma once

#include "kernels/dispatch.h"

// Each pass leaves a valid graph whose nodes are in an order in which they can run. compile.cpp has the
// sequence.
namespace pumice::passes {

using kernels::Target;

/// Drops the stores and nodes that nothing observes.
void remove_dead_code(ir::Graph& graph);

/// Copies each input to the device, so that only a kernel that reads it once reads the host's memory.
void stage_inputs(ir::Graph& graph);

/// Replaces loads of views, and of maps that read nothing, with their index arithmetic.
void inline_views(ir::Graph& graph);
/// Moves a map into its one reader where no element is then computed twice. Norms and softmaxes that an
/// exporter has broken up become one map again.
void inline_single_uses(ir::Graph& graph, const Target& target);
/// Moves a map into all its readers where computing it again costs less than a dispatch.
void inline_cheap_maps(ir::Graph& graph, const Target& target);
/// Joins load steps where one has no other reader than the next.
void inline_load_steps(ir::Graph& graph, const Target& target);

/// Turns product, softmax, product into attention.
void recognise_attention(ir::Graph& graph);
/// Shares a very long depth, or a long cache under few queries, among workgroups.
void split_long_products(ir::Graph& graph, const Target& target);

/// Removes the copies before scatters and into resident tensors where the old contents are no longer needed.
void update_in_place(ir::Graph& graph, bool optimise);

/// Turns a concatenation of kernels' results into one write for each part, which can become their epilogues.
void split_concatenations(ir::Graph& graph);
/// Moves a map into the kernel that produces its input, where their elements correspond one to one.
void fuse_epilogues(ir::Graph& graph, const Target& target);
/// Joins products of the same left operand: side by side, or into one epilogue if that combines them.
void merge_products(ir::Graph& graph, const Target& target);

/// Makes a product compute the columns that a rotary embedding mixes as its two results.
void pair_rotated_columns(ir::Graph& graph, const Target& target);
/// The same for equal parts of a row that one map combines. Returns whether there were any.
bool separate_gates(ir::Graph& graph, const Target& target);

/// Gives the results of nodes that depend only on constants the role Folded, and moves those nodes to the
/// front.
void fold_constants(ir::Graph& graph);
/// Pads the depth of convolutions to whole vectors, and adds nodes that lay out weights for their products.
void pack_weights(ir::Graph& graph, const Target& target);

/// Takes float32 products in float16.
void narrow_operands(ir::Graph& graph);
/// Keeps the float32 tensors around products, and large constants, in float16.
void narrow_tensors(ir::Graph& graph);

/// Gives every tensor a layout.
void choose_layouts(ir::Graph& graph, const Target& target);
/// Sends a result through a buffer where its kernel cannot write whole texels.
void repair_texture_writes(ir::Graph& graph, const Target& target);
/// Moves a norm of very few rows into the product that reads it.
void fuse_prologues(ir::Graph& graph, const Target& target);
/// Lets a small product compute the depthwise convolution or pooling that it reads.
void fuse_windows(ir::Graph& graph, const Target& target);
/// Reduces in two steps where rows are too few and too long to fill the device.
void split_long_reductions(ir::Graph& graph, const Target& target);

}  // namespace pumice::passes
