#include "runtime/fusion/decoding.hpp"

#include <set>

#include "runtime/core/dtype.hpp"
#include "runtime/fusion/half_pairs.hpp"
#include "runtime/ir/functions.hpp"
#include "runtime/ir/range.hpp"

namespace kiln {
namespace {

NodePtr variable(std::string name, DType type) {
  return make_node({.form = Node::Form::variable, .type = type, .text = std::move(name)});
}

// How many neighbours at the end of the view's axes are one element.
Int repeats_at_end(const View& view) {
  const Layout layout = squeeze(apparent_layout(view));
  Int repeats = 1;
  for (int axis = layout.rank() - 1; axis >= 0 && layout.strides[axis] == 0; --axis) {
    repeats *= layout.shape[axis];
  }
  return repeats;
}

// The first of the last axes that have `count` elements together.
std::size_t start_of_last(const Dims& shape, Int count) {
  std::size_t axis = shape.size();
  while (count > 1) count /= shape[--axis];
  return axis;
}

// A guard keeps a piece of a `stack` from loading where it is not chosen. Where the piece does not move along
// that axis, it might as well load, unless a slice has left it beyond its tensor.
View without_idle_guard(View view) {
  if (!view.lookup || !view.lookup->is_guard || view.index.front().lookup) return view;
  const Dims& steps = view.index.front().layout.strides;
  for (int axis = 0; axis < view.layout.rank(); ++axis) {
    if (steps[axis] != 0 && view.layout.strides[axis] != 0) return view;
  }
  const Extent read = extent_of(view.layout);
  const Extent piece = extent_of(view.lookup->table);
  return read.begin >= piece.begin && read.end <= piece.end ? View{view.buffer, view.dtype, view.layout}
                                                            : view;
}

class Cutting {
 public:
  explicit Cutting(const ShapedValue& weights) : shape_(weights.shape) {
    root_ = replace_loads(weights.value, [&](const View& view) {
      return load_node(without_idle_guard(broadcast_to(view, shape_)));
    });
  }

  std::optional<PackedMatrix> cut(const Dims& whole) {
    const Int k = whole.back();
    std::optional<View> codes = find_codes(whole);
    if (!codes || !classify(k)) return std::nullopt;
    const Node* entry = last_dominator();
    if (entry == nullptr || !has_whole_tables() || shared_.size() > kMostShared) return std::nullopt;

    const auto first_of_k = static_cast<Int>(start_of_last(shape_, k));
    const auto first_in_group = static_cast<Int>(start_of_last(shape_, group_size_));
    Decoding decoding = {.bits = static_cast<int>(8 / per_byte_),
                         .entry = with_variables(*entry),
                         .shared = {{}},
                         .rows = {shape_.begin(), shape_.begin() + first_of_k},
                         .groups = {shape_.begin() + first_of_k, shape_.begin() + first_in_group},
                         .group_size = group_size_};
    if (!add_weight_in_pairs(decoding, *entry) && !add_weight(decoding, *entry)) return std::nullopt;
    for (NodePtr& value : decoding.shared.front()) {
      for (Dims shape = shape_; std::ssize(shape) > first_in_group; shape.pop_back()) {
        value = selected(value, shape, static_cast<int>(shape.size()) - 1, 0);
      }
    }
    return PackedMatrix{*codes, std::move(decoding)};
  }

 private:
  // Each takes room in every stage.
  static constexpr std::size_t kMostShared = 4;

  // They are the one tensor that changes within a slice.
  std::optional<View> find_codes(Dims whole) {
    std::vector<View> views = views_of(root_);
    std::erase_if(views, [](const View& view) {
      return view.buffer == kPositions || repeats_at_end(view) % Decoding::kSlice == 0;
    });
    if (views.size() != 1) return std::nullopt;
    codes_ = views.front();
    per_byte_ = repeats_at_end(codes_);
    if (codes_.lookup || size_of(codes_.dtype) != 1 || codes_.dtype == boolean ||
        (per_byte_ > 1 && (per_byte_ != shape_.back() || (per_byte_ != 2 && per_byte_ != 4)))) {
      return std::nullopt;
    }
    const Layout bytes = per_byte_ > 1 ? select(codes_.layout, -1, 0) : codes_.layout;
    whole.back() /= per_byte_;
    // Kernels tell a matrix's number by where its codes lie.
    const Int matrices = element_count({whole.begin(), whole.end() - 2});
    const std::optional<Layout> planes = reshape(bytes, {matrices, whole.end()[-2], whole.back()});
    if (!planes || planes->strides.back() != 1 || (matrices > 1 && planes->strides.front() <= 0)) {
      return std::nullopt;
    }
    return View{codes_.buffer, codes_.dtype, reshape(*planes, whole).value()};
  }

  bool is_place_in_byte(const View& view) const {
    const Layout& layout = view.layout;
    return view.buffer == kPositions && !view.lookup && per_byte_ > 1 && layout.strides.back() != 0 &&
           repeats_at_end({kPositions, view.dtype, select(layout, -1, 0)}) ==
               element_count(shape_) / per_byte_;
  }

  // Finds which nodes depend on the codes, and which on their groups.
  bool classify(Int k) {
    group_size_ = k;
    for (const Node* node : nodes_of(root_)) {
      if (node->form == Node::Form::reporter) return false;
      if (node->form == Node::Form::load) {
        const bool is_code = node->view == codes_ || is_place_in_byte(node->view);
        (is_code ? of_codes_ : of_groups_).insert(node);
        if (!is_code) group_size_ = std::min(group_size_, repeats_at_end(node->view));
      }
      for (const NodePtr& operand : node->operands) {
        for (auto* set : {&of_codes_, &of_groups_}) {
          if (set->contains(operand.get())) set->insert(node);
        }
      }
      if (!of_codes_.contains(node)) continue;
      for (const NodePtr& operand : node->operands) {
        const bool is_shared = of_groups_.contains(operand.get()) && !of_codes_.contains(operand.get());
        if (is_shared && std::ranges::count(shared_, operand) == 0) shared_.push_back(operand);
      }
    }
    return group_size_ % Decoding::kSlice == 0;
  }

  // Whether the root depends on the codes other than through `node`.
  bool is_bypassed(const Node& node) const {
    std::set<const Node*> reached;
    for (const Node* other : nodes_of(root_)) {
      const auto is_reached = [&](const NodePtr& operand) { return reached.contains(operand.get()); };
      const bool is_source = other->form == Node::Form::load && of_codes_.contains(other);
      if (other != &node && (is_source || std::ranges::any_of(other->operands, is_reached))) {
        reached.insert(other);
      }
    }
    return reached.contains(root_.get());
  }

  // The last value of the codes alone through which they all pass, if there is one.
  const Node* last_dominator() const {
    const Nodes nodes = nodes_of(root_);
    const auto found = std::find_if(nodes.rbegin(), nodes.rend(), [&](const Node* node) {
      return of_codes_.contains(node) && !of_groups_.contains(node) && size_of(node->type) <= 4 &&
             !is_bypassed(*node);
    });
    return found == nodes.rend() ? nullptr : *found;
  }

  // Entries are worked out for every byte, whether or not the tensor has it, so none may be a fault.
  bool has_whole_tables() const {
    const Ranges ranges = ranges_in(root_);
    const auto is_harmless = [&](const Node* node) {
      if (node->form != Node::Form::element) return true;
      const auto index = ranges.find(node->operands.front().get());
      const Int extent = node->view.layout.shape.front();
      return of_codes_.contains(node) && !of_groups_.contains(node) && index != ranges.end() &&
             index->second.lies_in({-extent, extent - 1});
    };
    return std::ranges::all_of(nodes_of(root_), is_harmless);
  }

  static DType widened(DType type) { return kind_of(type) == Kind::real ? f32 : i32; }

  NodePtr with_variables(const Node& entry) const {
    const auto constant = [](Int value) {
      return make_node({.form = Node::Form::constant, .type = i64, .number = value});
    };
    return replace_loads(make_node(entry), [&](const View& view) {
      if (view == codes_) return variable("byte", view.dtype);
      const NodePtr place = convert_node(variable("place", i32), i64);
      const NodePtr steps =
          call_node(*find_function("multiply"), i64, {place, constant(view.layout.strides.back())});
      return convert_node(call_node(*find_function("add"), i64, {steps, constant(view.layout.offset)}),
                          view.dtype);
    });
  }

  // Of the variable that stands for the node in the weight's formula, or "".
  std::string name_of_variable(const Node& node, const Node& entry) const {
    const std::size_t number = std::ranges::find(shared_, &node, &NodePtr::get) - shared_.begin();
    return &node == &entry           ? "entry"
           : number < shared_.size() ? Decoding::shared_variable(number, shared_.size())
                                     : "";
  }

  // Nothing wraps on the way if each range is the one before it, moved.
  std::optional<Decoding::Linear> as_linear(const Node& node, const Ranges& ranges) const {
    constexpr int kMostOffset = 128;
    const auto is_codes = [&](const Node& other) {
      return other.form == Node::Form::load && other.view == codes_;
    };
    if (!ranges.contains(&node)) return std::nullopt;
    const Range range = ranges.at(&node);
    if (is_codes(node) ||
        (node.calls("bitcast") && node.operands.size() == 1 && is_codes(*node.operands[0]))) {
      return per_byte_ == 1
                 ? std::optional<Decoding::Linear>({range.low < 0 ? 0x80 : 0, static_cast<int>(range.low)})
                 : std::nullopt;
    }
    if (node.calls("unpack_bits")) {
      const View& shifts = node.operands[1]->view;
      const bool is_in_order = per_byte_ == 2 && range.high == 15 && is_codes(*node.operands[0]) &&
                               node.operands[1]->form == Node::Form::load && shifts.layout.offset == 0 &&
                               shifts.layout.strides.back() == 4;
      return is_in_order ? std::optional<Decoding::Linear>({0, 0}) : std::nullopt;
    }
    if (node.form != Node::Form::convert && !node.calls("add") && !node.calls("subtract")) {
      return std::nullopt;
    }
    std::optional<Decoding::Linear> linear = as_linear(*node.operands.front(), ranges);
    const auto term = ranges.find(node.operands.back().get());
    if (!linear || term == ranges.end() ||
        (node.operands.size() > 1 && term->second.low != term->second.high)) {
      return std::nullopt;
    }
    const Int shift = node.operands.size() == 1 ? 0
                      : node.calls("add")       ? term->second.low
                                                : -term->second.low;
    const Range before = ranges.at(node.operands.front().get());
    if (range.low != before.low + shift || range.high != before.high + shift ||
        std::abs(range.low) > kMostOffset) {
      return std::nullopt;
    }
    linear->offset = static_cast<int>(range.low);
    return linear;
  }

  bool add_weight_in_pairs(Decoding& decoding, const Node& entry) const {
    decoding.weight = in_pairs(root_, [&](const NodePtr& node) -> NodePtr {
      if (const std::string name = name_of_variable(*node, entry); !name.empty()) return variable(name, u32);
      return of_codes_.contains(node.get()) ? nullptr : as_pair(node);
    });
    if (!decoding.weight) return false;
    decoding.is_in_pairs = true;
    decoding.linear = as_linear(entry, ranges_in(root_));
    decoding.entry = convert_node(decoding.entry, f32);
    std::ranges::transform(shared_, std::back_inserter(decoding.shared.front()), as_pair);
    return true;
  }

  bool add_weight(Decoding& decoding, const Node& entry) const {
    decoding.entry = convert_node(decoding.entry, widened(entry.type));
    for (const NodePtr& value : shared_) {
      if (size_of(value->type) > 4) return false;
      decoding.shared.front().push_back(convert_node(value, widened(value->type)));
    }
    const NodePtr weight = replace_nodes(root_, [&](const Node& node, const NodePtr& copy) {
      const std::string name = name_of_variable(node, entry);
      return name.empty() ? copy : convert_node(variable(name, widened(node.type)), node.type);
    });
    const bool only_rounds = weight->form == Node::Form::convert && weight->operands.front()->type == f32;
    decoding.weight = only_rounds ? weight->operands.front() : convert_node(weight, f32);
    return true;
  }

  const Dims& shape_;
  NodePtr root_;
  View codes_;
  Int per_byte_ = 1;
  Int group_size_ = 0;
  std::set<const Node*> of_codes_, of_groups_;
  Roots shared_;
};

}  // namespace

std::optional<PackedMatrix> as_packed(const ShapedValue& weights, const Dims& shape) {
  if (element_count(shape) == 0 || shape.back() % Decoding::kSlice != 0) return std::nullopt;
  return Cutting(weights).cut(shape);
}

bool decode_alike(const PackedMatrix& x, const PackedMatrix& y) {
  // With the number of each view in the place of where it lies.
  const auto anywhere = [](Roots roots) {
    const std::vector<View> views = views_of(roots);
    for (NodePtr& root : roots) {
      root = replace_loads(root, [&](View view) {
        if (view.buffer != kPositions) {
          view.buffer = static_cast<int>(std::ranges::find(views, view) - views.begin());
        }
        view.layout.offset = 0;
        return load_node(view);
      });
    }
    return roots;
  };
  const Decoding& one = x.decoding;
  const Decoding& other = y.decoding;
  return x.codes.dtype == y.codes.dtype && x.codes.layout.strides == y.codes.layout.strides &&
         one.bits == other.bits && one.rows == other.rows && one.groups == other.groups &&
         are_equal(one.entry, other.entry) && are_equal(one.weight, other.weight) &&
         std::ranges::equal(anywhere(one.shared.front()), anywhere(other.shared.front()), are_equal);
}

}  // namespace kiln
