#include "kiln/kiln.h"
#include "runtime/c/arguments.hpp"
#include "runtime/core/dlpack.hpp"
#include "tests/support/partition.hpp"

namespace kiln::test {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

using test::ok;

void ok(kiln_status* status) {
  const Owned<kiln_status> owned(status, kiln_status_destroy);
  INFO(kiln_status_message(status));
  REQUIRE(kiln_status_code(status) == KILN_OK);
}

void check_status(kiln_status* status, kiln_code code, std::string_view part) {
  const Owned<kiln_status> owned(status, kiln_status_destroy);
  CHECK(kiln_status_code(status) == code);
  check_contains(kiln_status_message(status), part);
}

kiln_settings c_settings() {
  kiln_settings chosen = {};
  chosen.size = sizeof(chosen);
  chosen.cache_dir = settings().cache_dir.c_str();
  chosen.driver = settings().driver.c_str();
  chosen.nvrtc = settings().nvrtc.c_str();
  return chosen;
}

Owned<kiln_runtime> new_runtime() {
  const kiln_settings chosen = c_settings();
  kiln_runtime* created = nullptr;
  ok(kiln_runtime_create(&chosen, &created));
  return {created, kiln_runtime_destroy};
}

constexpr DLDataType kI32 = {kDLInt, 32, 1};

DLTensor vector_like(Int* length) { return {nullptr, {kDLCUDA, 0}, 1, kI32, length, nullptr, 0}; }
DLTensor scalar_at(void* value, DLDataType type) {
  return {value, {kDLCPU, 0}, 0, type, nullptr, nullptr, 0};
}

struct Fixture {
  Owned<DLManagedTensor> allocate(const DLTensor& like) const {
    DLManagedTensor* made = nullptr;
    ok(kiln_allocate(handle.get(), &like, nullptr, &made));
    return {made, made->deleter};
  }

  Owned<DLManagedTensor> upload(const std::vector<int>& values) const {
    Int length = std::ssize(values);
    auto made = allocate(vector_like(&length));
    ok(kiln_upload(handle.get(), &made->dl_tensor, values.data(), 4 * length, nullptr));
    return made;
  }

  template <class T = int>
  std::vector<T> download(const DLTensor& tensor) const {
    std::vector<T> values(tensor.ndim > 0 ? tensor.shape[0] : 1);
    ok(kiln_download(handle.get(), values.data(), sizeof(T) * values.size(), &tensor, nullptr));
    return values;
  }

  kiln_status* prepare(const char* program, const std::vector<const char*>& names,
                       const std::vector<DLTensor>& arguments, const kiln_options* options = nullptr) {
    kiln_operation* made = nullptr;
    kiln_status* status =
        kiln_prepare(handle.get(), program, names.data(), arguments.data(), names.size(), options, &made);
    CHECK((made == nullptr) == (status != nullptr));
    operation.reset(made);
    return status;
  }

  kiln_status* launch(const std::vector<DLTensor>& values, const DLTensor* workspace = nullptr) const {
    return kiln_launch(operation.get(), values.data(), values.size(), workspace, nullptr);
  }

  Owned<kiln_runtime> handle = new_runtime();
  Owned<kiln_operation> operation = {nullptr, kiln_operation_destroy};
};

TEST_CASE_METHOD(Fixture, "C: outputs are described in the program's order, and scalars are read at launch") {
  Int length = 3;
  std::int8_t factor = 0;
  const DLTensor scalar = scalar_at(&factor, {kDLInt, 8, 1});
  ok(prepare("z = x * s; a = sum(x)", {"x", "s"}, {vector_like(&length), scalar}));
  REQUIRE(kiln_output_count(operation.get()) == 2);
  CHECK(std::string(kiln_output_name(operation.get(), 0)) == "z");
  CHECK(kiln_output(operation.get(), 1)->dtype.bits == 64);
  CHECK(kiln_output(operation.get(), 2) == nullptr);
  CHECK(kiln_output_name(operation.get(), 2) == nullptr);

  const auto x = upload({1, 2, 3});
  const auto z = allocate(*kiln_output(operation.get(), 0));
  const auto a = allocate(*kiln_output(operation.get(), 1));
  factor = -2;
  ok(launch({x->dl_tensor, scalar, z->dl_tensor, a->dl_tensor}));
  CHECK(download(z->dl_tensor) == std::vector{-2, -4, -6});
  CHECK(download<Int>(a->dl_tensor) == std::vector<Int>{6});
}

TEST_CASE_METHOD(Fixture, "C: byte offsets, strides and overlaps count, and a workspace may be passed") {
  const auto x = upload({0, 1, 2, 3, 4, 5});
  Int length = 3;
  Int backwards = -1;
  const DLTensor to = {x->dl_tensor.data, {kDLCUDA, 0}, 1, kI32, &length, nullptr, 4};
  const DLTensor from = {x->dl_tensor.data, {kDLCUDA, 0}, 1, kI32, &length, &backwards, 16};
  ok(prepare("to = source", {"to", "source"}, {to, from}));
  const auto workspace = upload(std::vector<int>(kiln_workspace_bytes(operation.get()) / 4));
  ok(launch({to, from}, &workspace->dl_tensor));
  CHECK(download(x->dl_tensor) == std::vector{0, 4, 3, 2, 4, 5});
  check_status(launch({to, from}, &to), KILN_ERROR_ARGUMENT, "workspace");
}

TEST_CASE_METHOD(Fixture, "C: the scales and the pairs of the MX formats arrive as bytes") {
  const auto x = upload({0x04030201});
  const auto y = upload({0});
  Int length = 4;
  for (const DLDataType type : {DLDataType{kDLFloat8_e8m0fnu, 8, 1}, DLDataType{kDLFloat4_e2m1fn, 4, 2}}) {
    const DLTensor bytes = {x->dl_tensor.data, {kDLCUDA, 0}, 1, type, &length, nullptr, 0};
    ok(prepare("y += sum(x)", {"x", "y"}, {bytes, y->dl_tensor}));
    ok(launch({bytes, y->dl_tensor}));
  }
  CHECK(download(y->dl_tensor) == std::vector{20});
}

TEST_CASE_METHOD(Fixture, "C: a range of sizes, with a function and a kernel of the caller's") {
  const std::array<kiln_source_file, 2> files = {
      {{"triple.cu",
        "#include \"three.h\"\ntemplate <class T> __device__ T triple(T x) { return THREE * x; }"},
       {"three.h", "#define THREE 3"}}};
  ok(kiln_define_function(handle.get(), "triple", 1, 1, files.data(), files.size()));
  const kiln_source_file kernel = {"mark.cu", R"(extern "C" __global__ void mark(T* y) { y[0] = -1; })"};
  const std::array<const char*, 2> parameters = {"T", nullptr};
  ok(kiln_define_kernel(handle.get(), "mark", "T* y", parameters.data(), &kernel, 1));
  check_status(kiln_define_function(handle.get(), "f", 1, 0, nullptr, 0), KILN_ERROR_ARGUMENT, "source file");

  const auto x = upload({1, 2, 3});
  const kiln_size_use use = {"x", 0, 1, 0, 0};
  const kiln_size_range range = {"M", 2, 5, 1, &use, 1};
  kiln_options options = {};
  options.size = sizeof(options);
  options.ranges = &range;
  options.range_count = 1;
  ok(prepare("y = triple(x); mark(y, grid=1, block=1)", {"x"}, {x->dl_tensor}, &options));
  Int length = 0;
  ok(kiln_output_shape(operation.get(), &x->dl_tensor, 1, 0, &length));
  check_status(kiln_output_shape(operation.get(), &x->dl_tensor, 2, 0, &length), KILN_ERROR_ARGUMENT,
               "given 2");
  const auto y = allocate(vector_like(&length));
  ok(launch({x->dl_tensor, y->dl_tensor}));
  CHECK(download(y->dl_tensor) == std::vector{-1, 6, 9});
}

TEST_CASE_METHOD(Fixture, "C: an argument may be declared constant") {
  const auto x = upload({1});
  const std::array<const char*, 2> constants = {"x", nullptr};
  kiln_options options = {};
  options.size = sizeof(options);
  options.constants = constants.data();
  ok(prepare("y = x", {"x"}, {x->dl_tensor}, &options));
  check_status(prepare("x += 1", {"x"}, {x->dl_tensor}, &options), KILN_ERROR_ARGUMENT, "declared constant");
  check_status(prepare("y = z", {"z"}, {x->dl_tensor}, &options), KILN_ERROR_NAME, "'constants' names 'x'");
}

TEST_CASE_METHOD(Fixture, "C: streams, events, graphs and pinned memory") {
  kiln_stream* stream = nullptr;
  kiln_graph* graph = nullptr;
  kiln_event* event = nullptr;
  kiln_pinned* pinned = nullptr;
  const auto x = upload({0});
  ok(prepare("x *= 2", {"x"}, {x->dl_tensor}));
  ok(kiln_stream_create(handle.get(), 0, &stream));
  void* own = kiln_stream_handle(stream);
  ok(kiln_capture_begin(handle.get(), own));
  ok(kiln_launch(operation.get(), &x->dl_tensor, 1, nullptr, own));
  ok(kiln_capture_end(handle.get(), own, &graph));

  ok(kiln_pinned_create(handle.get(), 4, &pinned));
  *static_cast<int*>(kiln_pinned_data(pinned)) = 5;
  ok(kiln_upload(handle.get(), &x->dl_tensor, kiln_pinned_data(pinned), 4, own));
  ok(kiln_graph_replay(graph, own));
  ok(kiln_record(handle.get(), own, &event));
  ok(kiln_event_hold_back(event, nullptr));
  ok(kiln_graph_replay(graph, nullptr));
  ok(kiln_event_synchronize(event));
  int is_reached = 0;
  ok(kiln_event_is_reached(event, &is_reached));
  CHECK(is_reached == 1);
  CHECK(download(x->dl_tensor) == std::vector{20});
  check_status(kiln_graph_replay(nullptr, own), KILN_ERROR_ARGUMENT, "null pointer");
  kiln_event_destroy(event);
  kiln_graph_destroy(graph);
  kiln_pinned_destroy(pinned);
  kiln_stream_destroy(stream);
}

TEST_CASE_METHOD(Fixture, "C: memory may come from the caller, and is counted") {
  struct Arena {
    Tensor memory = runtime().empty(u8, {256});
    std::vector<std::string> calls;
  } arena;
  const kiln_allocator allocator = {
      [](void* self, size_t bytes, int /*device*/, void* /*stream*/) {
        static_cast<Arena*>(self)->calls.push_back("take " + std::to_string(bytes));
        return static_cast<Arena*>(self)->memory.data();
      },
      [](void* self, void* /*pointer*/, size_t bytes, int /*device*/, void* /*stream*/) {
        static_cast<Arena*>(self)->calls.push_back("give " + std::to_string(bytes));
      },
      [](void* self) { static_cast<Arena*>(self)->calls.emplace_back("release"); }, &arena};
  kiln_settings chosen = c_settings();
  chosen.allocator = &allocator;
  kiln_runtime* created = nullptr;
  ok(kiln_runtime_create(&chosen, &created));
  handle.reset(created);
  auto x = upload({1, 2, 3});
  CHECK(x->dl_tensor.data == arena.memory.data());
  kiln_memory_usage usage = {sizeof(usage), 0, 0, 0};
  ok(kiln_read_memory_usage(created, nullptr, &usage));
  CHECK(usage.bytes == 12);
  handle.reset();
  x.reset();
  CHECK(arena.calls == std::vector<std::string>{"take 12", "give 12", "release"});
}

TEST_CASE_METHOD(Fixture, "C: a bad value is refused by name") {
  const auto x = upload({1, 2, 3});
  ok(prepare("x += 1", {"x"}, {x->dl_tensor}));
  const auto check_refused = [&](void (*spoil)(DLTensor&), kiln_code code, std::string_view part) {
    DLTensor spoilt = x->dl_tensor;
    spoil(spoilt);
    check_status(launch({spoilt}), code, part);
    check_status(prepare("x += 1", {"x"}, {spoilt}), code, part);
    ok(prepare("x += 1", {"x"}, {x->dl_tensor}));
  };
  check_refused([](DLTensor& t) { t.device.device_type = kDLCPU; }, KILN_ERROR_ARGUMENT,
                "'x': it is in the CPU");
  check_refused([](DLTensor& t) { t.device.device_type = kDLROCM; }, KILN_ERROR_ARGUMENT,
                "not on a CUDA GPU");
  check_refused([](DLTensor& t) { t.device.device_id = 1; }, KILN_ERROR_ARGUMENT, "'x' is on GPU 1");
  check_refused([](DLTensor& t) { t.device.device_id = -1; }, KILN_ERROR_NO_DEVICE, "no GPU -1");
  check_refused([](DLTensor& t) { t.dtype.code = kDLBfloat; }, KILN_ERROR_DTYPE, "no dtype bfloat32");
  check_refused([](DLTensor& t) { t.dtype.lanes = 4; }, KILN_ERROR_DTYPE, "4 lanes");
  check_refused([](DLTensor& t) { t.ndim = -1; }, KILN_ERROR_LIMIT, "rank -1");
  check_refused([](DLTensor& t) { t.shape = nullptr; }, KILN_ERROR_ARGUMENT, "shape is a null pointer");
  check_refused([](DLTensor& t) { t.byte_offset = 1; }, KILN_ERROR_ARGUMENT, "not aligned");
  check_status(launch({}), KILN_ERROR_ARGUMENT, "takes the values (x)");
  check_status(launch({vector_like(x->dl_tensor.shape)}), KILN_ERROR_ARGUMENT, "null pointer");
  CHECK(download(x->dl_tensor) == std::vector{1, 2, 3});
}

TEST_CASE_METHOD(Fixture, "C: errors of each stage come back as statuses") {
  check_status(prepare("y = (", {}, {}), KILN_ERROR_SYNTAX, "line 1");
  check_status(prepare(nullptr, {}, {}), KILN_ERROR_ARGUMENT, "'program' is a null pointer");
  check_status(prepare("y = 1", {nullptr}, {DLTensor{}}), KILN_ERROR_ARGUMENT, "'names[0]'");
  check_status(launch({}), KILN_ERROR_ARGUMENT, "'operation'");
  check_status(kiln_synchronize(nullptr, nullptr), KILN_ERROR_ARGUMENT, "'runtime'");

  Int huge = Int{1} << 50;
  const DLTensor like = vector_like(&huge);
  DLManagedTensor* none = nullptr;
  check_status(kiln_allocate(handle.get(), &like, nullptr, &none), KILN_ERROR_OUT_OF_MEMORY, "allocate");

  const auto x = upload({1, 2});
  const auto lengths = upload({-1});
  ok(prepare("p = pack_segments(x, n, 2)", {"x", "n"}, {x->dl_tensor, lengths->dl_tensor}));
  ok(launch({x->dl_tensor, lengths->dl_tensor, allocate(*kiln_output(operation.get(), 0))->dl_tensor}));
  check_status(kiln_synchronize(handle.get(), nullptr), KILN_ERROR_DEVICE_FAULT, "negative");
  ok(kiln_check(handle.get(), nullptr));

  kiln_settings absent = c_settings();
  absent.driver = "/nowhere/libcuda.so.1";
  kiln_runtime* unmade = handle.get();
  check_status(kiln_runtime_create(&absent, &unmade), KILN_ERROR_NO_DRIVER, "/nowhere");
  CHECK(unmade == nullptr);
}

TEST_CASE("C: settings carry the cache's limit and layers") {
  const std::array<const char*, 3> layers = {"/layer", "", nullptr};
  kiln_settings chosen = c_settings();
  kiln_runtime* unmade = nullptr;
  chosen.cache_layers = layers.data();
  check_status(kiln_runtime_create(&chosen, &unmade), KILN_ERROR_ARGUMENT, "empty path");
  chosen.cache_limit = -5;
  check_status(kiln_runtime_create(&chosen, &unmade), KILN_ERROR_ARGUMENT, "-5 bytes");
}

TEST_CASE("C: a workload is prewarmed, and then preloaded in strict mode") {
  const std::string text = R"({"version": 1, "ops": [{"program": "y = x - 41", "args": {"x": "i32[4]"}}]})";
  const kiln_resource workload = {nullptr, text.data(), text.size()};
  kiln_warmup* warmup = nullptr;
  const auto compiling = new_runtime();
  ok(kiln_prewarm(compiling.get(), &workload, &warmup));
  ok(kiln_warmup_wait(warmup));
  CHECK(kiln_warmup_is_done(warmup) == 1);
  kiln_warmup_destroy(warmup);

  std::atomic<int> notes = 0;
  kiln_settings chosen = c_settings();
  chosen.strict = 1;
  chosen.log_context = &notes;
  chosen.log = [](void* context, kiln_log_level level, const char*) {
    *static_cast<std::atomic<int>*>(context) += level == KILN_LOG_INFO ? 1 : 100;
  };
  kiln_runtime* created = nullptr;
  ok(kiln_runtime_create(&chosen, &created));
  const Owned<kiln_runtime> strict(created, kiln_runtime_destroy);
  ok(kiln_preload(created, &workload, nullptr));
  CHECK(notes == 2);
  kiln_operation* unmade = nullptr;
  check_status(kiln_prepare(created, "y = 41", nullptr, nullptr, 0, nullptr, &unmade), KILN_ERROR_NO_COMPILER,
               "strict");
  // As from an earlier header.
  kiln_counters counters = {offsetof(kiln_counters, fallbacks), -1, -1, -1, -1, -1};
  ok(kiln_read_counters(created, &counters));
  CHECK(Dims{counters.compiled, counters.cached, counters.missed, counters.fallbacks} == Dims{0, 2, 1, -1});

  const kiln_resource empty = {};
  check_status(kiln_prewarm(created, &empty, nullptr), KILN_ERROR_ARGUMENT, "neither a path nor bytes");
  chosen.bundles = &workload;
  chosen.bundle_count = 1;
  check_status(kiln_runtime_create(&chosen, &created), KILN_ERROR_IO, "not a bundle");
}

TEST_CASE_METHOD(Fixture, "C: options may come from an earlier or a later header") {
  struct {
    kiln_options known;
    Int later;
  } options = {{sizeof(options), 1, 0, 0, 0, 0, 0, nullptr, nullptr, 0, nullptr, 0}, 0};
  ok(prepare("y = 1", {}, {}, &options.known));
  options.later = 1;
  check_status(prepare("y = 1", {}, {}, &options.known), KILN_ERROR_ARGUMENT, "does not know");
  options.known.candidate = -1;
  options.known.size = sizeof(kiln_options);
  check_status(prepare("y = 1", {}, {}, &options.known), KILN_ERROR_ARGUMENT, "candidate");
  options.known.size = sizeof(size_t);
  ok(prepare("y = 1", {}, {}, &options.known));
  options.known.size = 0;
  check_status(prepare("y = 1", {}, {}, &options.known), KILN_ERROR_ARGUMENT, "sizeof(kiln_options)");
}

TEST_CASE("every option and fp8 cross from C") {
  const kiln_options exact = {sizeof(exact), 0, 0, 1, 0, 1, 0, nullptr, nullptr, 0, nullptr, 1};
  const kiln_options fast = {sizeof(fast), 0, 0, 0, 1, 0, 1, nullptr, nullptr, 0, nullptr, 0};
  CHECK((c::options_of(&exact).exact_shapes && !c::options_of(&exact).fast_math));
  CHECK((c::options_of(&fast).fast_math && !c::options_of(&fast).exact_shapes));
  CHECK((c::options_of(&exact).portable && !c::options_of(&fast).portable));
  CHECK((c::options_of(&fast).line_info && !c::options_of(&exact).line_info));
  CHECK((c::options_of(&exact).batch_invariant && !c::options_of(&fast).batch_invariant));
  CHECK(dlpack::dtype_of({10, 8, 1}) == f8e4m3);
  CHECK(dlpack::dtype_of({12, 8, 1}) == f8e5m2);
  // This e4m3 has infinities.
  check_error([] { dlpack::dtype_of({8, 8, 1}); }, ErrorCode::dtype, {"code 8"});
}

TEST_CASE_METHOD(Fixture, "C: an operation is prepared for a stream of another context") {
  const auto x = upload({1, 2, 3});
  ok(kiln_synchronize(handle.get(), nullptr));
  const auto run_on = [&](void* stream) {
    kiln_options options = {};
    options.size = sizeof(options);
    options.stream = stream;
    ok(prepare("x *= 2", {"x"}, {x->dl_tensor}, &options));
    ok(kiln_launch(operation.get(), &x->dl_tensor, 1, nullptr, stream));
    ok(kiln_synchronize(handle.get(), stream));
  };
  cuda::ContextHandle context = nullptr;
  cuda::StreamHandle stream = nullptr;
  ok(driver().cuCtxCreate_v2(&context, 0, driver().device(0)));
  ok(driver().cuStreamCreate(&stream, cuda::kNonBlockingStream));
  ok(driver().cuCtxPopCurrent_v2(nullptr));
  run_on(stream);
  ok(driver().cuStreamDestroy_v2(stream));
  ok(driver().cuCtxDestroy_v2(context));
  CHECK(download(x->dl_tensor) == std::vector{2, 4, 6});
  if (!can_partition_or_skip(16)) return;
  run_on(Partition(16).stream().handle());
  CHECK(download(x->dl_tensor) == std::vector{4, 8, 12});
}

TEST_CASE_METHOD(Fixture, "C: managed memory is used on the call's GPU, though its device_id is 0") {
  const Settings second = emulated(1);
  kiln_settings chosen = c_settings();
  chosen.driver = chosen.nvrtc = second.driver.c_str();
  chosen.device = 1;
  kiln_runtime* created = nullptr;
  ok(kiln_runtime_create(&chosen, &created));
  handle.reset(created);
  Int length = 2;
  DLTensor like = vector_like(&length);
  like.device = {kDLCUDAManaged, 0};
  const auto x = allocate(like);
  like.data = x->dl_tensor.data;
  ok(prepare("x = 7", {"x"}, {like}));
  ok(launch({like}));
  CHECK(download(like) == std::vector{7, 7});
}

}  // namespace
}  // namespace kiln::test
