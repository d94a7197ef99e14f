// Times many tiles of the product and attention kernels on seeded random shapes, and prints one line for
// each: problem, tile, the cost model's rank, microseconds cold and warm, and the model's class and terms.
// bench/fit_costs.py fits the model's weights to the result.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <map>
#include <random>
#include <regex>

#include "gpu/commands.h"
#include "ir/builder.h"
#include "kernels/product_costs.h"
#include "passes/schedule.h"

namespace pumice {
namespace {

constexpr std::int64_t kPoolBytes = std::int64_t{3} << 29;
constexpr std::int64_t kCacheBytes = 64 << 20;
constexpr int kRepeats = 5;

struct Options {
  std::string kernel = "product";
  std::string dtype = "float16";
  std::vector<std::string> shapes;
  std::string only;
  std::size_t best = 24;
  std::size_t others = 16;
  double seconds = 30;
  unsigned seed = 1;
};

/// For a convolution: batch, size, input channels, output channels, window, stride. A size of 1 is a linear
/// layer. For a layer of a language model: rows, inputs, outputs, whether one row is normed, products in a
/// gate. For attention: heads, queries, keys, depth.
using Shape = std::vector<std::int64_t>;

Shape random_shape(const std::string& kernel, std::mt19937& random) {
  const auto pick = [&](std::initializer_list<std::int64_t> values) {
    return values.begin()[random() % values.size()];
  };
  if (kernel == "layer") {
    const auto width = [&] { return pick({512, 576, 768, 1024, 1536, 2048, 3072, 4096, 8192}); };
    return {pick({1, 1, 1, 1, 1, 1, 4, 128, 512}), width(), pick({width(), width(), width(), width(), 32000}),
            pick({0, 1}), pick({1, 2})};
  }
  if (kernel == "attention") {
    const std::int64_t keys = pick({64, 128, 197, 256, 512, 1024, 1500});
    return {pick({3, 6, 8, 12, 32, 96}), pick({4, keys, keys, keys}), keys, pick({32, 64, 64, 128})};
  }
  if (random() % 2 == 0) {
    const auto width = [&] { return pick({256, 384, 576, 768, 1024, 1536, 2048, 3072, 4096, 8192}); };
    return {pick({1, 1, 1, 49, 128, 128, 197, 512, 512, 1500, 4096}), 1, width(), width(), 1, 1};
  }
  const std::int64_t level = pick({0, 1, 1, 2, 2, 3, 3, 4, 4});
  const std::int64_t window = pick({1, 1, 3});
  const auto channels = [&] {
    return pick({16, 24, 32, 32, window == 1 ? 96 : 32, window == 1 ? 128 : 64}) << level;
  };
  return {pick({1, 1, 1, 4, 16}), 112 >> level, channels(), channels(), window, 1};
}

/// The input of a product with no window, laid out as it would be in a model.
void block_input(ir::Builder& builder, const ir::Tensor& input, const passes::Target& target) {
  const std::int64_t depth = input.sizes.back().constant_term();
  const int row_dim = input.rank() > 2 && input.sizes[2].is(1) ? 0 : input.rank() - 2;
  const auto blocks = kernels::activation_blocks(
      input.dtype, ir::product(input.sizes).constant_term() / depth, row_dim, input.rank() - 1, target);
  if (!blocks.empty() && depth % blocks.back().size == 0) builder.graph()[input.id].layout->blocks = blocks;
}

void add_convolution(ir::Builder& builder, const Shape& shape, DType dtype, const passes::Target& target,
                     std::span<const std::byte> weights) {
  const std::int64_t size = shape[1];
  const std::int64_t window = shape[4];
  const std::int64_t stride = shape[5];
  const ir::Tensor input = builder.resident({shape[0], size, size, shape[2]}, dtype);
  if (window == 1) block_input(builder, input, target);
  const ir::Tensor weight = builder.constant({shape[3], window, window, shape[2]}, dtype, weights);
  const ir::Tensor bias = builder.constant({shape[3]}, DType::Float32, weights);
  const ir::Tensor sums = builder.product(
      {{}, {shape[0], size / stride, size / stride}, {shape[3]}, {window, window, shape[2]}},
      ir::register_type(dtype), dtype,
      [&](const ir::Coords&, const ir::Coords& row, const ir::Coords& depth) {
        const ir::Index y = row[1] * stride + depth[0] - window / 2;
        const ir::Index x = row[2] * stride + depth[1] - window / 2;
        return ir::branch(ir::Expr(y >= 0) & (y < size) & (x >= 0) & (x < size),
                          input({row[0], y, x, depth[2]}), 0);
      },
      [&](const ir::Coords&, const ir::Coords& column, const ir::Coords& depth) {
        return weight({column[0], depth[0], depth[1], depth[2]});
      });
  builder.assign(builder.resident(sums.sizes, dtype),
                 builder.map(sums.sizes, dtype,
                             [&](const ir::Coords& at) { return ir::maximum(sums(at) + bias({at[3]}), 0); }));
}

void add_layer(ir::Builder& builder, const Shape& shape, bool packed, const passes::Target& target,
               std::span<const std::byte> weights) {
  ir::Tensor input = builder.resident({shape[0], shape[1]}, DType::Float16);
  block_input(builder, input, target);
  if (shape[3] != 0 && shape[0] == 1) {
    const ir::Tensor gains = builder.constant({shape[1]}, DType::Float32, weights);
    input = builder.map(input.sizes, input.dtype, [&](const ir::Coords& at) {
      return input(at) * gains({at[1]}) /
             builder.reduce(ir::Reduction::Sum, {shape[1]},
                            [&](const ir::Coords& other) { return input({at[0], other[0]}); });
    });
  }
  std::vector<ir::Tensor> parts;
  while (std::ssize(parts) < shape[4]) {
    const ir::Tensor stored = builder.constant({shape[2], shape[1] / (packed ? 2 : 1)},
                                               packed ? DType::UInt8 : DType::Float16, weights);
    const ir::Tensor scales = builder.constant({shape[2], shape[1] / 32}, DType::Float16, weights);
    parts.push_back(builder.product(
        {{}, {shape[0]}, {shape[2]}, {shape[1]}}, DType::Float16, DType::Float16,
        [&](const ir::Coords&, const ir::Coords& row, const ir::Coords& k) { return input({row[0], k[0]}); },
        [&](const ir::Coords&, const ir::Coords& column, const ir::Coords& k) {
          if (!packed) return stored({column[0], k[0]});
          return (((stored({column[0], k[0] / 2}) >> ir::Expr(k[0] % 2 * 4)) & 15) - 8) *
                 scales({column[0], k[0] / 32});
        }));
  }
  builder.assign(builder.resident(parts[0].sizes, DType::Float16),
                 builder.map(parts[0].sizes, DType::Float16,
                             [&](const ir::Coords& at) { return parts[0](at) * parts.back()(at); }));
}

void add_attention(ir::Builder& builder, const Shape& shape, DType dtype) {
  const ir::Tensor queries = builder.resident({shape[0], shape[1], shape[3]}, dtype);
  const ir::Tensor keys = builder.resident({shape[0], shape[2], shape[3]}, dtype);
  const ir::Tensor values = builder.resident(keys.sizes, dtype);
  const auto element = [](const ir::Tensor& tensor) {
    return [&tensor](const ir::Coords& head, const ir::Index& row, const ir::Index& column) {
      return tensor({head[0], row, column});
    };
  };
  const ir::Tensor result = builder.attention({{shape[0]}, shape[1], shape[2], shape[3], shape[3]}, dtype,
                                              element(queries), element(keys), element(values),
                                              [](const ir::Expr& product, const ir::Coords&, const ir::Index&,
                                                 const ir::Index&) { return product * 0.125; });
  builder.assign(builder.resident(result.sizes, dtype), result);
}

struct Trial {
  std::string problem;
  std::string variant;
  std::size_t rank = 0;
  passes::Schedule schedule;
  kernels::CostClass cost_class = {};
  kernels::CostTerms terms = {};
};

struct Batch {
  Shape shape;
  std::vector<Trial> trials;
  gpu::PipelineBatch pipelines;
};

class Sweep {
 public:
  explicit Sweep(Options options)
      : options_(std::move(options)), random_(options_.seed), pool_(device_, kPoolBytes) {
    // Small numbers whether they are read as float16 or as float32.
    const gpu::Buffer noise(device_, 16 << 20, gpu::Memory::Upload);
    for (std::size_t i = 0; i < noise.host().size(); ++i) {
      noise.host()[i] = static_cast<std::byte>(i % 2 == 0 ? random_() : (random_() & 0x83) | 0x30);
    }
    gpu::Commands commands(device_);
    for (std::int64_t offset = 0; offset < kPoolBytes; offset += noise.size())
      commands.copy(noise, pool_.slice(offset, noise.size()));
    gpu::run_once(device_, commands);
  }

  void run() {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(options_.seconds);
    std::optional<Batch> pending;
    for (std::size_t i = 0; std::chrono::steady_clock::now() < deadline; ++i) {
      if (!options_.shapes.empty() && i == options_.shapes.size()) break;
      Shape shape;
      if (options_.shapes.empty()) {
        shape = random_shape(options_.kernel, random_);
      } else {
        for (const std::string& part : CLI::detail::split(options_.shapes[i], 'x'))
          shape.push_back(std::stoll(part));
      }
      // The next shape compiles while this one is timed.
      Batch next = start(shape);
      if (pending) measure(*pending);
      pending = std::move(next);
    }
    if (pending) measure(*pending);
  }

 private:
  std::vector<Trial> make_trials(const Shape& shape) {
    const DType dtype = options_.dtype == "float16" ? DType::Float16
                        : options_.dtype == "int8"  ? DType::Int8
                                                    : DType::Float32;
    passes::Target target{.capabilities = device_.capabilities()};
    ir::Builder builder;
    if (options_.kernel == "attention") {
      add_attention(builder, shape, dtype);
    } else if (options_.kernel == "layer") {
      add_layer(builder, shape, options_.dtype == "int4", target, unread_weights_);
    } else {
      add_convolution(builder, shape, dtype, target, unread_weights_);
    }
    std::vector<Trial> trials;
    std::vector<std::size_t> ranks = {0};
    while (trials.size() < ranks.size()) {
      Trial trial;
      target.choose_variant = [&](const std::string& problem, const std::vector<std::string>& variants) {
        if (trials.empty()) ranks = pick_ranks(variants);
        trial.rank = ranks[trials.size()];
        trial.problem = problem;
        trial.variant = variants[trial.rank];
        return trial.rank;
      };
      trial.schedule = passes::compile(builder.graph(), target);
      if (const ir::Node& node = trial.schedule.graph.nodes.back();
          std::holds_alternative<ir::Product>(node.primitive)) {
        const kernels::ProductProblem problem = kernels::describe_product(trial.schedule.graph, node);
        const kernels::ProductTile tile = kernels::rank_tiles(problem, target)[trial.rank];
        trial.cost_class = kernels::cost_class(problem, tile);
        trial.terms = kernels::cost_terms(problem, tile, target.capabilities);
      }
      trials.push_back(std::move(trial));
    }
    return trials;
  }

  /// One to warm the cache, the model's favourites, and a sample of the rest that thins out with their rank.
  std::vector<std::size_t> pick_ranks(const std::vector<std::string>& variants) {
    const std::regex wanted(options_.only);
    std::multimap<double, std::size_t> drawn;
    for (std::size_t rank = 0; rank < variants.size(); ++rank) {
      if (!std::regex_search(variants[rank], wanted)) continue;
      const auto place = static_cast<double>(drawn.size());
      drawn.emplace(drawn.size() < options_.best ? 0 : place * std::uniform_real_distribution()(random_),
                    rank);
    }
    std::vector<std::size_t> ranks = {0};
    for (const auto& [draw, rank] : drawn) {
      if (ranks.size() <= options_.best + options_.others) ranks.push_back(rank);
    }
    return ranks;
  }

  /// Activations stay where they are, in the cache. Weights move on, as they do from layer to layer.
  std::vector<gpu::Binding> bind(const passes::Schedule& schedule) {
    std::vector<gpu::Binding> bindings = {status_, status_};
    std::int64_t next_activation = 0;
    for (const kernels::Binding& binding : schedule.levels[0][0].bindings) {
      const std::int64_t bytes = (kernels::buffer_bytes(schedule.graph[binding.tensor]) + 255) / 256 * 256;
      const bool weight = schedule.graph[binding.tensor].role != ir::Role::Resident;
      if (weight && next_weight_ + bytes > kPoolBytes) next_weight_ = kPoolBytes / 2;
      std::int64_t& next = weight ? next_weight_ : next_activation;
      bindings.emplace_back(pool_.slice(binding.written ? kPoolBytes / 2 - bytes : next, bytes));
      next += binding.written ? 0 : bytes;
    }
    return bindings;
  }

  Batch start(const Shape& shape) {
    std::vector<Trial> trials = make_trials(shape);
    std::vector<gpu::Shader> shaders;
    for (const Trial& trial : trials)
      shaders.push_back({.name = trial.variant, .glsl = trial.schedule.levels[0][0].glsl});
    return {shape, std::move(trials), gpu::PipelineBatch(device_, std::move(shaders))};
  }

  void measure(Batch& batch) {
    const std::vector<Trial>& trials = batch.trials;
    // A kernel's first run in a large model waits for its own code, so each is timed cold and then warm.
    const int slots_in_pass = 2 * static_cast<int>(trials.size()) + 1;
    const gpu::Timestamps timestamps(device_, slots_in_pass * kRepeats);
    gpu::Commands commands(device_);
    commands.reset(timestamps);
    for (int slot = 0; slot < slots_in_pass * kRepeats; ++slot) {
      if (slot % slots_in_pass == 0) {
        commands.copy(pool_.slice(0, kCacheBytes), pool_.slice(kCacheBytes, kCacheBytes));
        commands.barrier();
      } else {
        const auto number = static_cast<std::size_t>((slot % slots_in_pass - 1) / 2);
        gpu::Groups groups;
        std::ranges::transform(
            trials[number].schedule.levels[0][0].groups, groups.begin(),
            [](const ir::Index& size) { return static_cast<std::uint32_t>(size.constant_term()); });
        commands.dispatch(batch.pipelines.get(number), bind(trials[number].schedule), groups);
        commands.kernel_barrier();
      }
      commands.timestamp(timestamps, slot);
    }
    gpu::run_once(device_, commands);
    const std::vector<double> times = timestamps.read();
    const auto median_before = [&](std::size_t first) {
      std::vector<double> durations;
      for (std::size_t slot = first; slot < times.size(); slot += 2 * trials.size() + 1)
        durations.push_back(times[slot] - times[slot - 1]);
      std::ranges::sort(durations);
      return durations[kRepeats / 2] / 1000;
    };
    // The first trial of a pass also finds its activations cold.
    for (std::size_t number = 1; number < trials.size(); ++number) {
      const auto& [fixed, issue, traffic, latency] = trials[number].terms;
      fmt::print("{}\t{}\t{}\t{}\t{:.2f}\t{:.2f}\t{}\t{:.6g}\t{:.6g}\t{:.6g}\t{:.6g}\n",
                 CLI::detail::join(batch.shape, "x"), trials[number].problem, trials[number].variant,
                 trials[number].rank, median_before(2 * number + 1), median_before(2 * number + 2),
                 static_cast<int>(trials[number].cost_class), fmt::join(fixed, " "), fmt::join(issue, " "),
                 fmt::join(traffic, " "), fmt::join(latency, " "));
    }
    std::fflush(stdout);
  }

  Options options_;
  std::mt19937 random_;
  Device device_ = Device::shared();
  gpu::Buffer pool_;
  gpu::Buffer status_{device_, 16};
  std::int64_t next_weight_ = kPoolBytes / 2;
  /// The passes want a constant's bytes, but the kernels read the pool.
  std::vector<std::byte> unread_weights_ = std::vector<std::byte>(kPoolBytes / 2);
};

}  // namespace
}  // namespace pumice

int main(int argc, char** argv) {
  pumice::Options options;
  CLI::App app("Times the tiles of a kernel.");
  app.add_option("--kernel", options.kernel)->check(CLI::IsMember({"product", "layer", "attention"}));
  app.add_option("--dtype", options.dtype)->check(CLI::IsMember({"float16", "float32", "int8", "int4"}));
  app.add_option("--shape", options.shapes, "Sizes joined by x, as in the output; random by default");
  app.add_option("--only", options.only, "A regular expression for the tiles to time");
  app.add_option("--best", options.best, "How many of the cost model's favourites to time");
  app.add_option("--others", options.others, "How many other tiles to time");
  app.add_option("--seconds", options.seconds);
  app.add_option("--seed", options.seed);
  CLI11_PARSE(app, argc, argv);
  try {
    pumice::Sweep(options).run();
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
