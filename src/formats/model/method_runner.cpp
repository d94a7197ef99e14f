#include "formats/model/method_runner.h"

#include <algorithm>
#include <bit>

#include "formats/bytes.h"
#include "formats/limits.h"
#include "formats/model/inputs.h"
#include "formats/tensor_data.h"

namespace pumice::formats {
namespace {

HostTensor read_tensor(ComputeGraph& graph, ValueRef staged, OutputPool& pool) {
  if (std::shared_ptr<std::byte> elements = graph.borrow_staging(staged))
    return {graph.dtype_of(staged), graph.sizes_of(staged), std::move(elements)};
  HostTensor tensor = pool.allocate(graph.dtype_of(staged), graph.sizes_of(staged));
  graph.copy_from_staging(staged, tensor.bytes());
  return tensor;
}

Output read_output(ComputeGraph& graph, ValueRef value, OutputPool& pool) {
  switch (graph.type_of(value)) {
    case ValueType::None: return {};
    case ValueType::Int:
    case ValueType::SymInt: return graph.get_int(value);
    case ValueType::Double: return graph.get_double(value);
    case ValueType::Bool: return graph.get_bool(value);
    case ValueType::String: return graph.get_string(value);
    default: return read_tensor(graph, value, pool);
  }
}

Number read_number(ComputeGraph& graph, ValueRef value, OutputPool& pool) {
  const Output output = read_output(graph, value, pool);
  if (const auto* integer = std::get_if<std::int64_t>(&output)) return *integer;
  if (const auto* real = std::get_if<double>(&output)) return *real;
  if (const auto* truth = std::get_if<bool>(&output)) return *truth;
  const auto* tensor = std::get_if<HostTensor>(&output);
  require(tensor != nullptr && !tensor->bytes().empty(),
          "the model takes a number from a value that has none");
  const TensorView first{tensor->bytes().data(), tensor->dtype()};
  if (is_floating(first.dtype)) return HostTensor(first, DType::Float64).elements<double>()[0];
  const std::int64_t integer = HostTensor(first, DType::Int64).elements<std::int64_t>()[0];
  return first.dtype == DType::Bool ? Number(integer != 0) : Number(integer);
}

bool read_condition(ComputeGraph& graph, ValueRef value, OutputPool& pool) {
  const ValueType type = graph.type_of(value);
  if (type != ValueType::Tensor && type != ValueType::TensorRef) return graph.get_double(value) != 0;
  const HostTensor elements(read_tensor(graph, value, pool).view(), DType::Float64);
  return std::ranges::count(elements.elements<double>(), 0.0) == 0;
}

void append_plan(PlanInfo& whole, PlanInfo part, bool adds_memory = true) {
  const DispatchInfo* last = whole.dispatches.empty() ? nullptr : &whole.dispatches.back();
  const int first_level = last != nullptr ? last->level + 1 : 0;
  const double start_us = last != nullptr ? last->start_us + last->duration_us : 0;
  for (DispatchInfo& dispatch : part.dispatches) {
    for (int& tensor : dispatch.reads) tensor += static_cast<int>(whole.tensors.size());
    for (int& tensor : dispatch.writes) tensor += static_cast<int>(whole.tensors.size());
    dispatch.level += first_level;
    dispatch.start_us += start_us;
    whole.dispatches.push_back(std::move(dispatch));
  }
  whole.tensors.insert(whole.tensors.end(), part.tensors.begin(), part.tensors.end());
  whole.weight_bytes += adds_memory ? part.weight_bytes : 0;
  whole.activation_bytes += adds_memory ? part.activation_bytes : 0;
}

}  // namespace

MethodRunner::MethodRunner(const Method& method, GraphOptions options, std::span<const DeviceTensor> states)
    : method_(method),
      flow_(method),
      live_at_start_(flow_.live_at(0)),
      options_(std::move(options)),
      states_(states),
      pool_(2 * method.outputs.size()) {
  if (method.float16) options_.precision = Precision::Float16;
}

bool MethodRunner::has_fixed_start() const {
  const auto is_fixed = [&](const MethodInput& input) {
    const bool is_number =
        input.info.kind != ValueInfo::Kind::Tensor &&
        std::holds_alternative<Variable>(method_.values[static_cast<std::size_t>(input.slot)]);
    return is_number ? !live_at_start_[static_cast<std::size_t>(input.slot)]
                     : input.info.min_sizes == input.info.max_sizes;
  };
  const auto reads_item = [](const Instruction& instruction) {
    const auto* call = std::get_if<Call>(&instruction);
    return call != nullptr && call->name == kItemOperator;
  };
  return std::ranges::all_of(method_.inputs, is_fixed) &&
         std::ranges::none_of(method_.instructions, reads_item);
}

void MethodRunner::prepare() {
  const std::vector<Input> inputs = example_inputs(method_);
  begin(inputs);
  Piece& piece = piece_at(0, inputs);
  piece.graph.prepack();
  piece.runs_in_last_call = 1;
}

void MethodRunner::begin(std::span<const Input> inputs) {
  turns_ = 0;
  for (auto& [start, piece] : pieces_) piece.runs_in_last_call = 0;
  frame_.take_numbers(method_, inputs);
}

Piece& MethodRunner::piece_at(std::size_t start, std::span<const Input> inputs) {
  const auto is_current = [&](const std::pair<Slot, double>& fixed) {
    const auto* now = std::get_if<double>(&frame_.numbers[fixed.first]);
    return now != nullptr && std::bit_cast<std::uint64_t>(*now) == std::bit_cast<std::uint64_t>(fixed.second);
  };
  const auto found = pieces_.find(start);
  if (found != pieces_.end() && std::ranges::all_of(found->second.fixed_floats, is_current))
    return found->second;
  return pieces_
      .insert_or_assign(start, build_piece({method_, flow_, options_, states_, frame_}, start, inputs))
      .first->second;
}

void MethodRunner::feed(Piece& piece, std::span<const Input> inputs) {
  for (std::size_t index = 0; index < piece.inputs.size(); ++index) {
    piece.graph.resize_input(index, std::get<TensorView>(inputs[piece.inputs[index].position]).sizes);
  }
  for (const Piece::StagedInput& input : piece.inputs) {
    copy_input(method_, input.position, std::get<TensorView>(inputs[input.position]), piece.graph,
               input.staging);
  }
  for (const auto& [slot, symint] : piece.symints) {
    const Number& number = frame_.numbers[slot];
    check(!std::holds_alternative<double>(number),
          "a value of the program is now an integer, and now a float");
    piece.graph.set_symint(symint, std::holds_alternative<bool>(number) ? std::get<bool>(number)
                                                                        : std::get<std::int64_t>(number));
  }
}

std::vector<Output> MethodRunner::run(std::span<const Input> inputs, PlanInfo* profile) {
  check_inputs(method_, inputs, live_at_start_);
  try {
    return run_pieces(inputs, profile);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::InvalidArgument) blame_fixed_dimension(inputs);
    throw;
  }
}

std::vector<Output> MethodRunner::run_pieces(std::span<const Input> inputs, PlanInfo* profile) {
  begin(inputs);
  for (std::size_t start = 0;;) {
    Piece& piece = piece_at(start, inputs);
    feed(piece, inputs);
    if (profile != nullptr) {
      append_plan(*profile, piece.graph.profile(), piece.runs_in_last_call == 0);
    } else {
      piece.graph.execute();
    }
    ++piece.runs_in_last_call;

    if (const auto* exit = std::get_if<Piece::Return>(&piece.exit)) {
      std::vector<Output> outputs;
      outputs.reserve(exit->outputs.size());
      for (const ValueRef output : exit->outputs) outputs.push_back(read_output(piece.graph, output, pool_));
      return outputs;
    }
    for (const auto& [slot, value] : piece.numbers)
      frame_.numbers[slot] = read_number(piece.graph, value, pool_);
    const auto& exit = std::get<Piece::Continue>(piece.exit);
    const std::size_t next =
        exit.condition == ValueRef{} || read_condition(piece.graph, exit.condition, pool_) ? exit.next
                                                                                           : exit.otherwise;
    if (next <= start) count_turn();
    start = next;
  }
}

void MethodRunner::count_turn() {
  if (++turns_ > kMaxLoopTurns)
    fail(ErrorKind::Unsupported, "the run is past the limit of {} turns of its loops", kMaxLoopTurns);
  if (options_.on_progress && !options_.on_progress({"looping", turns_, 0}))
    fail(ErrorKind::Interrupted, "interrupted");
}

void MethodRunner::blame_fixed_dimension(std::span<const Input> inputs) {
  const auto lowers = [&](std::span<const Input> trial) {
    Frame scratch{.numbers = frame_.numbers};
    try {
      build_piece({method_, flow_, options_, states_, scratch}, 0, trial);
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  constexpr int kMaxTrials = 8;
  int trials = 0;
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    const MethodInput& input = method_.inputs[position];
    const auto* tensor = std::get_if<TensorView>(&inputs[position]);
    // Innermost first: features are more often fixed than batches.
    for (std::size_t dim = tensor != nullptr && input.rules.empty() ? tensor->sizes.size() : 0; dim-- > 0;) {
      const std::int64_t bound = input.info.max_sizes[dim];
      if (tensor->sizes[dim] == bound || bound == kUnbounded) continue;
      if (trials == kMaxTrials || (trials++ == 0 && lowers(inputs))) return;
      Sizes sizes(tensor->sizes.begin(), tensor->sizes.end());
      sizes[dim] = bound;
      std::vector<Input> trial(inputs.begin(), inputs.end());
      trial[position] = TensorView{nullptr, tensor->dtype, sizes};
      require(!lowers(trial), "{} is {}, which does not fit the model: dimension {} must be {}",
              name_of_input(method_, position), describe(tensor->dtype, tensor->sizes), dim, bound);
    }
  }
}

PlanInfo MethodRunner::plan_info() {
  if (std::ranges::none_of(pieces_, [](const auto& entry) { return entry.second.runs_in_last_call > 0; }))
    prepare();
  PlanInfo whole;
  for (auto& [start, piece] : pieces_) {
    if (piece.runs_in_last_call > 0) append_plan(whole, piece.graph.plan_info());
  }
  return whole;
}

void MethodRunner::add_stats(GraphStats& stats, bool ran_last) const {
  for (const auto& [start, piece] : pieces_) {
    const GraphStats part = piece.graph.stats();
    for (const auto field : {&GraphStats::dispatches, &GraphStats::barriers, &GraphStats::command_buffers}) {
      stats.*field += ran_last ? part.*field * piece.runs_in_last_call : 0;
    }
    for (const auto field :
         {&GraphStats::plans, &GraphStats::recordings, &GraphStats::allocations, &GraphStats::pipelines,
          &GraphStats::submits, &GraphStats::waits, &GraphStats::prepack_batches,
          &GraphStats::activation_bytes, &GraphStats::staging_bytes, &GraphStats::live_bytes}) {
      stats.*field += part.*field;
    }
    stats.peak_prepack_staging_bytes =
        std::max(stats.peak_prepack_staging_bytes, part.peak_prepack_staging_bytes);
  }
  for (const auto& [slot, tensor] : frame_.tensors)
    stats.activation_bytes += static_cast<std::int64_t>(tensor.nbytes());
}

}  // namespace pumice::formats
