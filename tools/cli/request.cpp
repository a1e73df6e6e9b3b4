// Turns the words of a command line into signatures and targets.
#include <sstream>

#include "base/fail.hpp"
#include "runtime/compile/resources.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/cuda/driver.hpp"
#include "runtime/ir/user_code.hpp"
#include "runtime/workload/separators.hpp"
#include "tools/cli/command.hpp"
#include "tools/support/devices.hpp"
#include "tools/support/npy.hpp"
#include "tools/support/print.hpp"

namespace kiln::cli {
namespace {

// Reads words of the form NAME=VALUE into an object.
template <class Convert>
Json read_assignments(std::span<const std::string> words, std::string_view example, Convert convert) {
  Json object = Json::object();
  for (const std::string& word : words) {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos || equals == 0 || equals + 1 == word.size()) {
      throw UsageError(formatted("'{}' is not of the form NAME=VALUE, such as {}", word, example));
    }
    const std::string name = word.substr(0, equals);
    if (object.contains(name)) throw UsageError(formatted("'{}' is given twice", name));
    object[name] = convert(name, word.substr(equals + 1));
  }
  return object;
}

// --option, --for and --define, which take the place of an op's own. An op gets only the variables and
// definitions that it uses.
class Flags {
 public:
  explicit Flags(const Request& request)
      : options_(read_assignments(request.options, "candidate=1",
                                  [](const auto&, const std::string& text) {
                                    const Json value = Json::parse(lower_case(text), nullptr, false);
                                    return value.is_discarded() ? Json(text) : value;
                                  })),
        variables_(read_assignments(request.variables, "M=1..4096",
                                    [](const auto&, const std::string& text) { return text; })) {
    for (const std::string& path : request.definitions) {
      for (const UserCode& code : open_definitions(path)) add_user_code(user_code_, code);
    }
  }

  Op applied_to(Op op) {
    if (options_.empty() && variables_.empty() && user_code_.empty()) return op;
    Json fields = Json::parse(op.json);
    if (fields.contains("program") && fields["program"].is_string()) {
      for (const UserCode& code :
           user_code_named_in(fields["program"].get_ref<const std::string&>(), user_code_)) {
        add_user_code(op.user_code, code);
      }
    }
    std::set<std::string> words = words_in_values(fields.contains("args") ? fields["args"] : Json());
    for (const auto& option : options_.items()) set_member(fields, "options", option.key(), option.value());
    for (const auto& variable : variables_.items()) {
      if (words.contains(variable.key())) set_member(fields, "for", variable.key(), variable.value());
    }
    words_.merge(words);
    op.json = one_line(fields);
    return op;
  }

  void check_all_were_used() const {
    try {
      for (const auto& variable : variables_.items()) check_variable_is_used(variable.key(), words_);
    } catch (const Error& error) {
      throw UsageError(formatted("--for: {}", error.what()));
    }
  }

 private:
  Json options_;
  Json variables_;
  std::vector<UserCode> user_code_;
  std::set<std::string> words_;
};

bool is_workload(const std::string& input) {
  return input.ends_with(".json") || input.ends_with(".kiln") || input.find('=') == std::string::npos;
}

// "data.npy", or "data.npy:bf16". Nothing if the text names no such file.
std::optional<HostArray> read_array(const std::string& text) {
  constexpr std::string_view kSuffix = ".npy";
  if (text.ends_with(kSuffix)) return read_npy(text);
  const std::size_t colon = text.rfind(':');
  const std::string path = text.substr(0, colon);
  if (!path.ends_with(kSuffix)) return std::nullopt;
  return read_npy(path, parse_dtype(text.substr(colon + 1)));
}

// It may be a GPU that is newer than the compiler, so this is no error.
void warn_if_unknown(const Target& target, KernelCache& cache) {
  try {
    const cuda::Nvrtc& nvrtc = cache.compiler(target.arch);
    const int nearest = nvrtc.nearest_arch(target.arch);
    if (nearest == target.arch || nearest == 0) return;
    complain(
        formatted("check the architecture {0}: NVRTC {1} does not know it, and knows sm_{2}. It gets the "
                  "code of sm_{3}, "
                  "which then serves only a GPU that is {0}.",
                  target.name(), nvrtc.version(), joined(nvrtc.archs, ", sm_"), nearest));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The first kernel that needs the compiler says what is wrong with it.
  }
}

}  // namespace

Call read_call(const Request& request) {
  std::map<std::string, HostArray> files;
  const Json arguments = read_assignments(
      std::span(request.inputs).subspan(1), "x=f16[2,3]", [&](const auto& name, const std::string& text) {
        auto read = read_array(text);
        if (!read) return text;
        const HostArray& array = files.emplace(name, std::move(*read)).first->second;
        return to_string(array.dtype, array.shape);
      });
  Flags flags(request);
  const Op op =
      flags.applied_to({one_line({{"program", request.inputs.front()}, {"args", arguments}}), "the program"});
  flags.check_all_were_used();
  try {
    Sweep{op}[0];
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  return {op, std::move(files)};
}

Inputs read_workloads(const std::vector<std::string>& paths, const Request& request) {
  Inputs inputs;
  Flags flags(request);
  for (const std::string& path : paths) {
    std::error_code error;
    if (!path.ends_with(".json") && !path.ends_with(".kiln") && !std::filesystem::exists(path, error)) {
      fail(ErrorCode::io, "there is no workload or bundle '{}'. A program assigns a name, as in 'y = x + 1'.",
           path);
    }
    auto [workload, bundle] = open_workload(path);
    for (Op& op : workload) inputs.workload.push_back(flags.applied_to(std::move(op)));
    if (bundle) inputs.bundles.push_back(std::move(*bundle));
  }
  flags.check_all_were_used();
  return inputs;
}

Inputs read_inputs(const Request& request) {
  const bool has_arguments = request.inputs.size() > 1 && !is_workload(request.inputs[1]);
  const bool is_call = has_arguments || !is_workload(request.inputs.front());
  Inputs inputs = is_call ? Inputs{{read_call(request).op}} : read_workloads(request.inputs, request);
  std::ranges::for_each(separator_warnings(inputs.workload), complain);
  return inputs;
}

std::vector<Target> named_targets(const std::vector<std::string>& names) {
  std::vector<Target> targets;
  try {
    for (std::string list : names) {
      std::ranges::replace_if(list, [](char c) { return c == ',' || c == ';'; }, ' ');
      if (trimmed(list).empty()) throw UsageError("--arch names no architecture; write one as sm_90");
      std::istringstream words(list);
      for (std::string name; words >> name;) {
        const Target target = parse_target(name);
        if (std::ranges::count(targets, target.arch, &Target::arch) == 0) targets.push_back(target);
      }
    }
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  return targets;
}

std::unique_ptr<KernelCache> cache_for_compiler(const Settings& settings, cache::Purpose purpose) {
  cuda::Nvrtc nvrtc;
  try {
    nvrtc = cuda::Nvrtc::load(settings.nvrtc, cuda::kAnyMajor);
  } catch (const Error&) {
    nvrtc.object_format = "cubin";
    nvrtc.major = cuda::kAnyMajor;
  }
  // To name NVRTC 12 is to ask for cubins that a CUDA 12 driver loads, which NVRTC 13's are not.
  return std::make_unique<KernelCache>(settings, nvrtc.object_format, nvrtc.major, purpose);
}

Workshop::Workshop(const Request& request, const Inputs& inputs, cache::Purpose use) : purpose(use) {
  std::vector<std::string> archs = request.archs;
  for (const cache::Bundle& bundle : inputs.bundles) {
    if (request.archs.empty()) archs.insert(archs.end(), bundle.archs.begin(), bundle.archs.end());
  }
  targets = named_targets(archs);
  if (!targets.empty()) {
    cache = cache_for_compiler(request.settings, purpose);
    for (const Target& target : targets) warn_if_unknown(target, *cache);
  } else if (const std::string problem = why_no_gpu(request.settings); !problem.empty()) {
    throw UsageError(problem +
                     "\nThis command needs no GPU if you name the architecture, as in --arch sm_90.");
  } else {
    const cuda::Driver& driver = cuda::Driver::load(request.settings.driver);
    const int device = driver.device(request.settings.device);
    targets.push_back(target_for(driver.arch(device)));
    card = driver.model(device);
    cache = std::make_unique<KernelCache>(request.settings, driver.object_format, driver.major_version(),
                                          purpose);
  }
  for (const cache::Bundle& bundle : inputs.bundles) cache->store().add_bundle(bundle);
  // A prewarm may be the very one that writes or mends them.
  if (purpose == cache::Purpose::serving) add_bundles(request.settings, cache->store());
}

Settings settings_to_run_with(const Request& request) {
  Settings settings = request.emulate ? with_emulator(request.settings) : request.settings;
  const std::vector<Target> targets = named_targets(request.archs);
  std::vector<std::string> names(targets.size());
  std::ranges::transform(targets, names.begin(), &Target::name);
  if (request.emulate) choose_emulated_arch(names);
  if (const std::string problem = why_no_gpu(settings); !problem.empty()) {
    fail(ErrorCode::no_driver, "{}\nWithout a GPU, --emulate runs the kernels on the CPU.", problem);
  }
  const std::string device = describe_device(settings);
  const auto is_device = [&](const Target& target) { return device.ends_with("(" + target.name() + ")"); };
  if (!targets.empty() && std::ranges::none_of(targets, is_device)) {
    throw UsageError(formatted("cannot run {} kernels on {}{}", names.front(), device,
                               request.emulate ? ". The emulator presents sm_80 or sm_90." : ""));
  }
  return settings;
}

}  // namespace kiln::cli
