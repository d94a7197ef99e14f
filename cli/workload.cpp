#include "workload.h"

#include <fmt/ranges.h>

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

namespace pumice::cli {
namespace {

template <typename... Values>
[[noreturn]] void reject(fmt::format_string<Values...> format, Values&&... values) {
  throw Error(ErrorKind::InvalidArgument, fmt::format(format, std::forward<Values>(values)...));
}

template <typename Number>
Number parse_number(const std::string& text, std::size_t position) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) {
    reject("input {} must be {}, not '{}'", position, std::is_integral_v<Number> ? "an integer" : "a number",
           text);
  }
  return number;
}

Output parse_input(const std::string& text, const ValueInfo& info, std::size_t position) {
  switch (info.kind) {
    case ValueInfo::Kind::Tensor: return load_npy(std::u8string(text.begin(), text.end()));
    case ValueInfo::Kind::Int: return parse_number<std::int64_t>(text, position);
    case ValueInfo::Kind::Double: return parse_number<double>(text, position);
    case ValueInfo::Kind::Bool:
      if (text == "true" || text == "True" || text == "1") return true;
      if (text == "false" || text == "False" || text == "0") return false;
      reject("input {} must be true or false, not '{}'", position, text);
    default: return text == "None" && info.kind == ValueInfo::Kind::None ? Output() : Output(text);
  }
}

/// Normal floats, true masks, and integers that are zero so that they are good as indices.
Output invent_input(const ValueInfo& info, std::mt19937& random) {
  if (info.kind != ValueInfo::Kind::Tensor) return info.example;
  if (!is_floating(info.dtype)) {
    const HostTensor tensor(info.dtype, info.example_sizes);
    std::ranges::fill(tensor.bytes(), info.dtype == DType::Bool ? std::byte{1} : std::byte{0});
    return tensor;
  }
  const HostTensor tensor(DType::Float32, info.example_sizes);
  std::ranges::generate(tensor.elements<float>(),
                        [&, normal = std::normal_distribution<float>()]() mutable { return normal(random); });
  return HostTensor(tensor.view(), info.dtype);
}

std::vector<Output> read_inputs(const Arguments& arguments, const MethodInfo& method, bool may_invent) {
  std::vector<Output> values;
  if (arguments.inputs.empty() && may_invent && !arguments.steps) {
    std::mt19937 random;
    for (const ValueInfo& info : method.inputs) values.push_back(invent_input(info, random));
    return values;
  }
  // Inputs that are not tensors may be left out together, to keep the values that they were exported with.
  const auto tensors = std::ranges::count(method.inputs, ValueInfo::Kind::Tensor, &ValueInfo::kind);
  const bool only_tensors = std::ssize(arguments.inputs) == tensors;
  if (!only_tensors && arguments.inputs.size() != method.inputs.size()) {
    std::vector<std::string> expected;
    for (const ValueInfo& info : method.inputs) expected.push_back(describe(info));
    reject("{} takes ({}), but {} given with -i", method.name, fmt::join(expected, ", "),
           arguments.inputs.size() == 1 ? "1 input was"
                                        : fmt::format("{} inputs were", arguments.inputs.size()));
  }
  for (auto text = arguments.inputs.begin(); const ValueInfo& info : method.inputs) {
    const bool left_out = only_tensors && info.kind != ValueInfo::Kind::Tensor;
    values.push_back(left_out ? info.example : parse_input(*text++, info, values.size()));
  }
  return values;
}

std::size_t count_steps(const std::vector<Output>& values) {
  std::optional<std::int64_t> count;
  for (const Output& value : values) {
    const auto* tensor = std::get_if<HostTensor>(&value);
    if (tensor == nullptr) continue;
    if (tensor->sizes().empty() || tensor->bytes().empty() ||
        tensor->sizes()[0] != count.value_or(tensor->sizes()[0])) {
      reject("with --steps, every input needs elements and a first axis of the same length");
    }
    count = tensor->sizes()[0];
  }
  return static_cast<std::size_t>(count.value_or(1));
}

Input input_at(const Output& value, std::optional<std::size_t> step) {
  return std::visit(
      [&]<typename Type>(const Type& given) -> Input {
        if constexpr (std::is_same_v<Type, HostTensor>) {
          if (!step) return given.view();
          const std::size_t stride = given.bytes().size() / static_cast<std::size_t>(given.sizes()[0]);
          return TensorView{given.bytes().data() + *step * stride, given.dtype(),
                            std::span(given.sizes()).subspan(1)};
        } else {
          return given;
        }
      },
      value);
}

}  // namespace

DeviceOptions device_options(const Arguments& arguments) {
  DeviceOptions options{.device = arguments.device};
  if (!arguments.tier.empty()) options.tier = parse_tier(arguments.tier);
  return options;
}

ModelOptions model_options(const Arguments& arguments) {
  ModelOptions options{.data_files = arguments.data_files,
                       .prepare = arguments.method.empty() || arguments.method == "forward"};
  if (arguments.precision == "fp16") options.graph.precision = Precision::Float16;
  if (arguments.storage == "buffer") options.graph.format.storage = StorageType::Buffer;
  if (arguments.storage == "texture3d") options.graph.format.storage = StorageType::Texture3D;
  if (arguments.storage == "texture2d") options.graph.format.storage = StorageType::Texture2D;
  options.graph.on_progress = progress_line();
  return options;
}

Model load_model(const Arguments& arguments, double* load_ms) {
  ModelOptions options = model_options(arguments);
  options.graph.device = Device::shared(device_options(arguments));
  const Stopwatch loading;
  Model model(arguments.model, std::move(options));
  if (load_ms != nullptr) *load_ms = loading.milliseconds();
  return model;
}

Workload::Workload(const Arguments& arguments, bool may_invent)
    : arguments_(arguments),
      model_(load_model(arguments, &load_ms_)),
      values_(read_inputs(arguments, model_.method(arguments.method), may_invent)),
      steps_(arguments.steps ? count_steps(values_) : 1) {
  for (std::size_t step = 0; step < steps_.size(); ++step) {
    for (const Output& value : values_)
      steps_[step].push_back(input_at(value, arguments.steps ? std::optional(step) : std::nullopt));
  }
}

std::vector<Output> Workload::run_from_start() {
  model_.reset_state();
  for (std::size_t step = 0; step + 1 < steps_.size(); ++step) run(step);
  return run(steps_.size() - 1);
}

void Workload::warm_up() {
  const Stopwatch warming;
  for (std::size_t step = 0;
       warming.milliseconds() < 1000 * arguments_.warmup_seconds || step % steps_.size() != 0; ++step)
    run(step);
}

bool Workload::wants_more(std::size_t runs, const Stopwatch& since_start) const {
  if (arguments_.runs > 0) return std::cmp_less(runs, arguments_.runs);
  return runs == 0 || runs % steps_.size() != 0 || since_start.milliseconds() < 1000 * arguments_.seconds;
}

Comparison::Comparison(const Arguments& arguments, const Model& model, const std::vector<Output>& outputs) {
  if (arguments.expected.size() > outputs.size()) {
    reject("--expect names {} files, but the model gives {}", arguments.expected.size(), outputs.size());
  }
  for (const std::filesystem::path& path : arguments.expected) {
    const HostTensor expected = load_npy(path);
    const HostTensor actual = as_tensor(outputs[errors_.size()]);
    if (actual.sizes() != expected.sizes()) {
      reject("output {} is {}, but {} holds {}", errors_.size(), describe_tensor(actual), path.string(),
             describe_tensor(expected));
    }
    const bool is_half =
        arguments.precision == "fp16" || model.info().exported_as_float16 || size_of(actual.dtype()) == 2;
    tolerances_.push_back(arguments.tolerance > 0        ? arguments.tolerance
                          : !is_floating(actual.dtype()) ? 0
                          : is_half                      ? 1e-2
                                                         : 1e-4);
    errors_.push_back(relative_error(HostTensor(actual.view(), DType::Float64).elements<double>(),
                                     HostTensor(expected.view(), DType::Float64).elements<double>()));
  }
}

void Comparison::print() const {
  for (std::size_t i = 0; i < errors_.size(); ++i) {
    fmt::println("output {} has a relative L2 error of {:.3g} (allowed: {:g})", i, errors_[i],
                 tolerances_[i]);
  }
}

void Comparison::add_to(Json& report) const {
  if (errors_.empty()) return;
  report["relative_errors"] = errors_;
  report["matches"] = std::ranges::equal(errors_, tolerances_, std::less_equal());
}

void Comparison::require_match() const {
  for (std::size_t i = 0; i < errors_.size(); ++i) {
    if (errors_[i] > tolerances_[i])
      reject("output {} is wrong: its error of {:.3g} is above {:g}", i, errors_[i], tolerances_[i]);
  }
}

HostTensor as_tensor(const Output& output) {
  if (const auto* tensor = std::get_if<HostTensor>(&output)) return *tensor;
  if (const auto* integer = std::get_if<std::int64_t>(&output))
    return HostTensor(TensorView{integer, DType::Int64});
  if (const auto* real = std::get_if<double>(&output)) return HostTensor(TensorView{real, DType::Float64});
  if (const auto* truth = std::get_if<bool>(&output)) return HostTensor(TensorView{truth, DType::Bool});
  reject("an output that is None or a string has no .npy form");
}

std::string describe_tensor(const HostTensor& tensor) {
  return describe({.kind = ValueInfo::Kind::Tensor,
                   .dtype = tensor.dtype(),
                   .min_sizes = tensor.sizes(),
                   .max_sizes = tensor.sizes()});
}

}  // namespace pumice::cli
