#include "pumice/plan_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "formats/operator_names.h"

namespace pumice {
namespace {

/// Graphviz reads backslashes and entities even inside quotes.
std::string dot_text(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped +=
        letter == '&' ? "&amp;" : std::string(1, static_cast<unsigned char>(letter) < ' ' ? ' ' : letter);
  }
  return escaped;
}

std::string_view name_of_role(PlannedTensor::Role role) {
  return role == PlannedTensor::Role::Input    ? "input"
         : role == PlannedTensor::Role::Output ? "output"
                                               : "state";
}

}  // namespace

std::string summarise_sources(const DispatchInfo& dispatch) {
  std::vector<std::pair<std::string_view, int>> counts;
  for (const std::string_view source : dispatch.sources) {
    const std::string_view stem = formats::stem_of(source.substr(0, source.find(" (")));
    auto found = std::ranges::find(counts, stem, &std::pair<std::string_view, int>::first);
    if (found == counts.end()) found = counts.emplace(found, stem, 0);
    ++found->second;
  }
  std::string summary;
  for (const auto& [stem, count] : counts) {
    summary +=
        fmt::format("{}{}{}", summary.empty() ? "" : ", ", stem, count > 1 ? fmt::format(" x{}", count) : "");
  }
  return summary.empty() ? "(data movement)" : summary;
}

void save_trace(const std::filesystem::path& path, const PlanInfo& profile) {
  using Json = nlohmann::ordered_json;
  // Perfetto rounds to nanoseconds, and drops an event that then overlaps the next.
  constexpr double kGapUs = 0.002;
  Json events = {
      {{"ph", "M"}, {"name", "process_name"}, {"pid", 1}, {"args", {{"name", "GPU"}}}},
      {{"ph", "M"}, {"name", "thread_name"}, {"pid", 1}, {"tid", 2}, {"args", {{"name", "Dispatches"}}}}};
  for (const DispatchInfo& dispatch : profile.dispatches) {
    events.push_back({{"ph", "X"},
                      {"name", summarise_sources(dispatch)},
                      {"pid", 1},
                      {"tid", 2},
                      {"ts", dispatch.start_us},
                      {"dur", std::max(dispatch.duration_us - kGapUs, 0.0)},
                      {"args",
                       {{"kernel", dispatch.name},
                        {"level", dispatch.level},
                        {"flops", dispatch.flops},
                        {"bytes", dispatch.bytes},
                        {"operators", dispatch.sources}}}});
  }
  const std::string text = Json{{"displayTimeUnit", "ns"}, {"traceEvents", events}}.dump(
      1, ' ', false, Json::error_handler_t::replace);
  write_atomically(path, {std::as_bytes(std::span(text))});
}

void save_graphviz(const std::filesystem::path& path, const PlanInfo& plan) {
  using Role = PlannedTensor::Role;
  std::string text =
      "digraph plan {\n"
      "  node [shape=box, style=\"rounded,filled\", fillcolor=\"#e8eef7\", fontname=Helvetica, "
      "fontsize=11];\n"
      "  edge [fontname=Helvetica, fontsize=9];\n";
  const auto out = std::back_inserter(text);
  for (std::size_t index = 0; index < plan.tensors.size(); ++index) {
    const PlannedTensor& tensor = plan.tensors[index];
    if (tensor.role == Role::Weight || tensor.role == Role::Activation) continue;
    fmt::format_to(out, "  t{} [label=\"{}\\n{}\", shape=ellipse, fillcolor=\"#fdf3d8\"];\n", index,
                   name_of_role(tensor.role), dot_text(tensor.description));
  }
  std::map<int, std::vector<std::size_t>> writers;
  for (std::size_t index = 0; index < plan.dispatches.size(); ++index) {
    const DispatchInfo& dispatch = plan.dispatches[index];
    std::int64_t weight_bytes = 0;
    for (const int read : dispatch.reads) {
      const PlannedTensor& tensor = plan.tensors.at(static_cast<std::size_t>(read));
      if (tensor.role == Role::Weight) {
        weight_bytes += tensor.bytes;
      } else if (tensor.role != Role::Activation) {
        fmt::format_to(out, "  t{} -> d{};\n", read, index);
      } else {
        for (const std::size_t writer : writers[read])
          fmt::format_to(out, "  d{} -> d{} [label=\" {}\"];\n", writer, index, dot_text(tensor.description));
      }
    }
    for (const int written : dispatch.writes) {
      writers[written].push_back(index);
      if (plan.tensors.at(static_cast<std::size_t>(written)).role != Role::Activation)
        fmt::format_to(out, "  d{} -> t{};\n", index, written);
    }
    fmt::format_to(out, "  d{} [label=\"{}\\n{}{}\"];\n", index, dot_text(summarise_sources(dispatch)),
                   dot_text(dispatch.name),
                   weight_bytes > 0 ? fmt::format("\\n{} KiB of weights", (weight_bytes + 1023) / 1024) : "");
  }
  text += "}\n";
  write_atomically(path, {std::as_bytes(std::span(text))});
}

}  // namespace pumice
