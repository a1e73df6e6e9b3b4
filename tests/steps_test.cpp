// The contract of a kind of step, and of a planner with its template.
#include "base/formatted.hpp"
#include "base/parallel.hpp"
#include "runtime/compile/kernel_cache.hpp"
#include "runtime/compile/templates.hpp"
#include "runtime/fusion/schedule.hpp"
#include "runtime/lowering/anchors.hpp"
#include "runtime/plan/plan.hpp"
#include "tests/support/assortment.hpp"
#include "tests/support/harness.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {
namespace {

// NOLINTBEGIN(readability-convert-member-functions-to-static)
struct HasTraits {
  static constexpr Traits kTraits = {};
};
struct HasNames {
  std::vector<std::string> names() const;
};
struct HasRoots {
  Roots roots() const;
};
struct HasSegments {
  std::vector<Segments> segments() const;
};
struct HasEffort {
  Effort effort(const Stores& stores) const;
};
// NOLINTEND(readability-convert-member-functions-to-static)

template <class... Parts>
struct KindOf : Parts... {};

template <class Kind>
constexpr bool kCanBeListed = requires { typename OneOf<Pointwise, Kind>; };

static_assert(kCanBeListed<KindOf<HasTraits, HasNames, HasRoots, HasSegments, HasEffort>>);
static_assert(!kCanBeListed<KindOf<HasNames, HasRoots, HasSegments, HasEffort>>);
static_assert(!kCanBeListed<KindOf<HasTraits, HasRoots, HasSegments, HasEffort>>);
static_assert(!kCanBeListed<KindOf<HasTraits, HasNames, HasSegments, HasEffort>>);
static_assert(!kCanBeListed<KindOf<HasTraits, HasNames, HasRoots, HasEffort>>);
static_assert(!kCanBeListed<KindOf<HasTraits, HasNames, HasRoots, HasSegments>>);

TEST_CASE("a step with several results keeps the stores of those that are read") {
  Program program;
  const Scan scan = {{"Sum", "f64", 8, {constant(1.0).node}}, {8}, 0, false};
  const std::vector<Result> results = {{f32, f32, {8}}, {i64, i64, {2}}, {f32, f32, {3}}};
  const std::vector<Array> values = add_anchor(program, scan, results, {});
  for (const Array& value : {values[1], values[2]}) {
    const View output = add_temporary(program, value.dtype, value.shape);
    program.buffers[output.buffer].role = Buffer::Role::output;
    store(program, output, value);
  }
  schedule(program, [](const Step&) { return true; });
  const Stores& stores = program.steps.front().stores;
  REQUIRE(stores.size() == 2);
  CHECK((stores[0].value->result == 1 && stores[0].target.layout.shape == Dims{2}));
  CHECK((stores[1].value->result == 2 && stores[1].target.layout.shape == Dims{3}));
}

// The kernel's struct without its entry point, which leaves nothing to generate code for. NVRTC has no
// offsetof, and __INTADDR__ is what its front end builds that from.
std::string with_offset_checks(const Launch& launch) {
  std::string source = render(launch.kernel);
  source.erase(source.rfind("extern \"C\""));
  for (const auto& [field, word] : launch.fields) {
    source +=
        formatted("static_assert(__INTADDR__(&((Kernel*)0)->{0}) == {1}, \"{0} is not at byte {1}\");\n",
                  field, 8 * word);
  }
  return source + "extern \"C\" __global__ void checks() {}\n}\n";
}

// One launch for each list of fields that a template is given.
std::vector<Launch> assorted_launches() {
  std::vector<Signature> signatures = assortment();
  signatures.push_back(
      signature_from("y = x + v[:, None] * (s + b)", {"x=f16[999,3]", "v=f16[999]", "s=1j", "b=true"}));
  signatures.push_back(
      signature_from("y = x @ dequantize(q, s).T", {"x=f16[8,256]", "q=u8[512,128]", "s=f16[512,2]"}));
  signatures.back().options.portable = true;
  std::set<std::string> seen;
  std::vector<Launch> launches;
  for (const Signature& signature : signatures) {
    const Target target = target_for(90);
    const Program program = program_for(signature, target);
    for (const Step& step : program.steps) {
      for (Candidate& candidate : StepCandidates(program, step, target, signature.options).all()) {
        for (Launch& launch : candidate.launches) {
          std::string fields = launch.kernel.template_name;
          for (const auto& [field, word] : launch.fields) fields += field.ends_with(']') ? "" : field;
          if (seen.insert(fields).second) launches.push_back(std::move(launch));
        }
      }
    }
  }
  return launches;
}

// The last blocks of a split reduction run as a part of its kernel.
bool is_kernel(const cuda::Header& header) {
  return header.text.find("void run(") != std::string_view::npos &&
         header.name != "reduction/reduce_splits.cuh";
}

TEST_CASE("each parameter lies where the device's struct has the field of its name") {
  if (!has_nvrtc_or_skip()) return;
  const TemporaryFolder folder;
  KernelCache cache({.cache_dir = folder.path()});
  const auto problem_with = [&](const Launch& launch) {
    try {
      cache.compile("checks", with_offset_checks(launch), 90);
      return std::string();
    } catch (const Error& error) {
      return launch.kernel.name + error.log();
    }
  };
  std::vector<Launch> launches = assorted_launches();
  std::set<std::string> templates;
  for (const Launch& launch : launches) templates.insert(launch.kernel.template_name);
  CHECK(std::ssize(templates) == std::ranges::count_if(embedded_templates(), is_kernel));
  std::vector<std::string> problems(launches.size());
  in_parallel(std::ssize(launches), core_count(), [&](Int i) { problems[i] = problem_with(launches[i]); });
  for (const std::string& problem : problems) {
    INFO(problem);
    CHECK(problem.empty());
  }

  Launch& swapped = launches.front();
  std::swap(swapped.fields[0].second, swapped.fields[1].second);
  CHECK(problem_with(swapped).find(swapped.fields[0].first + " is not at byte") != std::string::npos);
}

}  // namespace
}  // namespace kiln::test
