#include "runtime/lowering/indexing.hpp"

#include <limits>
#include <numeric>

#include "base/fail.hpp"
#include "runtime/lowering/pointwise.hpp"

namespace kiln {
namespace {

constexpr Function kFlatIndex = {
    "flat_index", 4, "flat_index({operands})", Kind::integer, Kind::integer, "functions/indices.cuh"};

// A conversion keeps 0 at 0, so it can come after the gather.
Array as_table(Program& program, const Array& x) {
  const auto can_wait = [](const Node* node) {
    return node->form == Node::Form::convert || is_plain_load(*node);
  };
  const Array table = as_tensor(x);
  return std::ranges::all_of(nodes_of(table.node), can_wait) ? table : copy_to_temporary(program, table);
}

// An index may be a gather itself, but no deeper, so that any three values fit one kernel.
View stored_index(Program& program, const Array& index) {
  const bool is_stored = index.node->form == Node::Form::load && with_indices({index.node->view}).size() <= 2;
  return broadcast_to((is_stored ? index : copy_to_temporary(program, index)).node->view, index.shape);
}

Array read_as(const Array& table, const View& view) {
  return {replace_loads(table.node, [&](const View&) { return load_node(view); }), table.dtype,
          view.layout.shape};
}

// Whether it counts in steps and stays in range, as arange(n) does. Strides can then take its place.
bool is_ramp(const Array& index, Int extent) {
  const Node& node = *index.node;
  if (node.form != Node::Form::load || node.view.buffer != kPositions) return false;
  const Extent reach = extent_of(node.view.layout);
  return reach.begin >= 0 && reach.end <= extent;
}

// The axes of a table that index tensors pick along, and those tensors.
struct Picks {
  std::vector<Array> indices;
  Dims extents, strides;

  // Makes them one index, into an axis that passes through every element that they can name. Returns how far
  // before element 0 that axis starts.
  Int flatten(Program& program) {
    const Int unit = std::accumulate(strides.begin(), strides.end(), Int{0}, std::gcd<Int, Int>);
    const Extent reach = extent_of({extents, strides});
    const auto in_units = [&](Int offset) { return offset / std::max<Int>(unit, 1); };
    Array flat = cast(launch_scalar(in_units(-reach.begin)), i64);
    for (std::size_t i = 0; i < indices.size(); ++i) {
      flat = apply(
          program, kFlatIndex,
          {flat, cast(indices[i], i64), launch_scalar(extents[i]), launch_scalar(in_units(strides[i]))});
    }
    *this = {{flat}, {reach.begin < reach.end ? in_units(reach.end - 1 - reach.begin) + 1 : 0}, {unit}};
    return -reach.begin;
  }
};

}  // namespace

Array as_index(Program& program, const Object& index) {
  const Array& picks = index.as_array();
  if (kind_of(picks.dtype) != Kind::integer) {
    fail(ErrorCode::dtype, "an index tensor must hold integers, and {} is {}{}", index.quoted(),
         name_of(picks.dtype), picks.dtype == boolean ? "; to mask, use where" : "");
  }
  // A kernel would take the largest for negative ones, which count from the end.
  if (picks.dtype != u64) return as_tensor(picks);
  return cast(apply(program, "minimum", {picks, constant(std::numeric_limits<Int>::max())}), i64);
}

Array gathered(Program& program, const Array& x, int axis, const Array& index, std::string_view text) {
  const Array table = as_table(program, x);
  const View whole = broadcast_to(views_of(table.node).front(), x.shape);
  return read_as(table, looked_up(whole, axis, stored_index(program, index), std::string(text)));
}

Array gathered(Program& program, const Array& x, int axis, const std::vector<Array>& indices,
               std::string_view text) {
  const Array table = as_table(program, x);
  const View whole = broadcast_to(views_of(table.node).front(), x.shape);
  Dims shape;
  for (const Array& index : indices) shape = broadcast_shapes(shape, index.shape);

  Layout ramps = {shape, Dims(shape.size())};
  Picks picks;
  for (int i = 0; i < std::ssize(indices); ++i) {
    const Int extent = x.shape[axis + i];
    const Int stride = whole.layout.strides[axis + i];
    // One index stays, so that the result is a copy, and a target may name an element twice.
    if (is_ramp(indices[i], extent) && (!picks.indices.empty() || i + 1 < std::ssize(indices))) {
      const Layout ramp = broadcast_to(indices[i].node->view.layout, shape);
      ramps.offset += ramp.offset * stride;
      for (int j = 0; j < ramp.rank(); ++j) ramps.strides[j] += ramp.strides[j] * stride;
    } else {
      picks.indices.push_back(indices[i]);
      picks.extents.push_back(extent);
      picks.strides.push_back(stride);
    }
  }
  if (picks.indices.size() > 1) ramps.offset -= picks.flatten(program);

  View line = whole;
  for (auto [dims, own] :
       {std::pair(&line.layout.shape, picks.extents[0]), {&line.layout.strides, picks.strides[0]}}) {
    *dims->erase(dims->begin() + axis, dims->begin() + axis + std::ssize(indices) - 1) = own;
  }
  View view =
      looked_up(line, axis, broadcast_to(stored_index(program, picks.indices[0]), shape), std::string(text));
  view.layout.offset += ramps.offset;
  std::ranges::copy(ramps.strides, view.layout.strides.begin() + axis);
  view.lookup.value().table = whole.layout;
  return read_as(table, view);
}

Array permuted(Program& program, const Array& x, const Array& order) {
  const View index = stored_view(program, order);
  const std::vector<View> views = views_of(x.node);
  const auto is_plain = [](const View& view) { return is_plain_load(*load_node(view)); };
  if (!std::ranges::all_of(views, is_plain) || !fits_one_kernel({x.node}, x.shape, (2 * views.size()) + 1)) {
    return gathered(program, x, 0, order, {});
  }
  const NodePtr node = replace_loads(x.node, [&](const View& view) {
    return load_node(looked_up(broadcast_to(view, x.shape), 0, index, {}));
  });
  return {node, x.dtype, x.shape};
}

}  // namespace kiln
