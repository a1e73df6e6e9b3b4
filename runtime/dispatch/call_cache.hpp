#pragma once

#include <shared_mutex>

#include "runtime/dispatch/executable.hpp"

namespace kiln {

/// Takes a warm call from its arguments straight to its executable, without parsing or planning.
class CallCache {
 public:
  using Entry = std::shared_ptr<const Executable>;

  /// The bytes of all that a signature holds, but for the values of scalars. `generation` counts the
  /// changes to the runtime's user code.
  static std::string key_of(const cuda::Context& context, std::string_view program,
                            const Arguments& arguments, const Options& options, int generation = 0);

  /// Null on a miss.
  Entry find(std::string key, const Arguments& arguments) const;
  void add(std::string key, const Arguments& arguments, const Entry& executable);
  void clear();

 private:
  mutable std::shared_mutex mutex_;

  /// Which integers count is known only from lowering. Any executable under the plain key tells; if some
  /// do, the right one is under the key followed by their values.
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace kiln
