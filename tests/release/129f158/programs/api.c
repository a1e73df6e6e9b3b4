/* Names everything in the C API of release 129f158. It writes to the working folder. Never edit it. */
#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(holds) check(holds, __LINE__)
#define SUCCEEDS(call) check_status(call, KILN_OK, __LINE__)
#define FAILS(call, code) check_status(call, code, __LINE__)

/* A program that was built against the release has these numbers in it. */
_Static_assert(KILN_ERROR_HOST == -1 && KILN_OK == 0 && KILN_ERROR_SYNTAX == 1 && KILN_ERROR_NAME == 2 &&
                   KILN_ERROR_SHAPE == 3 && KILN_ERROR_DTYPE == 4 && KILN_ERROR_ARGUMENT == 5 &&
                   KILN_ERROR_LIMIT == 6 && KILN_ERROR_NO_DRIVER == 7 && KILN_ERROR_NO_DEVICE == 8 &&
                   KILN_ERROR_NO_COMPILER == 9 && KILN_ERROR_COMPILE == 10 && KILN_ERROR_DRIVER == 11 &&
                   KILN_ERROR_OUT_OF_MEMORY == 12 && KILN_ERROR_DEVICE_FAULT == 13 && KILN_ERROR_IO == 14 &&
                   KILN_LOG_INFO == 0 && KILN_LOG_WARNING == 1,
               "an enumerator has changed");
_Static_assert(offsetof(kiln_settings, fork_safe) == 120 && offsetof(kiln_counters, compile_seconds) == 40 &&
                   offsetof(kiln_options, line_info) == 48 && sizeof(kiln_resource) == 24,
               "a field has moved");

static void check(int holds, int line) {
  if (holds) return;
  printf("the check at line %d failed\n", line);
  exit(1);
}

static void check_status(kiln_status* status, kiln_code code, int line) {
  if (status != NULL) puts(kiln_status_message(status));
  check(status == NULL ? code == KILN_OK : kiln_status_code(status) == code, line);
  kiln_status_destroy(status);
}

static void note_message(void* context, kiln_log_level level, const char* message) {
  if (level == KILN_LOG_INFO && *message != '\0') *(int*)context = 1;
}

static void warm_up(kiln_runtime* runtime) {
  const char* text = "{\"version\": 1, \"ops\": [{\"program\": \"y = 1\"}]}";
  const kiln_resource workload = {.path = NULL, .bytes = text, .byte_count = strlen(text)};
  const kiln_resource absent = {.path = "absent.json"};
  kiln_warmup* warmup = NULL;
  SUCCEEDS(kiln_prewarm(runtime, &workload, &warmup));
  SUCCEEDS(kiln_warmup_wait(warmup));
  CHECK(kiln_warmup_is_done(warmup));
  kiln_warmup_destroy(warmup);
  SUCCEEDS(kiln_preload(runtime, &workload, NULL));
  FAILS(kiln_preload(runtime, &absent, NULL), KILN_ERROR_IO);
}

static void run(kiln_runtime* runtime) {
  const float rows[] = {1, 2, 3, 4, 5, 6};
  int64_t shape[] = {2, 3};
  double scale = 0.5;
  const char* names[] = {"x", "s"};
  const DLTensor arguments[] = {
      {.device = {kDLCUDA, 0}, .ndim = 2, .dtype = {kDLFloat, 32, 1}, .shape = shape},
      {.data = &scale, .device = {kDLCPU, 0}, .dtype = {kDLFloat, 64, 1}}};
  const kiln_options options = {.size = offsetof(kiln_options, line_info) + sizeof(int64_t),
                                .no_dependent_launch = 1,
                                .candidate = 0,
                                .exact_shapes = 1,
                                .fast_math = 1,
                                .portable = 1,
                                .line_info = 1};
  kiln_operation* operation = NULL;
  FAILS(kiln_prepare(runtime, "y = ", names, arguments, 2, NULL, &operation), KILN_ERROR_SYNTAX);
  SUCCEEDS(kiln_prepare(runtime, "y = sum(x * s, 1)", names, arguments, 2, &options, &operation));
  CHECK(kiln_output_count(operation) == 1 && strcmp(kiln_output_name(operation, 0), "y") == 0);
  CHECK(kiln_workspace_bytes(operation) == 0);

  DLManagedTensor* x = NULL;
  DLManagedTensor* y = NULL;
  float sums[2];
  SUCCEEDS(kiln_allocate(runtime, &arguments[0], NULL, &x));
  SUCCEEDS(kiln_allocate(runtime, kiln_output(operation, 0), NULL, &y));
  SUCCEEDS(kiln_upload(runtime, &x->dl_tensor, rows, sizeof(rows), NULL));
  const DLTensor values[] = {x->dl_tensor, arguments[1], y->dl_tensor};
  SUCCEEDS(kiln_launch(operation, values, 3, NULL, NULL));
  SUCCEEDS(kiln_synchronize(runtime, NULL));
  SUCCEEDS(kiln_check(runtime, NULL));
  SUCCEEDS(kiln_download(runtime, sums, sizeof(sums), &y->dl_tensor, NULL));
  CHECK(sums[0] == 3 && sums[1] == 7.5);
  x->deleter(x);
  y->deleter(y);
  kiln_operation_destroy(operation);
}

int main(void) {
  int has_logged = 0;
  const char* layers[] = {NULL};
  /* The sizes are the release's, as a program that is not built again passes them. */
  const kiln_settings settings = {.size = offsetof(kiln_settings, fork_safe) + sizeof(int64_t),
                                  .cache_dir = "cache",
                                  .driver = NULL,
                                  .nvrtc = NULL,
                                  .device = 0,
                                  .cache_limit = 1 << 30,
                                  .cache_layers = layers,
                                  .bundles = NULL,
                                  .bundle_count = 0,
                                  .strict = 0,
                                  .no_fallback = 1,
                                  .record = "calls.json",
                                  .log = note_message,
                                  .log_context = &has_logged,
                                  .memory_limit = 1 << 30,
                                  .fork_safe = 1};
  kiln_counters counters = {.size = offsetof(kiln_counters, compile_seconds) + sizeof(double)};
  kiln_runtime* runtime = NULL;
  SUCCEEDS(kiln_runtime_create(&settings, &runtime));
  run(runtime);
  CHECK(has_logged);
  warm_up(runtime);
  SUCCEEDS(kiln_read_counters(runtime, &counters));
  CHECK(counters.compiled >= 2 && counters.missed == counters.compiled && counters.compile_seconds > 0);
  CHECK(counters.cached == 0 && counters.fallbacks == 0);
  kiln_runtime_destroy(runtime);
  puts("passed");
  return 0;
}
