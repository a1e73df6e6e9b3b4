// The executables of every size in a range, in little memory.
#pragma once

#include <deque>
#include <mutex>

#include "runtime/dispatch/executable.hpp"

namespace kiln {

/// Neighbouring sizes launch the same kernels, and differ in a few numbers. So the table keeps each distinct
/// *form*, which is an executable without its numbers, and for each size the numbers that set it apart.
class ExecutableTable {
 public:
  explicit ExecutableTable(Int count) : rows_(count) {}

  /// Any number of threads may set different ones.
  void set(Int number, Executable executable);

  /// It parses, plans and hashes nothing.
  std::shared_ptr<const Executable> get(Int number) const;

 private:
  struct Form {
    Executable blank;
    std::vector<std::uint64_t> usual;  // The numbers of the first size that had it.
  };

  struct Change {
    std::size_t place;
    std::uint64_t value;
  };

  struct Row {
    const Form* form = nullptr;
    std::vector<Change> changes;
  };

  std::deque<Form> forms_;
  std::vector<Row> rows_;

  mutable std::mutex mutex_;
  mutable Int latest_number_ = -1;
  mutable std::shared_ptr<const Executable> latest_;
};

}  // namespace kiln
