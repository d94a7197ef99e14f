#include "pumice/model.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <mutex>

#include "base/files.h"
#include "formats/model/method_runner.h"
#include "formats/model/tuner.h"
#include "formats/read_program.h"

namespace pumice {
namespace formats {
namespace {

/// What the instances of a model have in common.
struct LoadedModel {
  Program program;
  ModelInfo info;
  GraphOptions options;
  bool prepare = true;
};

std::shared_ptr<const LoadedModel> load_model(const Bytes& file, ModelOptions options) {
  Program program = read_program(file, options);
  ModelInfo info = describe_program(program, options.graph);
  if (!info.problems.empty())
    fail(ErrorKind::Unsupported, "cannot run this model: {}", fmt::join(info.problems, "; "));
  if (!options.graph.device) options.graph.device = Device::shared();
  if (!options.graph.weights) options.graph.weights.emplace();
  return std::make_shared<LoadedModel>(
      LoadedModel{std::move(program), std::move(info), std::move(options.graph), options.prepare});
}

/// Reads a file with `read`, and names the file in any error that it causes.
template <typename Read>
auto read_model_file(const std::filesystem::path& path, const Read& read) {
  const Bytes file = Bytes::of_file(path);
  try {
    return read(file);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::InvalidModel && error.kind() != ErrorKind::Unsupported) throw;
    fail(error.kind(), "{}: {}", text_of(path), error.what());
  }
}

}  // namespace
}  // namespace formats

struct Model::State {
  std::shared_ptr<const formats::LoadedModel> loaded;
  GraphOptions options;  ///< Those of `loaded`, until tuning picks the variants.
  std::mutex mutex;
  std::vector<DeviceTensor> states;
  std::vector<std::unique_ptr<formats::MethodRunner>> runners;
  const formats::MethodRunner* last_runner = nullptr;
  std::int64_t runs = 0;

  explicit State(std::shared_ptr<const formats::LoadedModel> model, VariantChooser choose_variant = {})
      : loaded(std::move(model)), options(loaded->options), runners(loaded->program.methods.size()) {
    if (choose_variant) options.choose_variant = std::move(choose_variant);
    try {
      for (const formats::Constant& initial : loaded->program.states)
        states.emplace_back(initial.sizes, initial.dtype, initial.data);
      const std::optional<std::size_t> method = find_method({});
      if (loaded->prepare && method && runner_at(*method).has_fixed_start()) {
        runners[*method]->prepare();
        last_runner = runners[*method].get();
      }
    } catch (const Error& error) {
      // The caller has given no values yet, so the fault is the model's.
      if (error.kind() != ErrorKind::InvalidArgument) throw;
      throw Error(ErrorKind::InvalidModel, error.what());
    }
  }

  std::optional<std::size_t> find_method(std::string_view name) const {
    const std::vector<MethodInfo>& methods = loaded->info.methods;
    if (name.empty() && methods.size() == 1) return 0;
    const auto found = std::ranges::find(methods, name.empty() ? "forward" : name, &MethodInfo::name);
    return found == methods.end() ? std::nullopt
                                  : std::optional(static_cast<std::size_t>(found - methods.begin()));
  }

  std::size_t index_of(std::string_view name) const {
    if (const auto index = find_method(name)) return *index;
    std::vector<std::string_view> names;
    names.reserve(loaded->info.methods.size());
    for (const MethodInfo& method : loaded->info.methods) names.push_back(method.name);
    fail(ErrorKind::InvalidArgument, "the model has no method '{}'; it has {}",
         name.empty() ? "forward" : name, fmt::join(names, ", "));
  }

  formats::MethodRunner& runner_at(std::size_t index) {
    if (!runners[index])
      runners[index] =
          std::make_unique<formats::MethodRunner>(loaded->program.methods[index], options, states);
    return *runners[index];
  }

  std::vector<Output> run(std::span<const Input> inputs, std::string_view method, PlanInfo* profile) {
    const std::scoped_lock lock(mutex);
    formats::MethodRunner& runner = runner_at(index_of(method));
    std::vector<Output> outputs = runner.run(inputs, profile);
    last_runner = &runner;
    ++runs;
    return outputs;
  }
};

Model::Model(const std::filesystem::path& path, ModelOptions options)
    : state_(formats::read_model_file(path, [&](const formats::Bytes& file) {
        return std::make_unique<State>(formats::load_model(file, std::move(options)));
      })) {}

Model::Model(Buffer file, ModelOptions options)
    : state_(std::make_unique<State>(
          formats::load_model({file.bytes, std::move(file.owner)}, std::move(options)))) {}

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;
Model::~Model() = default;

ModelInfo Model::inspect(const std::filesystem::path& path, const ModelOptions& options) {
  return formats::read_model_file(path, [&](const formats::Bytes& file) {
    return formats::describe_program(formats::read_program(file, options), options.graph);
  });
}

const ModelInfo& Model::info() const { return state_->loaded->info; }

const MethodInfo& Model::method(std::string_view name) const {
  return info().methods[state_->index_of(name)];
}

std::vector<Output> Model::run(std::span<const Input> inputs, std::string_view method) {
  return state_->run(inputs, method, nullptr);
}

void Model::prepare(std::string_view method) {
  const std::scoped_lock lock(state_->mutex);
  state_->runner_at(state_->index_of(method)).prepare();
}

PlanInfo Model::profile(std::span<const Input> inputs, std::string_view method) {
  PlanInfo profile;
  state_->run(inputs, method, &profile);
  return profile;
}

TuneReport Model::tune(std::span<const Input> inputs, std::string_view method, const TuneOptions& options) {
  const auto instantiate = [&](VariantChooser choose) {
    return Model(std::make_unique<State>(state_->loaded, std::move(choose)));
  };
  runtime::TunedVariants variants = runtime::load_tuned_variants(device());
  TuneReport report =
      formats::tune_variants({instantiate, inputs, method, state_->loaded->options, options}, variants);
  report.saved = runtime::store_tuned_variants(device(), variants);

  const std::scoped_lock lock(state_->mutex);
  state_->options.choose_variant = runtime::prefer_variants(std::move(variants));
  state_->last_runner = nullptr;
  for (auto& runner : state_->runners) runner.reset();
  return report;
}

PlanInfo Model::plan_info(std::string_view method) {
  const std::scoped_lock lock(state_->mutex);
  return state_->runner_at(state_->index_of(method)).plan_info();
}

GraphStats Model::stats() const {
  const std::scoped_lock lock(state_->mutex);
  GraphStats stats{.runs = state_->runs, .weight_bytes = state_->loaded->options.weights->device_bytes()};
  for (const auto& runner : state_->runners) {
    if (runner) runner->add_stats(stats, runner.get() == state_->last_runner);
  }
  for (const DeviceTensor& tensor : state_->states)
    stats.state_bytes += static_cast<std::int64_t>(tensor.nbytes());
  stats.device_bytes = stats.weight_bytes + stats.activation_bytes + stats.staging_bytes + stats.state_bytes;
  return stats;
}

void Model::reset_state() {
  const std::scoped_lock lock(state_->mutex);
  for (DeviceTensor& tensor : state_->states) tensor.reset();
}

Model Model::new_instance() const { return Model(std::make_unique<State>(state_->loaded)); }

Device Model::device() const { return *state_->loaded->options.device; }

}  // namespace pumice
