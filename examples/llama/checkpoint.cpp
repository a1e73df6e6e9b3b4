#include "checkpoint.hpp"

#include <set>

#include "json_file.hpp"

namespace llama {

Checkpoint::Checkpoint(const std::filesystem::path& folder) {
  std::set<std::string> files = {"model.safetensors"};
  if (const auto index = folder / "model.safetensors.index.json"; std::filesystem::exists(index)) {
    files.clear();
    with_file(index, [&](std::ifstream& file) {
      const Json json = Json::parse(file);
      for (const Json& shard : json.at("weight_map")) files.insert(shard.get<std::string>());
    });
  }
  for (const std::string& file : files) add_file(folder / file);
}

// A file is the length of its header in 8 bytes, the header in JSON, and the data that its offsets count in.
void Checkpoint::add_file(const std::filesystem::path& path) {
  with_file(path, [&](std::ifstream& file) {
    constexpr std::uint64_t kLongestHeader = 100'000'000;
    const std::uint64_t size = std::filesystem::file_size(path);
    std::uint64_t length = 0;
    file.read(reinterpret_cast<char*>(&length), sizeof(length));
    require(file && length <= std::min(size - sizeof(length), kLongestHeader),
            "it is cut short, or is not a safetensors file");
    std::string text(length, '\0');
    file.read(text.data(), std::ssize(text));
    const std::uint64_t start = sizeof(length) + length;
    const Json header = Json::parse(text);
    for (const auto& item : header.items()) {
      if (item.key() == "__metadata__") continue;
      const auto [begin, end] = item.value().at("data_offsets").get<std::array<std::uint64_t, 2>>();
      require(begin <= end && end <= size - start, "it is cut short, before the end of '" + item.key() + "'");
      const Entry entry = {path, item.value().at("dtype"), item.value().at("shape").get<kiln::Dims>(),
                           start + begin, start + end};
      require(entries_.emplace(item.key(), entry).second, "another shard has '" + item.key() + "' too");
    }
  });
}

std::pair<kiln::DType, std::vector<char>> Checkpoint::read(const std::string& name,
                                                           const kiln::Dims& shape) const {
  require(has(name), "the checkpoint has no tensor '" + name + "'");
  const Entry& entry = entries_.at(name);
  return with_file(entry.path, [&](std::ifstream& file) {
    const std::map<std::string, kiln::DType> dtypes = {
        {"BF16", kiln::bf16}, {"F16", kiln::f16}, {"F32", kiln::f32}};
    require(dtypes.contains(entry.dtype), "'" + name + "' is " + entry.dtype + ", and not BF16, F16 or F32");
    require(entry.shape == shape, "'" + name + "' has the shape " + Json(entry.shape).dump() +
                                      ", but config.json implies " + Json(shape).dump());
    const kiln::DType dtype = dtypes.at(entry.dtype);
    std::uint64_t byte_count = kiln::size_of(dtype);
    for (const std::int64_t extent : shape) byte_count *= extent;
    require(entry.end - entry.begin == byte_count, "the offsets of '" + name + "' do not fit its shape");
    std::vector<char> bytes(byte_count);
    file.seekg(static_cast<std::streamoff>(entry.begin));
    require(file.read(bytes.data(), std::ssize(bytes)).good(), "'" + name + "' cannot be read");
    return std::pair(dtype, std::move(bytes));
  });
}

}  // namespace llama
