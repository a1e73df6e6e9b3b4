// `base[index]`: an item of a tuple, a view, or a gather.
#include <numeric>

#include "base/fail.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/lowering/object.hpp"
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

// The axes that a subscript first leaves whole: that of its index tensor, and those of its launch indices.
struct WholeAxes {
  int of_tensor = 0;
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
      whole.of_tensor = axis++;
    } else if (can_keep_axes && position_of(program, index)) {
      whole.of_positions[axis++] = &index;
    } else {
      layout = picked(program, layout, axis, index);
      axis += index.form == Form::slice ? 1 : 0;
    }
  }
  return layout;
}

// NumPy puts the index tensor's axes first if anything stands between it and an integer.
bool are_apart(const Indices& indices) {
  const auto is_array = [](const Object& index) { return index.form == Form::array; };
  const auto gap = std::find_if_not(std::ranges::find_if(indices, is_array), indices.end(), is_array);
  return std::any_of(gap, indices.end(), is_array);
}

Layout with_axis_first(const Layout& layout, int axis) {
  Dims order(layout.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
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
  int axis = whole.of_tensor;
  for (const auto& left : whole.of_positions) {
    const Relayout frozen = [&](const Layout& layout) {
      return picked(program, layout, left.first, *left.second);
    };
    auto moving = indexed_at_launch(program, view, left.first, position_of(program, *left.second).value());
    view = moving ? std::move(*moving) : viewed(program, view, frozen);
    if (left.second->form != Form::slice && left.first < axis) --axis;
  }
  const auto tensor = std::ranges::find_if(indices, is_tensor);
  if (tensor == indices.end()) return object_of(view);

  if (std::any_of(tensor + 1, indices.end(), is_tensor)) {
    fail(ErrorCode::argument,
         "a subscript can hold only one tensor; reshape, and compute one index from both");
  }
  if (kind_of(tensor->array.dtype) != Kind::integer) {
    fail(ErrorCode::dtype, "an index tensor must hold integers, and {} is {}{}", tensor->quoted(),
         name_of(tensor->array.dtype), tensor->array.dtype == boolean ? "; to mask, use where" : "");
  }
  if (are_apart(indices)) {
    view = viewed(program, view, [&](const Layout& layout) { return with_axis_first(layout, axis); });
    axis = 0;
  }
  return object_of(gathered(program, view, axis, tensor->array, text));
}

}  // namespace kiln
