#include "formats/model/output_pool.h"

#include <algorithm>
#include <mutex>
#include <optional>

#include "formats/tensor_data.h"

namespace pumice::formats {

struct OutputPool::Spares {
  std::mutex mutex;
  std::vector<HostTensor> blocks;  ///< Oldest first. Its capacity is fixed, so that giving back cannot fail.

  std::optional<HostTensor> take(std::size_t bytes) {
    const std::scoped_lock lock(mutex);
    const auto found = std::find_if(blocks.rbegin(), blocks.rend(), [&](const HostTensor& block) {
      return block.bytes().size() >= bytes && block.bytes().size() <= 2 * bytes;
    });
    if (found == blocks.rend()) return std::nullopt;
    HostTensor block = std::move(*found);
    blocks.erase(std::next(found).base());
    return block;
  }

  void give_back(HostTensor&& block) {
    const std::scoped_lock lock(mutex);
    if (blocks.size() == blocks.capacity()) blocks.erase(blocks.begin());
    blocks.push_back(std::move(block));
  }
};

OutputPool::OutputPool(std::size_t capacity) : spares_(std::make_shared<Spares>()) {
  spares_->blocks.reserve(std::max<std::size_t>(capacity, 1));
}

HostTensor OutputPool::allocate(DType dtype, Sizes sizes) {
  constexpr std::int64_t kLeastPooledBytes = 32 << 10;
  const std::int64_t bytes = byte_count(sizes, dtype);
  if (bytes < kLeastPooledBytes) return {dtype, std::move(sizes)};
  std::optional<HostTensor> block = spares_->take(static_cast<std::size_t>(bytes));
  if (!block) block.emplace(DType::UInt8, Sizes{bytes});
  std::byte* memory = block->bytes().data();
  auto release = [pool = std::weak_ptr(spares_), held = *std::move(block)](std::byte*) mutable {
    if (const auto spares = pool.lock()) spares->give_back(std::move(held));
  };
  return {dtype, std::move(sizes), std::shared_ptr<std::byte>(memory, std::move(release))};
}

}  // namespace pumice::formats
