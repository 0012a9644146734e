/* Four threads predict with one copy of a model's weights:
 *
 *   serve MODEL WIDTH     for a model with one dense input of WIDTH values
 *
 * It fails unless they give the answers of one thread, and memory stays flat. */

#include <paddle/capi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { kThreads = 4, kCalls = 10000, kWarmUpCalls = 500, kRequests = 16, kMostGrowthKiB = 1024 };

static uint64_t width;
static paddle_gradient_machine model;
static paddle_matrix answers[kRequests];
static pthread_barrier_t warm;
static long warmKiB;

static void fail(const char* message) {
  fprintf(stderr, "serve: %s\n", message);
  exit(1);
}

static void check(paddle_error status) {
  if (status != kPD_NO_ERROR) fail(paddle_last_error());
}

static long peakKiB(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

/* Made-up input; the requests differ in their number of rows too. The caller destroys the result.
 */
static paddle_matrix predict(paddle_gradient_machine machine, int request) {
  const uint64_t rows = 1 + request % 4;
  paddle_matrix input = paddle_matrix_create(rows, width, false);
  paddle_real* values;
  check(paddle_matrix_get_row(input, 0, &values));
  for (uint64_t i = 0; i < rows * width; ++i) values[i] = (float)(i * (request + 3) % 23) / 23;

  paddle_arguments inputs = paddle_arguments_create_none();
  paddle_arguments outputs = paddle_arguments_create_none();
  paddle_matrix result = paddle_matrix_create_none();
  check(paddle_arguments_resize(inputs, 1));
  check(paddle_arguments_set_value(inputs, 0, input));
  check(paddle_gradient_machine_forward(machine, inputs, outputs, false));
  check(paddle_arguments_get_value(outputs, 0, result));

  check(paddle_matrix_destroy(input));
  check(paddle_arguments_destroy(inputs));
  check(paddle_arguments_destroy(outputs));
  return result;
}

static bool areEqual(paddle_matrix found, paddle_matrix expected) {
  uint64_t shapes[2][2];
  paddle_real* values[2];
  check(paddle_matrix_get_shape(found, &shapes[0][0], &shapes[0][1]));
  check(paddle_matrix_get_shape(expected, &shapes[1][0], &shapes[1][1]));
  check(paddle_matrix_get_row(found, 0, &values[0]));
  check(paddle_matrix_get_row(expected, 0, &values[1]));
  return memcmp(shapes[0], shapes[1], sizeof shapes[0]) == 0 &&
         memcmp(values[0], values[1], shapes[0][0] * shapes[0][1] * sizeof(paddle_real)) == 0;
}

static void* serve(void* number) {
  paddle_gradient_machine own;
  check(paddle_gradient_machine_create_shared_param(model, NULL, 0, &own));
  for (int call = 0; call < kCalls; ++call) {
    if (call == kWarmUpCalls && pthread_barrier_wait(&warm) != 0) warmKiB = peakKiB();
    const int request = (call + (int)(intptr_t)number) % kRequests;
    paddle_matrix result = predict(own, request);
    if (!areEqual(result, answers[request])) fail("a thread gave another answer");
    check(paddle_matrix_destroy(result));
  }
  check(paddle_gradient_machine_destroy(own));
  return NULL;
}

int main(int argc, char** argv) {
  if (argc != 3) fail("expected: serve MODEL WIDTH");
  width = strtoull(argv[2], NULL, 10);
  check(paddle_gradient_machine_create_from_path(&model, argv[1], NULL));
  for (int request = 0; request < kRequests; ++request) answers[request] = predict(model, request);

  pthread_t threads[kThreads];
  pthread_barrier_init(&warm, NULL, kThreads);
  for (intptr_t i = 0; i < kThreads; ++i) pthread_create(&threads[i], NULL, serve, (void*)i);
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);

  const long growth = peakKiB() - warmKiB;
  printf("%d threads made %d calls each, with the answers of one. Memory grew by %ld KiB.\n",
         kThreads, kCalls, growth);
  for (int request = 0; request < kRequests; ++request) {
    check(paddle_matrix_destroy(answers[request]));
  }
  check(paddle_gradient_machine_destroy(model));
  return growth <= kMostGrowthKiB ? 0 : 1;
}
