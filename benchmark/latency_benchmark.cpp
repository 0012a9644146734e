// The time for a model to answer one row through the C API, handles and all. latency.py runs it.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "paddle/capi.h"

namespace {

void check(paddle_error status) {
  if (status == kPD_NO_ERROR) return;
  std::fprintf(stderr, "%s\n", paddle_last_error());
  std::exit(1);
}

void answer(paddle_gradient_machine model, std::vector<float>& row) {
  paddle_matrix input = paddle_matrix_create(1, row.size(), false);
  paddle_matrix result = paddle_matrix_create_none();
  paddle_arguments inputs = paddle_arguments_create_none();
  paddle_arguments outputs = paddle_arguments_create_none();
  check(paddle_matrix_set_row(input, 0, row.data()));
  check(paddle_arguments_resize(inputs, 1));
  check(paddle_arguments_set_value(inputs, 0, input));
  check(paddle_gradient_machine_forward(model, inputs, outputs, false));
  check(paddle_arguments_get_value(outputs, 0, result));
  check(paddle_matrix_destroy(input));
  check(paddle_matrix_destroy(result));
  check(paddle_arguments_destroy(inputs));
  check(paddle_arguments_destroy(outputs));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("expected: latency_benchmark MODEL WIDTH\n", stderr);
    return 1;
  }
  paddle_gradient_machine model = nullptr;
  check(paddle_gradient_machine_create_from_path(&model, argv[1], nullptr));
  std::vector<float> row(std::strtoull(argv[2], nullptr, 10), 0.5F);
  std::vector<double> times(100'000);
  for (double& microseconds : times) {
    const auto start = std::chrono::steady_clock::now();
    answer(model, row);
    microseconds =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  std::printf("median %.1f microseconds, 99th percentile %.1f\n", times[times.size() / 2],
              times[times.size() * 99 / 100]);
  check(paddle_gradient_machine_destroy(model));
}
