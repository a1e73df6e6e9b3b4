#include "tools/support/npy.hpp"

#include <cstring>

#include "base/fail.hpp"
#include "base/spelling.hpp"
#include "cache/files.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/workload/notation.hpp"
#include "tools/support/read_file.hpp"

namespace kiln {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// Without the character that gives the byte order.
using Code = std::pair<std::string_view, DType>;
constexpr auto kCodes = std::to_array<Code>({{"b1", boolean},
                                             {"i1", i8},
                                             {"u1", u8},
                                             {"u2", u16},
                                             {"u4", u32},
                                             {"u8", u64},
                                             {"i2", i16},
                                             {"i4", i32},
                                             {"i8", i64},
                                             {"f2", f16},
                                             {"f4", f32},
                                             {"f8", f64},
                                             {"c8", c64},
                                             {"c16", c128}});

// What follows `'key':` in the header, between `open` and `close`.
std::string_view field(std::string_view header, std::string_view key, char open, std::string_view close) {
  const std::size_t at = header.find(formatted("'{}'", key));
  const std::size_t begin = at == std::string_view::npos ? at : header.find(open, at + key.size() + 2);
  const std::size_t end = begin == std::string_view::npos ? begin : header.find_first_of(close, begin + 1);
  if (end == std::string_view::npos) fail(ErrorCode::io, "its header has no '{}'", key);
  return header.substr(begin + 1, end - begin - 1);
}

bool is_beyond_numpy(DType dtype) { return dtype == bf16 || is_fp8(dtype); }

// As "<f4". A structured dtype is a list, in which the names of fields may look like that.
std::string_view descr_in(std::string_view header) {
  if (!trimmed(field(header, "descr", ':', ",}")).starts_with('\'')) {
    fail(ErrorCode::dtype, "its dtype is structured; save each field as an array of its own");
  }
  return field(header, "descr", '\'', "'");
}

// What the file's elements are, before any rounding to `wanted`.
DType stored_dtype(std::string_view descr, std::optional<DType> wanted) {
  std::string_view code = descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  if (code == "?") code = "b1";
  // ml_dtypes saves its dtypes as V2, V1 and f1.
  const auto holds_bits_of = [&](DType dtype) {
    return code.size() == 2 && code[1] == '0' + size_of(dtype) &&
           (code == "f1" || code.find_first_of("Vui") == 0);
  };
  if (wanted && is_beyond_numpy(*wanted) && holds_bits_of(*wanted)) return *wanted;
  const auto* known = std::ranges::find(kCodes, code, &Code::first);
  if (known != kCodes.end()) return known->second;
  const char* advice = "convert it with astype";
  if (holds_bits_of(bf16)) advice = "if it holds the bits of bf16, write FILE.npy:bf16";
  if (holds_bits_of(f8e4m3)) advice = "if it holds fp8, write FILE.npy:f8e4m3 or FILE.npy:f8e5m2";
  fail(ErrorCode::dtype, "Kiln has no dtype for NumPy's '{}'; {}", descr, advice);
}

void reverse_byte_order(HostArray& array) {
  const int size = size_of(array.dtype) / (kind_of(array.dtype) == Kind::complex ? 2 : 1);
  for (auto number = array.bytes.begin(); number != array.bytes.end(); number += size) {
    std::reverse(number, number + size);
  }
}

HostArray rounded_to(DType dtype, const HostArray& array) {
  if (kind_of(array.dtype) != Kind::real || kind_of(dtype) != Kind::real) {
    fail(ErrorCode::dtype, "it holds {}, which cannot be read as {}; use cast in the program",
         name_of(array.dtype), name_of(dtype));
  }
  HostArray rounded(dtype, array.shape);
  for (Int i = 0; i < array.size(); ++i) rounded.set(i, array.at(i));
  return rounded;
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

HostArray parse_npy(std::string_view file, std::optional<DType> wanted) {
  constexpr std::size_t kLengthAt = 8;
  if (!file.starts_with(kMagic) || file.size() < kLengthAt + 4) fail(ErrorCode::io, "it is not a .npy file");
  const std::size_t length_bytes = file[kMagic.size()] == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, file.data() + kLengthAt, length_bytes);
  file.remove_prefix(kLengthAt + length_bytes);
  if (length > file.size()) fail(ErrorCode::io, "its header is cut short");
  // Python has two kinds of quotes.
  std::string header(file.substr(0, length));
  std::ranges::replace(header, '"', '\'');
  const std::string_view data = file.substr(length);

  const std::string_view descr = descr_in(header);
  const DType dtype = stored_dtype(descr, wanted);
  // Python writes a tuple of one as "(3,)".
  std::string_view extents = field(header, "shape", '(', ")");
  extents = extents.substr(0, extents.find_last_not_of(", ") + 1);
  const Dims shape = std::get<TensorSpec>(read_argument(formatted("u8[{}]", extents), {})).shape;
  const Int bytes = element_count(shape) * size_of(dtype);
  if (bytes != std::ssize(data)) {
    fail(ErrorCode::io, "{} takes {} bytes, but the file holds {}", to_string(dtype, shape), bytes,
         data.size());
  }
  HostArray array(dtype, shape);
  if (field(header, "fortran_order", ':', ",}").find("True") != std::string_view::npos) {
    copy_from_column_major(array, data);
  } else {
    array.bytes = data;
  }
  if (descr.starts_with('>')) reverse_byte_order(array);
  if (wanted && *wanted != dtype) return rounded_to(*wanted, array);
  return array;
}

}  // namespace

HostArray read_npy(const std::filesystem::path& path, std::optional<DType> dtype) {
  const auto file = read_file(path);
  if (!file) fail(ErrorCode::io, "cannot read {}: {}", path.string(), std::generic_category().message(errno));
  return within([&] { return path.string(); }, [&] { return parse_npy(*file, dtype); });
}

void write_npy(const std::filesystem::path& path, const HostArray& array) {
  if (is_beyond_numpy(array.dtype)) return write_npy(path, rounded_to(f32, array));
  constexpr Int kPrefixBytes = 10;
  std::string header = formatted("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 size_of(array.dtype) == 1 ? '|' : '<',
                                 std::ranges::find(kCodes, array.dtype, &Code::second)->first,
                                 joined(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  header.resize(round_up(kPrefixBytes + std::ssize(header) + 1, 64) - kPrefixBytes - 1, ' ');
  header += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(header.size() % 256),
                                          static_cast<char>(header.size() / 256)};
  cache::overwrite_file(path, std::string(kMagic) + version_and_length + header + array.bytes);
}

}  // namespace kiln
