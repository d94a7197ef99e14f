// Runs a trained ExecuTorch model on a handwritten digit. Start it from the root of the repository.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <string_view>

#include "pumice/device.h"
#include "pumice/model.h"

namespace {

void draw(const pumice::HostTensor& image) {
  constexpr std::string_view kShades = " .:+#@";
  std::int64_t column = 0;
  for (const float ink : image.elements<float>()) {
    const char shade = kShades[std::lround(ink * (kShades.size() - 1))];
    std::printf("%c%c%s", shade, shade, ++column % image.sizes().back() == 0 ? "\n" : "");
  }
}

}  // namespace

int main() try {
  pumice::Model model("examples/digits/model.pte");
  const pumice::HostTensor image = pumice::load_npy("examples/digits/sample.npy");
  model.run({image.view()});  // The first run also warms the device up.

  const auto start = std::chrono::steady_clock::now();
  const std::vector<pumice::Output> outputs = model.run({image.view()});
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;

  const std::span<float> probabilities = std::get<pumice::HostTensor>(outputs[0]).elements<float>();
  const auto best = std::ranges::max_element(probabilities);
  const pumice::DeviceInfo device = model.device().info();
  draw(image);
  std::printf("This is a %td (%.2f%% sure). It took %.3f ms on %s.\n", best - probabilities.begin(),
              100 * *best, elapsed.count(), device.name.c_str());
  if (device.kind == pumice::DeviceKind::Cpu) {
    std::puts("That device is Vulkan in software (lavapipe), which is used when there is no GPU.");
  }
} catch (const pumice::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
