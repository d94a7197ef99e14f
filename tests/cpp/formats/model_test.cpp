#include <thread>

#include "formats/files.h"
#include "formats/model/output_pool.h"
#include "pumice/c_api.h"

extern "C" int classify_digit_in_c(const float* pixels, char* error, size_t error_size);

namespace pumice::test {
namespace {

constexpr const char* kDigitsModel = "examples/digits/model.pte";

HostTensor digit_sample() { return load_npy("examples/digits/sample.npy"); }

TEST(Model, OutputsOutliveLaterRunsAndTheModel) {
  const HostTensor sample = digit_sample();
  const float zero = 0;
  const Sizes no_strides(4);
  std::vector<Output> first;
  {
    Model model(kDigitsModel);
    first = model.run({sample.view()});
    const std::vector<Output> second =
        model.run({TensorView{&zero, DType::Float32, sample.sizes(), no_strides}});
    EXPECT_NE(elements_of<float>(first[0]), elements_of<float>(second[0]));
  }
  EXPECT_THAT(elements_of<float>(first[0]),
              testing::Pointwise(testing::FloatNear(1e-5F),
                                 elements_of<float>(load_npy("examples/digits/expected.npy"))));
}

TEST(OutputPool, ReusesMemoryOnlyOnceItIsReleased) {
  std::optional<formats::OutputPool> pool(2);
  std::optional<HostTensor> first = pool->allocate(DType::Float32, {100, 100});
  const std::byte* address = first->bytes().data();
  const HostTensor second = pool->allocate(DType::Float32, {100, 100});
  EXPECT_NE(second.bytes().data(), address);
  first.reset();
  const HostTensor third = pool->allocate(DType::Int32, {90, 100});
  pool.reset();
  EXPECT_EQ(third.bytes().data(), address);
  EXPECT_EQ(third.bytes().size(), 36000U);
}

TEST(Model, ASteadyRunWaitsOnceAndAllocatesNothing) {
  Model model(kDigitsModel);
  const HostTensor sample = digit_sample();
  model.run({sample.view()});
  const GraphStats before = model.stats();
  model.run({HostTensor(sample.view(), DType::Float64).view()});
  const GraphStats after = model.stats();
  EXPECT_EQ(std::tuple(after.waits, after.allocations, after.recordings),
            std::tuple(before.waits + 1, before.allocations, before.recordings));
}

TEST(Model, AWrongInputIsNamedAndLeavesTheModelUsable) {
  Model model(kDigitsModel);
  const HostTensor sample = digit_sample();
  const Sizes narrow = {1, 1, 8, 7};
  const std::pair<std::vector<Input>, const char*> cases[] = {
      {{}, "takes 1 input, but got 0"},
      {{1.5}, "input 0 is 1.5, but the model expects float32[1, 1, 8, 8]"},
      {{TensorView{sample.bytes().data(), DType::Int32, sample.sizes()}}, "input 0 is int32[1, 1, 8, 8]"},
      {{TensorView{sample.bytes().data(), DType::Float32, narrow}}, "dimension 3 must be 8"},
      {{TensorView{nullptr, DType::Float32, sample.sizes()}}, "null"},
  };
  for (const auto& wrong : cases)
    EXPECT_THAT([&] { model.run(wrong.first); }, fails_with(ErrorKind::InvalidArgument, wrong.second));
  EXPECT_GT(elements_of<float>(model.run({sample.view()})[0])[7], 0.99F);
}

TEST(Model, ThreadsShareAModelOrItsWeights) {
  Model shared(kDigitsModel);
  const HostTensor sample = digit_sample();
  const std::vector<float> expected = elements_of<float>(shared.run({sample.view()})[0]);
  const std::int64_t weight_bytes = shared.stats().weight_bytes;
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      Model own = shared.new_instance();
      for (int run = 0; run < 10; ++run)
        EXPECT_EQ(elements_of<float>((run % 2 == 0 ? shared : own).run({sample.view()})[0]), expected);
      EXPECT_EQ(own.stats().weight_bytes, weight_bytes);
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(shared.stats().runs, 21);
}

TEST(CApi, AProgramInCRunsAModel) {
  std::array<char, 200> error = {};
  EXPECT_EQ(classify_digit_in_c(digit_sample().elements<float>().data(), error.data(), error.size()), 7)
      << error.data();
}

TEST(CApi, FailuresAreStatusesWithMessages) {
  pumice_model* model = nullptr;
  EXPECT_EQ(pumice_model_load("absent.pte", nullptr, &model), PUMICE_IO);
  EXPECT_THAT(pumice_last_error(), testing::HasSubstr("absent.pte"));
  EXPECT_EQ(pumice_model_load_memory("junk", 4, nullptr, &model), PUMICE_INVALID_MODEL);
  EXPECT_EQ(pumice_model_load(nullptr, nullptr, &model), PUMICE_INVALID_ARGUMENT);
  EXPECT_EQ(pumice_model_reset_state(nullptr), PUMICE_INVALID_ARGUMENT);

  ASSERT_EQ(pumice_model_load(kDigitsModel, nullptr, &model), PUMICE_OK);
  EXPECT_STREQ(pumice_model_method_name(model, 0), "forward");
  EXPECT_EQ(pumice_model_method_name(model, 1), nullptr);
  pumice_outputs* outputs = nullptr;
  const pumice_value input = {.kind = PUMICE_KIND_TENSOR, .dtype = 99};
  EXPECT_EQ(pumice_model_run(model, nullptr, &input, 1, &outputs), PUMICE_INVALID_ARGUMENT);
  EXPECT_EQ(pumice_model_run(model, "decode", nullptr, 0, &outputs), PUMICE_INVALID_ARGUMENT);
  EXPECT_THAT(pumice_last_error(), testing::HasSubstr("no method 'decode'"));
  EXPECT_EQ(outputs, nullptr);
  pumice_model_free(model);
}

}  // namespace
}  // namespace pumice::test
