#include "model.hpp"

#include <numeric>

#include "json_file.hpp"

namespace llama {
namespace {

using kiln::Arguments;
using kiln::bf16;
using kiln::Tensor;

// A step reads the last few of each sequence's `lengths` tokens, as many of each. They are the rows of x.
//
// A layer's cache is rows of one head each: its pages of keys and values, and then room for the step's
// queries. So one product writes all three, each to its place.
constexpr std::string_view kEmbed = R"(
_tokens = x.shape[0] // lengths.shape[0]
_positions = lengths[:, None] - _tokens + arange(_tokens)
_position = reshape(_positions, (-1, 1))
x[...] = table[reshape(take_along_axis(text, _positions), -1)]
_angles = cast(_position, f32)[..., None] * frequencies
cosines[...], sines[...] = cos(_angles), sin(_angles)
_head = arange(places.shape[1])
_query = first_query + arange(x.shape[0])[:, None] * heads + _head
_page = reshape(take_along_axis(pages, _positions // page_size), (-1, 1))
_cached = (_page * (places.shape[1] - heads) + _head - heads) * page_size + _position % page_size
places[...] = where(_head < heads, _query, _cached)
)";

constexpr std::string_view kLayer = R"(
_half = cache.shape[1] // 2
_h = reshape(rms_norm(x, attention_gain, epsilon) @ _qkv.T, (*places.shape, 2, _half))
_turns = arange(places.shape[1])[:, None] < heads + groups
_c, _s = where(_turns, cosines, 1), where(_turns, sines, 0)
cache[places, :_half] = _h[..., 0, :] * _c - _h[..., 1, :] * _s
cache[places, _half:] = _h[..., 1, :] * _c + _h[..., 0, :] * _s

_first_query = cache.shape[0] - most_tokens * heads
_q = reshape(cache[_first_query:][:x.shape[0] * heads], (lengths.shape[0], -1, heads, 2 * _half))
_kv = reshape(cache[:_first_query], (-1, 2, groups, page_size, 2 * _half))
_a = attention(swapaxes(_q, 1, 2), _kv[:, 0], _kv[:, 1], causal=True, lengths=lengths, pages=pages)
x += reshape(swapaxes(_a, 1, 2), (x.shape[0], -1)) @ _out.T
x += swiglu(rms_norm(x, ffn_gain, epsilon) @ _up.T) @ _down.T
)";

constexpr std::string_view kHead = "logits[...] = rms_norm(x, gain, epsilon) @ _head.T\n";
constexpr std::string_view kGreedy = "_token = argmax(logits, -1)";
constexpr std::string_view kSampled =
    "_token = sample(logits, seed + arange(x.shape[0]), lengths, temperature, top_k, top_p)";
constexpr std::string_view kAppend = R"(
text[arange(x.shape[0]), lengths] = _token
lengths += 1
)";

// Each group of weights is a multiple of its scale, from -7 to 7.
constexpr std::string_view kQuantise = R"(
_w = reshape(w, (*scales.shape, -1))
scales[...] = maximum(max(abs(_w), -1), 1e-30) / 7
codes[...] = pack_bits(reshape(cast(clip(round(_w / scales[..., None]), -7, 7) + 8, u8), w.shape), 4)
)";

// The program, after statements that give `_name` for each of its matrices.
std::string with_matrices(std::string_view program, const std::vector<std::string>& names,
                          bool is_quantised) {
  std::string text;
  for (const std::string& name : names) {
    text.append("_").append(name).append(is_quantised ? " = dequantize(" : " = ").append(name);
    text.append(is_quantised ? ", " + name + "_scales)\n" : "\n");
  }
  return text.append(program);
}

Arguments joined(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

template <class Element>
Tensor uploaded(Device& device, kiln::DType dtype, const kiln::Dims& shape,
                const std::vector<Element>& values) {
  Tensor tensor = device.empty(dtype, shape);
  device.upload(tensor, values.data());
  return tensor;
}

void add_matrix(Device& device, Arguments& arguments, const std::string& name, const Tensor& matrix,
                bool is_int4) {
  if (!is_int4) return arguments.push_back({name, matrix.constant()});
  const Int rows = matrix.shape()[0];
  const Int columns = matrix.shape()[1];
  require(columns % 32 == 0, "4-bit weights need rows whose length is a multiple of 32");
  const Tensor codes = device.empty(kiln::u8, {rows, columns / 2});
  const Tensor scales = device.empty(bf16, {rows, columns / std::gcd<Int>(columns, 128)});
  device.run(kQuantise, {{"w", matrix}, {"codes", codes}, {"scales", scales}});
  arguments.insert(arguments.end(), {{name, codes.constant()}, {name + "_scales", scales.constant()}});
}

Int pages_for(Int tokens) { return (tokens + kPageSize - 1) / kPageSize; }

// Rows of these lengths start at multiples of 16 bytes, so a kernel for one sequence serves each.
Int table_width(const Config& config) { return (pages_for(config.most_positions) + 3) / 4 * 4; }
constexpr Int kLengthPitch = 4;

}  // namespace

void convert(Device& device, const Tensor& to, const Tensor& from) {
  device.run("to[...] = source", {{"to", to.reshape({-1})}, {"source", from.reshape({-1})}});
}

void randomize(Device& device, const Tensor& to, Int seed) {
  device.run("to[...] = normal(seed, to.shape) * 0.02", {{"to", to.reshape({-1})}, {"seed", seed}});
}

Weights::Weights(Device& device, const Config& config, bool is_int4, const Fill& fill)
    : is_quantised(is_int4) {
  // Matrices that multiply the same input are one, with the rows of each in turn.
  const auto stacked = [&](const std::vector<std::pair<std::string, Int>>& parts, Int columns) {
    Int rows = 0;
    for (const auto& part : parts) rows += part.second;
    const Tensor matrix = device.empty(bf16, {rows, columns});
    for (Int first = 0; const auto& [name, count] : parts) {
      fill(name + ".weight", matrix.slice(0, first, first + count));
      first += count;
    }
    return matrix;
  };
  const auto gain = [&](const std::string& name) {
    const Tensor vector = device.empty(bf16, {config.width});
    fill(name + ".weight", vector);
    return vector.constant();
  };
  const Int queries = config.heads * config.head_size;
  const Int keys = config.groups * config.head_size;
  for (Int i = 0; i < config.layers; ++i) {
    const std::string at = "model.layers." + std::to_string(i) + ".";
    Arguments& layer = layers.emplace_back(Arguments{{"attention_gain", gain(at + "input_layernorm")},
                                                     {"ffn_gain", gain(at + "post_attention_layernorm")}});
    const auto add = [&](const std::string& name, const Tensor& matrix) {
      add_matrix(device, layer, name, matrix, is_int4);
    };
    add("qkv", stacked({{at + "self_attn.q_proj", queries},
                        {at + "self_attn.k_proj", keys},
                        {at + "self_attn.v_proj", keys}},
                       config.width));
    add("out", stacked({{at + "self_attn.o_proj", config.width}}, queries));
    add("up",
        stacked({{at + "mlp.gate_proj", config.hidden}, {at + "mlp.up_proj", config.hidden}}, config.width));
    add("down", stacked({{at + "mlp.down_proj", config.width}}, config.hidden));
  }
  const Tensor table = stacked({{"model.embed_tokens", config.vocabulary}}, config.width);
  embedding = {{"table", table},
               {"frequencies", uploaded(device, kiln::f32, {config.head_size / 2}, config.frequencies)}};
  head = {{"gain", gain("model.norm")}};
  add_matrix(device, head, "head",
             config.has_tied_embeddings ? table : stacked({{"lm_head", config.vocabulary}}, config.width),
             is_int4);
}

Batch::Batch(Device& device, const Config& config, const Weights& weights,
             const std::vector<std::vector<Int>>& prompts, Int new_tokens, const Sampling& sampling)
    : text(device.empty(kiln::i32, {std::ssize(prompts), table_width(config) * kPageSize})),
      logits(device.empty(kiln::f32, {std::ssize(prompts), config.vocabulary})),
      device_(device),
      config_(config),
      weights_(weights),
      sampling_(sampling),
      lengths_(device.empty(kiln::i32, {std::ssize(prompts), kLengthPitch}).select(1, 0)),
      pages_(device.empty(kiln::i32, {std::ssize(prompts), table_width(config)})) {
  std::vector<int> tokens(text.size());
  std::vector<int> pages(pages_.size());
  int page_count = 0;
  for (Int b = 0; const std::vector<Int>& prompt : prompts) {
    prompt_lengths_.push_back(std::ssize(prompt));
    std::ranges::copy(prompt, tokens.begin() + (b * text.shape()[1]));
    for (Int i = 0; i < pages_for(std::ssize(prompt) + new_tokens); ++i) {
      pages[(b * table_width(config)) + i] = page_count++;
    }
    ++b;
  }
  device.upload(text, tokens.data());
  device.upload(pages_, pages.data());
  // With a lone page, its axis would vanish, and the kernels would be others.
  const Int rows =
      (std::max<Int>(page_count, 2) * 2 * config.groups * kPageSize) + (kMostChunkTokens * config.heads);
  for (Int i = 0; i < config.layers; ++i) caches_.push_back(device.empty(bf16, {rows, config.head_size}));
}

void Batch::prefill(Int sequence, Int first, Int count) {
  const auto length = static_cast<int>(first + count);
  device_.upload(lengths_.slice(0, sequence, sequence + 1), &length);
  step(sequence, 1, count, length == prompt_lengths_[sequence]);
}

void Batch::decode() { step(0, text.shape()[0], 1, true); }

void Batch::step(Int first_sequence, Int sequences, Int tokens, bool draws) {
  const auto own = [&](const Tensor& all) {
    return all.slice(0, first_sequence, first_sequence + sequences);
  };
  const kiln::Dims turns = {sequences * tokens, 1, config_.head_size / 2};
  const Tensor x = device_.empty(bf16, {sequences * tokens, config_.width});
  const Arguments shared = {
      {"x", x},
      {"cosines", device_.empty(kiln::f32, turns)},
      {"sines", device_.empty(kiln::f32, turns)},
      {"places", device_.empty(kiln::i32, {sequences * tokens, config_.heads + (2 * config_.groups)})},
      {"lengths", own(lengths_)},
      {"pages", own(pages_)},
      {"heads", config_.heads},
      {"page_size", kPageSize}};
  const Int first_query = caches_.front().shape()[0] - (kMostChunkTokens * config_.heads);
  device_.run(kEmbed, joined(joined(shared, weights_.embedding),
                             {{"text", own(text)}, {"first_query", first_query}}));

  const std::string layer = with_matrices(kLayer, {"qkv", "out", "up", "down"}, weights_.is_quantised);
  for (std::size_t i = 0; i < caches_.size(); ++i) {
    device_.run(layer, joined(joined(shared, weights_.layers[i]), {{"cache", caches_[i]},
                                                                   {"groups", config_.groups},
                                                                   {"most_tokens", kMostChunkTokens},
                                                                   {"epsilon", config_.epsilon}}));
  }
  if (!draws) return;
  Arguments arguments = joined(weights_.head, {{"x", x.slice(0, -sequences, {})},
                                               {"epsilon", config_.epsilon},
                                               {"logits", own(logits)},
                                               {"text", own(text)},
                                               {"lengths", own(lengths_)}});
  const bool samples = sampling_.temperature > 0;
  if (samples) {
    arguments = joined(arguments, {{"seed", sampling_.seed + first_sequence},
                                   {"temperature", sampling_.temperature},
                                   {"top_k", std::min(sampling_.top_k, config_.vocabulary)},
                                   {"top_p", sampling_.top_p}});
  }
  device_.run(with_matrices(kHead, {"head"}, weights_.is_quantised)
                  .append(samples ? kSampled : kGreedy)
                  .append(kAppend),
              arguments);
}

}  // namespace llama
