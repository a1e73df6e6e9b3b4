#include "config.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "json_file.hpp"

namespace llama {
namespace {

bool has(const Json& json, const std::string& key) { return json.contains(key) && !json[key].is_null(); }

Int count_of(const Json& json, const std::string& key, Int usual = 0) {
  if (usual > 0 && !has(json, key)) return usual;
  require(has(json, key) && json[key].is_number_integer() && json[key] > 0 && json[key] < 1 << 24,
          "'" + key + "' must be an integer from 1 to 2^24");
  return json[key];
}

double positive(const Json& json, const std::string& key) {
  require(has(json, key) && json[key].is_number() && json[key] > 0, "'" + key + "' must be a number above 0");
  return json[key];
}

// Llama 3 slows the long waves by a factor, leaves the short ones, and blends those between.
double scaled_as_in_llama3(double frequency, const Json& rope) {
  const double waves =
      positive(rope, "original_max_position_embeddings") * frequency / (2 * std::numbers::pi);
  const double low = positive(rope, "low_freq_factor");
  const double high = positive(rope, "high_freq_factor");
  require(high > low, "'high_freq_factor' must be above 'low_freq_factor'");
  return std::lerp(frequency / positive(rope, "factor"), frequency,
                   std::clamp((waves - low) / (high - low), 0.0, 1.0));
}

// Before its version 5, transformers wrote `rope_theta` and `rope_scaling` in place of `rope_parameters`.
std::vector<float> frequencies_of(const Json& json, Int head_size) {
  Json rope = {{"rope_theta", has(json, "rope_theta") ? json["rope_theta"] : Json(10000.0)}};
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    if (has(json, key)) rope.update(json[key]);
  }
  const std::string type = rope.value("rope_type", rope.value("type", "default"));
  require(type == "default" || type == "llama3", "the rotary scaling '" + type + "' is not supported");
  std::vector<float> frequencies;
  for (Int i = 0; i < head_size; i += 2) {
    const double plain =
        std::pow(positive(rope, "rope_theta"), -static_cast<double>(i) / static_cast<double>(head_size));
    frequencies.push_back(static_cast<float>(type == "llama3" ? scaled_as_in_llama3(plain, rope) : plain));
  }
  return frequencies;
}

Config config_of(const Json& json) {
  require(has(json, "model_type") && json["model_type"].is_string(), "'model_type' must be a string");
  const std::string type = json["model_type"];
  require(type == "llama", "the model_type is '" + type + "', and only 'llama' is supported");
  require(json.value("hidden_act", "silu") == "silu", "only the activation 'silu' is supported");
  require(!json.value("attention_bias", false) && !json.value("mlp_bias", false), "biases are not supported");
  require(!has(json, "quantization_config"),
          "quantised checkpoints are not supported; --int4 quantises a plain one");
  const Int width = count_of(json, "hidden_size");
  const Int heads = count_of(json, "num_attention_heads");
  const Int groups = count_of(json, "num_key_value_heads", heads);
  const Int head_size = count_of(json, "head_dim", width / heads);
  require(heads % groups == 0, "'num_key_value_heads' must divide 'num_attention_heads'");
  require(head_size % 2 == 0, "the size of a head must be even");
  const Json ends = has(json, "eos_token_id") ? json["eos_token_id"] : Json::array();
  return {.layers = count_of(json, "num_hidden_layers"),
          .width = width,
          .hidden = count_of(json, "intermediate_size"),
          .vocabulary = count_of(json, "vocab_size"),
          .heads = heads,
          .groups = groups,
          .head_size = head_size,
          .most_positions = count_of(json, "max_position_embeddings"),
          .epsilon = positive(json, "rms_norm_eps"),
          .has_tied_embeddings = json.value("tie_word_embeddings", false),
          .end_tokens = ends.is_array() ? ends.get<std::vector<Int>>() : std::vector{ends.get<Int>()},
          .frequencies = frequencies_of(json, head_size)};
}

}  // namespace

Config Config::read(const std::filesystem::path& path) {
  return with_file(path, [](std::ifstream& file) { return config_of(Json::parse(file)); });
}

}  // namespace llama
