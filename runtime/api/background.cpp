#include "runtime/api/background.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <list>
#include <mutex>
#include <vector>

namespace kiln {
namespace {

using namespace std::chrono_literals;

struct Task {
  std::shared_future<void> end;
  std::atomic<bool>* is_stopping;
  pid_t process = getpid();

  // A fork's child has the task but not its thread, for which even the destructor would wait.
  bool is_ours() const { return process == getpid(); }
  bool has_ended() const { return is_ours() && end.wait_for(0s) == std::future_status::ready; }
};

// Those of every runtime. They are never destroyed, since a static runtime may outlive them.
std::mutex tasks_mutex;
std::list<Task>& all_tasks() {
  static auto& tasks = *new std::list<Task>;
  return tasks;
}

// Null stands for every runtime's flag.
std::vector<std::shared_future<void>> ask_to_stop(const std::atomic<bool>* flag) {
  const std::scoped_lock lock(tasks_mutex);
  std::vector<std::shared_future<void>> ends;
  for (const Task& task : all_tasks()) {
    if (!task.is_ours() || task.has_ended() || (flag != nullptr && task.is_stopping != flag)) continue;
    *task.is_stopping = true;
    ends.push_back(task.end);
  }
  return ends;
}

void stop_all() noexcept {
  // The work itself may have called exit, in a log callback.
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  for (const auto& end : ask_to_stop(nullptr)) end.wait_until(deadline);
}

[[gnu::constructor]] void prepare_for_exit() {
  // A child that was forked while another thread held the mutex could never exit.
  const auto unlock = [] { tasks_mutex.unlock(); };
  pthread_atfork([] { tasks_mutex.lock(); }, unlock, unlock);

  // `exit` destroys its own thread's objects before any static, whenever that was made.
  struct Stopper {
    ~Stopper() { stop_all(); }
  };
  if (gettid() == getpid()) thread_local const Stopper kStopper;
}

}  // namespace

std::shared_future<void> Background::start(std::function<void()> work) {
  stop_before_present_statics();
  const std::scoped_lock lock(tasks_mutex);
  all_tasks().remove_if(std::mem_fn(&Task::has_ended));
  return all_tasks().emplace_back(std::async(std::launch::async, std::move(work)), &is_stopping_).end;
}

void Background::stop() noexcept {
  is_stopping_ = true;
  for (const auto& end : ask_to_stop(&is_stopping_)) end.wait();
  const std::scoped_lock lock(tasks_mutex);
  all_tasks().remove_if(std::mem_fn(&Task::has_ended));
}

void Background::stop_before_present_statics() { static_cast<void>(std::atexit(stop_all)); }

}  // namespace kiln
