#include "base/files.h"

#include <fmt/format.h>

#include <cerrno>
#include <fstream>
#include <random>

#include "base/fail.h"

namespace pumice {
namespace {

std::error_code write_parts(const std::filesystem::path& path,
                            std::initializer_list<std::span<const std::byte>> parts) {
  std::ofstream stream(path, std::ios::binary);
  for (const auto part : parts) stream.write(reinterpret_cast<const char*>(part.data()), std::ssize(part));
  if (stream) stream.close();
  return {stream ? 0 : (errno != 0 ? errno : EIO), std::generic_category()};
}

}  // namespace

std::string text_of(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

void write_atomically(const std::filesystem::path& path,
                      std::initializer_list<std::span<const std::byte>> parts) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (fs::is_other(fs::status(path, error))) {
    error = write_parts(path, parts);  // A pipe or a device is written to, never replaced.
  } else {
    fs::path target = fs::canonical(path, error);  // A link keeps pointing at its file.
    if (error) target = path;
    std::random_device random;
    const fs::path temporary =
        target.parent_path() / fmt::format(".pumice-{:08x}{:08x}.tmp", random(), random());
    error = write_parts(temporary, parts);
    if (!error) fs::rename(temporary, target, error);
    std::error_code ignored;
    if (error) fs::remove(temporary, ignored);
  }
  if (error) fail(ErrorKind::Io, "cannot write {}: {}", text_of(path), error.message());
}

}  // namespace pumice
