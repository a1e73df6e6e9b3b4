#include "tools/cli/tune/trial.hpp"

#include <cmath>
#include <numeric>

#include "base/formatted.hpp"
#include "runtime/api/runtime_state.hpp"
#include "runtime/core/dtype.hpp"
#include "tools/cli/random_arguments.hpp"

namespace kiln::cli {
namespace {

// A prime, so that no tile or row is a multiple of it.
constexpr Int kPeriod = 65521;

constexpr std::string_view kCountOfDifferences = R"(
_got = cast(got, {0}); _wanted = cast(wanted, {0})
_size = where(isfinite(_wanted), abs(_wanted), 0)
_is_near = abs(_got - _wanted) <= tolerance * (_size + sqrt(mean(_size * _size)))
count = sum(~(_is_near | (_got == _wanted) | (isnan(_got) & isnan(_wanted))))
)";

// Beside a result and the root mean square of all: two last places, or the error of thousands of additions.
double tolerance_of(DType dtype) {
  switch (dtype) {
    case f8e5m2: return 0x1p-2;
    case f8e4m3: return 0x1p-3;
    case bf16: return 0x1p-7;
    case f16: return 0x1p-10;
    case f32:
    case c64: return 5e-5;
    default: return 1e-10;
  }
}

double tolerance_of(const Step& step) {
  double tolerance = step.effort().tolerance;
  for (const Node* node : nodes_of(roots_of(step))) {
    if (node->form != Node::Form::load) tolerance = std::max(tolerance, tolerance_of(node->type));
  }
  return tolerance;
}

// Sums and products of odd quarters are exact, so that a comparison or a cast after one goes the same way
// whatever its order.
void coarsen(HostArray& array) {
  const auto odd_quarter = [](double x) { return (std::floor(2 * x) / 2) + 0.25; };
  for (Int i = 0; kind_of(array.dtype) >= Kind::real && i < array.size(); ++i) {
    array.set(i, {odd_quarter(array.at(i).real()), odd_quarter(array.at(i).imag())});
  }
}

// All bits set, which is a NaN.
HostArray poison(DType dtype, Int count) {
  HostArray array(dtype, {count});
  std::ranges::fill(array.bytes, dtype == boolean ? '\1' : '\xff');
  return array;
}

Tensor row_in(const Tensor& memory, Int offset, DType dtype, Int count) {
  return Tensor::wrap(static_cast<char*>(memory.data()) + offset, dtype, {count}, {},
                      std::make_shared<Tensor>(memory));
}

Plan with_steps(Plan plan, std::size_t begin, std::size_t end) {
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    if (i < begin || i >= end) plan.steps[i].launches.clear();
  }
  return plan;
}

Int workspace_bytes(const Plan& plan, const Candidates& candidates) {
  return std::max(plan.workspace_bytes,
                  plan.program.workspace_bytes +
                      std::ranges::max(candidates, {}, &Candidate::scratch_bytes).scratch_bytes);
}

}  // namespace

Trial::Trial(Runtime& runtime, Stopwatch& stopwatch, const Signature& signature, const Plan& plan,
             std::size_t step, const Candidates& candidates, Fill fill)
    : runtime_(runtime),
      stopwatch_(stopwatch),
      signature_(signature),
      program_(plan.program),
      step_(plan.program.steps[step]),
      fill_(fill),
      earlier_steps_(load(with_steps(plan, 0, step))),
      workspace_(runtime.empty(u8, {workspace_bytes(plan, candidates)}, stopwatch.stream())),
      first_set_(allocate()) {
  Plan alone = with_steps(plan, step, step + 1);
  for (const Candidate& candidate : candidates) {
    alone.steps[step] = candidate;
    candidates_.push_back(load(alone));
  }
}

Executable Trial::load(Plan plan) const {
  detail::RuntimeState& state = detail::RuntimeState::of(runtime_);
  cuda::Context& context = stopwatch_.context();
  Resolved resolved = {std::move(plan)};
  for (const Kernel* kernel : resolved.plan.kernels()) {
    resolved.entries.push_back(state.kernels.get(kernel->name, render(*kernel), context.arch()));
  }
  return {signature_, std::move(resolved), context, state.status_in(context)};
}

// Each tensor is as badly aligned as the signature allows. None overlaps another, which any kernel allows.
Trial::Set Trial::allocate() const {
  Set set;
  std::vector<int> buffers(signature_.parameters.size());
  std::iota(buffers.begin(), buffers.end(), 0);
  buffers.insert(buffers.end(), program_.outputs.begin(), program_.outputs.end());
  for (const int index : buffers) {
    const Buffer& buffer = program_.buffers[index];
    if (buffer.role == Buffer::Role::scalar) {
      set.values.emplace_back(std::get<Scalar>(signature_.parameters[index].type));
      continue;
    }
    const Extent extent = extent_of(buffer.layout);
    const Int size = size_of(buffer.dtype);
    const Int origin = round_up(-extent.begin * size, 256) + (buffer.align % 16);
    const Tensor memory = runtime_.empty(u8, {origin + (extent.end * size)}, stopwatch_.stream());
    set.rows.emplace(index,
                     row_in(memory, origin + (extent.begin * size), buffer.dtype, extent.end - extent.begin));
    set.values.emplace_back(Tensor::wrap(static_cast<char*>(memory.data()) + origin, buffer.dtype,
                                         buffer.layout.shape, buffer.layout.strides));
  }
  return set;
}

void Trial::repeat(const HostArray& pattern, const Tensor& row) const {
  runtime_.upload(row.slice(0, 0, pattern.size()), pattern.bytes.data(), pattern.bytes.size(),
                  stopwatch_.stream());
  for (Int done = pattern.size(); done < row.size(); done *= 2) {
    stopwatch_.copy(row.slice(0, done, 2 * done), row.slice(0, 0, std::min(done, row.size() - done)));
  }
}

// Leaves the first set and the workspace as the step finds them.
void Trial::start(Data data) const {
  repeat(poison(u8, std::min(workspace_.size(), kPeriod)), workspace_);
  for (const auto& [index, row] : first_set_.rows) {
    const Int count = std::min(row.size(), kPeriod);
    const bool is_output = program_.buffers[index].role == Buffer::Role::output;
    HostArray pattern =
        is_output ? poison(row.dtype(), count) : random_array(row.dtype(), {count}, index + 1);
    if (!is_output && data == Data::coarse) coarsen(pattern);
    repeat(pattern, row);
    if (!is_output) constrain(index);
  }
  launch(earlier_steps_, first_set_);
  // Lengths and indices that are computed from random data are seldom valid, so the step gets others.
  try {
    runtime_.synchronize(stopwatch_.stream());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::device_fault) throw;
  }
  for (const View& view : views_of(step_)) {
    if (view.buffer != kPositions) constrain(program_.base_of(view.buffer));
  }
}

void Trial::constrain(int index) const {
  const auto valid = constrained_argument(program_, index, fill_);
  if (!valid) return;
  const Layout& layout = program_.buffers[index].layout;
  char* origin = static_cast<char*>(row_of(index).data()) - (extent_of(layout).begin * size_of(valid->dtype));
  const Tensor tensor = Tensor::wrap(
      origin, valid->dtype, without_repeats({index, valid->dtype, layout}, 0).layout.shape, layout.strides);
  runtime_.upload(tensor, valid->bytes.data(), tensor.size() * size_of(valid->dtype), stopwatch_.stream());
}

Tensor Trial::row_of(int index) const {
  const Buffer& buffer = program_.buffers[index];
  if (buffer.role != Buffer::Role::temporary) return first_set_.rows.at(index);
  return row_in(workspace_, buffer.workspace_offset, buffer.dtype, element_count(buffer.layout.shape));
}

void Trial::launch(const Executable& executable, const Set& set) const {
  executable.launch([&](int i) -> const Value& { return set.values[i]; },
                    std::bit_cast<cuda::Address>(workspace_.data()), stopwatch_.stream().handle());
}

std::vector<Tensor> Trial::written_rows() const {
  std::set<int> written;
  for (const Store& store : step_.stores) written.insert(program_.base_of(store.target.buffer));
  std::vector<Tensor> rows;
  rows.reserve(written.size());
  for (const int index : written) rows.push_back(row_of(index));
  return rows;
}

std::vector<Tensor> Trial::copies_of(const std::vector<Tensor>& rows) const {
  std::vector<Tensor> copies;
  copies.reserve(rows.size());
  for (const Tensor& row : rows) copies.push_back(stopwatch_.copy_of(row));
  return copies;
}

Int Trial::count_differences(const Tensor& got, const Tensor& wanted) const {
  const Kind kind = kind_of(got.dtype());
  const std::string program = kind <= Kind::integer
                                  ? "count = sum(got != wanted)"
                                  : formatted(kCountOfDifferences, kind == Kind::real ? "f64" : "c128");
  const double tolerance = std::max(tolerance_of(step_), tolerance_of(got.dtype()));
  // The general kernels serve every size, and so compile once.
  const Outputs outputs = runtime_.run(program, {{"got", got}, {"wanted", wanted}, {"tolerance", tolerance}},
                                       stopwatch_.stream(), {.candidate = std::numeric_limits<int>::max()});
  return to_host(runtime_, outputs.at("count"), stopwatch_.stream()).integer(0);
}

std::vector<Int> Trial::check() const {
  start(Data::coarse);
  const std::vector<Tensor> written = written_rows();
  const std::vector<Tensor> before = copies_of(written);
  launch(candidates_.back(), first_set_);
  const std::vector<Tensor> wanted = copies_of(written);
  runtime_.synchronize(stopwatch_.stream());

  std::vector<Int> counts(candidates_.size());
  for (std::size_t number = 0; number + 1 < candidates_.size(); ++number) {
    for (std::size_t i = 0; i < written.size(); ++i) stopwatch_.copy(written[i], before[i]);
    launch(candidates_[number], first_set_);
    for (std::size_t i = 0; i < written.size(); ++i) {
      counts[number] += count_differences(written[i], wanted[i]);
    }
  }
  return counts;
}

std::vector<double> Trial::time() const {
  // Coarse data would draw less power, and so run at other clocks.
  start(Data::normal);
  Int bytes = 0;
  for (const auto& [index, row] : first_set_.rows) bytes += row.size() * size_of(row.dtype());
  std::vector<Set> sets = {first_set_};
  while (sets.size() < sets_to_rotate(bytes)) {
    for (const auto& [index, row] : sets.emplace_back(allocate()).rows) {
      stopwatch_.copy(row, first_set_.rows.at(index));
    }
  }
  std::vector<Stopwatch::Rival> rivals;
  rivals.reserve(candidates_.size());
  for (const Executable& candidate : candidates_) {
    rivals.push_back(
        {candidate.kernel_count(), [&](std::size_t turn) { launch(candidate, sets[turn % sets.size()]); }});
  }
  constexpr double kRoundMicroseconds = 1000;
  std::vector<double> times = stopwatch_.time(rivals, kRoundMicroseconds);
  runtime_.synchronize(stopwatch_.stream());
  return times;
}

}  // namespace kiln::cli
