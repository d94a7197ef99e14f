#include <cmath>
#include <numeric>
#include <random>

#include "base/half.h"
#include "formats/files.h"
#include "formats/npy.h"
#include "formats/tensor_data.h"

namespace pumice::test {
namespace {

TEST(Half, EveryValueSurvivesAndMidpointsGoToEven) {
  for (std::uint16_t bits = 0; bits < 0x7c00; ++bits) {
    const auto next = static_cast<std::uint16_t>(bits + 1);
    const float midpoint = (from_float16(bits) + (next == 0x7c00 ? 65536 : from_float16(next))) / 2;
    ASSERT_EQ(to_float16(-from_float16(bits)), bits | 0x8000);
    ASSERT_EQ(to_float16(midpoint), next & ~1);
    ASSERT_EQ(to_float16(std::nextafter(midpoint, 0.0F)), bits);
  }
  EXPECT_EQ(from_float16(0x3e00), 1.5F);
  EXPECT_TRUE(std::isnan(from_float16(to_float16(NAN))));
  EXPECT_EQ(from_bfloat16(to_bfloat16(1 + 0x3p-8F)), 1 + 0x1p-6F);
}

TEST(HostTensor, CopiesAnyStrides) {
  std::vector<std::int32_t> memory(20000);
  std::iota(memory.begin(), memory.end(), -10000);
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    Sizes sizes(random() % 5);
    for (std::int64_t& size : sizes) size = random() % 5;
    if (trial % 50 == 0) sizes = {2, 1300};
    Sizes strides = formats::strides_in_order(sizes);
    for (std::int64_t& stride : strides)
      stride = random() % 2 == 0 ? stride : static_cast<int>(random() % 9) - 4;

    std::vector<std::int64_t> expected = {0};
    for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
      for (const std::int64_t start : std::exchange(expected, {})) {
        for (std::int64_t i = 0; i < sizes[dim]; ++i) expected.push_back(start + i * strides[dim]);
      }
    }
    const TensorView view{&memory[10000], DType::Int32, sizes, strides};
    ASSERT_EQ(elements_of<std::int64_t>(HostTensor(view, DType::Int64)), expected);
    ASSERT_THAT(elements_of<std::int32_t>(HostTensor(view)), testing::ElementsAreArray(expected));
  }
}

TEST(HostTensor, RefusesWhatItCannotHold) {
  const std::int64_t large = 1 << 15;
  const float real = 1;
  EXPECT_THAT([&] { HostTensor({&large, DType::Int64}, DType::Int16); },
              fails_with(ErrorKind::InvalidArgument, "32768 does not fit in int16"));
  EXPECT_THAT([&] { HostTensor({&real, DType::Float32}, DType::Int64); },
              fails_with(ErrorKind::InvalidArgument, "cannot convert"));
  EXPECT_THAT([] { HostTensor(DType::Float32, {2, -1}); },
              fails_with(ErrorKind::InvalidArgument, "negative"));
  EXPECT_THAT([] { HostTensor(DType::Float32, {1 << 30, 1 << 30, 1 << 30}); },
              fails_with(ErrorKind::Unsupported, "limit"));
}

HostTensor parse_npy_text(const std::string& header, const std::string& data, char version = 1) {
  std::string length = bytes_of<std::uint32_t>({static_cast<std::uint32_t>(header.size())});
  const std::string file =
      std::string("\x93NUMPY") + version + '\0' + length.substr(0, version == 1 ? 2 : 4) + header + data;
  return formats::parse_npy({buffer_of(file).bytes, nullptr});
}

TEST(Npy, ReadsEveryWayOfSavingOneArray) {
  const struct {
    const char* header;
    std::string data;
    char version;
  } cases[] = {
      {"{'descr': '<f4', 'fortran_order': False, 'shape': (2, 2), }", bytes_of<float>({1, 2, 3, 4}), 1},
      {"{'descr': '<f8', 'fortran_order': True, 'shape': (2, 2), }", bytes_of<double>({1, 3, 2, 4}), 2},
      {"{'descr': '>i2', 'fortran_order': False, 'shape': (2L, 2L), }",
       bytes_of<std::int16_t>({256, 512, 768, 1024}), 3},
      {R"({"shape":(2,2),"fortran_order":True,"descr":"<u2"})", bytes_of<std::uint16_t>({1, 3, 2, 4}), 1},
  };
  for (const auto& [header, data, version] : cases) {
    const HostTensor tensor = parse_npy_text(header, data, version);
    EXPECT_EQ(tensor.sizes(), Sizes({2, 2})) << header;
    EXPECT_THAT(elements_of<float>(HostTensor(tensor.view(), DType::Float32)),
                testing::ElementsAre(1, 2, 3, 4))
        << header;
  }
}

TEST(Npy, NamesWhatIsWrong) {
  const std::tuple<const char*, ErrorKind, const char*> cases[] = {
      {"{'descr': '<f4', 'fortran_order': False, 'shape': (3,)}", ErrorKind::InvalidModel, "cut short"},
      {"{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}", ErrorKind::InvalidModel, "negative"},
      {"{'descr': '<f4', 'fortran_order': False, 'shape': (1,", ErrorKind::InvalidModel, "tuple"},
      {"{'descr': '<f4', 'shape': ()}", ErrorKind::InvalidModel, "fortran_order"},
      {"{'descr': '|O', 'fortran_order': False, 'shape': ()}", ErrorKind::Unsupported, "|O"},
      {"{'descr': '<c8', 'fortran_order': False, 'shape': ()}", ErrorKind::Unsupported, "<c8"},
      {"{'descr': '<u8', 'fortran_order': False, 'shape': ()}", ErrorKind::Unsupported, "does not fit"},
      {"{'descr': '<f4', 'fortran_order': False, 'shape': (4294967296, 4294967296)}", ErrorKind::Unsupported,
       "limit"},
  };
  for (const auto& [header, kind, message] : cases) {
    EXPECT_THAT([text = header] { parse_npy_text(text, std::string(8, '\xff')); }, fails_with(kind, message))
        << header;
  }
}

}  // namespace
}  // namespace pumice::test
