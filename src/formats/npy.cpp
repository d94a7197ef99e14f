#include "formats/npy.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

#include "base/files.h"
#include "formats/tensor_data.h"

namespace pumice::formats {
namespace {

constexpr std::string_view kNpySignature = "\x93NUMPY";

struct NpyType {
  std::string_view code;
  int width;
  DType dtype;  ///< Wider than `width` for the unsigned types that models do not have.
};

constexpr std::array<NpyType, 12> kNpyTypes = {{
    {"b1", 1, DType::Bool},
    {"u1", 1, DType::UInt8},
    {"i1", 1, DType::Int8},
    {"i2", 2, DType::Int16},
    {"i4", 4, DType::Int32},
    {"i8", 8, DType::Int64},
    {"f2", 2, DType::Float16},
    {"f4", 4, DType::Float32},
    {"f8", 8, DType::Float64},
    {"u2", 2, DType::Int32},
    {"u4", 4, DType::Int64},
    {"u8", 8, DType::Int64},
}};

std::string_view skip_any(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The header, which is a Python dictionary, from the value of `key` on.
std::string_view npy_field(std::string_view header, std::string_view key) {
  const std::size_t start = header.find(key);
  check(start != std::string_view::npos, "the header has no '{}'", key);
  return skip_any(header.substr(start + key.size()), "'\": ");
}

Sizes npy_sizes(std::string_view text) {
  check(text.starts_with('('), "the header's shape is not a tuple");
  Sizes sizes;
  for (text = skip_any(text.substr(1), " "); !text.starts_with(')'); text = skip_any(text, "L, ")) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), sizes.emplace_back());
    check(error == std::errc{}, "the header's shape is not a tuple of integers");
    text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  }
  return sizes;
}

const NpyType& npy_type(std::string_view description) {
  for (const NpyType& type : kNpyTypes) {
    if (description.size() == 3 && description.ends_with(type.code)) return type;
  }
  fail(ErrorKind::Unsupported, "its dtype is {:?}; only arrays of bools, integers and floats can be read",
       description.substr(0, 32));
}

/// Elements in file order, little-endian and as wide as `type.dtype`.
HostTensor native_elements(const Bytes& data, const NpyType& type, bool big_endian) {
  const auto width = static_cast<std::size_t>(type.width);
  const auto native_width = static_cast<std::size_t>(size_of(type.dtype));
  const std::size_t count = data.size() / width;
  HostTensor elements(type.dtype, {static_cast<std::int64_t>(count)});
  std::ranges::fill(elements.bytes(), std::byte{0});
  for (std::size_t i = 0; i < count; ++i) {
    const std::span<std::byte> element = elements.bytes().subspan(i * native_width, width);
    std::ranges::copy(data.span().subspan(i * width, width), element.begin());
    if (big_endian) std::ranges::reverse(element);
    if (type.code == "u8" && element.back() >= std::byte{0x80}) {
      fail(ErrorKind::Unsupported, "a uint64 element does not fit in int64");
    }
  }
  return elements;
}

}  // namespace

HostTensor parse_npy(const Bytes& file) {
  check(!file.has_at(0, "PK\3\4"),
        "this is a zip archive, such as .npz or .pt; save one array with numpy.save");
  check(file.has_at(0, kNpySignature), "this is not a .npy file");
  const int version = file.read<std::uint8_t>(6, "the version");
  if (version < 1 || version > 3) fail(ErrorKind::Unsupported, "it is of .npy format version {}", version);
  const std::uint64_t start = version == 1 ? 10 : 12;
  const std::uint64_t length =
      version == 1 ? file.read<std::uint16_t>(8, "the header") : file.read<std::uint32_t>(8, "the header");
  const std::string_view header = file.slice(start, length, "the header").text();

  std::string_view description = npy_field(header, "descr");
  description = description.substr(0, description.find_first_of("'\""));
  const NpyType& type = npy_type(description);
  const Sizes sizes = npy_sizes(npy_field(header, "shape"));
  const std::int64_t count = byte_count(sizes, type.dtype) / size_of(type.dtype);
  const Bytes data = file.slice(start + length, static_cast<std::uint64_t>(count * type.width), "the array");

  std::vector<int> dim_order(sizes.size());
  std::iota(dim_order.begin(), dim_order.end(), 0);
  if (npy_field(header, "fortran_order").starts_with("True")) std::ranges::reverse(dim_order);
  const Sizes strides = strides_in_order(sizes, dim_order);

  const bool big_endian = description.starts_with('>');
  if (!big_endian && !type.code.starts_with('u')) {
    return HostTensor(TensorView{data.span().data(), type.dtype, sizes, strides});
  }
  return HostTensor(
      TensorView{native_elements(data, type, big_endian).bytes().data(), type.dtype, sizes, strides});
}

}  // namespace pumice::formats

namespace pumice {

HostTensor load_npy(const std::filesystem::path& path) {
  const formats::Bytes file = formats::Bytes::of_file(path);
  try {
    return formats::parse_npy(file);
  } catch (const Error& error) {
    const ErrorKind kind =
        error.kind() == ErrorKind::InvalidModel ? ErrorKind::InvalidArgument : error.kind();
    fail(kind, "{}: {}", text_of(path), error.what());
  }
}

void save_npy(const std::filesystem::path& path, const TensorView& tensor) {
  const HostTensor elements(tensor, tensor.dtype == DType::BFloat16 ? DType::Float32 : tensor.dtype);
  const auto& type = *std::ranges::find(formats::kNpyTypes, elements.dtype(), &formats::NpyType::dtype);
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   type.width == 1 ? '|' : '<', type.code, fmt::join(tensor.sizes, ", "),
                                   tensor.sizes.size() == 1 ? "," : "");
  constexpr std::size_t kPrefixBytes = 10;
  constexpr std::size_t kDataAlignment = 64;
  header.append(kDataAlignment - 1 - (kPrefixBytes + header.size()) % kDataAlignment, ' ').push_back('\n');
  std::string prefix(formats::kNpySignature);
  prefix += {'\1', '\0', static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  write_atomically(path,
                   {std::as_bytes(std::span(prefix)), std::as_bytes(std::span(header)), elements.bytes()});
}

}  // namespace pumice
