#include "base/embedded.h"

#include <initializer_list>

#include "base/fail.h"

namespace pumice {
namespace {

struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

const std::initializer_list<EmbeddedFile> kShaders = {
#include "embedded_shaders.inc"
};

}  // namespace

std::string_view embedded_shader(std::string_view file_name) {
  for (const EmbeddedFile& shader : kShaders) {
    if (shader.name == file_name) return shader.text;
  }
  fail(ErrorKind::Internal, "no shader named {} is built in", file_name);
}

}  // namespace pumice
