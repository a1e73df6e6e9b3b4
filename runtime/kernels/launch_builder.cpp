#include "runtime/kernels/launch_builder.hpp"

#include <limits>

#include "base/fail.hpp"
#include "base/spelling.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/kernels/tensor_map.hpp"

namespace kiln {

using Content = Parameters::Relocation::Content;

LaunchBuilder::LaunchBuilder(CandidateBuilder& candidate, std::string_view path, int threads)
    : candidate_(candidate), problem_(candidate.problem()) {
  const std::size_t slash = path.find('/');
  launch_.kernel.family = path.substr(0, slash);
  launch_.kernel.template_name = path.substr(slash + 1);
  launch_.kernel.threads = threads;
  define("kThreads", threads);
  note_choice("threads", threads);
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

Parameters& LaunchBuilder::begin(Field field) {
  launch_.fields.emplace_back(field, launch_.parameters.words.size());
  return launch_.parameters;
}

void LaunchBuilder::leave_l1_all_but(int bytes) {
  const Int percent = ceil_div(Int{100} * bytes, candidate().problem().target.shared_bytes);
  launch_.carveout_percent = static_cast<int>(std::min<Int>(percent, 100));
}

void LaunchBuilder::add_integer(Field field, Int value) { begin(field).add(value); }

// Granlund and Montgomery's round-up method, with the multiplier's top bit left implicit.
void LaunchBuilder::add_divisor(Field field, Int value, std::optional<int> bits) {
  const auto divisor = static_cast<std::uint64_t>(std::max<Int>(value, 1));
  const auto shift = static_cast<int>(std::bit_width(divisor - 1));
  const __uint128_t excess = (std::uint64_t{1} << shift) - divisor;
  Parameters& parameters = begin(field);
  parameters.add(static_cast<Int>(divisor));
  parameters.add(static_cast<Int>(((excess << bits.value_or(index_bits_)) / divisor) + 1));
  parameters.add(shift);
}

void LaunchBuilder::add_space(Field field, const Dims& shape, int width, std::optional<int> bits) {
  const Dims chunks = in_chunks(shape, width);
  add_integer(field + ".chunk_count", element_count(chunks));
  add_integer(field + ".row_length", shape.back());
  for (std::size_t i = 0; i < chunks.size(); ++i) {
    add_divisor(formatted("{}.extents[{}]", field, i), chunks[i], bits);
  }
}

Int LaunchBuilder::add_tile_scheduler(Field field, const Dims& batches, std::pair<Int, Int> tiles,
                                      std::pair<Int, Int> tile, Int most_rows) {
  const auto [down, across] = tiles;
  const Int group_height = ceil_div(down, ceil_div(down, most_rows));
  add_space(field + ".batches", batches);
  add_integer(field + ".count", product_of(batches) * down * across);
  add_integer(field + ".height", tile.first);
  add_integer(field + ".width", tile.second);
  add_integer(field + ".down", down);
  add_integer(field + ".across", across);
  add_divisor(field + ".per_matrix", down * across);
  add_divisor(field + ".per_group", group_height * across);
  add_divisor(field + ".group_height", group_height);
  add_divisor(field + ".last_group_height", ((down - 1) % group_height) + 1);
  return ceil_div(down, group_height);
}

void LaunchBuilder::add_fault_reporter(Field field, const std::string& text) {
  Parameters& parameters = begin(field);
  parameters.add_relocation(Content::status_word);
  parameters.add_relocation(Content::fault_site, static_cast<int>(parameters.sites.size()));
  parameters.sites.push_back(text);
}

View LaunchBuilder::add_mailbox(Field field, Int slots, int bytes) {
  View place = candidate_.scratch(u8, {slots, slot_bytes(bytes)});
  begin(field + ".slots").add_relocation(Content::address, place.buffer, place.layout.offset);
  begin(field + ".tag").add_relocation(Content::tag);
  add_fault_reporter(field + ".faults");
  return place;
}

void LaunchBuilder::add_tensor(Field field, const View& view) {
  Parameters& parameters = begin(field);
  if (view.buffer == kPositions) {
    parameters.add(view.layout.offset);
  } else {
    parameters.add_relocation(Content::address, view.buffer, view.layout.offset * size_of(view.dtype));
  }
  for (const Int stride : view.layout.strides) parameters.add(stride);
}

void LaunchBuilder::add_tensor_map(const View& view, int box_rows, bool rounds_to_tf32) {
  launch_.parameters.maps.push_back(tensor_map_of(view, box_rows, rounds_to_tf32));
}

std::string LaunchBuilder::add_operand(Field field, const View& view, Chunking chunking) {
  if (!view.lookup) return add_strided(field, view, chunking);
  const std::string table = add_strided(field + ".table", view, chunking);
  const View& index = view.index.front();
  const std::string indices = add_operand(field + ".indices", index, chunking);
  add_integer(field + ".extent", view.lookup->extent);
  launch_.kernel.headers.insert("prelude/lookup.cuh");
  if (view.lookup->is_guard) {
    const bool is_shared =
        !problem_.is_general && has_guards_between_chunks(problem_.program, view, chunking);
    return formatted("Guarded<{}, {}, {}>", table, indices, is_shared);
  }
  add_integer(field + ".stride", view.lookup->stride);
  const bool reports = !view.lookup->text.empty();
  reports ? add_fault_reporter(field + ".faults", view.lookup->text) : add_integer(field + ".faults", 0);
  const bool is_shared = !problem_.is_general && apparent_layout(index).strides.back() == 0;
  return formatted("Lookup<{}, {}, {}, {}>", table, indices, is_shared,
                   reports ? "FaultReporter" : "NoReporter");
}

std::string LaunchBuilder::add_strided(Field field, const View& view, Chunking chunking) {
  add_tensor(field, view);
  const Layout& layout = view.layout;
  if (view.buffer == kPositions) {
    // Only random numbers have positions of u64, and gain from this.
    const bool is_in_fours = view.dtype == u64 && !problem_.is_general &&
                             counts_from_multiples(problem_.program, layout, chunking, 4);
    return formatted("Positions<{}, {}{}>", name_of(view.dtype), layout.rank(), is_in_fours ? ", true" : "");
  }
  std::string access = "kStrided";
  if (!problem_.is_general && layout.strides.back() == 0) access = "kBroadcast";
  if (!problem_.is_general && layout.strides.back() != 0) {
    const int bytes = vector_width(problem_.program, view, chunking) * size_of(view.dtype);
    if (layout.strides.back() == 1) access = std::to_string(bytes);
    note_access(view, bytes, chunking.width * size_of(view.dtype));
  }
  unsigned repeats = 0;
  for (int axis = 0; !problem_.is_general && axis + 1 < layout.rank(); ++axis) {
    if (layout.strides[axis] == 0 && layout.shape[axis] > 1) repeats |= chunking.looped_axes & 1U << axis;
  }
  return formatted("Tensor<{}, {}, {}{}>", name_of(view.dtype), layout.rank(), access,
                   repeats != 0 ? formatted(", {:#b}", repeats) : "");
}

void LaunchBuilder::note_access(const View& view, int bytes, int chunk_bytes) {
  if (bytes < kWidestAccess) launch_.narrow_accesses.push_back({view, bytes, chunk_bytes});
}

void LaunchBuilder::add_scalar(Field field, const Node& scalar) {
  if (scalar.form == Node::Form::reporter) return add_fault_reporter(field, scalar.text);
  Parameters& parameters = begin(field);
  if (scalar.term) {
    parameters.add_relocation(Content::term, *scalar.term);
  } else if (!scalar.parameter) {
    parameters.words.push_back(
        word_of(scalar.number, scalar.type == f64 ? Content::real_part : Content::integer));
  } else {
    const Kind kind = kind_of(scalar.type);
    parameters.add_relocation(kind <= Kind::integer ? Content::integer : Content::real_part,
                              *scalar.parameter);
    if (kind == Kind::complex) parameters.add_relocation(Content::imaginary_part, *scalar.parameter);
  }
}

void LaunchBuilder::add_formula(Field field, std::string_view type_name, const Formula& formula,
                                Chunking chunking) {
  add_formula(field, type_name, formula,
              [&](Field operand, const View& view) { return add_operand(operand, view, chunking); });
}

void LaunchBuilder::add_formula(Field field, std::string_view type_name, const Formula& formula,
                                const AddView& add) {
  std::vector<std::string> types;
  for (const auto& [stem, views] : {std::pair("in", &formula.inputs), {"out", &formula.outputs}}) {
    for (int i = 0; const View& view : *views) {
      types.push_back(add(formatted("{}.{}{}", field, stem, i++), view));
    }
  }
  for (int i = 0; const Node* scalar : formula.scalars) add_scalar(formatted("{}.s{}", field, i++), *scalar);
  // An empty struct still takes up room.
  if (types.empty() && formula.scalars.empty()) add_integer(field, 0);
  std::string text = formula.render(type_name, types);
  if (std::ranges::count(launch_.kernel.formulas, text) == 0) {
    launch_.kernel.formulas.push_back(std::move(text));
  }
  work_ += formula.work;
  launch_.kernel.headers.insert(formula.headers.begin(), formula.headers.end());
  for (const detail::UserCodeState* code : formula.user_code) {
    if (std::ranges::count(launch_.kernel.user_code, code) == 0) launch_.kernel.user_code.push_back(code);
  }
}

void LaunchBuilder::add_formula(Field field, std::string_view type_name, const NodePtr& of_variables) {
  add_formula(field, type_name, Formula::of_variables(of_variables), [&](Field name, const View& table) {
    const Dims& shape = table.layout.shape;
    // An index that is out of range loads the first element, so there must be one.
    add_tensor(name + ".elements",
               element_count(shape) > 0 ? table : candidate_.scratch(table.dtype, Dims(shape.size(), 1)));
    for (std::size_t i = 0; i < shape.size(); ++i) {
      add_integer(formatted("{}.extents[{}]", name, i), shape[i]);
    }
    return formatted("Table<{}, {}>", name_of(table.dtype), shape.size());
  });
}

void LaunchBuilder::finish(const std::vector<std::string_view>& traits, Int blocks, int shared_bytes) {
  Kernel& kernel = launch_.kernel;
  kernel.name = lower_case(formatted("{}_{}", kernel.template_name, joined(traits, "_")));
  kernel.parameter_bytes = launch_.parameters.words.size() * sizeof(std::uint64_t);
  kernel.tensor_maps = launch_.parameters.maps.size();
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
  if (kernel.blocks_per_sm > 0) note_choice("blocks_per_sm", kernel.blocks_per_sm);
  if (launch_.cluster > 1) note_choice("cluster", launch_.cluster);
  if (problem_.is_general) note_choice("general", 1);
  candidate_.add(std::move(launch_));
}

}  // namespace kiln
