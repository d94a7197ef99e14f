#pragma once

#include <span>
#include <string_view>

namespace pumice::formats {

/// "add" for "aten::add.out", "aten.add.Tensor" and "torch.ops.aten.add.Tensor". Outside ATen the namespace
/// stays, as in "et_vk.prepack".
std::string_view stem_of(std::string_view name);

/// Whether the operator changes the elements of its first argument, and returns it.
bool is_in_place(std::string_view name);

/// The positions of the arguments that the operator changes.
std::span<const std::size_t> mutated_arguments(std::string_view name);

/// Whether a write to the operator's result can change its first argument.
bool may_return_view(std::string_view name);

}  // namespace pumice::formats
