#include "runtime/parameter_table.h"

#include <algorithm>
#include <cstring>

namespace pumice::runtime {

ParameterTable::Range ParameterTable::append(std::size_t bytes) {
  const Range range{round_up(size_, alignment_), round_up(static_cast<std::int64_t>(bytes), 16)};
  size_ = range.offset + range.bytes;
  return range;
}

ParameterTable::Range ParameterTable::add(std::span<const ir::Index> integers) {
  Fingerprint key;
  for (const ir::Index& integer : integers) key.add(integer.fingerprint());
  const auto [entry, is_new] = ranges_.try_emplace(key);
  if (!is_new) return entry->second;
  entry->second = append(integers.size() * sizeof(std::int32_t));
  std::int64_t offset = entry->second.offset;
  for (const ir::Index& integer : integers) {
    words_.push_back({offset, evaluator_.add(integer)});
    offset += sizeof(std::int32_t);
  }
  return entry->second;
}

ParameterTable::Range ParameterTable::add(ValueRef params, const Program& program) {
  const auto [entry, is_new] = params_.try_emplace(params);
  if (is_new) entry->second = append(program.find<Params>(params)->bytes.size());
  return entry->second;
}

void ParameterTable::allocate(Allocator& allocator) {
  if (size_ == 0) return;
  buffer_ = allocator.buffer(size_, gpu::Memory::Parameters);
  std::ranges::fill(buffer_.host(), std::byte{0});
}

void ParameterTable::update(std::span<const std::int64_t> symbols) {
  if (words_.empty()) return;
  evaluator_.run(symbols);
  std::byte* const memory = buffer_.host().data();
  for (Word& word : words_) {
    const auto value = static_cast<std::int32_t>(evaluator_[word.slot]);
    if (std::exchange(word.written, value) != value) std::memcpy(memory + word.offset, &value, sizeof value);
  }
}

void ParameterTable::copy_params(const Program& program) {
  for (const auto& [params, range] : params_) {
    std::ranges::copy(program.find<Params>(params)->bytes, buffer_.host().begin() + range.offset);
  }
}

}  // namespace pumice::runtime
