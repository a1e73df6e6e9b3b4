// The kernels that are planned for each architecture compile, with each NVRTC. This needs no GPU.
#include "base/formatted.hpp"
#include "base/parallel.hpp"
#include "cache/json.hpp"
#include "runtime/compile/kernel_cache.hpp"
#include "runtime/compile/templates.hpp"
#include "runtime/cuda/library.hpp"
#include "runtime/plan/plan.hpp"
#include "tests/support/assortment.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/user_code.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {
namespace {

struct Job {
  int arch;
  std::string name;
  std::string source;
  int shared_bytes;
};

// A full run takes every candidate. A sample takes one kernel of each template, and another on the next
// architecture, unless it is to take all the first choices.
std::vector<Job> jobs_for(int arch, bool takes_all_first_choices) {
  std::vector<Signature> signatures = assortment();
  signatures.push_back(signature_from("y = mix(x, 2); axpy(2, x, y, 9, grid=1, block=32)", {"x=bf16[9]"}));
  signatures.back().user_code = {mix(), axpy()};
  const Target target = target_for(arch);
  std::map<std::string, std::vector<Job>> by_template;
  for (const Signature& signature : signatures) {
    const Program program = program_for(signature, target);
    for (const Step& step : program.steps) {
      const StepCandidates listed(program, step, target, signature.options);
      const Candidates candidates = is_full() ? listed.all() : Candidates{listed.usual().front()};
      for (const Candidate& candidate : candidates) {
        for (const Launch& launch : candidate.launches) {
          const Kernel& kernel = launch.kernel;
          by_template[kernel.template_name].push_back(
              {arch, kernel.name, render(kernel), launch.shared_bytes});
        }
      }
    }
  }
  std::vector<Job> jobs;
  for (const auto& [name, kernels] : by_template) {
    std::ranges::copy(sample(kernels, takes_all_first_choices ? 1 : kernels.size(), arch),
                      std::back_inserter(jobs));
  }
  return jobs;
}

std::string problem_with(const Job& job, KernelCache& cache) {
  try {
    const KernelCache::Entry entry = cache.get(job.name, job.source, job.arch);
    const auto figures = cache::Description::from_json(entry->description).figures;
    if (!entry->object.starts_with("\177ELF") || figures.at("registers") <= 0) return "it is no cubin";
    const Int bytes = figures.at("static_shared_bytes") + job.shared_bytes;
    return bytes <= target_for(job.arch).shared_bytes ? ""
                                                      : formatted("it has {} bytes of shared memory", bytes);
  } catch (const Error& error) {
    return error.what() + error.log();
  }
}

// Returns the templates that were used.
std::set<std::string_view> check_compiler(const std::string& setting, const std::vector<int>& archs,
                                          const std::set<int>& with_all_first_choices = {}) {
  const TemporaryFolder folder;
  KernelCache cache({.cache_dir = folder.path(), .nvrtc = setting});
  std::vector<Job> jobs;
  for (const int arch : archs) {
    REQUIRE(cache.compiler(arch).nearest_arch(arch) == arch);
    std::ranges::copy(jobs_for(arch, with_all_first_choices.contains(arch)), std::back_inserter(jobs));
  }
  std::vector<std::string> problems(jobs.size());
  in_parallel(std::ssize(jobs), core_count(), [&](Int i) { problems[i] = problem_with(jobs[i], cache); });
  std::set<std::string_view> used;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    INFO(jobs[i].name << " for sm_" << jobs[i].arch << ": " << problems[i]);
    CHECK(problems[i].empty());
    for (const cuda::Header& header : included_templates(jobs[i].source)) used.insert(header.name);
  }
  return used;
}

// tools/test.sh fetches them.
std::optional<std::string> older_nvrtc_or_skip(const std::string& version) {
  std::string path = formatted("{}/../nvrtc/{}/libnvrtc.so.12", cuda::own_folder(), version);
  if (std::filesystem::exists(path)) return path;
  skip("this test needs " + path);
  return std::nullopt;
}

TEST_CASE("every template compiles with the NVRTC at hand") {
  if (!has_nvrtc_or_skip()) return;
  std::vector<int> archs = cuda::Nvrtc::load({}, cuda::kAnyMajor).archs;
  const std::set sampled = {75, 80, 89, 90, 100, 120};
  std::erase_if(archs,
                [&](int arch) { return arch < kOldestArch || (!is_full() && !sampled.contains(arch)); });
  // The oldest has the fallbacks, and Hopper its own kernels.
  const std::set<std::string_view> used = check_compiler({}, archs, {75, 90});
  for (const cuda::Header& header : embedded_templates()) {
    INFO(header.name);
    CHECK(used.contains(header.name));
  }
}

TEST_CASE("every template compiles with the last NVRTC 12") {
  if (const auto path = older_nvrtc_or_skip("12.9")) {
    check_compiler(*path, sample<int>({90, 80, 75, 89, 120, 100}, 2));
  }
}

TEST_CASE("every template compiles with the first NVRTC 12") {
  if (const auto path = older_nvrtc_or_skip("12.0")) check_compiler(*path, sample<int>({90, 75, 80, 89}, 4));
}

}  // namespace
}  // namespace kiln::test
