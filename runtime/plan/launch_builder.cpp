#include "runtime/plan/launch_builder.hpp"

#include <limits>

#include "runtime/core/dtype.hpp"
#include "runtime/core/fail.hpp"
#include "runtime/core/spelling.hpp"
#include "runtime/plan/tensor_map.hpp"

namespace kiln {

using Content = Parameters::Blank::Content;

LaunchBuilder::LaunchBuilder(const Problem& problem, std::string family, int threads, const char* reason)
    : problem_(problem) {
  launch_.kernel.family = std::move(family);
  launch_.kernel.threads = threads;
  define("kThreads", threads, reason);
}

void LaunchBuilder::define(std::string name, Int value, const char* reason) {
  if (reason != nullptr) launch_.reasons.emplace_back(launch_.kernel.constants.size(), reason);
  launch_.kernel.constants.emplace_back(std::move(name), value);
}

void LaunchBuilder::define_type(std::string name, std::string type) {
  launch_.kernel.types.emplace_back(std::move(name), std::move(type));
}

void LaunchBuilder::define_type(std::string name, DType dtype) {
  define_type(std::move(name), std::string(name_of(dtype)));
}

void LaunchBuilder::define_index(bool is_32_bits) {
  index_bits_ = is_32_bits ? 32 : 64;
  define_type("Index", is_32_bits ? i32 : i64);
}

void LaunchBuilder::add_integer(Int value) { launch_.parameters.add(value); }

// Granlund and Montgomery's round-up method, with the multiplier's top bit left implicit.
void LaunchBuilder::add_divisor(Int value) {
  const auto divisor = static_cast<std::uint64_t>(std::max<Int>(value, 1));
  const auto shift = static_cast<int>(std::bit_width(divisor - 1));
  const __uint128_t excess = (std::uint64_t{1} << shift) - divisor;
  add_integer(static_cast<Int>(divisor));
  add_integer(static_cast<Int>(((excess << index_bits_) / divisor) + 1));
  add_integer(shift);
}

void LaunchBuilder::add_space(const Dims& shape, int width) {
  const Dims chunks = in_chunks(shape, width);
  add_integer(element_count(chunks));
  add_integer(shape.back());
  for (const Int extent : chunks) add_divisor(extent);
}

void LaunchBuilder::add_fault_reporter(const std::string& text) {
  Parameters& parameters = launch_.parameters;
  parameters.add_blank(Content::status_word);
  parameters.add_blank(Content::fault_site, static_cast<int>(parameters.sites.size()));
  parameters.sites.push_back(text);
}

void LaunchBuilder::add_post() {
  launch_.parameters.add_blank(Content::address, kScratchBuffer);
  launch_.parameters.add_blank(Content::seal);
  add_fault_reporter();
}

void LaunchBuilder::add_tensor(const View& view) {
  if (view.buffer == kPositions) {
    add_integer(view.layout.offset);
  } else {
    launch_.parameters.add_blank(Content::address, view.buffer, view.layout.offset * size_of(view.dtype));
  }
  for (const Int stride : view.layout.strides) add_integer(stride);
}

void LaunchBuilder::add_tensor_map(const View& view, int box_rows, bool rounds_to_tf32) {
  launch_.parameters.maps.push_back(tensor_map_of(view, box_rows, rounds_to_tf32));
}

std::string LaunchBuilder::add_operand(const View& view, Chunking chunking) {
  std::string table = add_strided(view, chunking);
  if (!view.lookup) return table;
  const View& index = view.index.front();
  const std::string indices = add_operand(index, chunking);
  add_integer(view.lookup->extent());
  add_integer(view.lookup->stride());
  const bool reports = !view.lookup->text.empty();
  reports ? add_fault_reporter(view.lookup->text) : add_integer(0);
  launch_.kernel.headers.insert("lookup.cuh");
  const bool is_shared = !problem_.is_general && apparent_layout(index).strides.back() == 0;
  return formatted("Lookup<{}, {}, {}, {}>", table, indices, is_shared,
                   reports ? "FaultReporter" : "NoReporter");
}

std::string LaunchBuilder::add_strided(const View& view, Chunking chunking) {
  add_tensor(view);
  const Layout& layout = view.layout;
  if (view.buffer == kPositions) return formatted("Positions<{}, {}>", name_of(view.dtype), layout.rank());
  std::string access = "kStrided";
  if (!problem_.is_general && layout.strides.back() == 0) access = "kBroadcast";
  if (!problem_.is_general && layout.strides.back() != 0) {
    const int bytes = vector_width(problem_.program, view, chunking) * size_of(view.dtype);
    if (layout.strides.back() == 1) access = std::to_string(bytes);
    note_access(view, bytes, chunking.width * size_of(view.dtype));
  }
  return formatted("Tensor<{}, {}, {}>", name_of(view.dtype), layout.rank(), access);
}

void LaunchBuilder::note_access(const View& view, int bytes, int chunk_bytes) {
  if (bytes < kWidestAccess) launch_.narrow_accesses.push_back({view, bytes, chunk_bytes});
}

void LaunchBuilder::add_scalar(const Node& scalar) {
  if (scalar.form == Node::Form::reporter) {
    add_fault_reporter(scalar.text);
  } else if (scalar.term) {
    launch_.parameters.add_blank(Content::term, *scalar.term);
  } else if (!scalar.parameter) {
    add_integer(
        static_cast<Int>(word_of(scalar.number, scalar.type == f64 ? Content::real_part : Content::integer)));
  } else {
    const Kind kind = kind_of(scalar.type);
    launch_.parameters.add_blank(kind <= Kind::integer ? Content::integer : Content::real_part,
                                 *scalar.parameter);
    if (kind == Kind::complex) launch_.parameters.add_blank(Content::imaginary_part, *scalar.parameter);
  }
}

void LaunchBuilder::add_formula(std::string_view type_name, const Formula& formula, Chunking chunking) {
  add_formula(type_name, formula, [&](const View& view) { return add_operand(view, chunking); });
}

void LaunchBuilder::add_formula(std::string_view type_name, const Formula& formula,
                                const std::function<std::string(const View&)>& add) {
  std::vector<std::string> types;
  for (const auto* views : {&formula.inputs, &formula.outputs}) {
    for (const View& view : *views) types.push_back(add(view));
  }
  for (const Node* scalar : formula.scalars) add_scalar(*scalar);
  // An empty struct still takes up room.
  if (types.empty() && formula.scalars.empty()) add_integer(0);
  launch_.kernel.formulas.push_back(formula.render(type_name, types));
  work_ += formula.work;
  launch_.kernel.headers.insert(formula.headers.begin(), formula.headers.end());
  for (const detail::UserCodeState* code : formula.user_code) {
    if (std::ranges::count(launch_.kernel.user_code, code) == 0) launch_.kernel.user_code.push_back(code);
  }
}

Launch LaunchBuilder::finish(const std::vector<std::string_view>& traits, Int blocks, int shared_bytes) {
  Kernel& kernel = launch_.kernel;
  kernel.name = lower_case(formatted("{}_{}", kernel.family, joined(traits, "_")));
  kernel.parameter_bytes = launch_.parameters.words.size() * sizeof(std::uint64_t);
  kernel.tensor_maps = launch_.parameters.maps.size();
  kernel.is_for_hopper = kernel.tensor_maps > 0;
  if (blocks > std::numeric_limits<int>::max()) {
    fail(ErrorCode::limit, "{} would need {} blocks, and a launch holds fewer than 2^31", kernel.name,
         blocks);
  }
  constexpr std::size_t kWordsPerMap = 16;
  if (launch_.parameters.words.size() + (kernel.tensor_maps * kWordsPerMap) > kMaxParameterWords) {
    fail(ErrorCode::limit, "{} would need more than 4 KB of parameters; split the statement", kernel.name);
  }
  if (registers_ > 0) {
    constexpr int kMostLightWork = 64;
    const int registers =
        Variation::apply(problem_.variation.registers, work_ > kMostLightWork ? 128 : registers_);
    kernel.blocks_per_sm = std::max(Target::kRegistersPerSm / registers / kernel.threads, 1);
  }
  launch_.blocks = blocks;
  launch_.shared_bytes = shared_bytes;
  return std::move(launch_);
}

}  // namespace kiln
