#include "runtime/dispatch/background.hpp"

#include <unistd.h>

namespace kiln {

std::shared_future<void> Background::start(std::function<void()> work) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(tasks_, [](const auto& task) {
    return task->process == getpid() &&
           task->end.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  tasks_.push_back(std::make_unique<Task>(Task{std::async(std::launch::async, std::move(work)), getpid()}));
  return tasks_.back()->end;
}

void Background::stop() noexcept {
  is_stopping_ = true;
  std::unique_lock lock(mutex_);
  std::vector<std::unique_ptr<Task>> tasks = std::move(tasks_);
  lock.unlock();
  for (auto& task : tasks) {
    // A fork's child has the task but not its thread, for which even the destructor would wait.
    task->process == getpid() ? task->end.wait() : static_cast<void>(task.release());
  }
}

}  // namespace kiln
