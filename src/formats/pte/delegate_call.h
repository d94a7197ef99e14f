#pragma once

#include "formats/pte/plan_values.h"
#include "formats/pte/vulkan_delegate.h"

namespace pumice::formats {

/// Appends a delegate's calls, joined to the values of the plan that are its inputs and then its outputs.
///
/// The counts need not agree. Up to release 1.4 a delegate leaves out inputs that it does not use, lists a
/// repeated output once, and lists the new values of buffers, which the plan has no place for. Sizes tell
/// which is which; where they do not, that is reported.
void append_delegate_call(VulkanDelegate& delegate, std::span<const std::int64_t> arguments,
                          PlanValues& values, MethodBuilder& builder);

}  // namespace pumice::formats
