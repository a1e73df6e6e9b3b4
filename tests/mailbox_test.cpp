// prelude/mailbox.cuh on its own, since no program that is used rightly loses a message.
#include "tests/support/harness.hpp"
#include "tests/support/raw_kernel.hpp"

namespace kiln::test {
namespace {

constexpr const char* kSource = R"(#include "prelude/mailbox.cuh"
namespace kiln {
struct Kernel {
  Mailbox<i64, 10000> mailbox;
  i64 is_sent;
  i64* received;
};
extern "C" __global__ void deliver(const Kernel __grid_constant__ kernel) {
  if (thread_index() != 0) return;
  if (block_index() == 0 && kernel.is_sent != 0) kernel.mailbox.send(0, 42);
  if (block_index() == 0) return;
  const int slot[] = {0};
  i64 values[1];
  kernel.mailbox.receive(slot, {true}, values);
  *kernel.received = values[0];
}
})";

constexpr Int kTagHalf = 7;
constexpr Int kSite = 5;

struct Delivery {
  HostArray slot;
  double received;
  double report;
};

Delivery deliver(const HostArray& old_slot, bool is_sent) {
  const Stream stream = runtime().create_stream();
  const Tensor slot = to_device(runtime(), old_slot, stream);
  const Tensor report = to_device(runtime(), filled(i32, {1}, 0), stream);
  const Tensor received = to_device(runtime(), filled(i64, {1}, 0), stream);
  const auto address = [](const Tensor& tensor) { return std::bit_cast<Int>(tensor.data()); };
  std::array<Int, 6> words = {
      address(slot), (kTagHalf << 32) + kTagHalf, address(report), kSite, is_sent ? 1 : 0, address(received)};

  launch({.name = "deliver", .source = kSource, .blocks = 2}, {words.data()}, stream);
  return {to_host(runtime(), slot, stream), to_host(runtime(), received, stream).real(0),
          to_host(runtime(), report, stream).real(0)};
}

TEST_CASE("a message arrives, and is erased") {
  const Delivery delivery = deliver(filled(i32, {4}, -1), true);
  CHECK(delivery.received == 42);
  CHECK(delivery.report == 0);
  check_close(delivery.slot, filled(i32, {4}, 0));
}

TEST_CASE("a reader takes no message with half of another tag, and reports that none came") {
  constexpr Int kSharedWorkspace = 3;
  CHECK(deliver(integers_of(i32, {9, kTagHalf, 0, kTagHalf}), false).received == 9);
  for (const HostArray& slot :
       {integers_of(i32, {9, kTagHalf, 0, 1}), integers_of(i32, {9, 1, 0, kTagHalf})}) {
    const Delivery delivery = deliver(slot, false);
    CHECK(delivery.report == (kSite << 8) + kSharedWorkspace);
    check_close(delivery.slot, filled(i32, {4}, 0));
  }
}

}  // namespace
}  // namespace kiln::test
