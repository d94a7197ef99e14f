// Programs that the installed exporter does not write: those of other releases, and wrong ones.

#include <fmt/format.h>

#include <random>

#include "../../../fuzz/exercise.h"
#include "formats/files.h"

namespace pumice::test {
namespace {

using testing::ElementsAre;

const std::string kPlanVector = "{content_type: Tensor, content: {dtype: 6, sizes: [2]}}";
const std::string kGraphVector = "{content_type: Tensor, content: {dtype: 5, sizes: [2], constant: -1}}";
const std::string kGraphOne = "{content_type: Int, content: {value: 1}}";
const std::vector<float> kPairElements = {10, 20};
const Sizes kPairSizes = {2};
const TensorView kPair{kPairElements.data(), DType::Float32, kPairSizes};

std::string program_of(const std::string& plan, const std::string& rest = "") {
  return flatbuffer_of("pte.fbs", fmt::format("{{plans: [{{name: \"forward\", {}}}], {}}}", plan, rest));
}

/// A plan that passes all of its values to one inline delegate.
std::string delegating_program(const std::string& blob, const std::vector<std::string>& inputs,
                               const std::vector<std::string>& outputs) {
  std::string values;
  std::array<std::string, 2> indices;
  for (std::size_t i = 0; i < inputs.size() + outputs.size(); ++i) {
    values += (i < inputs.size() ? inputs[i] : outputs[i - inputs.size()]) + ",";
    indices[i < inputs.size() ? 0 : 1] += fmt::format("{},", i);
  }
  return program_of(
      fmt::format(
          R"(values: [{0}], inputs: [{1}], outputs: [{2}], delegates: [{{backend: "VulkanBackend", blob: {{}}}}],
                                   chains: [{{steps: [{{action_type: Delegate, action: {{arguments: [{1}{2}]}}}}]}}])",
          values, indices[0], indices[1]),
      "inline_blobs: [{bytes: " + json_bytes(blob) + "}]");
}

TEST(Pte, ReadsInlineConstants) {
  Model model(buffer_of(program_of(
      "values: [" + kPlanVector +
          ", {content_type: Tensor, content: {dtype: 6, sizes: [2], data_index: 1}}, " + kPlanVector +
          R"(], inputs: [0], outputs: [2], operators: [{name: "aten::mul", overload: "out"}],
          chains: [{steps: [{action_type: Kernel, action: {arguments: [0, 1, 2, 2]}}]}])",
      "inline_constants: [{}, {bytes: " + json_bytes(bytes_of<float>({2, 3})) + "}]")));
  EXPECT_THAT(elements_of<float>(model.run({kPair})[0]), ElementsAre(20, 60));
}

TEST(Pte, CallsACustomOperatorInsideAndOutsideADelegate) {
  const CustomOperator square = [](ComputeGraph& graph, const OperatorCall& call) {
    return graph.add_operator("aten.mul.Tensor", {call.arguments.at(0), call.arguments.at(0)});
  };
  const std::string blob = delegate_of(
      "{values: [" + kGraphVector + "," + kGraphVector +
      R"(], inputs: [0], outputs: [1], calls: [{name: "demo.square.default", arguments: [0, 1]}]})");
  const std::string kernel_call =
      program_of("values: [" + kPlanVector + "," + kPlanVector +
                 R"(], inputs: [0], outputs: [1], operators: [{name: "demo::square", overload: "out"}],
      chains: [{steps: [{action_type: Kernel, action: {arguments: [0, 1, 1]}}]}])");
  for (const std::string& file : {delegating_program(blob, {kPlanVector}, {kPlanVector}), kernel_call}) {
    Model model(buffer_of(file), {.graph = {.custom_operators = {{"demo.square", square}}}});
    EXPECT_THAT(elements_of<float>(model.run({kPair})[0]), ElementsAre(100, 400));
  }
}

TEST(Pte, ADelegateReturnsAConstantFromItsOwnBytes) {
  const std::string blob = delegate_of(
      "{values: [{content_type: Tensor, content: {dtype: 5, sizes: [2]}}], outputs: [0], constants: "
      "[{offset: 4, length: 12}]}",
      bytes_of<float>({1, 2, 3, 4}));
  Model model(buffer_of(delegating_program(blob, {}, {kPlanVector})));
  EXPECT_THAT(elements_of<float>(model.run({})[0]), ElementsAre(2, 3));
}

TEST(Pte, ASymIntCrossesADelegateAsAnIntegerOrATensor) {
  const std::string blob = delegate_of("{values: [{content_type: SymInt, content: {}}, " + kGraphOne +
                                       R"(, {content_type: SymInt, content: {}}], inputs: [0], outputs: [2],
                                       calls: [{name: "add", arguments: [0, 1, 2]}]})");
  const std::string integer = "{content_type: Int, content: {}}";
  const std::string tensor = "{content_type: Tensor, content: {dtype: 3, sizes: [1]}}";
  Model to_tensor(buffer_of(delegating_program(blob, {integer}, {tensor})));
  Model to_integer(buffer_of(delegating_program(blob, {tensor}, {integer})));
  for (const std::int64_t value : {5, -3}) {
    EXPECT_THAT(elements_of<std::int32_t>(to_tensor.run({value})[0]), ElementsAre(value + 1));
    EXPECT_EQ(std::get<std::int64_t>(to_integer.run({TensorView{&value, DType::Int64, Sizes{1}}})[0]),
              value + 1);
  }
}

TEST(Pte, BuffersWithEqualBytesAreSeparateState) {
  const std::string buffer = "{content_type: Tensor, content: {dtype: 5, sizes: [2]}}";
  const std::string blob = delegate_of(
      fmt::format(
          R"({{values: [{0}, {0}, {1}, {2}, {1}], inputs: [2], outputs: [4], constants: [{{length: 8}}], calls: [
                  {{name: "aten.add.Tensor", arguments: [0, 2, 3, 0]}}, {{name: "aten.add.Tensor", arguments: [1, 0, 3, 1]}},
                  {{name: "aten.neg.default", arguments: [1, 4]}}]}})",
          buffer, kGraphVector, kGraphOne),
      bytes_of<float>({0, 0}));
  Model model(buffer_of(delegating_program(blob, {kPlanVector}, {kPlanVector})));
  EXPECT_THAT(elements_of<float>(model.run({kPair})[0]), ElementsAre(-10, -20));
  EXPECT_THAT(elements_of<float>(model.run({kPair})[0]), ElementsAre(-30, -60));
}

TEST(Pte, NamesWhatIsWrongWithAProgram) {
  const auto with_step = [](const std::string& step) {
    return program_of("values: [" + kPlanVector + "," + kPlanVector + R"(], inputs: [0], outputs: [1],
                      operators: [{name: "aten::neg", overload: "out"}], chains: [{steps: [)" +
                      step + "]}]");
  };
  const auto with_input = [](const std::string& tensor) {
    return program_of("values: [{content_type: Tensor, content: {" + tensor +
                      "}}], inputs: [0], outputs: [0]");
  };
  const std::string cycle = delegate_of(
      R"({values: [{content_type: ValueList, content: {items: [0]}}], calls: [{name: "add", arguments: [0, 0]}]})");
  const std::tuple<std::string, ErrorKind, const char*> cases[] = {
      {with_step("{action_type: Kernel, action: {arguments: [7, 1, 1]}}"), ErrorKind::InvalidModel,
       "value 7"},
      {with_step("{action_type: Kernel, action: {target: -1, arguments: [0, 1, 1]}}"),
       ErrorKind::InvalidModel, "operator -1"},
      {with_step("{action_type: Kernel, action: {arguments: [1, 1, 1]}}"), ErrorKind::InvalidModel,
       "before anything sets it"},
      {with_step("{action_type: Kernel, action: {arguments: [0, 0, 0, 1, 1]}}"), ErrorKind::InvalidModel,
       "aten::neg.out"},
      {with_step("{action_type: Kernel, action: {}}"), ErrorKind::InvalidModel, "no result"},
      {with_step("{action_type: Jump, action: {destination: 2}}"), ErrorKind::InvalidModel, "jump"},
      {with_step("{}"), ErrorKind::InvalidModel, "unknown kind"},
      {with_input("sizes: [-1]"), ErrorKind::InvalidModel, "negative"},
      {with_input("sizes: [2, 2], dim_order: [1, 1]"), ErrorKind::InvalidModel, "dim order"},
      {with_input("sizes: [1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]"), ErrorKind::Unsupported, "17 dimensions"},
      {with_input("sizes: [2000000000, 2000000000, 2000000000]"), ErrorKind::Unsupported, "limit"},
      {delegating_program(cycle, {}, {}), ErrorKind::InvalidModel, "nest"},
      {delegating_program("junk", {}, {}), ErrorKind::InvalidModel, "header"},
      {"", ErrorKind::InvalidModel, "an empty file"},
      {"version https://git-lfs.github.com/spec/v1\n", ErrorKind::InvalidModel, "Git LFS pointer"},
      {"\x08\x09\x12\x07pytorch", ErrorKind::InvalidModel, "ONNX"},
  };
  for (const auto& [file, kind, message] : cases) {
    EXPECT_THAT([bytes = buffer_of(file)] { Model model(bytes); }, fails_with(kind, message));
  }
}

TEST(Pte, AListUsedOverAndOverCountsTowardTheLimit) {
  std::string items;
  for (int i = 0; i < 300; ++i) items += "{0},";
  const auto list_of = [&](int id) {
    return "{content_type: ValueList, content: {items: [" + fmt::format(fmt::runtime(items), id) + "]}}";
  };
  const std::string blob = delegate_of(
      fmt::format(R"({{values: [{}, {}, {}, {}, {}], calls: [{{name: "add", arguments: [4, 0]}}]}})",
                  kGraphOne, list_of(0), list_of(1), list_of(2), list_of(3)));
  EXPECT_THAT([&] { Model model(buffer_of(blob)); }, fails_with(ErrorKind::Unsupported, "limit"));
}

TEST(Pte, DamageToARealFileIsAnErrorAndNeverACrash) {
  const std::string file(formats::Bytes::of_file("examples/digits/model.pte").text());
  for (std::size_t length = 0; length + 128 < file.size(); length += 1 + length / 8) {
    EXPECT_THROW(fuzz::read_and_lower(buffer_of(file).bytes.first(length)), Error) << length;
  }
  const std::size_t graph = file.find("VH00");
  std::mt19937 random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    std::string damaged = file;
    damaged[(trial % 2 == 0 ? 0 : graph) + random() % 2048] = static_cast<char>(random());
    EXPECT_NO_THROW(fuzz::tolerate_refusal([&] { fuzz::read_and_lower(buffer_of(damaged).bytes); })) << trial;
  }
}

}  // namespace
}  // namespace pumice::test
