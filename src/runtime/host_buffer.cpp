#include "runtime/host_buffer.h"

#include <algorithm>

namespace pumice::runtime {
namespace {

/// Less is copied in a few microseconds, which does not pay for a second recording.
constexpr std::int64_t kLeastLentBytes = 128 << 10;
/// A loop holds its last result while it asks for the next. A caller who keeps more gets copies, or else each
/// run would allocate and record.
constexpr std::ptrdiff_t kMostLoans = 2;

}  // namespace

const HostBuffer::Entry* HostBuffer::entry_for(std::int64_t bytes) const {
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return !entry.set_aside && bytes <= entry.memory->whole.size(); });
  return found == entries_.end() ? nullptr : &*found;
}

const TensorMemory* HostBuffer::find(std::int64_t bytes) const {
  const Entry* entry = entry_for(bytes);
  return entry == nullptr ? nullptr : entry->memory.get();
}

const TensorMemory& HostBuffer::reserve(Allocator& allocator, std::int64_t bytes, std::int64_t capacity) {
  if (const TensorMemory* found = find(bytes)) return *found;
  const Capabilities& capabilities = allocator.device().capabilities();
  if (const std::int64_t last = entries_.empty() ? bytes : entries_.back().memory->whole.size(); last < bytes)
    capacity = std::max(capacity, 2 * last);
  const std::int64_t size = std::max(bytes, std::min(capacity, capabilities.max_allocation_bytes));
  const bool lendable = kind_ == gpu::Memory::Readback && size >= kLeastLentBytes;
  const gpu::Buffer buffer = allocator.buffer(round_up(size, 16), lendable ? gpu::Memory::Lendable : kind_);
  entries_.push_back({cut_into_pieces(buffer, capabilities)});
  return *entries_.back().memory;
}

std::int64_t HostBuffer::total_bytes() const {
  std::int64_t total = 0;
  for (const Entry& entry : entries_) total += entry.memory->bytes();
  return total;
}

std::shared_ptr<std::byte> HostBuffer::lend(std::int64_t bytes) {
  const Entry* entry = entry_for(bytes);
  // A loan must not hold on to much more memory than it needs.
  if (entry == nullptr || bytes < std::max(kLeastLentBytes, entry->memory->whole.size() / 4) ||
      *entry->on_loan ||
      std::ranges::count_if(entries_, [](const Entry& any) { return any.on_loan->load(); }) >= kMostLoans)
    return nullptr;
  const std::shared_ptr<std::byte> pages = entry->memory->whole.own_pages();
  if (!pages) return nullptr;
  *entry->on_loan = true;
  return {pages.get(), [pages, on_loan = entry->on_loan](std::byte*) { *on_loan = false; }};
}

void HostBuffer::set_aside_loans() {
  for (Entry& entry : entries_) entry.set_aside = *entry.on_loan;
}

}  // namespace pumice::runtime
