#pragma once

#include <list>
#include <mutex>

#include "runtime/dispatch/executable.hpp"

namespace kiln {

/// Takes a warm call from its arguments straight to its executable, without parsing or planning.
class CallCache {
 public:
  using Entry = std::shared_ptr<const Executable>;

  /// Beyond `limit` bytes of the host's memory, it forgets the calls that were made longest ago.
  explicit CallCache(Int limit) : limit_(limit) {}

  /// The bytes of all that a signature holds, but for the values of scalars. `generation` counts the
  /// changes to the runtime's user code.
  static std::string key_of(const cuda::Context& context, std::string_view program,
                            const Arguments& arguments, const Options& options, int generation = 0);

  /// Null on a miss.
  Entry find(std::string key, const Arguments& arguments);
  void add(std::string key, const Arguments& arguments, const Entry& executable);
  void clear();

 private:
  struct Item {
    std::string key;
    Entry executable;
    Int bytes;
  };

  Entry use(const std::string& key);

  const Int limit_;
  std::mutex mutex_;
  Int bytes_ = 0;
  std::list<Item> items_;  // The latest used first.
  /// Which integers count is known only from lowering. The executable under the plain key tells, and those
  /// for other integers are under that key followed by theirs.
  std::unordered_map<std::string_view, std::list<Item>::iterator> places_;
};

}  // namespace kiln
