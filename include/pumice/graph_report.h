#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace pumice {

struct GraphStats {
  // One run of the current plan.
  std::int64_t dispatches = 0;
  std::int64_t barriers = 0;
  std::int64_t command_buffers = 0;

  // Totals since the graph was made.
  std::int64_t runs = 0;
  std::int64_t plans = 0;  ///< Times that the graph was compiled.
  std::int64_t recordings = 0;
  std::int64_t allocations = 0;  ///< Of device and staging memory.
  std::int64_t pipelines = 0;    ///< Distinct kernels.
  std::int64_t submits = 0;      ///< Made by runs.
  std::int64_t waits = 0;        ///< Made by runs.
  std::int64_t prepack_batches = 0;
  std::int64_t peak_prepack_staging_bytes = 0;

  // Memory held now.
  std::int64_t weight_bytes = 0;  ///< Includes weights that are shared with other graphs.
  std::int64_t activation_bytes = 0;
  std::int64_t staging_bytes = 0;
  std::int64_t state_bytes = 0;   ///< The DeviceTensors bound to the graph.
  std::int64_t device_bytes = 0;  ///< The sum of the four above.
  /// The largest set of activations that are alive at once, which `activation_bytes` cannot be below.
  std::int64_t live_bytes = 0;
};

/// One kernel launch of a compiled graph.
struct DispatchInfo {
  std::string name;
  std::vector<std::string> sources;  ///< The operators that it computes.
  int level = 0;                     ///< Dispatches of one level run with no barrier between them.
  std::vector<int> reads;            ///< Indices into PlanInfo::tensors.
  std::vector<int> writes;
  double flops = 0;
  double bytes = 0;
  double start_us = 0;  ///< Set by `profile`, from the start of the run.
  double duration_us = 0;
};

/// A tensor that is left in memory after fusion.
struct PlannedTensor {
  enum class Role : std::uint8_t { Input, Output, State, Weight, Activation };

  std::string description;  ///< Sizes, dtype and the layout chosen.
  Role role = Role::Activation;
  std::int64_t bytes = 0;
};

/// A graph as compiled for one device.
struct PlanInfo {
  std::vector<DispatchInfo> dispatches;
  std::vector<PlannedTensor> tensors;
  std::int64_t weight_bytes = 0;
  std::int64_t activation_bytes = 0;
};

}  // namespace pumice
