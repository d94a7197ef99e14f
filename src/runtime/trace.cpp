#include "runtime/trace.h"

#include <algorithm>

namespace pumice::runtime {

std::int64_t Trace::evaluate(const ir::Index& index) const {
  if (index.is_constant()) return index.constant_term();
  ir::Evaluator evaluator;
  const int slot = evaluator.add(index);
  evaluator.run(symbols);
  return evaluator[slot];
}

Sizes Trace::evaluate(const ir::Sizes& sizes) const {
  Sizes result;
  for (const ir::Index& size : sizes) result.push_back(evaluate(size));
  return result;
}

TraceMatcher::TraceMatcher(const Trace& trace, const std::vector<ir::Condition>& guards)
    : symbols_(trace.symbols) {
  for (const ir::Condition& guard : guards) guards_.push_back({guard, evaluator_.add(guard.value)});
  for (const Checkpoint& checkpoint : trace.checkpoints) {
    Stop& stop = stops_.emplace_back();
    for (const ir::Sizes& sizes : checkpoint.view) {
      stop.view.emplace_back(sizes.size());
      for (const ir::Index& size : sizes) stop.slots.push_back(evaluator_.add(size));
    }
  }
}

bool TraceMatcher::match(Trace& trace, Environment& environment) {
  if (sizes_version_ != environment.sizes_version()) {
    sizes_version_ = environment.sizes_version();
    fixed_dimensions_match_ = read_probes(trace.fixed_dimensions, environment);
  }
  if (!fixed_dimensions_match_) return false;

  const std::span<const Probe> probes = trace.probes;
  std::size_t probes_read = 0;
  std::size_t guards_checked = 0;
  bool evaluated = false;
  const auto advance = [&](std::size_t probe_count, std::size_t guard_count) {
    const std::span<const Probe> batch = probes.subspan(probes_read, probe_count - probes_read);
    if (!read_probes(batch, environment)) return false;
    const auto is_new = [](const Probe& probe) { return probe.use == Probe::Use::NewSymbol; };
    if (!evaluated || std::ranges::any_of(batch, is_new)) evaluator_.run(symbols_);
    evaluated = true;
    probes_read = probe_count;
    return guards_hold(std::exchange(guards_checked, guard_count), guard_count);
  };

  for (std::size_t index = 0; index < stops_.size(); ++index) {
    const Checkpoint& checkpoint = trace.checkpoints[index];
    if (!advance(checkpoint.probes, checkpoint.guards)) return false;
    Stop& stop = stops_[index];
    auto slot = stop.slots.begin();
    for (Sizes& sizes : stop.view) {
      for (std::int64_t& size : sizes) size = evaluator_[*slot++];
    }
    environment.resize_node(checkpoint.node, stop.view);
  }
  if (!advance(probes.size(), guards_.size())) return false;
  trace.symbols = symbols_;
  return true;
}

bool TraceMatcher::read_probes(std::span<const Probe> probes, Environment& environment) {
  for (const Probe& probe : probes) {
    const std::int64_t value = environment.read(probe.source);
    if (probe.use == Probe::Use::Constant) {
      if (value != probe.value) return false;
      continue;
    }
    std::int64_t& symbol = symbols_[static_cast<std::size_t>(probe.value)];
    if (probe.use == Probe::Use::SharedSymbol && value != symbol) return false;
    symbol = value;
  }
  return true;
}

bool TraceMatcher::guards_hold(std::size_t begin, std::size_t end) const {
  for (std::size_t index = begin; index < end; ++index) {
    if (!guards_[index].condition.holds_for(evaluator_[guards_[index].slot])) return false;
  }
  return true;
}

}  // namespace pumice::runtime
