// A program's named temporaries. Each is computed where it is used, unless a write to what it reads comes
// first.
#pragma once

#include <map>

#include "runtime/lowering/array.hpp"

namespace kiln {

class Temporaries {
 public:
  const Array* find(const std::string& name) const;
  void set(const Program& program, const std::string& name, Array value);
  void erase(const std::string& name) { values_.erase(name); }

  /// Computes now those whose value a write to `target` would change.
  void protect_from(Program& program, const View& target);

 private:
  struct Reader {
    std::weak_ptr<Array> value;  ///< Expires when the name is assigned again, or is computed.
    std::string name;
    View view;
    int writes_survived = 0;
  };

  void protect_readers_of(int buffer, Program& program, const View& target);

  std::map<std::string, std::shared_ptr<Array>> values_;
  std::map<int, std::vector<Reader>> readers_;  ///< By the argument or output that they read.
};

}  // namespace kiln
