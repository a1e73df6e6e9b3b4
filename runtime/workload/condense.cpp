#include "runtime/workload/condense.hpp"

#include <numeric>
#include <set>

#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "runtime/lowering/lower.hpp"
#include "runtime/workload/fields.hpp"
#include "runtime/workload/sizes.hpp"
#include "runtime/workload/sweep.hpp"

namespace kiln {
namespace {

using Use = SizeRange::Use;

// A number that takes fewer values is more likely a choice among a model's weights.
constexpr std::size_t kFewestSizes = 8;

// An op of one signature, taken apart.
struct Call {
  std::size_t op;
  Signature signature;
  Dims numbers = {};  // Its extents, strides and integers.
};

// Calls that are the same but for their numbers.
struct Family {
  std::vector<Use> places;  // Of each number.
  std::vector<Call> calls;
};

// Moves the numbers out, and says where each was.
std::vector<Use> take_numbers(Signature& signature, Dims& numbers) {
  std::vector<Use> places;
  for (auto& [name, type] : signature.parameters) {
    if (auto* spec = std::get_if<TensorSpec>(&type)) {
      for (Dims* dims : {&spec->shape, &spec->strides}) {
        for (int axis = 0; axis < std::ssize(*dims); ++axis) {
          places.push_back({.argument = name, .axis = axis, .is_stride = dims == &spec->strides});
          numbers.push_back(std::exchange((*dims)[axis], 0));
        }
      }
    } else if (std::get<Scalar>(type).dtype() == i64) {
      places.push_back({name});
      numbers.push_back(std::get<Scalar>(std::exchange(type, Scalar(0))).integer());
    }
  }
  return places;
}

// An op that someone has written, with a name or variables, stays as it is.
std::map<std::string, Family> families_of(const Workload& recording) {
  std::map<std::string, Family> families;
  for (std::size_t i = 0; i < recording.size(); ++i) {
    const Sweep sweep = within([&] { return recording[i].place; }, [&] { return Sweep(recording[i]); });
    const Json fields = Json::parse(recording[i].json);
    if (fields.contains("for") || fields.contains("name") || fields.contains("fill")) continue;
    Call call = {i, within([&] { return recording[i].place; }, [&] { return sweep[0]; })};
    Signature blank = call.signature;
    std::vector<Use> places = take_numbers(blank, call.numbers);
    Family& family = families[op_of(blank)];
    family.places = std::move(places);
    family.calls.push_back(std::move(call));
  }
  return families;
}

// The extent or integer that takes the most values. Of those that tie, the smallest, of which others may be
// multiples.
std::optional<std::size_t> leader_of(const Family& family) {
  std::optional<std::size_t> leader;
  std::pair<std::size_t, Int> best = {kFewestSizes - 1, std::numeric_limits<Int>::max()};
  for (std::size_t place = 0; place < family.places.size(); ++place) {
    std::set<Int> values;
    for (const Call& call : family.calls) values.insert(call.numbers[place]);
    if (family.places[place].is_stride || *values.begin() < 0) continue;
    if (const std::pair rank = {values.size(), -*values.rbegin()}; rank > best) {
      best = rank;
      leader = place;
    }
  }
  return leader;
}

// If the number at `place` is `scale * leader + offset` in every call, and not constant.
std::optional<Use> follower(const Family& family, std::size_t leader, std::size_t place) {
  const Dims& base = family.calls.front().numbers;
  const auto apart = [&](const Call& call, std::size_t i) { return __int128_t{call.numbers[i]} - base[i]; };
  const Call& other =
      *std::ranges::find_if(family.calls, [&](const Call& call) { return apart(call, leader) != 0; });
  const __int128_t scale = apart(other, place) / apart(other, leader);
  const auto follows = [&](const Call& call) { return apart(call, place) == scale * apart(call, leader); };
  if (scale == 0 || !std::ranges::all_of(family.calls, follows)) return std::nullopt;
  Use use = family.places[place];
  use.scale = static_cast<Int>(scale);
  use.offset = static_cast<Int>(base[place] - (scale * base[leader]));
  return use;
}

// Nothing if the program refuses a size in between, or there would be too many.
std::optional<Op> sweep_of(const std::vector<const Call*>& calls, std::size_t leader,
                           const std::vector<Use>& uses) {
  std::set<Int> seen;
  for (const Call* call : calls) seen.insert(call->numbers[leader]);
  if (seen.size() < 2) return std::nullopt;
  SizeRange range = {.name = "M", .first = *seen.begin(), .last = *seen.rbegin(), .uses = uses, .step = 0};
  for (const Int size : seen) range.step = std::gcd(range.step, size - range.first);
  Signature signature = calls.front()->signature;
  try {
    const Sizes sizes(signature, {range});
    in_parallel(sizes.count(), core_count(), [&](Int number) { lower(sizes[number]); });
  } catch (const Error&) {
    return std::nullopt;
  }
  std::vector<UserCode> user_code = std::exchange(signature.user_code, {});
  return Op{op_of(signature, {range}), {}, std::move(user_code)};
}

// A sweep takes the place of its first call.
void condense(const Family& family, std::vector<std::optional<Op>>& ops) {
  const std::optional<std::size_t> leader = leader_of(family);
  if (!leader) return;
  std::vector<Use> uses = {family.places[*leader]};
  std::vector<std::size_t> others;
  for (std::size_t place = 0; place < family.places.size(); ++place) {
    if (place == *leader) continue;
    const std::optional<Use> use = follower(family, *leader, place);
    use ? uses.push_back(*use) : others.push_back(place);
  }
  std::map<Dims, std::vector<const Call*>> groups;
  for (const Call& call : family.calls) {
    Dims fixed;
    for (const std::size_t place : others) fixed.push_back(call.numbers[place]);
    groups[fixed].push_back(&call);
  }
  for (const auto& [fixed, calls] : groups) {
    std::optional<Op> sweep = sweep_of(calls, *leader, uses);
    if (!sweep) continue;
    for (const Call* call : calls) ops[call->op].reset();
    ops[calls.front()->op] = std::move(sweep);
  }
}

}  // namespace

Workload condensed(const Workload& recording) {
  std::vector<std::optional<Op>> ops(recording.begin(), recording.end());
  for (const auto& [key, family] : families_of(recording)) condense(family, ops);
  Workload workload;
  for (std::optional<Op>& op : ops) {
    if (op) workload.push_back(std::move(*op));
  }
  return workload;
}

}  // namespace kiln
