#include "tools/cli/workers.hpp"

#include <malloc.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <list>
#include <system_error>
#include <utility>
#include <vector>

#include "tools/cli/output.hpp"
#include "tools/support/print.hpp"

namespace kiln::cli {
namespace {

constexpr std::size_t kLongestReply = 16 << 10;

std::atomic<bool> has_signal = false;
std::atomic<int> last_signal = 0;

void note_signal(int number) {
  last_signal = number;
  has_signal = true;
}

using Work = std::function<std::string(Int)>;

// It never returns, and destroys nothing: the parent's objects are the parent's to close.
[[noreturn]] void serve(int socket, const Work& work) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Each compile would give its memory back to the system, and the next would fault it in again.
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TOP_PAD, 16 << 20);
  for (Int number = 0; recv(socket, &number, sizeof(number), 0) == sizeof(number);) {
    // An empty message would pass for the end.
    const std::string reply = "=" + work(number);
    send(socket, reply.data(), std::min(reply.size(), kLongestReply), MSG_NOSIGNAL);
  }
  _exit(0);
}

class Worker {
 public:
  Worker(const Work& work, Int first) {
    std::array<int, 2> ends = {-1, -1};
    const bool has_sockets = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0;
    process_ = has_sockets ? fork() : -1;
    const int error = errno;
    close(ends[process_ == 0 ? 0 : 1]);
    if (process_ == 0) serve(ends[1], work);
    socket_ = ends[0];
    if (process_ < 0) {
      close(socket_);
      throw std::system_error(error, std::generic_category(), "cannot start a worker");
    }
    assign(first);
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  ~Worker() {
    dismiss();
    if (process_ > 0) reap();
    close(socket_);
  }

  int socket() const { return socket_; }
  Int job() const { return job_; }

  void assign(Int number) {
    job_ = number;
    send(socket_, &job_, sizeof(job_), MSG_NOSIGNAL);
  }

  // Later workers hold this socket too, so to close it would tell the child nothing.
  void dismiss() const { shutdown(socket_, SHUT_WR); }

  Outcome receive() {
    std::string reply(kLongestReply, '\0');
    const ssize_t size = recv(socket_, reply.data(), reply.size(), 0);
    if (size > 0) return {reply.substr(1, size - 1)};
    dismiss();
    const int status = reap();
    return {WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : formatted("status {}", WEXITSTATUS(status)),
            false};
  }

 private:
  int reap() {
    int status = 0;
    waitpid(std::exchange(process_, 0), &status, 0);
    return status;
  }

  pid_t process_;
  int socket_;
  Int job_ = 0;
};

}  // namespace

const std::atomic<bool>& is_interrupted() {
  [[maybe_unused]] static const bool is_listening = [] {
    struct sigaction action = {};
    action.sa_handler = note_signal;
    action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
    for (const int number : {SIGINT, SIGTERM}) {
      // A shell has its background jobs ignore SIGINT.
      if (std::signal(number, SIG_IGN) != SIG_IGN) sigaction(number, &action, nullptr);
    }
    return true;
  }();
  return has_signal;
}

void end_if_interrupted() {
  if (!is_interrupted()) return;
  complain("interrupted. What is done is kept, and the same command does the rest.");
  finish_output();
  static_cast<void>(std::raise(last_signal));
  // The first process of a container is immune.
  _exit(128 + last_signal);
}

void run_in_workers(Int count, int processes, const Work& work,
                    const std::function<void(Int, const Outcome&)>& report) {
  std::list<Worker> busy;
  std::list<Worker> dismissed;
  Int next = 0;
  const auto has_more = [&] { return next < count && !is_interrupted(); };
  while (has_more() || !busy.empty()) {
    try {
      for (; has_more() && std::ssize(busy) < processes; ++next) busy.emplace_back(work, next);
    } catch (const std::system_error&) {
      if (busy.empty()) throw;
      processes = static_cast<int>(busy.size());
    }
    std::vector<pollfd> sockets;
    for (const Worker& worker : busy) sockets.push_back({worker.socket(), POLLIN, 0});
    if (sockets.empty() || poll(sockets.data(), sockets.size(), -1) < 0) continue;
    auto after = busy.begin();
    for (const pollfd& socket : sockets) {
      const auto worker = after++;
      if (socket.revents == 0) continue;
      const Outcome outcome = worker->receive();
      report(worker->job(), outcome);
      if (!outcome.has_returned) {
        busy.erase(worker);
      } else if (has_more()) {
        worker->assign(next++);
      } else {
        // They end side by side.
        worker->dismiss();
        dismissed.splice(dismissed.end(), busy, worker);
      }
    }
  }
}

}  // namespace kiln::cli
