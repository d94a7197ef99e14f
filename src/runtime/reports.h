#pragma once

#include "runtime/plan.h"

namespace pumice::runtime {

PlanInfo describe_plan(const Plan& plan);
std::string dump_plan(const PlanInfo& info);
std::string dump_program(const Program& program, const Trace& trace);

}  // namespace pumice::runtime
