// For each byte of the keys: a histogram of each tile, a scan of those if they are many, and a pass.
#include "base/formatted.hpp"
#include "runtime/ir/functions.hpp"
#include "runtime/kernels/sort/sorting.hpp"

namespace kiln {
namespace {

constexpr Function kDigit = {"digit", 2, "u32({x} >> int({y})) & 255", Kind::integer, Kind::integer};
constexpr int kDigits = 256;

struct PartlySorted {
  View keys, places;
};

class RadixSort {
 public:
  RadixSort(const Problem& problem, const Sorting& sorting)
      : problem_(problem),
        sorting_(sorting),
        candidate_(problem),
        shape_(sorting.rows),
        place_(sorting.is_32_bits ? u32 : u64),
        entry_bytes_(size_of(sorting.key->type) + size_of(place_)),
        items_(entry_bytes_ > 8 ? 8 : 16) {
    shape_.push_back(sorting.length);
  }

  Candidate plan(int passes) && {
    // Passes take turns with two sets of buffers.
    std::vector<PartlySorted> buffers;
    for (int i = 0; i < std::min(passes - 1, 2); ++i) {
      buffers.push_back({candidate_.scratch(sorting_.key->type, shape_), candidate_.scratch(place_, shape_)});
    }
    Layout counting = {shape_, Dims(shape_.size())};
    counting.strides.back() = 1;
    NodePtr key = sorting_.key;
    View places = {kPositions, i64, counting};
    for (int pass = 0; pass < passes; ++pass) {
      const PartlySorted* next = pass + 1 < passes ? &buffers[pass % 2] : nullptr;
      add_pass(key, places, 8 * pass, next);
      if (next == nullptr) break;
      key = load_node(next->keys);
      places = next->places;
    }
    return candidate_.finish(problem_.is_general ? kGeneralReason
                                                 : formatted("a radix sort of {} passes", passes));
  }

 private:
  View scanned(const View& counts) {
    const View sums = candidate_.scratch(place_, counts.layout.shape);
    const Scan scan = {Fold::of("Sum", convert_node(load_node(counts), place_)), counts.layout.shape, 1,
                       false};
    candidate_.add_step({scan, {{result_node(place_), sums}}});
    return sums;
  }

  void add_pass(const NodePtr& key, const View& places, int shift, const PartlySorted* next) {
    // Up to here, each block adds up its row's counts sooner than a launch would.
    constexpr Int kMostAddedTiles = 32;
    const Int tile = Int{items_} * kDigits;
    const Int tiles = ceil_div(sorting_.length, tile);
    const bool is_scanned = problem_.is_general || tiles > kMostAddedTiles;
    View counts =
        add_histogram(candidate_, call_node(kDigit, u32, {key, scalar_node(shift)}), shape_, kDigits, tile);
    if (is_scanned) counts = scanned(counts);

    LaunchBuilder builder(candidate_, "sort/radix_pass", kDigits);
    builder.allow_registers(80);
    builder.define("kItems", items_);
    builder.define("kIsScanned", is_scanned ? 1 : 0);
    builder.define_type("Key", key->type);
    builder.define_type("Place", place_);
    sorting_.add_rows(builder);
    builder.add_divisor("tiles", tiles);
    builder.add_integer("length", sorting_.length);
    builder.add_integer("shift", shift);
    builder.define_type("Counts", builder.add_operand("counts", counts, {1}));
    builder.add_formula("keys", "Keys", Formula::of_value({key}, shape_, problem_.input_order()), {1});
    builder.define_type("Places", builder.add_operand("places", places, {1}));
    if (next == nullptr) {
      builder.define_type("Sink", "SortedRows<Config>");
      sorting_.add_results(builder, "sink");
    } else {
      builder.define_type("Sink", formatted("PartlySorted<Key, Place, {}>", shape_.size()));
      builder.add_integer("sink.count", sorting_.length);
      builder.add_tensor("sink.keys", next->keys);
      builder.add_tensor("sink.places", next->places);
    }
    constexpr int kCounterBytes = kDigits * ((kDigits / kWarpSize * 4) + 8);
    builder.finish({name_of(key->type)}, product_of(sorting_.rows) * tiles,
                   (static_cast<int>(tile) * entry_bytes_) + kCounterBytes);
  }

  const Problem& problem_;
  const Sorting& sorting_;
  CandidateBuilder candidate_;
  Dims shape_;
  DType place_;
  int entry_bytes_;
  int items_;
};

}  // namespace

Candidate plan_radix_sort(const Problem& problem, const Sorting& sorting, int bits) {
  const Int passes = std::clamp<Int>(ceil_div(bits, 8), 1, size_of(sorting.dtype));
  return RadixSort(problem, sorting).plan(static_cast<int>(passes));
}

}  // namespace kiln
