#include "runtime/workspace.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"

namespace pumice::runtime {
namespace {

struct Status {
  std::int32_t fault = 0;
  std::int32_t index = 0;
  std::int32_t extent = 0;
  std::int32_t unused = 0;
};

}  // namespace

Workspace::Workspace(const Device& device, const Program& graph_program, const GraphOptions& graph_options)
    : program(graph_program),
      options(graph_options),
      allocator(device),
      weights(options.weights.value_or(WeightStore()).cache()),
      status(allocator.buffer(sizeof(Status), gpu::Memory::Readback)),
      placeholder(allocator.buffer(16)) {
  clear_status();
}

void Workspace::index_constants() {
  const auto owners = std::make_shared<std::vector<std::shared_ptr<const void>>>();
  constants_.clear();
  for (const Value& value : program.values) {
    const auto* constant = std::get_if<Constant>(&value);
    if (constant == nullptr) continue;
    owners->push_back(constant->data.owner);
    constants_[constant->data.bytes.data()] = &constant->data;
  }
  constants_owner = owners;
}

const ConstantData* Workspace::constant_at(const std::byte* address) const {
  const auto found = constants_.find(address);
  return found == constants_.end() ? nullptr : found->second;
}

std::shared_ptr<const gpu::Buffer> Workspace::arena(
    std::int64_t bytes, std::span<const std::shared_ptr<const gpu::Buffer>> taken) {
  std::erase_if(arenas_, [](const auto& entry) { return entry.expired(); });
  for (const auto& entry : arenas_) {
    auto existing = entry.lock();
    if (existing->size() >= bytes && std::ranges::find(taken, existing) == taken.end()) return existing;
  }
  auto made = std::make_shared<const gpu::Buffer>(allocator.buffer(bytes));
  arenas_.push_back(made);
  return made;
}

std::int64_t Workspace::arena_bytes() const {
  std::int64_t total = 0;
  for (const auto& entry : arenas_) {
    if (const auto existing = entry.lock()) total += existing->size();
  }
  return total;
}

void Workspace::clear_status() const {
  std::ranges::fill(status.host(), std::byte{0});
  status.flush();
}

void Workspace::check_status() const {
  status.invalidate();
  Status result;
  std::memcpy(&result, status.host().data(), sizeof result);
  const auto fault = static_cast<kernels::Fault>(result.fault);
  if (fault == kernels::Fault::None) return;
  clear_status();
  if (fault == kernels::Fault::Int64Overflow) {
    fail(ErrorKind::Unsupported,
         "an int64 value needs more than 32 bits, and this device has no 64-bit integers");
  }
  fail(ErrorKind::IndexOutOfRange, "index {} is out of range for a dimension of size {}", result.index,
       result.extent);
}

}  // namespace pumice::runtime
