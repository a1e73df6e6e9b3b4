// Continues prompts of token ids, one on each line of the standard input. README.md has the flags.
#include <algorithm>
#include <charconv>
#include <chrono>
#include <iostream>
#include <sstream>

#include "checkpoint.hpp"
#include "json_file.hpp"
#include "model.hpp"

#ifdef LLAMA_HAS_KERNELS
#include "llama_kernels.h"
#endif

namespace llama {
namespace {

using Clock = std::chrono::steady_clock;
using Tokens = std::vector<Int>;

constexpr const char* kUsage =
    "usage: llama FOLDER [--tokens N] [--int4] [--temperature T] [--top-k K] [--top-p P] [--seed S]\n"
    "                    [--batch-invariant] [--chunk N] [--compile] [--random] [--repeat N] [--logits "
    "FILE]\n"
    "                    < PROMPTS";

template <class Number>
Number number_in(const std::string& word) {
  Number number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  require(error == std::errc() && end == word.data() + word.size() && number >= 0,
          "'" + word + "' is not a number from 0 up");
  return number;
}

struct Request {
  explicit Request(const std::vector<std::string>& words) {
    for (auto word = words.begin(); word != words.end(); ++word) {
      const std::string& flag = *word;
      const auto value = [&]() -> const std::string& {
        require(++word != words.end(), flag + " needs a value");
        return *word;
      };
      const std::map<std::string, std::function<void()>> flags = {
          {"--tokens", [&] { new_tokens = number_in<int>(value()); }},
          {"--int4", [&] { is_int4 = true; }},
          {"--temperature", [&] { sampling.temperature = number_in<double>(value()); }},
          {"--top-k", [&] { sampling.top_k = number_in<int>(value()); }},
          {"--top-p", [&] { sampling.top_p = number_in<double>(value()); }},
          {"--seed", [&] { sampling.seed = number_in<int>(value()); }},
          {"--batch-invariant", [&] { options.batch_invariant = true; }},
          {"--chunk", [&] { chunk = number_in<int>(value()); }},
          {"--compile", [&] { may_compile = true; }},
          {"--random", [&] { is_random = true; }},
          {"--repeat", [&] { repeats = number_in<int>(value()); }},
          {"--logits", [&] { logits_file = value(); }}};
      if (flags.contains(flag)) {
        flags.at(flag)();
      } else {
        require(folder.empty() && !flag.starts_with('-'), "'" + flag + "' is not expected\n" + kUsage);
        folder = flag;
      }
    }
    require(!folder.empty(), kUsage);
    require(new_tokens > 0 && repeats > 0, "--tokens and --repeat must be 1 or more");
    require(chunk > 0 && chunk <= kMostChunkTokens,
            "--chunk must be from 1 to " + std::to_string(kMostChunkTokens));
  }

  std::filesystem::path folder, logits_file;
  Int new_tokens = 64;
  Int repeats = 1;
  Int chunk = kMostChunkTokens;
  Sampling sampling;
  kiln::Options options;
  bool is_int4 = false;
  bool may_compile = false;
  bool is_random = false;
};

std::vector<Tokens> read_prompts(const Config& config, Int new_tokens) {
  std::vector<Tokens> prompts;
  for (std::string line; std::getline(std::cin, line);) {
    std::ranges::replace(line, ',', ' ');
    std::istringstream words(line);
    Tokens prompt;
    for (std::string word; words >> word;) {
      prompt.push_back(number_in<Int>(word));
      require(prompt.back() < config.vocabulary,
              "the token " + word + " is beyond the vocabulary of " + std::to_string(config.vocabulary));
    }
    require(std::ssize(prompt) + new_tokens <= config.most_positions,
            "a prompt of " + std::to_string(prompt.size()) + " tokens and " + std::to_string(new_tokens) +
                " new ones are too long for the model's " + std::to_string(config.most_positions) +
                " positions");
    if (!prompt.empty()) prompts.push_back(std::move(prompt));
  }
  require(!prompts.empty() && std::ssize(prompts) <= kMostSequences,
          "give 1 to 32 prompts, as token ids with one prompt a line");
  return prompts;
}

std::vector<kiln::Resource> embedded_bundles() {
#ifdef LLAMA_HAS_KERNELS
  return {kiln::Resource::in_memory({llama_kernels, llama_kernels_size})};
#else
  return {};
#endif
}

class Gpu final : public Device {
 public:
  explicit Gpu(const Request& request)
      : runtime({.bundles = embedded_bundles(), .strict = !request.may_compile}),
        stream(runtime.create_stream()),
        options(request.options) {}

  kiln::Tensor empty(kiln::DType dtype, const kiln::Dims& shape) override {
    return runtime.empty(dtype, shape, stream);
  }

  void upload(const kiln::Tensor& to, const void* from) override {
    runtime.upload(to, from, to.size() * kiln::size_of(to.dtype()), stream);
  }

  void run(std::string_view program, const kiln::Arguments& arguments) override {
    runtime.run(program, arguments, stream, options);
  }

  template <class Element>
  std::vector<Element> download(const kiln::Tensor& from) {
    std::vector<Element> values(from.size());
    runtime.download(values.data(), values.size() * sizeof(Element), from, stream);
    return values;
  }

  /// Waits for the GPU first.
  Clock::time_point now() {
    runtime.synchronize(stream);
    return Clock::now();
  }

  kiln::Runtime runtime;
  kiln::Stream stream;
  kiln::Options options;
};

Weights load(Gpu& gpu, const Config& config, const Request& request) {
  if (request.is_random) {
    Int seed = 0;
    return {gpu, config, request.is_int4,
            [&](const std::string&, const kiln::Tensor& to) { randomize(gpu, to, seed++); }};
  }
  const Checkpoint checkpoint(request.folder);
  const std::string surplus = "model.layers." + std::to_string(config.layers) + ".input_layernorm.weight";
  require(!checkpoint.has(surplus), "the checkpoint has '" + surplus + "', beyond the layers of config.json");
  return {gpu, config, request.is_int4, [&](const std::string& name, const kiln::Tensor& to) {
            const auto [dtype, bytes] = checkpoint.read(name, to.shape());
            const kiln::Tensor landing = dtype == to.dtype() ? to : gpu.empty(dtype, to.shape());
            gpu.upload(landing, bytes.data());
            if (dtype != to.dtype()) convert(gpu, to, landing);
          }};
}

// Up to and with the first token that ends a text.
Tokens answer_of(Gpu& gpu, const Config& config, const kiln::Tensor& drawn, bool& has_ended) {
  const std::vector<int> tokens = gpu.download<int>(drawn);
  const auto end = std::ranges::find_first_of(tokens, config.end_tokens);
  has_ended = end != tokens.end();
  return {tokens.begin(), has_ended ? end + 1 : end};
}

std::vector<Tokens> generate(Gpu& gpu, const Config& config, const Weights& weights,
                             const std::vector<Tokens>& prompts, const Request& request) {
  const Clock::time_point start = gpu.now();
  Batch batch(gpu, config, weights, prompts, request.new_tokens, request.sampling);
  const Clock::time_point allocated = gpu.now();
  for (Int b = 0; b < std::ssize(prompts); ++b) {
    for (Int first = 0; first < std::ssize(prompts[b]); first += request.chunk) {
      batch.prefill(b, first, std::min(request.chunk, std::ssize(prompts[b]) - first));
    }
  }
  const Clock::time_point prefilled = gpu.now();
  const kiln::Graph step = gpu.runtime.capture(gpu.stream, [&] { batch.decode(); });

  // The GPU idles while the host looks for the end, so it looks only now and then.
  constexpr Int kStepsPerLook = 32;
  std::vector<Tokens> answers(prompts.size());
  Clock::duration decoding = {};
  Int drawn = 1;
  for (bool have_all_ended = false; !have_all_ended;) {
    const Clock::time_point before = gpu.now();
    for (const Int last = std::min(drawn + kStepsPerLook, request.new_tokens); drawn < last; ++drawn) {
      step.replay(gpu.stream);
    }
    decoding += gpu.now() - before;
    have_all_ended = true;
    for (Int b = 0; b < std::ssize(prompts); ++b) {
      bool has_ended = false;
      const Int first = std::ssize(prompts[b]);
      answers[b] = answer_of(gpu, config, batch.text.select(0, b).slice(0, first, first + drawn), has_ended);
      have_all_ended &= has_ended || drawn == request.new_tokens;
    }
  }
  const auto microseconds = [](Clock::duration time) {
    return std::chrono::duration<double, std::micro>(time).count();
  };
  std::cerr << "first token after " << microseconds(prefilled - start) << " us, of which prefill "
            << microseconds(prefilled - allocated) << " us; decoding "
            << microseconds(decoding) / static_cast<double>(std::max<Int>(drawn - 1, 1)) << " us a step\n";
  if (!request.logits_file.empty()) {
    const std::vector<char> bytes = gpu.download<char>(batch.logits.view(kiln::u8));
    std::ofstream file(request.logits_file, std::ios::binary);
    require(file.write(bytes.data(), std::ssize(bytes)).flush().good(),
            "cannot write " + request.logits_file.string());
  }
  return answers;
}

void run(const Request& request) {
  const Config config = Config::read(request.folder / "config.json");
  const std::vector<Tokens> prompts = read_prompts(config, request.new_tokens);
  Gpu gpu(request);
  const Weights weights = load(gpu, config, request);
  std::vector<Tokens> answers;
  for (Int i = 0; i < request.repeats; ++i) answers = generate(gpu, config, weights, prompts, request);
  for (const Tokens& answer : answers) {
    for (const Int& token : answer) std::cout << token << (&token == &answer.back() ? '\n' : ' ');
  }
}

}  // namespace
}  // namespace llama

int main(int argc, char** argv) try {
  llama::run(llama::Request({argv + 1, argv + argc}));
} catch (const std::exception& error) {
  std::cerr << "llama: " << error.what() << '\n';
  return 1;
}
