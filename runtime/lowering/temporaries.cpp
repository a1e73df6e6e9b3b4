#include "runtime/lowering/temporaries.hpp"

namespace kiln {
namespace {

// A temporary is computed anyway once this many writes have gone beside it, so that no program checks each
// temporary against each write.
constexpr int kMostWritesSurvived = 16;

}  // namespace

const Array* Temporaries::find(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : found->second.get();
}

void Temporaries::set(const Program& program, const std::string& name, Array value) {
  const auto& held = values_[name] = std::make_shared<Array>(std::move(value));
  for (View& view : with_indices(views_of(held->node))) {
    const int base = program.base_of(view.buffer);
    if (base == kPositions || program.buffers[base].role == Buffer::Role::temporary) continue;
    readers_[base].push_back({held, name, std::move(view)});
  }
}

void Temporaries::protect_from(Program& program, const View& target) {
  const int base = program.base_of(target.buffer);
  protect_readers_of(base, program, target);
  for (const auto& [first, second] : program.overlapping) {
    if (first == base) protect_readers_of(second, program, target);
    if (second == base) protect_readers_of(first, program, target);
  }
}

void Temporaries::protect_readers_of(int buffer, Program& program, const View& target) {
  std::vector<Reader>& readers = readers_[buffer];
  for (Reader& reader : readers) {
    const auto value = reader.value.lock();
    if (value &&
        (program.may_overlap(reader.view, target) || ++reader.writes_survived > kMostWritesSurvived)) {
      values_[reader.name] = std::make_shared<Array>(copy_to_temporary(program, *value));
    }
  }
  std::erase_if(readers, [](const Reader& reader) { return reader.value.expired(); });
}

}  // namespace kiln
