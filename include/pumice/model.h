#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "pumice/error.h"
#include "pumice/export.h"
#include "pumice/graph_options.h"
#include "pumice/graph_report.h"
#include "pumice/host_tensor.h"
#include "pumice/tuning.h"

namespace pumice {

/// An argument of a method. `std::monostate` is None.
using Input = std::variant<std::monostate, TensorView, std::int64_t, double, bool, std::string_view>;

/// A result of a method. It is the caller's to keep: no later run changes it.
using Output = std::variant<std::monostate, HostTensor, std::int64_t, double, bool, std::string>;

/// What a file says of one input or output.
struct ValueInfo {
  /// In the order of the alternatives of Input and Output.
  enum class Kind : std::uint8_t { None, Tensor, Int, Double, Bool, String };

  Kind kind = Kind::None;
  std::string name = {};
  DType dtype = DType::Float32;
  /// Of a tensor. They are equal in a dimension that is fixed; a maximum can be kUnbounded.
  Sizes min_sizes = {};
  Sizes max_sizes = {};
  /// Of an input: the sizes of a tensor, or the value of anything else, that the model was exported with.
  Sizes example_sizes = {};
  Output example = {};
  /// Set on an output that is the new value of the input at this position, which the model changes in place.
  std::optional<int> mutated_input = {};
};

/// Such as "float32[1, up to 128]" or "int".
PUMICE_API std::string describe(const ValueInfo& value);

struct OperatorUse {
  std::string name;
  std::int64_t calls = 0;
  bool supported = false;
};

struct MethodInfo {
  std::string name;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<OperatorUse> operators;  ///< Sorted by name.
  std::vector<std::string> backends;   ///< One for each delegate that the method calls.
  std::int64_t state_bytes = 0;        ///< Of the buffers that the method changes.
  /// How the flat inputs and outputs nest in Python: the JSON of `torch.utils._pytree.treespec_dumps`, or
  /// empty.
  std::string input_tree;
  std::string output_tree;
};

struct ModelInfo {
  std::string format;  ///< "pte" or "pt2".
  std::vector<MethodInfo> methods;
  std::int64_t weight_bytes = 0;  ///< In the file, counting shared weights once.
  bool exported_as_float16 = false;
  /// Every reason why the model cannot run, such as a missing operator. Empty if it can.
  std::vector<std::string> problems;
};

/// Bytes in the caller's memory.
struct Buffer {
  std::span<const std::byte> bytes = {};
  /// Keeps `bytes` alive and unchanged. Without an owner, the model takes a copy.
  std::shared_ptr<const void> owner = {};
};

/// A weight in the caller's memory.
struct Weight {
  DType dtype = DType::Float32;
  Sizes sizes = {};
  ConstantData data = {};
};

struct ModelOptions {
  /// The device, the precision and the rest. A file exported as fp16 runs in Precision::Float16.
  GraphOptions graph = {};
  /// The .ptd files that hold the weights of a .pte.
  std::vector<std::filesystem::path> data_files = {};
  /// Parameters, buffers and constants by their full name, used in place of the file's, with no copy.
  std::map<std::string, Weight, std::less<>> weights = {};
  /// Asked for named data that neither a .pte nor its `data_files` hold.
  std::function<std::optional<Buffer>(std::string_view key)> find_data = {};
  /// Compile the default method during loading, if its sizes are fixed. Other methods compile on their first
  /// run.
  bool prepare = true;
};

/// A model from ExecuTorch (.pte) or `torch.export` (.pt2), ready to run.
///
/// Any member may be called from several threads; runs of one Model take turns. To run side by side, give
/// each thread a `new_instance`. An empty method name means "forward", or the only method if there is just
/// one.
class PUMICE_API Model {
 public:
  /// Throws if the file is damaged or needs anything that Pumice lacks. The error lists all that is missing.
  /// The file is mapped, and must not change while the model lives.
  explicit Model(const std::filesystem::path& path, ModelOptions options = {});
  /// From the bytes of a .pte or .pt2 file; or from the JSON of a .pt2 program alone, with `options.weights`;
  /// or from one Vulkan delegate of a .pte, with `options.find_data`.
  explicit Model(Buffer file, ModelOptions options = {});
  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;
  ~Model();

  /// Describes a file without running it. Needs no device, and reports what is missing instead of throwing.
  static ModelInfo inspect(const std::filesystem::path& path, const ModelOptions& options = {});

  const ModelInfo& info() const;
  const MethodInfo& method(std::string_view name = {}) const;

  /// Tensors may have any strides. A floating-point tensor is converted to the floating-point type that the
  /// model wants, and an integer tensor to its integer type if every element fits. Any other mismatch is an
  /// error.
  std::vector<Output> run(std::span<const Input> inputs, std::string_view method = {});
  std::vector<Output> run(std::initializer_list<Input> inputs, std::string_view method = {}) {
    return run(std::span(inputs.begin(), inputs.size()), method);
  }

  /// Compiles a method now, for the sizes that it was exported with, so that its first run need not.
  void prepare(std::string_view method = {});

  /// Runs once, and returns the time of each dispatch.
  PlanInfo profile(std::span<const Input> inputs, std::string_view method = {});
  /// Measures variants of each kernel on these inputs, and checks their results against the default ones.
  /// This model then uses the winners, and so does every model that is later loaded on the same driver. State
  /// is unchanged.
  TuneReport tune(std::span<const Input> inputs, std::string_view method = {},
                  const TuneOptions& options = {});
  /// The kernels and memory of the last run. Before any, those for the sizes that the model was exported
  /// with.
  PlanInfo plan_info(std::string_view method = {});
  /// Dispatches, barriers and command buffers are those of the last run; the rest covers all methods.
  GraphStats stats() const;

  /// Returns every buffer that the model changes, such as a key-value cache, to its initial value.
  void reset_state();
  /// A model that shares this one's weights on the device, and has fresh state of its own.
  Model new_instance() const;

  Device device() const;

 private:
  struct State;
  explicit Model(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// Whether the built-in operator table has this name, such as "aten.add.Tensor", or the readers handle it.
PUMICE_API bool supports_operator(std::string_view name);

}  // namespace pumice
