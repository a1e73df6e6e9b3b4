/* The C API: prepare a program, ask what it creates, and launch it. */
#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>

static void check(kiln_status* status) {
  if (status == NULL) return;
  fprintf(stderr, "error %d: %s\n", kiln_status_code(status), kiln_status_message(status));
  kiln_status_destroy(status);
  exit(1);
}

int main(void) {
  const float rows[2][3] = {{1, 2, 3}, {4, 5, 6}};
  int64_t shape[] = {2, 3};
  double scale = 0.5;
  const DLTensor matrix = {.device = {kDLCUDA, 0}, .ndim = 2, .dtype = {kDLFloat, 32, 1}, .shape = shape};
  const DLTensor scalar = {.data = &scale, .device = {kDLCPU, 0}, .dtype = {kDLFloat, 64, 1}};

  kiln_runtime* runtime = NULL;
  kiln_operation* operation = NULL;
  check(kiln_runtime_create(NULL, &runtime));
  check(kiln_prepare(runtime, "y = sum(x * s, 1)", (const char*[]){"x", "s"}, (DLTensor[]){matrix, scalar}, 2,
                     NULL, &operation));

  /* An application with memory of its own puts its pointers in `data` instead. */
  DLManagedTensor* x = NULL;
  DLManagedTensor* y = NULL;
  check(kiln_allocate(runtime, &matrix, NULL, &x));
  check(kiln_allocate(runtime, kiln_output(operation, 0), NULL, &y));

  float sums[2];
  check(kiln_upload(runtime, &x->dl_tensor, rows, sizeof(rows), NULL));
  check(kiln_launch(operation, (DLTensor[]){x->dl_tensor, scalar, y->dl_tensor}, 3, NULL, NULL));
  check(kiln_download(runtime, sums, sizeof(sums), &y->dl_tensor, NULL));
  printf("%g\n%g\n", sums[0], sums[1]);

  x->deleter(x);
  y->deleter(y);
  kiln_operation_destroy(operation);
  kiln_runtime_destroy(runtime);
  return 0;
}
