#include "tests/support/assortment.hpp"

#include "tests/support/harness.hpp"

namespace kiln::test {

std::vector<Signature> assortment() {
  const std::string ordered = "maximum(x, -x) // minimum(x, 2) % relu(x)";
  const std::string real = "y = gelu(silu(tanh(sqrt(log(exp(x / s)))))) + " + ordered;
  Signature invariant =
      signature_from("o = attention(q, k, k); y = rms_norm(x) @ w.T",
                     {"q=f16[20,8,1,64]", "k=f16[20,2,9999,64]", "x=f16[1,2048]", "w=f16[8192,2048]"});
  invariant.options.batch_invariant = true;
  return {
      invariant,
      signature_from(real, {"x=bf16[1000]", "s=0.5"}),
      signature_from(real + "; z = cast(x, f16)", {"x=f64[9,5]", "s=true"}),
      signature_from("y = " + ordered + " - x * x + (abs(x) << x) ** x", {"x=i8[1000]"}),
      signature_from("y = log(exp(x / s)) - x * 1j", {"x=c64[1000]", "s=1+2j"}),
      signature_from("y = mean(x, 1); z = max(x, 2)", {"x=f16[64,512,512]"}),
      signature_from("y = argmin(x) + var(x, 0) + logsumexp(x, 0)", {"x=f32[30001,33]"}),
      signature_from("y = argmax(x, 1); z = softmax(w)", {"x=bf16[64,151936]", "w=f32[999,7]"}),
      signature_from("y = softmax(x); z = x.T", {"x=bf16[64,50257]"}),
      signature_from("y = min(a[:, None] + b, -1); z = p @ m",
                     {"a=f16[99,70]", "b=f16[99,70]", "p=f32[999,3]", "m=f32[3,3]"}),
      signature_from("r = sum(x * z.T, 1); c = max(x, 0)", {"x=f16[2000,3000]", "z=f16[3000,2000]"}),
      signature_from("y = cumsum(x * x, 1) + 1", {"x=f16[64,999]"}),
      signature_from("y = linear_scan(a, x, 0, lengths=n) * normal(s, x.shape)",
                     {"a=f32[9999,1]", "x=f16[9999,64]", "n=i32[9]", "s=1"}),
      signature_from("y = sample(x, 1, top_k=9); z = sort(concat((x[:, :9], x[:, -9:]), 1))",
                     {"x=bf16[2,9999]"}),
      signature_from("y = bincount(i, 9, v)", {"i=i32[9999]", "v=bf16[9999]"}),
      signature_from("y = searchsorted(bincount(i, 9), i); z = argsort(i)", {"i=u16[99999]"}),
      signature_from("c = relu(a @ b.T)", {"a=bf16[4096,4096]", "b=bf16[4096,4096]"}),
      signature_from("c = gelu(a @ b.T)", {"a=f8e4m3[16,4096]", "b=f8e5m2[4096,4096]"}),
      signature_from("c = matmul(a, a, precision='split') + a", {"a=f32[2048,2048]"}),
      signature_from("c = swiglu(a @ b.T); d = reglu(a[:16] @ b)",
                     {"a=bf16[2048,2048]", "b=bf16[2048,2048]"}),
      signature_from("y = swiglu(layer_norm(x, g) @ w.T)",
                     {"x=bf16[2,2048]", "g=bf16[2048]", "w=bf16[8192,2048]"}),
      signature_from("c = matmul(a, a.T, dtype=i32); d = z @ z", {"a=i8[2048,1024]", "z=c128[512,512]"}),
      signature_from("y = argmax(a @ b.T + v, 1)", {"a=f16[1024,128]", "b=f16[9001,128]", "v=f32[9001]"}),
      signature_from("y = a * b[::3] + b[1::3]", {"a=f32[999,1]", "b=f32[999]"}),
      signature_from("y = x @ dequantize(q, s).T; z = x[:9] @ cast(book[unpack_bits(q, 4)], f16).T",
                     {"x=f16[64,2048]", "q=u8[4096,1024]", "s=f16[4096,16]", "book=f32[16]"}),
      signature_from("y = rms_norm(x) @ dequantize(q, s).T",
                     {"x=bf16[1,4096]", "q=u8[4096,2048]", "s=bf16[4096,32]"}),
      signature_from("c = scaled_matmul(a, a.T, s, t)",
                     {"a=f8e4m3[2048,1024]", "s=f32[2048,8]", "t=f32[8,16]"}),
      signature_from("c = a.T @ b", {"a=f16[99,70]", "b=f16[99,71]"}),
      signature_from("c = a @ a; d = matmul(a, a, precision='tf32')", {"a=f32[2048,2048]"}),
      signature_from("o = attention(q, k, k, causal=True, mask=lambda b, h, i, j: d[i] == d[j])",
                     {"q=bf16[2,8,999,128]", "k=bf16[2,2,999,128]", "d=i32[999]"}),
      signature_from("o, l = attention(q, k, k, lengths=n, pages=t, return_lse=True)",
                     {"q=f16[4,8,1,64]", "k=f8e4m3[99,2,16,64]", "n=i32[4]", "t=i32[4,99]"}),
      signature_from("p = pack_segments(x, n, 9); q = pack_segments(x, n[:5], 9)",
                     {"x=f16[99,64]", "n=i32[5000]"}),
      signature_from("y = segment_sum(unpack_segments(p, n, 99)[i], n); q, s = quantize_mx(y, f8e4m3)",
                     {"p=f16[9,20,64]", "n=i32[9]", "i=i64[500]"}),
      signature_from("y = segment_matmul(x, w, n)", {"x=bf16[999,256]", "w=bf16[8,256,256]", "n=i32[8]"})};
}

}  // namespace kiln::test
