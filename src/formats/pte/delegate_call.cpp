#include "formats/pte/delegate_call.h"

#include <algorithm>

namespace pumice::formats {
namespace {

class DelegateCall {
 public:
  using Indices = std::span<const std::int64_t>;

  DelegateCall(VulkanDelegate& delegate, PlanValues& values, MethodBuilder& builder)
      : delegate_(delegate), values_(values), builder_(builder) {}

  void append(Indices arguments) {
    const std::size_t output_count = count_outputs(arguments);
    const std::vector<Slot> outputs =
        delegate_.append(read_inputs(arguments.first(arguments.size() - output_count)));
    std::size_t next = 0;
    for (; outputs.size() - next > output_count; ++next) delegate_.store_in_buffer(next, outputs[next]);

    std::size_t repeats = output_count - (outputs.size() - next);
    for (const std::int64_t index : arguments.last(output_count)) {
      std::vector<std::size_t> sources;
      for (std::size_t earlier = 0; repeats > 0 && earlier < next; ++earlier) {
        if (fits(index, delegate_.outputs()[earlier])) sources.push_back(earlier);
      }
      if (next < outputs.size() && (sources.empty() || fits(index, delegate_.outputs()[next])))
        sources.push_back(next);
      check(!sources.empty(), "the arguments of a delegate do not fit its outputs");
      if (sources.size() > 1) report_ambiguity("returns one of several like outputs twice");
      write_output(outputs[sources.back()], index);
      if (sources.back() == next) {
        ++next;
      } else {
        --repeats;
      }
    }
  }

 private:
  bool fits(std::int64_t index, const VulkanDelegate::Port& port) {
    builder_.program().spend(1);
    const wire::PlanTensor* tensor = values_.tensor_at(index);
    if (tensor == nullptr || !port.dtype) return !port.dtype;
    return values_.sizes_of(*tensor) == port.sizes &&
           is_floating(values_.dtype_of(*tensor)) == is_floating(*port.dtype);
  }

  /// The exporter makes a call's outputs one after another, as new values.
  std::size_t count_outputs(Indices arguments) {
    check(arguments.size() >= delegate_.inputs().size(), "a delegate has {} arguments for {} inputs",
          arguments.size(), delegate_.inputs().size());
    const std::size_t most = arguments.size() - delegate_.inputs().size();
    std::size_t count = std::min(delegate_.outputs().size(), most);
    for (; count > 0 && count < most; ++count) {
      const std::int64_t index = arguments[arguments.size() - count - 1];
      if (index + 1 != arguments[arguments.size() - count] || values_.has_value(index)) break;
      if (std::ranges::none_of(delegate_.outputs(), [&](const auto& port) { return fits(index, port); }))
        break;
    }
    return count;
  }

  std::vector<Slot> read_inputs(Indices given) {
    const std::vector<VulkanDelegate::Port>& ports = delegate_.inputs();
    const auto match = [&](auto first, auto last, auto port, auto last_port) {
      std::vector<std::int64_t> used;
      for (; first != last && port != last_port; ++first) {
        if (given.size() != ports.size() && !fits(*first, *port)) continue;
        used.push_back(*first);
        ++port;
      }
      return used;
    };
    const auto earliest = match(given.begin(), given.end(), ports.begin(), ports.end());
    const auto latest = match(given.rbegin(), given.rend(), ports.rbegin(), ports.rend());
    check(earliest.size() == ports.size(), "the arguments of a delegate do not fit its inputs");
    if (!std::equal(earliest.begin(), earliest.end(), latest.rbegin(), latest.rend())) {
      report_ambiguity("ignores one of several like inputs");
    }
    std::vector<Slot> slots;
    for (const std::int64_t index : earliest) slots.push_back(values_.read(index));
    return slots;
  }

  void write_output(Slot output, std::int64_t index) {
    const wire::PlanTensor* tensor = values_.tensor_at(index);
    if (tensor == nullptr || builder_.declared(output).dtype)
      return builder_.move(output, values_.write(index));
    builder_.call({"aten.full.default",
                   {add_literal_list<std::int64_t>(builder_, tensor->sizes()), output},
                   {{"dtype", builder_.add(values_.dtype_of(*tensor))}},
                   {values_.write(index)}});
  }

  void report_ambiguity(std::string_view what) { builder_.program().report(unrecorded_choice(what)); }

  VulkanDelegate& delegate_;
  PlanValues& values_;
  MethodBuilder& builder_;
};

}  // namespace

void append_delegate_call(VulkanDelegate& delegate, std::span<const std::int64_t> arguments,
                          PlanValues& values, MethodBuilder& builder) {
  DelegateCall(delegate, values, builder).append(arguments);
}

}  // namespace pumice::formats
