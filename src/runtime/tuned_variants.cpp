#include "runtime/tuned_variants.h"

#include <algorithm>
#include <sstream>

#include "gpu/notes.h"

namespace pumice::runtime {
namespace {

constexpr std::string_view kTunedVariantsNote = "tuned variants";

}  // namespace

TunedVariants load_tuned_variants(const Device& device) {
  std::istringstream lines(gpu::load_note(device, kTunedVariantsNote));
  TunedVariants variants;
  for (std::string problem; std::getline(lines, problem, '\t');) std::getline(lines, variants[problem]);
  return variants;
}

bool store_tuned_variants(const Device& device, const TunedVariants& variants) {
  std::ostringstream lines;
  for (const auto& [problem, variant] : variants) lines << problem << '\t' << variant << '\n';
  return gpu::store_note(device, kTunedVariantsNote, lines.str());
}

VariantChooser prefer_variants(TunedVariants variants) {
  if (variants.empty()) return {};
  return [tuned = std::move(variants)](const std::string& problem, const std::vector<std::string>& offered) {
    const auto winner = tuned.find(problem);
    const auto found = winner == tuned.end() ? offered.end() : std::ranges::find(offered, winner->second);
    return found == offered.end() ? 0 : static_cast<std::size_t>(found - offered.begin());
  };
}

}  // namespace pumice::runtime
