#pragma once

#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <span>
#include <string>

namespace pumice {

/// The path in UTF-8, for messages.
std::string text_of(const std::filesystem::path& path);

/// Writes the parts one after another. Other processes see the old file or the whole new one; on failure,
/// which is an Io error, the old one stays.
void write_atomically(const std::filesystem::path& path,
                      std::initializer_list<std::span<const std::byte>> parts);

}  // namespace pumice
