#include "base/child_process.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstring>

#include "base/fail.hpp"

namespace kiln {
namespace {

struct Answer {
  int value = 0;
  ErrorCode code = ErrorCode::driver;
  std::array<char, 2048> error = {};
};

static_assert(sizeof(Answer) <= PIPE_BUF, "it must arrive in one piece");

[[noreturn]] void answer(const std::function<int()>& question, int pipe) noexcept {
  Answer answer;
  try {
    answer.value = question();
  } catch (const std::exception& error) {
    if (const auto* ours = dynamic_cast<const Error*>(&error)) answer.code = ours->code();
    std::string_view(error.what()).copy(answer.error.data(), answer.error.size() - 1);
  }
  // The statics and the buffered output are the parent's.
  _exit(write(pipe, &answer, sizeof(answer)) < 0 ? 1 : 0);
}

}  // namespace

int ask_child_process(const std::function<int()>& question) {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail(ErrorCode::io, "cannot open a pipe: {}", std::strerror(errno));
  const pid_t child = fork();
  const int fork_error = errno;
  if (child == 0) answer(question, ends[1]);
  close(ends[1]);
  Answer answer;
  const bool has_answered = TEMP_FAILURE_RETRY(read(ends[0], &answer, sizeof(answer))) == sizeof(answer);
  close(ends[0]);
  if (child < 0) fail(ErrorCode::io, "cannot fork a helper process: {}", std::strerror(fork_error));
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  if (!has_answered) fail(ErrorCode::io, "a helper process died before it had answered");
  if (answer.error[0] != '\0') throw Error(answer.code, answer.error.data());
  return answer.value;
}

}  // namespace kiln
