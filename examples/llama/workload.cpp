// Writes the calls that some models could make as a workload, with no GPU:
// llama-workload OUTPUT [--batch-invariant] FOLDER...
#include <bit>
#include <iostream>
#include <set>

#include "json_file.hpp"
#include "model.hpp"

namespace llama {
namespace {

// Its tensors have addresses, and no memory.
class Workload final : public Device {
 public:
  kiln::Tensor empty(kiln::DType dtype, const kiln::Dims& shape) override {
    return kiln::Tensor::wrap(std::bit_cast<void*>(std::uintptr_t{256}), dtype, shape);
  }

  void upload(const kiln::Tensor& /*to*/, const void* /*from*/) override {}

  void run(std::string_view program, const kiln::Arguments& arguments) override {
    Json op = {{"program", program}};
    if (is_batch_invariant) op["options"]["batch_invariant"] = true;
    for (const auto& argument : arguments) op["args"][argument.name] = std::visit(Describe(), argument.value);
    if (seen_.insert(op.dump()).second) ops.push_back(std::move(op));
  }

  Json ops = Json::array();
  bool is_batch_invariant = false;

 private:
  struct Describe {
    Json operator()(const kiln::Scalar& scalar) const {
      return scalar.dtype() == kiln::i64 ? Json(scalar.integer()) : Json(scalar.number().real());
    }

    Json operator()(const kiln::Tensor& tensor) const {
      return {{"dtype", kiln::name_of(tensor.dtype())},
              {"shape", tensor.shape()},
              {"strides", tensor.is_contiguous() ? kiln::Dims() : tensor.strides()},
              {"constant", tensor.is_constant()}};
    }
  };

  std::set<std::string> seen_;
};

void add_calls(Workload& workload, Config config, bool is_int4) {
  config.layers = 1;
  const Weights weights(workload, config, is_int4, [&](const std::string& /*name*/, const kiln::Tensor& to) {
    for (const kiln::DType stored : {kiln::f16, kiln::f32}) {
      convert(workload, to, workload.empty(stored, to.shape()));
    }
    randomize(workload, to, 0);
  });
  const Int longest = std::min(kMostChunkTokens, config.most_positions - 1);
  for (Int sequences = 1; sequences <= kMostSequences; ++sequences) {
    for (const Sampling& sampling : {Sampling(), Sampling{.temperature = 1}}) {
      Batch batch(workload, config, weights, std::vector(sequences, std::vector<Int>(longest)), 1, sampling);
      batch.decode();
      for (Int count = 1; sequences == 1 && count <= longest; ++count) {
        batch.prefill(0, longest - count, count);
      }
    }
  }
}

}  // namespace
}  // namespace llama

int main(int argc, char** argv) try {
  llama::require(argc > 1, "usage: llama-workload OUTPUT [--batch-invariant] FOLDER...");
  llama::Workload workload;
  workload.is_batch_invariant = argc > 2 && argv[2] == std::string_view("--batch-invariant");
  for (const std::filesystem::path folder :
       std::span(argv + (workload.is_batch_invariant ? 3 : 2), argv + argc)) {
    for (const bool is_int4 : {false, true}) {
      add_calls(workload, llama::Config::read(folder / "config.json"), is_int4);
    }
  }
  std::ofstream file(argv[1]);
  file << llama::Json{{"version", 1}, {"ops", workload.ops}} << '\n';
  llama::require(file.flush().good(), std::string("cannot write ") + argv[1]);
} catch (const std::exception& error) {
  std::cerr << "llama-workload: " << error.what() << '\n';
  return 1;
}
