#include "gpu/matrix_units.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "gpu/commands.h"
#include "gpu/context.h"
#include "gpu/glsl.h"
#include "pumice/error.h"

namespace pumice::gpu {
namespace {

using Step = FragmentLayout::Step;

struct OperandType {
  DType dtype;
  VkComponentTypeKHR operand;
  VkComponentTypeKHR sum;
  std::string_view definitions;
};

constexpr OperandType kOperandTypes[] = {
    {DType::Float16, VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR,
     "#define OPERAND float16_t\n#define SUM float"},
    {DType::BFloat16, VK_COMPONENT_TYPE_BFLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR,
     "#extension GL_EXT_bfloat16 : require\n#define OPERAND bfloat16_t\n#define SUM float"},
    {DType::Int8, VK_COMPONENT_TYPE_SINT8_KHR, VK_COMPONENT_TYPE_SINT32_KHR,
     "#define OPERAND int8_t\n#define SUM int"},
};

bool can_use(const Context& context, DType operand) {
  if (operand == DType::Int8) return context.capabilities().int8;
  return context.capabilities().float16 &&
         (operand == DType::Float16 || context.features().has(Feature::BFloat16Matrix));
}

int capacity_of(const MatrixUnit& unit) {
  return std::max({unit.m * unit.k, unit.k * unit.n, unit.m * unit.n});
}

struct Candidate {
  MatrixUnit unit;  ///< With no layouts yet.
  Shader probe;
};

std::vector<Candidate> list_candidates(const Context& context) {
  const auto list = context.instance().functions().vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR;
  const auto shapes = enumerate(
      [&](std::uint32_t* count, auto* items) { return list(context.adapter().handle, count, items); },
      structure<VkCooperativeMatrixPropertiesKHR>(VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR));
  std::vector<Candidate> candidates;
  for (const OperandType& type : kOperandTypes) {
    MatrixUnit unit;
    unit.operand = type.dtype;
    for (const VkCooperativeMatrixPropertiesKHR& shape : shapes) {
      const bool useful = shape.scope == VK_SCOPE_SUBGROUP_KHR && shape.saturatingAccumulation == VK_FALSE &&
                          shape.AType == type.operand && shape.BType == type.operand &&
                          shape.CType == type.sum && shape.ResultType == type.sum;
      if (useful && static_cast<int>(shape.MSize * shape.NSize * shape.KSize) > unit.m * unit.n * unit.k) {
        unit.m = static_cast<int>(shape.MSize);
        unit.n = static_cast<int>(shape.NSize);
        unit.k = static_cast<int>(shape.KSize);
      }
    }
    if (unit.m == 0 || !can_use(context, type.dtype)) continue;
    std::string glsl = fmt::format(
        "#version 450\n{}\n#define M {}\n#define N {}\n#define K {}\n#define LANES {}\n#define CAPACITY {}\n"
        "#include \"matrix_probe.glsl\"\n",
        type.definitions, unit.m, unit.n, unit.k, context.capabilities().subgroup_size, capacity_of(unit));
    candidates.push_back({unit, {.name = "matrix probe", .glsl = std::move(glsl)}});
  }
  return candidates;
}

/// Runs matrix_probe.glsl for one unit. Matrices are numbered as there: A, B and C.
class Probe {
 public:
  Probe(const Device& device, const Pipeline& pipeline, const MatrixUnit& unit)
      : device_(device),
        pipeline_(pipeline),
        unit_(unit),
        lanes_(device.capabilities().subgroup_size),
        buffer_(device, static_cast<std::int64_t>(sizeof(int)) * offset_of(3, 0, 0), Memory::Readback) {
    std::ranges::fill(buffer_.host(), std::byte{0});
  }

  std::optional<MatrixUnit> measure() {
    run();
    const std::array<Step, 3> sizes = {{{unit_.m, unit_.k}, {unit_.k, unit_.n}, {unit_.m, unit_.n}}};
    const std::array layouts = {&unit_.a, &unit_.b, &unit_.c};
    for (std::size_t matrix = 0; matrix < 3; ++matrix) {
      std::vector<Step> positions;
      for_each_entry(matrix, [&](Step position, int& value) {
        positions.push_back(position);
        value = test_value(matrix, position);
      });
      auto layout = fit_layout(positions, lanes_, sizes[matrix].row, sizes[matrix].column);
      if (!layout) return std::nullopt;
      *layouts[matrix] = std::move(*layout);
    }
    run();
    bool right = true;
    for_each_entry(2, [&](Step position, const int& value) {
      int expected = test_value(2, position);
      for (int k = 0; k < unit_.k; ++k)
        expected += test_value(0, {position.row, k}) * test_value(1, {k, position.column});
      right = right && value == expected;
    });
    return right ? std::optional(unit_) : std::nullopt;
  }

 private:
  /// Scattered small integers, which every operand type holds exactly.
  static int test_value(std::size_t matrix, Step position) {
    const std::array key = {static_cast<int>(matrix), position.row, position.column};
    return static_cast<int>(digest({bytes_of(key)})[0] % 31) - 15;
  }

  int offset_of(std::size_t matrix, int lane, int element) const {
    return 3 + 3 * ((static_cast<int>(matrix) * lanes_ + lane) * capacity_of(unit_) + element);
  }

  template <typename Visit>
  void for_each_entry(std::size_t matrix, Visit visit) {
    int* words = reinterpret_cast<int*>(buffer_.host().data());
    const int length = std::min(words[matrix], capacity_of(unit_));
    for (int lane = 0; lane < lanes_; ++lane) {
      for (int element = 0; element < length; ++element) {
        int* entry = words + offset_of(matrix, lane, element);
        visit(Step{entry[0], entry[1]}, entry[2]);
      }
    }
  }

  void run() {
    buffer_.flush();
    Commands commands(device_);
    const Binding binding = buffer_;
    commands.dispatch(pipeline_, {&binding, 1}, {1, 1, 1});
    run_once(device_, commands);
    buffer_.invalidate();
  }

  Device device_;
  Pipeline pipeline_;
  MatrixUnit unit_;
  int lanes_;
  Buffer buffer_;
};

/// A cache entry is empty for a unit that failed. Otherwise it has a list of steps for the lanes and for the
/// elements of each matrix, each after a step whose row is the list's length.
std::array<std::vector<Step>*, 6> step_lists(MatrixUnit& unit) {
  return {&unit.a.lane_bits,    &unit.a.element_bits, &unit.b.lane_bits,
          &unit.b.element_bits, &unit.c.lane_bits,    &unit.c.element_bits};
}

std::string encode(std::optional<MatrixUnit> unit) {
  if (!unit) return {};
  std::vector<Step> steps;
  for (const std::vector<Step>* list : step_lists(*unit)) {
    steps.push_back({static_cast<int>(list->size()), 0});
    steps.insert(steps.end(), list->begin(), list->end());
  }
  return std::string(bytes_of(steps));
}

std::optional<MatrixUnit> decode(MatrixUnit unit, std::string_view entry) {
  if (entry.empty()) return std::nullopt;
  const std::vector<Step> steps = values_of<Step>(entry);
  std::size_t next = 0;
  for (std::vector<Step>* list : step_lists(unit)) {
    for (int left = steps.at(next++).row; left > 0; --left) list->push_back(steps.at(next++));
  }
  return unit;
}

}  // namespace

Step position_in(const FragmentLayout& layout, int lane, int element) {
  Step position;
  for (const auto& [steps, bits] :
       {std::pair(&layout.lane_bits, lane), std::pair(&layout.element_bits, element)}) {
    for (std::size_t bit = 0; bit < steps->size(); ++bit) {
      if ((bits >> bit & 1) == 0) continue;
      position.row += (*steps)[bit].row;
      position.column += (*steps)[bit].column;
    }
  }
  return position;
}

std::optional<FragmentLayout> fit_layout(std::span<const Step> positions, int lanes, int rows, int columns) {
  const auto lane_count = static_cast<std::size_t>(lanes);
  const std::size_t length = positions.size() / lane_count;
  if (!std::has_single_bit(length) || !std::has_single_bit(lane_count)) return std::nullopt;
  FragmentLayout layout;
  for (std::size_t lane = 1; lane < lane_count; lane *= 2)
    layout.lane_bits.push_back(positions[lane * length]);
  for (std::size_t element = 1; element < length; element *= 2)
    layout.element_bits.push_back(positions[element]);

  std::set<int> covered;
  for (std::size_t index = 0; index < positions.size(); ++index) {
    const auto [row, column] =
        position_in(layout, static_cast<int>(index / length), static_cast<int>(index % length));
    const bool inside = row >= 0 && row < rows && column >= 0 && column < columns;
    if (!inside || row != positions[index].row || column != positions[index].column) return std::nullopt;
    covered.insert(row * columns + column);
  }
  if (std::ssize(covered) != std::int64_t{rows} * columns) return std::nullopt;
  return layout;
}

std::vector<MatrixUnit> measure_matrix_units(const Device& device) {
  const Context& context = device.context();
  if (!context.features().has(Feature::CooperativeMatrix) || !context.capabilities().subgroup_shuffle)
    return {};
  const std::vector<Candidate> candidates = list_candidates(context);
  std::optional<PipelineBatch> probes;
  std::vector<MatrixUnit> units;
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    const Digest key = digest({"matrix unit", bytes_of(digest_glsl(candidates[index].probe.glsl))});
    std::optional<MatrixUnit> unit;
    if (const auto cached = context.cache().load(key)) {
      unit = decode(candidates[index].unit, *cached);
    } else {
      if (!probes) {
        std::vector<Shader> shaders(candidates.size());
        std::ranges::transform(candidates, shaders.begin(), &Candidate::probe);
        probes.emplace(device, std::move(shaders));
      }
      try {
        unit = Probe(device, probes->get(index), candidates[index].unit).measure();
        context.cache().store(key, encode(unit));
      } catch (const Error& error) {
        // A driver that cannot build the probe cannot build the kernels either.
        if (error.kind() != ErrorKind::Driver && error.kind() != ErrorKind::Unsupported) throw;
      }
    }
    if (unit) units.push_back(std::move(*unit));
  }
  return units;
}

}  // namespace pumice::gpu
