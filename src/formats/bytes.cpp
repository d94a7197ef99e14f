#include "formats/bytes.h"

#include <cerrno>
#include <fstream>
#include <system_error>

#include "base/files.h"

#ifndef _WIN32
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace pumice::formats {
namespace {

[[noreturn]] void fail_to_read(const std::filesystem::path& path, std::error_code cause) {
  fail(ErrorKind::Io, "cannot read {}: {}", text_of(path), cause.message());
}

std::error_code last_system_error() { return {errno, std::generic_category()}; }

Bytes read_stream(const std::filesystem::path& path) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) fail_to_read(path, last_system_error());
  const auto text = std::make_shared<std::string>();
  for (std::string block(std::size_t{1} << 16, '\0'); stream;) {
    stream.read(block.data(), std::ssize(block));
    text->append(block, 0, static_cast<std::size_t>(stream.gcount()));
  }
  if (stream.bad()) fail_to_read(path, last_system_error());
  return {std::as_bytes(std::span(*text)), text};
}

void drop_pages([[maybe_unused]] std::span<const std::byte> range) {
#ifndef _WIN32
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(range.data()) % page;
  madvise(const_cast<std::byte*>(range.data() - lead), range.size() + lead, MADV_DONTNEED);
#endif
}

}  // namespace

Bytes::Bytes(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
    : bytes_(bytes), owner_(std::move(owner)) {
  if (owner_) return;
  const auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
  bytes_ = *copy;
  owner_ = copy;
}

Bytes Bytes::of_file(const std::filesystem::path& path) {
  std::error_code error;
  if (std::filesystem::is_fifo(path, error)) return read_stream(path);
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) fail_to_read(path, error);
  if (size == 0) return {};
#ifdef _WIN32
  return read_stream(path);
#else
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail_to_read(path, last_system_error());
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  error = last_system_error();
  close(descriptor);
  if (address == MAP_FAILED) fail_to_read(path, error);
  Bytes file({static_cast<const std::byte*>(address), size},
             std::shared_ptr<void>(address, [size](void* mapping) { munmap(mapping, size); }));
  file.mapped_ = true;
  return file;
#endif
}

bool Bytes::has_at(std::uint64_t offset, std::string_view signature) const {
  return offset <= size() && text().substr(offset).starts_with(signature);
}

Bytes Bytes::slice(std::uint64_t offset, std::uint64_t length, std::string_view what) const {
  check(offset <= size() && length <= size() - offset,
        "the file is cut short or damaged: {} needs {} bytes at offset {}, and there are {} in all", what,
        length, offset, size());
  Bytes part = *this;
  part.bytes_ = bytes_.subspan(offset, length);
  return part;
}

Bytes Bytes::from(std::uint64_t offset, std::string_view what) const {
  return slice(offset, offset <= size() ? size() - offset : 0, what);
}

Bytes Bytes::aligned() const {
  return reinterpret_cast<std::uintptr_t>(bytes_.data()) % alignof(std::uint64_t) == 0
             ? *this
             : Bytes(bytes_, nullptr);
}

ConstantData Bytes::as_constant(Sizes strides) const {
  ConstantData data{.bytes = bytes_, .owner = owner_, .strides = std::move(strides)};
  if (mapped_) data.on_uploaded = drop_pages;
  return data;
}

}  // namespace pumice::formats
