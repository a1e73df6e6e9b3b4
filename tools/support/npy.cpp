#include "tools/support/npy.hpp"

#include <cstring>

#include "cache/files.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/core/fail.hpp"
#include "runtime/workload/notation.hpp"
#include "tools/support/read_file.hpp"

namespace kiln {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

using Code = std::pair<std::string_view, DType>;
constexpr auto kCodes = std::to_array<Code>({{"|b1", boolean},
                                             {"|i1", i8},
                                             {"|u1", u8},
                                             {"<i2", i16},
                                             {"<i4", i32},
                                             {"<i8", i64},
                                             {"<f2", f16},
                                             {"<f4", f32},
                                             {"<f8", f64},
                                             {"<c8", c64},
                                             {"<c16", c128}});

// What follows `'key':` in the header, between `open` and `close`.
std::string_view field(std::string_view header, std::string_view key, char open, std::string_view close) {
  const std::size_t at = header.find(formatted("'{}'", key));
  const std::size_t begin = at == std::string_view::npos ? at : header.find(open, at + key.size() + 2);
  const std::size_t end = begin == std::string_view::npos ? begin : header.find_first_of(close, begin + 1);
  if (end == std::string_view::npos) fail(ErrorCode::io, "its header has no '{}'", key);
  return header.substr(begin + 1, end - begin - 1);
}

void copy_from_column_major(HostArray& array, std::string_view data) {
  const Layout layout = transpose(contiguous_layout(Dims(array.shape.rbegin(), array.shape.rend())));
  const int size = size_of(array.dtype);
  for (Int i = 0; i < array.size(); ++i) {
    Int offset = 0;
    Int rest = i;
    for (int axis = layout.rank() - 1; axis >= 0; rest /= layout.shape[axis--]) {
      offset += rest % layout.shape[axis] * layout.strides[axis];
    }
    std::memcpy(array.bytes.data() + (i * size), data.data() + (offset * size), size);
  }
}

HostArray parse_npy(std::string_view file) {
  constexpr std::size_t kLengthAt = 8;
  if (!file.starts_with(kMagic) || file.size() < kLengthAt + 4) fail(ErrorCode::io, "it is not a .npy file");
  const std::size_t length_bytes = file[kMagic.size()] == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, file.data() + kLengthAt, length_bytes);
  file.remove_prefix(kLengthAt + length_bytes);
  if (length > file.size()) fail(ErrorCode::io, "its header is cut short");
  const std::string_view header = file.substr(0, length);
  const std::string_view data = file.substr(length);

  const std::string_view code = field(header, "descr", '\'', "'");
  const auto* known = std::ranges::find(kCodes, code, &Code::first);
  if (known == kCodes.end()) {
    fail(ErrorCode::dtype, "Kiln has no dtype for NumPy's '{}'; convert it with astype", code);
  }
  // Python writes a tuple of one as "(3,)".
  std::string_view extents = field(header, "shape", '(', ")");
  extents = extents.substr(0, extents.find_last_not_of(", ") + 1);
  const Dims shape = std::get<TensorSpec>(read_argument(formatted("u8[{}]", extents), {})).shape;
  const Int bytes = element_count(shape) * size_of(known->second);
  if (bytes != std::ssize(data)) {
    fail(ErrorCode::io, "{} takes {} bytes, but the file holds {}", to_string(known->second, shape), bytes,
         data.size());
  }
  HostArray array(known->second, shape);
  if (field(header, "fortran_order", ':', ",}").find("True") != std::string_view::npos) {
    copy_from_column_major(array, data);
  } else {
    array.bytes = data;
  }
  return array;
}

}  // namespace

HostArray read_npy(const std::filesystem::path& path) {
  const auto file = read_file(path);
  if (!file) fail(ErrorCode::io, "cannot read {}: {}", path.string(), std::generic_category().message(errno));
  return within([&] { return path.string(); }, [&] { return parse_npy(*file); });
}

void write_npy(const std::filesystem::path& path, const HostArray& array) {
  if (array.dtype == bf16 || is_fp8(array.dtype)) {
    HostArray wide(f32, array.shape);
    for (Int i = 0; i < array.size(); ++i) wide.set(i, array.at(i));
    return write_npy(path, wide);
  }
  constexpr Int kPrefixBytes = 10;
  std::string header = formatted("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 std::ranges::find(kCodes, array.dtype, &Code::second)->first,
                                 joined(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  header.resize(round_up(kPrefixBytes + std::ssize(header) + 1, 64) - kPrefixBytes - 1, ' ');
  header += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(header.size() % 256),
                                          static_cast<char>(header.size() / 256)};
  cache::replace_file(path, std::string(kMagic) + version_and_length + header + array.bytes);
}

}  // namespace kiln
