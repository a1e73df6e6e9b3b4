// `base[index]`: an item of a tuple, a view, or a gather.
#include <numeric>

#include "base/fail.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/lowering/indexing.hpp"
#include "runtime/lowering/windows.hpp"

namespace kiln {
namespace {

using Form = Object::Form;
using Indices = std::vector<Object>;

Layout sliced(Program& program, const Layout& layout, int axis, const Object& index) {
  const auto bound = [&](int i) {
    return index.items[i].is_none() ? std::nullopt : std::optional(index.items[i].as_integer(program));
  };
  return slice(layout, axis, bound(0), bound(1), bound(2).value_or(1));
}

Object tuple_item(Program& program, Object& tuple, const Object& index) {
  const Int count = std::ssize(tuple.items);
  if (index.form == Form::slice) {
    const Layout places = sliced(program, contiguous_layout({count}), 0, index);
    Object part = {.form = Form::tuple, .is_list = tuple.is_list};
    for (Int i = 0; i < places.shape[0]; ++i) {
      part.items.push_back(std::move(tuple.items[places.offset + (i * places.strides[0])]));
    }
    return part;
  }
  const Int position = index.as_integer(program);
  if (position < -count || position >= count) {
    fail(ErrorCode::shape, "index {} is out of range for {}, which has {} items", position, tuple.quoted(),
         count);
  }
  return std::move(tuple.items[position < 0 ? position + count : position]);
}

bool is_tensor(const Object& index) { return index.form == Form::array && !index.array.is_scalar; }

// Nothing, unless arguments go into the integer, or into both ends of a rising slice, which may then keep its
// length.
std::optional<Position> position_of(Program& program, const Object& index) {
  const auto varies = [](const Object& x) {
    return x.array.is_integer_scalar() && !x.array.host->arguments.empty();
  };
  if (varies(index)) return Position{*index.array.host, {}, 1, index.quoted()};
  if (index.form != Form::slice || !varies(index.items[0]) || !varies(index.items[1])) return std::nullopt;
  const Int step = index.items[2].is_none() ? 1 : index.items[2].as_integer(program);
  if (step <= 0) return std::nullopt;
  return Position{*index.items[0].array.host, index.items[1].array.host, step, index.quoted()};
}

Layout picked(Program& program, const Layout& layout, int axis, const Object& index) {
  return index.form == Form::slice ? sliced(program, layout, axis, index)
                                   : select(layout, axis, index.as_integer(program));
}

// The axes that a subscript first leaves whole: those of its index tensors, and those of its launch indices.
struct WholeAxes {
  std::set<int> of_tensors;
  std::map<int, const Object*, std::greater<>> of_positions;
};

Layout indexed(Program& program, Layout layout, const Indices& indices, WholeAxes& whole) {
  const auto count = [&](Form form) { return std::ranges::count(indices, form, &Object::form); };
  const Int consumed = std::ssize(indices) - count(Form::none) - count(Form::ellipsis);
  if (count(Form::ellipsis) > 1) fail(ErrorCode::syntax, "an index can hold only one '...'");
  if (count(Form::none) > kMaxRank) {
    fail(ErrorCode::limit, "{} new axes are beyond the limit on rank, of {}", count(Form::none), kMaxRank);
  }
  if (consumed > layout.rank()) {
    fail(ErrorCode::shape, "{} indices are too many for rank {}", consumed, layout.rank());
  }
  const auto skipped = static_cast<int>(layout.rank() - consumed);

  const bool can_keep_axes = layout.rank() + count(Form::none) <= kMaxRank;
  int axis = 0;
  for (const Object& index : indices) {
    if (index.form == Form::ellipsis) {
      axis += skipped;
    } else if (index.is_none()) {
      layout = insert_axis(layout, axis++);
    } else if (is_tensor(index)) {
      whole.of_tensors.insert(axis++);
    } else if (can_keep_axes && position_of(program, index)) {
      whole.of_positions[axis++] = &index;
    } else {
      layout = picked(program, layout, axis, index);
      axis += index.form == Form::slice ? 1 : 0;
    }
  }
  return layout;
}

// NumPy puts the index tensors' axes first if anything stands between two of them, or between one and an
// integer.
bool are_apart(const Indices& indices) {
  const auto is_array = [](const Object& index) { return index.form == Form::array; };
  const auto gap = std::find_if_not(std::ranges::find_if(indices, is_array), indices.end(), is_array);
  return std::any_of(gap, indices.end(), is_array);
}

Layout with_axes_first(const Layout& layout, const Dims& axes) {
  Dims order(layout.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](Int axis) { return std::ranges::count(axes, axis) > 0; });
  return permute(layout, order);
}

}  // namespace

Object subscript(Program& program, Object& base, const Object& index, std::string_view text) {
  if (base.form == Form::tuple) return tuple_item(program, base, index);
  const Indices indices = index.form == Form::tuple ? index.items : Indices{index};
  if (index.is_list || std::ranges::any_of(indices, &Object::is_list)) {
    fail(ErrorCode::argument, "a list cannot be an index; pass the indices as a tensor");
  }
  WholeAxes whole;
  Array view = viewed(program, base.as_array(),
                      [&](const Layout& layout) { return indexed(program, layout, indices, whole); });
  Dims axes(whole.of_tensors.begin(), whole.of_tensors.end());
  for (const auto& left : whole.of_positions) {
    const Relayout frozen = [&](const Layout& layout) {
      return picked(program, layout, left.first, *left.second);
    };
    auto moving = indexed_at_launch(program, view, left.first, position_of(program, *left.second).value());
    view = moving ? std::move(*moving) : viewed(program, view, frozen);
    for (Int& axis : axes) axis -= left.second->form != Form::slice && left.first < axis ? 1 : 0;
  }
  std::vector<Array> tensors;
  for (const Object& item : indices) {
    if (is_tensor(item)) tensors.push_back(as_index(program, item));
  }
  if (tensors.empty()) return object_of(view);
  auto axis = static_cast<int>(axes.front());
  if (are_apart(indices)) {
    view = viewed(program, view, [&](const Layout& layout) { return with_axes_first(layout, axes); });
    axis = 0;
  }
  return object_of(tensors.size() == 1 ? gathered(program, view, axis, tensors.front(), text)
                                       : gathered(program, view, axis, tensors, text));
}

}  // namespace kiln
