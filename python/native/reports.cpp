#include "reports.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <array>

namespace nb = nanobind;
using namespace nb::literals;

namespace pumice::python {
namespace {

nb::object report_type(const char* name) { return nb::module_::import_("pumice._reports").attr(name); }

nb::tuple shape_of(const Sizes& sizes) {
  nb::list shape;
  for (const std::int64_t size : sizes) shape.append(size == kUnbounded ? std::nullopt : std::optional(size));
  return nb::tuple(shape);
}

}  // namespace

nb::str decode(std::string_view text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

nb::object report(const DeviceInfo& info) {
  return report_type("DeviceInfo")("index"_a = info.index, "name"_a = decode(info.name),
                                   "kind"_a = name_of(info.kind), "driver"_a = decode(info.driver),
                                   "vulkan_version"_a = decode(info.vulkan_version),
                                   "memory_bytes"_a = info.memory_bytes);
}

nb::object report(const DeviceUsage& usage) {
  return report_type("DeviceUsage")(
      "allocated_bytes"_a = usage.allocated_bytes, "peak_allocated_bytes"_a = usage.peak_allocated_bytes,
      "live_objects"_a = usage.live_objects, "allocations"_a = usage.allocations,
      "shaders_compiled"_a = usage.shaders_compiled, "pipelines_created"_a = usage.pipelines_created,
      "recordings"_a = usage.recordings, "submissions"_a = usage.submissions, "waits"_a = usage.waits);
}

nb::object report(const GraphStats& stats) {
  return report_type("Stats")(
      "dispatches"_a = stats.dispatches, "barriers"_a = stats.barriers,
      "command_buffers"_a = stats.command_buffers, "runs"_a = stats.runs, "plans"_a = stats.plans,
      "recordings"_a = stats.recordings, "allocations"_a = stats.allocations, "pipelines"_a = stats.pipelines,
      "submits"_a = stats.submits, "waits"_a = stats.waits, "weight_bytes"_a = stats.weight_bytes,
      "activation_bytes"_a = stats.activation_bytes, "staging_bytes"_a = stats.staging_bytes,
      "state_bytes"_a = stats.state_bytes, "device_bytes"_a = stats.device_bytes,
      "live_bytes"_a = stats.live_bytes);
}

nb::object report(const ValueInfo& value) {
  static constexpr std::array kKinds = {"none", "tensor", "int", "float", "bool", "str"};
  const bool is_tensor = value.kind == ValueInfo::Kind::Tensor;
  return report_type("ValueInfo")(
      "name"_a = decode(value.name), "kind"_a = kKinds.at(static_cast<std::size_t>(value.kind)),
      "dtype"_a = is_tensor ? std::optional(name_of(value.dtype)) : std::nullopt,
      "min_shape"_a = shape_of(value.min_sizes), "max_shape"_a = shape_of(value.max_sizes),
      "mutated_input"_a = value.mutated_input);
}

nb::object report(const MethodInfo& method) {
  nb::dict operators;
  for (const OperatorUse& use : method.operators) operators[decode(use.name)] = use.calls;
  return report_type("MethodInfo")("name"_a = decode(method.name), "inputs"_a = report(method.inputs),
                                   "outputs"_a = report(method.outputs), "operators"_a = operators,
                                   "input_tree"_a = decode(method.input_tree),
                                   "output_tree"_a = decode(method.output_tree));
}

nb::object report(const DispatchInfo& dispatch) {
  nb::list sources;
  for (const std::string& source : dispatch.sources) sources.append(decode(source));
  return report_type("Dispatch")("name"_a = decode(dispatch.name), "sources"_a = nb::tuple(sources),
                                 "level"_a = dispatch.level, "flops"_a = dispatch.flops,
                                 "bytes"_a = dispatch.bytes, "start_us"_a = dispatch.start_us,
                                 "duration_us"_a = dispatch.duration_us);
}

nb::object report(const TunedKernel& kernel) {
  return report_type("TunedKernel")(
      "problem"_a = decode(kernel.problem), "default_variant"_a = decode(kernel.default_variant),
      "best_variant"_a = decode(kernel.best_variant), "dispatches"_a = kernel.dispatches,
      "default_us"_a = kernel.default_us, "best_us"_a = kernel.best_us);
}

nb::object report(const TuneReport& tuning) {
  return report_type("Tuning")("kernels"_a = report(tuning.kernels), "default_ms"_a = tuning.default_ms,
                               "tuned_ms"_a = tuning.tuned_ms, "rounds"_a = tuning.rounds,
                               "rejected_rounds"_a = tuning.rejected_rounds, "saved"_a = tuning.saved);
}

}  // namespace pumice::python
