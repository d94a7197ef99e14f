#pragma once

#include "passes/schedule.h"

namespace pumice::passes {

/// Fills in the placements and arenas of a schedule whose dispatches are in place.
void plan_memory(Schedule& schedule, const Capabilities& capabilities);

}  // namespace pumice::passes
