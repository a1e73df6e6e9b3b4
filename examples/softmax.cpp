// The shortest way in: Kiln's own memory, and a formula in C++.
#include <array>
#include <iostream>
#include <kiln/kiln.hpp>

int main() try {
  std::array<float, 4> values = {0, 0, 0, 1.0986123F};

  kiln::Runtime rt;
  const kiln::Tensor x = rt.empty(kiln::f32, {2, 2});
  rt.upload(x, values.data(), sizeof(values));

  const kiln::Expr e = kiln::exp(x - kiln::max(x, {1}, true));
  const kiln::Tensor y = rt.eval(e / kiln::sum(e, {1}, true));

  rt.download(values.data(), sizeof(values), y);
  for (const float value : values) std::cout << value << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
