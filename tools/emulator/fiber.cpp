#include "tools/emulator/fiber.hpp"

#include <ucontext.h>

#include <array>
#include <utility>
#include <vector>

namespace kiln::emulator {

// swapcontext makes a system call, so it only starts a stack. After that, the compiler's own longjmp
// switches: the C library's is watched by sanitizers and by _FORTIFY_SOURCE, which take a change of stacks
// for a fault.
using Landing = std::array<void*, 5>;

struct Fiber::Stack {
  Landing start;
  Landing resume;
  void (*body)();
  std::array<char, 256 << 10> bytes;
};

namespace {

Landing scheduler;
Fiber::Stack* entered;

std::vector<Fiber::Stack*>& spare_stacks() {
  static auto& stacks = *new std::vector<Fiber::Stack*>;
  return stacks;
}

[[noreturn, gnu::noinline]] void jump_to(Landing& landing) { __builtin_longjmp(landing.data(), 1); }

// Marks the place that each of the stack's fibers starts from.
void enter_stack() {
  if (__builtin_setjmp(entered->start.data()) != 0) entered->body();
  Fiber::leave();
}

Fiber::Stack* new_stack() {
  entered = new Fiber::Stack;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = entered->bytes.data(), .ss_flags = 0, .ss_size = entered->bytes.size()};
  makecontext(&context, enter_stack, 0);
  if (__builtin_setjmp(scheduler.data()) == 0) setcontext(&context);
  return entered;
}

}  // namespace

Fiber::Fiber(void (*body)()) : stack_(spare_stacks().empty() ? new_stack() : spare_stacks().back()) {
  if (!spare_stacks().empty()) spare_stacks().pop_back();
  stack_->body = body;
}

Fiber::~Fiber() { spare_stacks().push_back(stack_); }

void Fiber::resume() {
  entered = stack_;
  if (__builtin_setjmp(scheduler.data()) != 0) return;
  jump_to(std::exchange(has_started_, true) ? stack_->resume : stack_->start);
}

void Fiber::suspend() {
  if (__builtin_setjmp(stack_->resume.data()) == 0) leave();
}

void Fiber::leave() { jump_to(scheduler); }

}  // namespace kiln::emulator
