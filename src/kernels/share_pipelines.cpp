#include "kernels/share_pipelines.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>

namespace pumice::kernels {
namespace {

constexpr std::string_view kMarker = "SHIFTABLE(";
/// Kernels that need more have little in common.
constexpr std::size_t kMostShifts = 64;

using Texts = std::vector<std::string_view>;
using Numbers = std::vector<std::uint32_t>;

struct Member {
  Dispatch* dispatch;
  Numbers numbers;
};

/// The shiftable numbers of a kernel, and the texts around them.
std::pair<Texts, Numbers> take_apart(std::string_view glsl) {
  Texts texts;
  Numbers numbers;
  for (std::size_t found = glsl.find(kMarker); found != std::string_view::npos; found = glsl.find(kMarker)) {
    texts.push_back(glsl.substr(0, found));
    glsl.remove_prefix(found + kMarker.size());
    std::from_chars(glsl.data(), glsl.data() + glsl.size(), numbers.emplace_back());
    glsl.remove_prefix(glsl.find(')') + 1);
  }
  texts.push_back(glsl);
  return {texts, numbers};
}

/// Numbers that move together, as the addresses of a tile do, need only one shift.
void share(const Texts& texts, std::span<const Member> members) {
  const Numbers& first = members[0].numbers;
  const Numbers none(members.size());
  const std::size_t parameters = members[0].dispatch->parameters.size();
  std::vector<Numbers> shifts;
  std::string glsl(texts[0]);
  for (std::size_t place = 0; place < first.size(); ++place) {
    Numbers shift;
    for (const Member& member : members) shift.push_back(member.numbers[place] - first[place]);
    const auto slot = static_cast<std::size_t>(std::ranges::find(shifts, shift) - shifts.begin());
    if (shift != none && slot == shifts.size()) shifts.push_back(shift);
    if (shifts.size() > kMostShifts) return;
    glsl += shift == none ? shiftable(first[place])
                          : fmt::format("({}u + uint({}))", first[place], parameter_name(parameters + slot));
    glsl += texts[place + 1];
  }
  if (shifts.empty()) return;
  glsl.insert(glsl.find('\n') + 1, fmt::format("#define SHIFTS {}\n", shifts.size()));
  for (std::size_t member = 0; member < members.size(); ++member) {
    Dispatch& dispatch = *members[member].dispatch;
    dispatch.glsl = glsl;
    for (const Numbers& shift : shifts)
      dispatch.parameters.emplace_back(static_cast<std::int32_t>(shift[member]));
  }
}

}  // namespace

std::string shiftable(std::uint32_t bits) { return fmt::format("{}{}u)", kMarker, bits); }

void share_pipelines(std::span<Dispatch* const> dispatches) {
  std::map<Texts, std::vector<Member>> alike;
  for (Dispatch* dispatch : dispatches) {
    auto [texts, numbers] = take_apart(dispatch->glsl);
    alike[std::move(texts)].push_back({dispatch, std::move(numbers)});
  }
  for (const auto& [texts, members] : alike) {
    if (members.size() > 1) share(texts, members);
  }
}

}  // namespace pumice::kernels
