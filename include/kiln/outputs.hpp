#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kiln/tensor.hpp"

namespace kiln {

struct Output {
  std::string name;
  Tensor tensor;
};

/// The tensors that a program created, in the order of their first assignment.
class KILN_API Outputs {
 public:
  /// Throws if there is none of that name.
  const Tensor& at(std::string_view name) const;

  bool empty() const { return items_.empty(); }
  std::size_t size() const { return items_.size(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  friend class Runtime;

  std::vector<Output> items_;
};

}  // namespace kiln
