#include "runtime/dispatch/executable_table.hpp"

#include <utility>

namespace kiln {

// Forms are compared whole, so a field that visit_numbers leaves out costs memory, and is never wrong.
void ExecutableTable::set(Int number, Executable executable) {
  std::vector<std::uint64_t> numbers;
  executable.visit_numbers([&](std::uint64_t& word) { numbers.push_back(std::exchange(word, 0)); });
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find(forms_, executable, &Form::blank);
  const Form& form =
      found != forms_.end() ? *found : forms_.emplace_back(Form{std::move(executable), numbers});
  lock.unlock();

  Row& row = rows_[number];
  row.form = &form;
  for (std::size_t place = 0; place < numbers.size(); ++place) {
    if (numbers[place] != form.usual[place]) row.changes.push_back({place, numbers[place]});
  }
  row.changes.shrink_to_fit();
}

std::shared_ptr<const Executable> ExecutableTable::get(Int number) const {
  const std::scoped_lock lock(mutex_);
  if (number == latest_number_) return latest_;
  const Row& row = rows_[number];
  const auto executable = std::make_shared<Executable>(row.form->blank);
  auto change = row.changes.begin();
  std::size_t place = 0;
  executable->visit_numbers([&](std::uint64_t& word) {
    const bool is_changed = change != row.changes.end() && change->place == place;
    word = is_changed ? (change++)->value : row.form->usual[place];
    ++place;
  });
  latest_number_ = number;
  return latest_ = executable;
}

}  // namespace kiln
