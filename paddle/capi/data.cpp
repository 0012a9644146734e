// The C API's matrices, vectors and lists of arguments.

#include <algorithm>
#include <climits>

#include "paddle/capi/handles.h"

using namespace paddle;
using namespace paddle::capi;

namespace {

constexpr uint64_t kLongest = INT_MAX;  // since positions are ints
constexpr uint64_t kMostValues = uint64_t{1} << 36;
constexpr uint64_t kMostSlots = 1 << 20;

struct Matrix : Handle {
  static constexpr const char* kName = "the matrix";
  std::shared_ptr<Rows> content;
};

struct Vector : Handle {
  static constexpr const char* kName = "the vector";
  std::shared_ptr<Integers> content;
};

int64_t atMost(uint64_t most, uint64_t value, const char* what) {
  demand(value <= most, kPD_OUT_OF_RANGE, "{} is {}; expected at most {}", what, value, most);
  return static_cast<int64_t>(value);
}

template <class Kind>
void* create(const char* function, const std::function<void(Kind&)>& fill = {}) {
  void* pointer = nullptr;
  guarded(function, [&] {
    auto handle = std::make_unique<Kind>();
    if (fill) fill(*handle);
    pointer = publish(std::move(handle));
  });
  return pointer;
}

template <class Kind>
const auto& contentOf(void* pointer) {
  const auto& content = open<Kind>(pointer).content;
  demand(content != nullptr, kPD_NULLPTR, "{} is an empty handle", Kind::kName);
  return content;
}

const Tensor& denseOf(paddle_matrix matrix) {
  const Tensor& dense = contentOf<Matrix>(matrix)->dense;
  demand(bool(dense), kPD_NOT_SUPPORTED, "the matrix is sparse; expected a dense one");
  return dense;
}

std::span<float> rowOf(paddle_matrix matrix, uint64_t row) {
  const Tensor& dense = denseOf(matrix);
  demand(row < uint64_t(dense.rows()), kPD_OUT_OF_RANGE, "there is no row {}; the matrix has {}",
         row, dense.rows());
  return dense.host<float>().subspan(row * dense.cols(), dense.cols());
}

template <class T>
std::span<T> arrayOf(T* values, uint64_t count, const char* what) {
  atMost(kLongest, count, "a length");
  return {count == 0 ? values : given(values, what), count};
}

template <class T, class From>
Tensor copyOf(std::span<const From> values, const Shape& shape) {
  Tensor tensor = Tensor::empty(cpu(), shape, dtypeOf<T>());
  std::ranges::copy(values, tensor.host<T>().begin());
  return tensor;
}

Slot& slotAt(paddle_arguments arguments, uint64_t slot) {
  std::vector<Slot>& all = open<Slots>(arguments).all;
  demand(slot < all.size(), kPD_OUT_OF_RANGE, "there is no slot {}; the arguments have {}", slot,
         all.size());
  return all[slot];
}

std::shared_ptr<Integers>& startsAt(paddle_arguments arguments, uint64_t slot, uint32_t level) {
  return slotAt(arguments, slot).starts[atMost(1, level, "the level")];
}

}  // namespace

paddle_matrix paddle_matrix_create(uint64_t height, uint64_t width, bool /*use_gpu*/) {
  return create<Matrix>(__func__, [&](Matrix& matrix) {
    const int64_t rows = atMost(kLongest, height, "the height");
    const int64_t cols = atMost(kLongest, width, "the width");
    atMost(kMostValues, height * width, "the number of values");
    matrix.content = std::make_shared<Rows>(Rows{Tensor::empty(cpu(), {rows, cols})});
    std::ranges::fill(matrix.content->dense.host<float>(), 0);
  });
}

paddle_matrix paddle_matrix_create_sparse(uint64_t height, uint64_t width, uint64_t /*nnz*/,
                                          bool is_binary, bool /*use_gpu*/) {
  return create<Matrix>(__func__, [&](Matrix& matrix) {
    const std::vector<int64_t> offsets(atMost(kLongest, height, "the height") + 1);
    const SparseRows none{.entries = Ragged(offsets),
                          .columns = Tensor::empty(cpu(), {0}, DType::Int64),
                          .width = atMost(kLongest, width, "the width")};
    matrix.content = std::make_shared<Rows>(Rows{.sparse = none, .isBinary = is_binary});
  });
}

paddle_matrix paddle_matrix_create_none() { return create<Matrix>(__func__); }

paddle_error paddle_matrix_destroy(paddle_matrix matrix) {
  return destroy<Matrix>(__func__, matrix);
}

paddle_error paddle_matrix_set_row(paddle_matrix matrix, uint64_t row, const paddle_real* values) {
  return guarded(__func__, [&] {
    const std::span<float> own = rowOf(matrix, row);
    std::copy_n(given(values, "values"), own.size(), own.begin());
  });
}

paddle_error paddle_matrix_set_value(paddle_matrix matrix, const paddle_real* values) {
  return guarded(__func__, [&] {
    const std::span<float> own = denseOf(matrix).host<float>();
    std::copy_n(given(values, "values"), own.size(), own.begin());
  });
}

paddle_error paddle_matrix_get_value(paddle_matrix matrix, paddle_real* values) {
  return guarded(
      __func__, [&] { std::ranges::copy(denseOf(matrix).host<float>(), given(values, "values")); });
}

paddle_error paddle_matrix_get_row(paddle_matrix matrix, uint64_t row, paddle_real** values) {
  return guarded(__func__, [&] { *given(values, "values") = rowOf(matrix, row).data(); });
}

paddle_error paddle_matrix_get_shape(paddle_matrix matrix, uint64_t* height, uint64_t* width) {
  return guarded(__func__, [&] {
    const Rows& rows = *contentOf<Matrix>(matrix);
    if (height != nullptr) *height = rows.dense ? rows.dense.rows() : rows.sparse.rows();
    if (width != nullptr) *width = rows.dense ? rows.dense.cols() : rows.sparse.width;
  });
}

paddle_error paddle_matrix_sparse_copy_from(paddle_matrix matrix, const int* offsets,
                                            uint64_t offset_count, const int* columns,
                                            uint64_t column_count, const float* values,
                                            uint64_t value_count) {
  return guarded(__func__, [&] {
    Rows& rows = *contentOf<Matrix>(matrix);
    demand(bool(rows.sparse), kPD_NOT_SUPPORTED, "the matrix is dense; expected a sparse one");
    const auto starts = arrayOf(offsets, offset_count, "offsets");
    const auto places = arrayOf(columns, column_count, "columns");
    const int64_t count = std::ssize(places);
    demand(std::ssize(starts) == rows.sparse.rows() + 1 && starts.front() == 0 &&
               starts.back() == count && std::ranges::is_sorted(starts),
           kPD_OUT_OF_RANGE, "expected {} offsets that rise from 0 to the {} columns given",
           rows.sparse.rows() + 1, count);
    for (const int column : places) {
      demand(column >= 0 && column < rows.sparse.width, kPD_OUT_OF_RANGE,
             "a column is {}; expected 0 to {}", column, rows.sparse.width - 1);
    }
    Tensor weights;
    if (!rows.isBinary) {
      demand(value_count == column_count, kPD_OUT_OF_RANGE,
             "there are {} values; expected one for each of the {} columns", value_count, count);
      weights = copyOf<float>(arrayOf(values, value_count, "values"), {count, 1});
    }
    rows.sparse = {Ragged(std::vector<int64_t>(starts.begin(), starts.end())),
                   copyOf<int64_t>(places, {count}), weights, rows.sparse.width};
  });
}

paddle_ivector paddle_ivector_create(int* values, uint64_t size, bool copy, bool /*use_gpu*/) {
  return create<Vector>(__func__, [&](Vector& vector) {
    vector.content = std::make_shared<Integers>();
    Integers& integers = *vector.content;
    integers.values = arrayOf(values, size, "values");
    if (!copy) return;
    integers.own.assign(integers.values.begin(), integers.values.end());
    integers.values = integers.own;
  });
}

paddle_ivector paddle_ivector_create_none() { return create<Vector>(__func__); }

paddle_error paddle_ivector_destroy(paddle_ivector vector) {
  return destroy<Vector>(__func__, vector);
}

paddle_error paddle_ivector_get(paddle_ivector vector, int** values) {
  return guarded(__func__,
                 [&] { *given(values, "values") = contentOf<Vector>(vector)->values.data(); });
}

paddle_error paddle_ivector_resize(paddle_ivector vector, uint64_t size) {
  return guarded(__func__, [&] {
    Integers& integers = *contentOf<Vector>(vector);
    if (size > integers.values.size()) {
      std::vector<int> longer(atMost(kLongest, size, "the size"));
      std::ranges::copy(integers.values, longer.begin());
      integers.own = std::move(longer);
      integers.values = integers.own;
    }
    integers.values = integers.values.first(size);
  });
}

paddle_error paddle_ivector_get_size(paddle_ivector vector, uint64_t* size) {
  return guarded(__func__,
                 [&] { *given(size, "size") = contentOf<Vector>(vector)->values.size(); });
}

paddle_arguments paddle_arguments_create_none() { return create<Slots>(__func__); }

paddle_error paddle_arguments_destroy(paddle_arguments arguments) {
  return destroy<Slots>(__func__, arguments);
}

paddle_error paddle_arguments_resize(paddle_arguments arguments, uint64_t size) {
  return guarded(__func__,
                 [&] { open<Slots>(arguments).all.resize(atMost(kMostSlots, size, "the size")); });
}

paddle_error paddle_arguments_get_size(paddle_arguments arguments, uint64_t* size) {
  return guarded(__func__, [&] { *given(size, "size") = open<Slots>(arguments).all.size(); });
}

paddle_error paddle_arguments_set_value(paddle_arguments arguments, uint64_t slot,
                                        paddle_matrix matrix) {
  return guarded(__func__, [&] {
    Slot& own = slotAt(arguments, slot);
    own.rows = contentOf<Matrix>(matrix);
    own.ids.reset();
  });
}

paddle_error paddle_arguments_get_value(paddle_arguments arguments, uint64_t slot,
                                        paddle_matrix matrix) {
  return guarded(__func__, [&] { open<Matrix>(matrix).content = slotAt(arguments, slot).rows; });
}

paddle_error paddle_arguments_set_ids(paddle_arguments arguments, uint64_t slot,
                                      paddle_ivector ids) {
  return guarded(__func__, [&] {
    Slot& own = slotAt(arguments, slot);
    own.ids = contentOf<Vector>(ids);
    own.rows.reset();
  });
}

paddle_error paddle_arguments_get_ids(paddle_arguments arguments, uint64_t slot,
                                      paddle_ivector ids) {
  return guarded(__func__, [&] { open<Vector>(ids).content = slotAt(arguments, slot).ids; });
}

paddle_error paddle_arguments_set_sequence_start_pos(paddle_arguments arguments, uint64_t slot,
                                                     uint32_t level, paddle_ivector starts) {
  return guarded(__func__, [&] { startsAt(arguments, slot, level) = contentOf<Vector>(starts); });
}

paddle_error paddle_arguments_get_sequence_start_pos(paddle_arguments arguments, uint64_t slot,
                                                     uint32_t level, paddle_ivector starts) {
  return guarded(__func__,
                 [&] { open<Vector>(starts).content = startsAt(arguments, slot, level); });
}

paddle_error paddle_arguments_set_frame_shape(paddle_arguments arguments, uint64_t slot,
                                              uint64_t height, uint64_t width) {
  return guarded(__func__, [&] {
    Slot& own = slotAt(arguments, slot);
    demand((height == 0) == (width == 0) && std::max(height, width) <= kLongest, kPD_OUT_OF_RANGE,
           "the frame is {} x {}; expected two lengths of 1 to {}", height, width, kLongest);
    own.frameHeight = height;
    own.frameWidth = width;
  });
}
