#include "gpu/notes.h"

#include "gpu/context.h"

namespace pumice::gpu {

std::string load_note(const Device& device, std::string_view name) {
  return device.context().cache().load(digest({"note", name})).value_or("");
}

bool store_note(const Device& device, std::string_view name, std::string_view text) {
  return device.context().cache().store(digest({"note", name}), text);
}

}  // namespace pumice::gpu
