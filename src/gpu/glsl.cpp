#include "gpu/glsl.h"

#include <fmt/format.h>
#include <glslang/Public/ResourceLimits.h>
#include <glslang/Public/ShaderLang.h>
#include <glslang/SPIRV/GlslangToSpv.h>
#include <glslang/build_info.h>
#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "base/embedded.h"
#include "base/fail.h"

namespace pumice::gpu {
namespace {

/// Empty if there is no such file, which the compiler then reports with its line.
std::string_view included_text(std::string_view name) {
  try {
    return embedded_shader(name);
  } catch (const Error&) {
    return {};
  }
}

class EmbeddedIncluder : public glslang::TShader::Includer {
 public:
  IncludeResult* includeLocal(const char* name, const char* /*includer*/, std::size_t /*depth*/) override {
    const std::string_view text = included_text(name);
    return text.empty() ? nullptr : new IncludeResult(name, text.data(), text.size(), nullptr);
  }

  void releaseInclude(IncludeResult* result) override { delete result; }
};

/// Removes the first line from `text` and returns it.
std::string_view take_line(std::string_view& text) {
  const std::size_t end = std::min(text.find('\n'), text.size());
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  return line;
}

/// The line of code that a message of the form "FILE:LINE: ..." is about. File 0 is the source itself.
std::string_view quoted_line(std::string_view message, std::string_view source) {
  const std::size_t colon = message.find(':');
  if (colon == std::string_view::npos) return {};
  int number = 0;
  std::from_chars(message.data() + colon + 1, message.data() + message.size(), number);
  std::string_view text = message.starts_with("0:") ? source : included_text(message.substr(0, colon));
  std::string_view line;
  for (int index = 0; index < number; ++index) line = take_line(text);
  return line.substr(std::min(line.find_first_not_of(" \t"), line.size()), 200);
}

[[noreturn]] void report(const std::string& name, std::string_view source, std::string_view log) {
  constexpr std::string_view kPrefix = "ERROR: ";
  constexpr int kMostErrors = 4;
  std::string errors;
  for (int count = 0; !log.empty() && count < kMostErrors;) {
    std::string_view message = take_line(log);
    if (!message.starts_with(kPrefix) || message.find("compilation terminated") != std::string_view::npos ||
        message.find("compilation errors") != std::string_view::npos) {
      continue;
    }
    ++count;
    message.remove_prefix(kPrefix.size());
    const std::string_view line = quoted_line(message, source);
    errors += message.starts_with("0:") ? fmt::format("\n  line {}", message.substr(2))
                                        : fmt::format("\n  {}", message);
    if (!line.empty()) errors += fmt::format("\n    {}", line);
  }
  fail(ErrorKind::InvalidArgument, "shader '{}' does not compile:{}", name, errors);
}

/// Appends each embedded file that `text` may include, once.
void append_included(std::string_view text, std::set<std::string_view>& seen, std::string& digests) {
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    const std::size_t open = line.find('"');
    if (open == std::string_view::npos || line.substr(0, open).find("include") == std::string_view::npos)
      continue;
    const std::string_view name = line.substr(open + 1, line.find('"', open + 1) - open - 1);
    if (!seen.insert(name).second) continue;
    digests += bytes_of(digest({included_text(name)}));
    append_included(included_text(name), seen, digests);
  }
}

}  // namespace

std::vector<std::uint32_t> compile_glsl(const std::string& name, const std::string& source,
                                        std::uint32_t api_version) {
  [[maybe_unused]] static const bool initialised = glslang::InitializeProcess();
  const bool modern = api_version >= VK_API_VERSION_1_2;
  const auto rules = static_cast<EShMessages>(EShMsgSpvRules | EShMsgVulkanRules);
  const char* text = source.c_str();

  glslang::TShader shader(EShLangCompute);
  shader.setStrings(&text, 1);
  shader.setPreamble("#extension GL_GOOGLE_include_directive : enable\n");
  shader.setEnvInput(glslang::EShSourceGlsl, EShLangCompute, glslang::EShClientVulkan, 100);
  shader.setEnvClient(glslang::EShClientVulkan,
                      modern ? glslang::EShTargetVulkan_1_2 : glslang::EShTargetVulkan_1_1);
  shader.setEnvTarget(glslang::EShTargetSpv, modern ? glslang::EShTargetSpv_1_5 : glslang::EShTargetSpv_1_3);
  EmbeddedIncluder includer;
  if (!shader.parse(GetDefaultResources(), 450, false, rules, includer))
    report(name, source, shader.getInfoLog());

  glslang::TProgram program;
  program.addShader(&shader);
  if (!program.link(rules)) report(name, source, program.getInfoLog());
  std::vector<std::uint32_t> spirv;
  glslang::GlslangToSpv(*program.getIntermediate(EShLangCompute), spirv);
  return spirv;
}

Digest digest_glsl(const std::string& source) {
  constexpr std::array kCompiler = {GLSLANG_VERSION_MAJOR, GLSLANG_VERSION_MINOR, GLSLANG_VERSION_PATCH};
  std::set<std::string_view> seen;
  std::string included;
  append_included(source, seen, included);
  return digest({"glsl", bytes_of(kCompiler), source, included});
}

}  // namespace pumice::gpu
