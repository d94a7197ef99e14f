#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pumice/custom_node.h"
#include "pumice/device.h"
#include "pumice/export.h"
#include "pumice/layout.h"

namespace pumice {

namespace runtime {
class WeightCache;
}

enum class Precision : std::uint8_t {
  Model,    ///< Each tensor keeps its own dtype.
  Float16,  ///< float32 tensors are stored as float16 inside the graph. Inputs and outputs keep their dtype.
};

/// Constants as packed on a device. Graphs given copies of one store keep a single packed copy of any
/// constant that they take from the same memory. Safe to share between threads.
class PUMICE_API WeightStore {
 public:
  WeightStore();

  /// Device memory held, by all graphs that share the store.
  std::int64_t device_bytes() const;

  const std::shared_ptr<runtime::WeightCache>& cache() const { return cache_; }

 private:
  std::shared_ptr<runtime::WeightCache> cache_;
};

struct Progress {
  std::string_view stage;  ///< "compiling", "loading", "running" or "tuning".
  std::int64_t done = 0;
  std::int64_t total = 0;
};

/// Picks one of the variants of a kernel for a problem, such as a product of one size. They come in the cost
/// model's order. It may be called from several threads at once.
using VariantChooser =
    std::function<std::size_t(const std::string& problem, const std::vector<std::string>& variants)>;

struct GraphOptions {
  /// By default `Device::shared()`, which a graph of built-in operators does not open until `prepare`.
  std::optional<Device> device = {};
  Precision precision = Precision::Model;
  std::optional<WeightStore> weights = {};
  CustomOperators custom_operators = {};  ///< Looked up before the built-in ones.

  bool optimize = true;                          ///< Without it, each operator runs as kernels of its own.
  TensorFormat format = {};                      ///< For every tensor that does not set its own.
  std::optional<WorkgroupSize> local_size = {};  ///< Replaces the suggestion of `create_local_wg_size`.

  /// Constants go to the device in batches of this size, two at a time. A small first one starts the device
  /// early.
  std::int64_t prepack_initial_threshold_nbytes = std::int64_t{2} << 20;
  std::int64_t prepack_threshold_nbytes = std::int64_t{4} << 20;
  bool warm_up = false;  ///< Run once during `prepack`, leaving state as it is.

  /// Dispatches in the first and in each later command buffer. With 0, only long work is split.
  int execute_initial_threshold_node_count = 0;
  int execute_threshold_node_count = 0;
  int execute_max_cmds = 0;  ///< Caps the command buffers that those thresholds make. 0 is no cap.

  int max_plans = 16;  ///< Compiled forms kept, for different ranges of sizes.

  /// By default, the variants that `Model::tune` found best on this device, and otherwise the cost model's.
  VariantChooser choose_variant = {};

  /// Called on the calling thread during long steps. Returning false stops the step with an Interrupted
  /// error.
  std::function<bool(const Progress&)> on_progress = {};
};

}  // namespace pumice
