// The row kernel: maps whose reductions are shared by the invocations of a workgroup.
#include <fmt/format.h>

#include <algorithm>

#include "kernels/access_pattern.h"
#include "kernels/block.h"
#include "kernels/generate.h"
#include "kernels/tile_choice.h"

namespace pumice::kernels {
namespace {

/// Loops of up to this many turns are unrolled, so that all their loads are in flight together.
constexpr std::int64_t kMostUnrolledTurns = 8;

/// Axes walked as one, `width` points at a time. The width divides the length.
struct Walk {
  ir::Coords axes;
  int width = 1;

  ir::Index length() const { return ir::length_of(axes); }
  ir::Index vectors() const { return length() / width; }
  ir::Coords coords(const ir::Index& vector, int element) const {
    return ir::unflatten(vector * width + element, ir::extents_of(axes));
  }
  ir::Expr guard(const ir::Index& vector) const { return vector < vectors(); }
};

class RowKernel {
 public:
  /// `threads` is given where the rows are a part of another kernel.
  RowKernel(Kernel& kernel, const ir::Node& node, std::optional<int> threads)
      : kernel_(kernel),
        node_(node),
        is_prologue_(threads.has_value()),
        reductions_(shared_reductions(kernel.graph(), node)) {
    divide_axes();
    form_stages();
    choose_lanes(threads);
  }

  void write_functions() {
    declare_totals();
    const int first_registers = write_stages();
    const int output_registers = write_finish();
    std::int64_t most_turns = turns(outputs_).range().high;
    for (const Stage& stage : stages_) most_turns = std::max(most_turns, turns(stage.walk).range().high);
    const bool fixed = turns(outputs_).is_constant() && turns(stages_[0].walk).is_constant();
    kernel_.define_text("TURN_LOOP", fixed && most_turns <= kMostUnrolledTurns ? "UNROLL_FOR_SPEED" : "");
    const ir::Index registers = turns(stages_[0].walk) * first_registers + turns(outputs_) * output_registers;
    const bool fetches = fixed && most_turns <= kMostUnrolledTurns && !turns(outputs_).is(0) &&
                         !turns(stages_[0].walk).is(0) && registers.constant_term() <= spare_registers();
    kernel_.define("FETCHES_ROWS", fetches ? 1 : 0);
    kernel_.define("FIRST_TURNS", turns(stages_[0].walk));
    kernel_.define("ROW_LANES", lanes_);
    kernel_.define("ACROSS_ROWS", across_rows_ ? 1 : 0);
    kernel_.define("STAGES", static_cast<int>(stages_.size()));
    kernel_.define("OUTPUT_TURNS", turns(outputs_));
    if (shuffles()) kernel_.define("SUBGROUP_SIZE", kernel_.capabilities().subgroup_size);
    kernel_.define("ROW_SHUFFLES", shuffles() ? 1 : 0);
  }

  Dispatch generate() {
    write_functions();
    return kernel_.finish(
        fmt::format("rows {}x{}{}", threads_ / lanes_, lanes_, across_rows_ ? " across" : ""), "rows.comp",
        groups(), threads_);
  }

  ir::Index groups() const { return ir::ceil_div(rows_.vectors(), threads_ / lanes_); }

 private:
  /// Reductions of one shape that do not depend on each other.
  struct Stage {
    Walk walk;
    /// The order of `walk.axes` among each member's own.
    std::vector<std::size_t> order;
    std::vector<std::size_t> members;
  };

  const ir::Graph& graph() const { return kernel_.graph(); }
  ir::Index turns(const Walk& walk) const { return ir::ceil_div(walk.vectors(), lanes_); }

  /// What an invocation may hold without keeping workgroups off the device.
  std::int64_t spare_registers() const {
    constexpr std::int64_t kMostInPrologue = 32;
    constexpr std::int64_t kMostAlone = 128;
    const std::int64_t in_unit =
        is_prologue_ ? 1 : (kernel_.hint(groups()) - 1) / kernel_.capabilities().compute_units + 1;
    const auto half =
        static_cast<std::int64_t>(kRegistersInUnit) / 2 / (std::max<std::int64_t>(in_unit, 1) * threads_);
    return !is_prologue_    ? std::min(half, kMostAlone)
           : groups().is(1) ? std::min(half / 2, kMostInPrologue)
                            : -1;
  }

  bool shuffles() const {
    return kernel_.capabilities().subgroup_shuffle && threads_ % kernel_.capabilities().subgroup_size == 0 &&
           std::none_of(reductions_.begin(), reductions_.end(),
                        [](const ir::Expr& reduce) { return size_of(reduce.type()) == 8; });
  }

  /// Orders axes as they lie in a tensor, with vectors if the last is contiguous there.
  Walk walk_through(ir::TensorId tensor, const ir::Coords& coords, const ir::Coords& axes) const {
    Walk walk{in_memory_order(graph(), tensor, coords, axes)};
    if (walk.axes.empty() || stride_along(graph(), tensor, coords, walk.axes.back()) != 1) return walk;
    const bool narrow = size_of(graph()[tensor].dtype) <= 2 && !kernel_.capabilities().software;
    for (const int width : {narrow ? 8 : 4, 4, 2}) {
      if (walk.width == 1 && ir::divisible(walk.length(), width)) walk.width = width;
    }
    return walk;
  }

  void divide_axes() {
    std::set<int> used;
    for (const ir::Expr& reduce : reductions_) used.merge(ir::free_axes(reduce));
    ir::Coords inner;
    for (const ir::Index& axis : node_.axes) (ir::contains(used, axis) ? rows_.axes : inner).push_back(axis);
    if (const ir::Expr load = main_load(graph(), reductions_[0]); !load.empty()) {
      rows_ = walk_through(load->tensor(), load->indices, rows_.axes);
      const auto contiguous = [&](const ir::Index& axis) {
        return stride_along(graph(), load->tensor(), load->indices, axis) == 1;
      };
      across_rows_ = std::any_of(rows_.axes.begin(), rows_.axes.end(), contiguous) &&
                     std::none_of(reductions_[0]->indices.begin(), reductions_[0]->indices.end(), contiguous);
      rows_.width = across_rows_ ? std::min(rows_.width, 4) : 1;
    }
    const ir::Store& store = node_.stores[0];
    outputs_ = walk_through(store.tensor, store.coords, inner);
    if (across_rows_) outputs_.width = 1;
  }

  void form_stages() {
    for (std::size_t number = 0; number < reductions_.size(); ++number) {
      const ir::Expr& reduce = reductions_[number];
      if (!stages_.empty() && joins(stages_.back(), reduce)) {
        stages_.back().members.push_back(number);
        continue;
      }
      const ir::Expr load = main_load(graph(), reduce);
      Stage stage{
          load.empty() ? Walk{reduce->indices} : walk_through(load->tensor(), load->indices, reduce->indices),
          {},
          {number}};
      if (across_rows_) stage.walk.width = 1;
      for (const ir::Index& axis : stage.walk.axes) {
        const auto found = std::find_if(reduce->indices.begin(), reduce->indices.end(),
                                        [&](const ir::Index& own) { return ir::identical(own, axis); });
        stage.order.push_back(static_cast<std::size_t>(found - reduce->indices.begin()));
      }
      stages_.push_back(std::move(stage));
    }
  }

  bool joins(const Stage& stage, const ir::Expr& reduce) const {
    bool independent = true;
    ir::for_each_node(reduce->arguments[0], [&](const ir::Expr& part) {
      for (const std::size_t member : stage.members) independent &= !ir::identical(part, reductions_[member]);
    });
    return independent && ir::identical(ir::extents_of(reduce->indices),
                                        ir::extents_of(reductions_[stage.members[0]]->indices));
  }

  void choose_lanes(std::optional<int> given_threads) {
    const Capabilities& device = kernel_.capabilities();
    std::int64_t vectors = kernel_.hint(outputs_.vectors());
    for (const Stage& stage : stages_) vectors = std::max(vectors, kernel_.hint(stage.walk.vectors()));
    const std::int64_t rows = kernel_.hint(rows_.vectors());
    if (given_threads) {
      threads_ = *given_threads;
      lanes_ = std::min(ceil_power_of_two(vectors), std::max(threads_ / ceil_power_of_two(rows), 1));
      return;
    }
    const auto total_bytes = static_cast<std::int64_t>(reductions_.size()) * rows_.width * 8;
    const int most_threads = floor_power_of_two(
        std::min<std::int64_t>({device.max_invocations, device.max_workgroup[0], device.software ? 128 : 1024,
                                device.max_shared_bytes / total_bytes}));
    if (across_rows_) {
      // Fewer rows to a group make more groups, down to one memory sector each.
      const int width = std::min({ceil_power_of_two(rows), most_threads,
                                  std::clamp(floor_power_of_two(rows / device.compute_units), 4, 32)});
      const std::int64_t wanted = std::int64_t{device.compute_units} * 2048 / rows;
      lanes_ = std::min({ceil_power_of_two(vectors / 4), most_threads / width, ceil_power_of_two(wanted)});
      threads_ = std::min(std::max(width * lanes_, 64), most_threads);
      return;
    }
    // A row that one subgroup can hold needs no barrier.
    lanes_ = std::min(ceil_power_of_two(vectors), device.subgroup_size);
    if (vectors > lanes_ * kMostUnrolledTurns / 2) lanes_ = ceil_power_of_two(vectors / 4);
    lanes_ = std::min(lanes_, most_threads);
    const int spread = floor_power_of_two(rows * lanes_ / device.compute_units);
    threads_ = std::min(std::max({lanes_, device.subgroup_size, std::min(spread, 256)}), most_threads);
  }

  ir::Expr total(std::string_view owner, std::size_t reduction, int row) const {
    return named(fmt::format("{}.r{}_{}", owner, reduction, row), reductions_[reduction].type());
  }

  /// Replaces the shared reductions with their totals for one row of the invocation, and binds the row's
  /// axes.
  ir::Rewriter at_row(const ir::Index& row, int element) const {
    ir::Rewriter rewriter;
    rewriter.bind(rows_.axes, rows_.coords(row, element));
    rewriter.before = [this, element](const ir::Expr& expr) -> std::optional<ir::Expr> {
      for (std::size_t number = 0; number < reductions_.size() && expr->op == ir::Op::Reduce; ++number) {
        if (ir::identical(expr, reductions_[number])) return total("totals", number, element);
      }
      return std::nullopt;
    };
    return rewriter;
  }

  void declare_totals() {
    std::string fields;
    std::string shuffle;
    Block start(kernel_);
    for (std::size_t number = 0; number < reductions_.size(); ++number) {
      const ir::Expr& reduce = reductions_[number];
      for (int row = 0; row < rows_.width; ++row) {
        const std::string name = total("totals", number, row)->function;
        fields += fmt::format(" {} r{}_{};", kernel_.type_name(reduce.type()), number, row);
        shuffle += fmt::format("  {0} = subgroupShuffleXor({0}, mask);\n", name);
        start.assign(name, ir::identity_of(reduce->reduction(), reduce.type()));
      }
    }
    kernel_.declare(fmt::format("struct Totals {{{} }};\n", fields));
    kernel_.add_function("void start_totals(out Totals totals)", start.finish());
    if (shuffles())
      kernel_.add_function("Totals shuffled(Totals totals, uint mask)", shuffle + "  return totals;\n");
  }

  void accumulate(const Stage& stage, Block& block) {
    const ir::Index row = block.variable("row", groups() * (threads_ / lanes_));
    const ir::Index position = block.variable("position", turns(stage.walk) * lanes_);
    for (const std::size_t member : stage.members) {
      const ir::Expr& reduce = reductions_[member];
      ir::Coords axes;
      for (const std::size_t axis : stage.order) axes.push_back(reduce->indices[axis]);
      for (int across = 0; across < rows_.width; ++across) {
        ir::Expr part;
        for (int along = 0; along < stage.walk.width; ++along) {
          ir::Rewriter at_point = at_row(row, across);
          at_point.bind(axes, stage.walk.coords(position, along));
          const ir::Expr element = at_point(reduce->arguments[0]);
          part = part.empty() ? element : ir::combine(reduce->reduction(), part, element);
        }
        const ir::Expr sum = total("totals", member, across);
        block.assign(sum->function,
                     ir::branch(stage.walk.guard(position), ir::combine(reduce->reduction(), sum, part), sum),
                     rows_.guard(row));
      }
    }
  }

  /// Returns the registers that the first stage fetches in a turn.
  int write_stages() {
    std::string turn_counts;
    std::string later;
    std::string merge;
    for (std::size_t number = 0; number < stages_.size(); ++number) {
      const Stage& stage = stages_[number];
      Block merged(kernel_);
      for (const std::size_t member : stage.members) {
        for (int row = 0; row < rows_.width; ++row) {
          const ir::Expr sum = total("totals", member, row);
          merged.assign(sum->function,
                        ir::combine(reductions_[member]->reduction(), sum, total("other", member, row)));
        }
      }
      const auto in_stage = [&](const std::string& code) {
        return fmt::format("if (stage == {}) {{\n{}}}\n", number, code);
      };
      turn_counts += in_stage(fmt::format("  return {};\n", kernel_.uniform(turns(stage.walk))));
      merge += in_stage(merged.finish());
      if (number == 0) continue;
      Block block(kernel_);
      accumulate(stage, block);
      later += in_stage(block.finish());
    }
    kernel_.add_function("int turns_of(int stage)", turn_counts + "  return 0;\n");
    kernel_.add_function("void add_later(int stage, int row, int position, inout Totals totals)", later);
    kernel_.add_function("void merge_totals(int stage, inout Totals totals, Totals other)", merge);
    Block first(kernel_);
    accumulate(stages_[0], first);
    return first.finish_in_halves(
        {"FetchedFirst", "fetch_first", "add_first", "int row, int position", "inout Totals totals"});
  }

  int write_finish() {
    Block block(kernel_);
    const ir::Index row = block.variable("row", groups() * (threads_ / lanes_));
    const ir::Index position = block.variable("position", turns(outputs_) * lanes_);
    for (int across = 0; across < rows_.width; ++across) {
      for (int along = 0; along < outputs_.width; ++along) {
        ir::Rewriter at_point = at_row(row, across);
        at_point.bind(outputs_.axes, outputs_.coords(position, along));
        for (ir::Store store : node_.stores) {
          at_point.apply(store);
          block.store(store, ir::both(rows_.guard(row), outputs_.guard(position)));
        }
      }
    }
    return block.finish_in_halves(
        {"FetchedOutput", "fetch_output", "write_output", "int row, int position", "Totals totals"});
  }

  Kernel& kernel_;
  const ir::Node& node_;
  const bool is_prologue_;
  const std::vector<ir::Expr> reductions_;
  Walk rows_;
  Walk outputs_;
  std::vector<Stage> stages_;
  bool across_rows_ = false;
  int lanes_ = 1;
  int threads_ = 1;
};

}  // namespace

Dispatch generate_rows(Kernel& kernel) { return RowKernel(kernel, kernel.node(), std::nullopt).generate(); }

void write_prologue(Kernel& kernel, int threads) {
  RowKernel rows(kernel, kernel.node().prologue[0], threads);
  rows.write_functions();
  kernel.define("PROLOGUE_GROUPS", rows.groups());
}

}  // namespace pumice::kernels
