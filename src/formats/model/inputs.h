#pragma once

#include "formats/program.h"
#include "pumice/compute_graph.h"

namespace pumice::formats {

/// Such as "input 0" or "input 'mask'".
std::string name_of_input(const Method& method, std::size_t position);

/// Throws unless the inputs are of the kinds and sizes that the method takes. `live` says which slots it
/// reads: a number that it never reads was fixed by the exporter.
void check_inputs(const Method& method, std::span<const Input> inputs, const std::vector<bool>& live);

/// Puts a checked tensor in staging, in the dtype and dim order that the method takes it in.
void copy_input(const Method& method, std::size_t position, const TensorView& tensor, ComputeGraph& graph,
                ValueRef staging);

/// Inputs like those that the method was exported with. Tensors have no data.
std::vector<Input> example_inputs(const Method& method);

}  // namespace pumice::formats
