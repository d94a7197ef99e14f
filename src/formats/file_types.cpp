#include "formats/file_types.h"

#include <array>

namespace pumice::formats {
namespace {

struct FileSignature {
  std::uint64_t offset;
  std::string_view bytes;
  std::string_view name;
};

constexpr auto kFileSignatures = std::to_array<FileSignature>({
    {0, "version https://git-lfs", "a Git LFS pointer (fetch the real file with `git lfs pull`)"},
    {4, "ET12", "an ExecuTorch program"},
    {4, "ET", "an ExecuTorch program of another format version"},
    {4, "FT01", "a .ptd file of weights (pass it as data, with its .pte)"},
    {4, "BP0", "an ExecuTorch bundled program"},
    {4, "TFL3", "a TensorFlow Lite model"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "GGUF", "a GGUF model"},
    {8, "{\"", "a safetensors file, which has weights and no program"},
    {0, "\x80\x02\x8a\x0a", "a torch.save checkpoint"},
    {0, "\x89HDF", "an HDF5 file"},
    {0, "PK\3\4", "a zip archive"},
    {0, "\x1f\x8b", "a gzip archive (unpack it first)"},
    {1, "7zXZ", "an xz archive (unpack it first)"},
    {0, "<!", "a web page"},
    {0, "<html", "a web page"},
});

/// A protocol buffer that starts with a small version number, and then another field of ONNX's ModelProto.
bool looks_like_onnx(std::string_view text) {
  return text.size() > 3 && text[0] == 0x08 && text[1] > 0 && text[1] < 32 &&
         std::string_view("\x12\x1a\x22\x28\x32\x3a\x42").find(text[2]) != std::string_view::npos;
}

}  // namespace

std::string_view name_of_file_type(const Bytes& file) {
  if (file.size() == 0) return "an empty file";
  for (const FileSignature& signature : kFileSignatures) {
    if (file.has_at(signature.offset, signature.bytes)) return signature.name;
  }
  return looks_like_onnx(file.text()) ? "an ONNX model" : "a file of unknown type";
}

}  // namespace pumice::formats
