#include <fmt/format.h>

#include "runtime/core/dtype.hpp"
#include "runtime/plan/gemm.hpp"

namespace kiln {
namespace {

Candidate with_tile(const Program& program, const ProductShape& shape, int tile, std::string reason) {
  LaunchBuilder builder(program, "gemm_fma", 256);
  describe_product(builder, shape, tile, tile);
  builder.define_type("Sum", compute_dtype(shape.a.dtype));
  const std::string size = fmt::format("{0}x{0}", tile);
  return {std::move(reason), {builder.finish({name_of(shape.a.dtype), size}, shape.tiles(tile, tile))}};
}

}  // namespace

Candidates plan_gemm_fma(const Program& program, const ProductShape& shape, const Target& target) {
  Candidates candidates;
  // A large tile holds 64 sums a thread, which only 4-byte ones leave registers for.
  if (size_of(shape.a.dtype) <= 4 && std::min(shape.m, shape.n) > 64 &&
      shape.tiles(128, 128) >= target.nominal_sms) {
    candidates.push_back(
        with_tile(program, shape, 128, "ordinary cores, with enough large tiles for every SM"));
  }
  candidates.push_back(
      with_tile(program, shape, 64, "ordinary cores with small tiles suit any dtype and size"));
  return candidates;
}

}  // namespace kiln
