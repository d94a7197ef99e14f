#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "pumice/plan_files.h"
#include "workload.h"

namespace pumice::cli {
namespace {

Json json_of_value(const ValueInfo& value) {
  Json entry = {{"name", value.name}, {"type", describe(value)}};
  if (value.kind == ValueInfo::Kind::Tensor) {
    entry.update(
        {{"dtype", name_of(value.dtype)}, {"min_sizes", value.min_sizes}, {"max_sizes", value.max_sizes}});
    for (Json& size : entry["max_sizes"]) size = size == kUnbounded ? Json() : size;
  }
  if (value.mutated_input) entry["mutated_input"] = *value.mutated_input;
  return entry;
}

Json json_of_model(const ModelInfo& model) {
  Json report = {{"format", model.format},
                 {"weight_bytes", model.weight_bytes},
                 {"exported_as_float16", model.exported_as_float16},
                 {"problems", model.problems},
                 {"methods", Json::array()}};
  for (const MethodInfo& method : model.methods) {
    Json& entry = report["methods"].emplace_back(Json{{"name", method.name},
                                                      {"inputs", Json::array()},
                                                      {"outputs", Json::array()},
                                                      {"operators", Json::array()},
                                                      {"delegates", method.backends},
                                                      {"state_bytes", method.state_bytes}});
    for (const ValueInfo& input : method.inputs) entry["inputs"].push_back(json_of_value(input));
    for (const ValueInfo& output : method.outputs) entry["outputs"].push_back(json_of_value(output));
    for (const OperatorUse& use : method.operators) {
      entry["operators"].push_back({{"name", use.name}, {"calls", use.calls}, {"supported", use.supported}});
    }
  }
  return report;
}

void print_method(const MethodInfo& method) {
  fmt::println("\nmethod {}", printable(method.name));
  std::vector<std::vector<std::string>> rows;
  for (std::size_t i = 0; i < method.inputs.size(); ++i) {
    rows.push_back({fmt::format("  input {}", i), describe(method.inputs[i]), method.inputs[i].name});
  }
  for (std::size_t i = 0; i < method.outputs.size(); ++i) {
    const ValueInfo& output = method.outputs[i];
    rows.push_back({fmt::format("  output {}", i), describe(output),
                    output.mutated_input ? fmt::format("the new value of input {}", *output.mutated_input)
                                         : output.name});
  }
  if (method.state_bytes > 0) rows.push_back({"  state", format_bytes(method.state_bytes)});
  std::map<std::string, int> delegates;
  for (const std::string& backend : method.backends) ++delegates[backend];
  for (const auto& [backend, count] : delegates)
    rows.push_back({"  delegates", fmt::format("{} {}", count, backend)});
  print_table(rows, "<<<");

  rows.clear();
  for (const OperatorUse& use : method.operators)
    rows.push_back({fmt::format("  {}", use.calls), use.name, use.supported ? "" : "UNSUPPORTED"});
  if (!rows.empty()) fmt::println("  operators");
  print_table(rows, "><<");
}

std::vector<std::string> descriptions(const PlanInfo& plan, const std::vector<int>& tensors) {
  std::vector<std::string> texts;
  for (const int tensor : tensors)
    texts.push_back(plan.tensors[static_cast<std::size_t>(tensor)].description);
  return texts;
}

Json json_of_plan(const PlanInfo& plan, const std::string& device) {
  Json report = {{"device", device},
                 {"weight_bytes", plan.weight_bytes},
                 {"activation_bytes", plan.activation_bytes},
                 {"dispatches", Json::array()}};
  for (const DispatchInfo& dispatch : plan.dispatches) {
    report["dispatches"].push_back({{"kernel", dispatch.name},
                                    {"level", dispatch.level},
                                    {"reads", descriptions(plan, dispatch.reads)},
                                    {"writes", descriptions(plan, dispatch.writes)},
                                    {"operators", dispatch.sources}});
  }
  return report;
}

void print_plan(const PlanInfo& plan, const std::string& device) {
  fmt::println("\nplan for {}: {} dispatches, {} of weights, {} of activations", device,
               plan.dispatches.size(), format_bytes(plan.weight_bytes), format_bytes(plan.activation_bytes));
  std::vector<std::vector<std::string>> rows = {{"  level", "kernel", "writes", "operators"}};
  for (const DispatchInfo& dispatch : plan.dispatches) {
    rows.push_back({fmt::to_string(dispatch.level), dispatch.name,
                    fmt::to_string(fmt::join(descriptions(plan, dispatch.writes), "; ")),
                    summarise_sources(dispatch)});
  }
  print_table(rows, "><<<");
}

}  // namespace

void inspect_command(const Arguments& arguments) {
  ModelInfo info = Model::inspect(arguments.model, model_options(arguments));
  if (!arguments.method.empty()) {
    std::erase_if(info.methods, [&](const MethodInfo& method) { return method.name != arguments.method; });
    if (info.methods.empty())
      throw Error(ErrorKind::InvalidArgument, fmt::format("the model has no method '{}'", arguments.method));
  }
  std::optional<PlanInfo> plan;
  std::string device;
  if (info.problems.empty() && (arguments.plan || !arguments.graph.empty())) {
    Model model = load_model(arguments);
    plan = model.plan_info(arguments.method);
    device = model.device().info().name;
    if (!arguments.graph.empty()) save_graphviz(arguments.graph, *plan);
  }

  if (arguments.json) {
    Json report = json_of_model(info);
    if (plan) report["plan"] = json_of_plan(*plan, device);
    print_json(report);
  } else {
    fmt::println("{}: .{} with {} of weights{}", printable(arguments.model.string()), info.format,
                 format_bytes(info.weight_bytes), info.exported_as_float16 ? ", exported as fp16" : "");
    std::ranges::for_each(info.methods, print_method);
    if (plan && arguments.plan) print_plan(*plan, device);
  }
  if (!info.problems.empty())
    throw Error(ErrorKind::Unsupported,
                fmt::format("cannot run this model: {}", fmt::join(info.problems, "; ")));
}

}  // namespace pumice::cli
