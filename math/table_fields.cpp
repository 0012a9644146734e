// The primitives of math/table_rows.h that read and write a table's fields.

#include <glog/logging.h>

#include "math/kernels/table_rows.h"
#include "math/launch.h"
#include "math/table_rows.h"

namespace paddle {
namespace {

template <class MakeMove>
void moveFields(std::span<const FieldTile> fields, const Tensor& rows, const MakeMove& makeMove) {
  CHECK(rows.isContiguous());
  Device& device = rows.device();
  const auto moveOf = [&](const FieldTile& each) {
    CHECK(each.tile.rows() == rows.rows() && each.tile.cols() == each.field.cols());
    return makeMove(rowsOf(each.field, device), rowsOf(each.tile, device),
                    device.data<int64_t>(rows));
  };
  for (size_t i = 0; i < fields.size(); ++i) {
    auto move = moveOf(fields[i]);
    const int64_t width = fields[i].field.cols();
    if (i + 1 < fields.size() && fields[i + 1].field.cols() == width) {
      launch(device, rows.rows(), 8 * width,
             MoveTwoFields<decltype(move)>{move, moveOf(fields[++i])});
    } else {
      launch(device, rows.rows(), 4 * width, move);
    }
  }
}

}  // namespace

void takeOutRows(const Tensor& table, const Tensor& rows, const Tensor& result) {
  const FieldTile one{table, result};
  takeOutRows({&one, 1}, rows);
}

void takeOutRows(std::span<const FieldTile> fields, const Tensor& rows) {
  moveFields(fields, rows, [](FloatRows field, FloatRows tile, const int64_t* numbers) {
    return TakeOutRows{{field, tile, numbers}};
  });
}

void putBackRows(std::span<const FieldTile> fields, const Tensor& rows) {
  moveFields(fields, rows, [](FloatRows field, FloatRows tile, const int64_t* numbers) {
    return PutRows<float>{tile, field, numbers};
  });
}

Tensor renewStamps(const Tensor& stamps, const Tensor& rows, uint32_t now) {
  CHECK(stamps.cols() == 1 && rows.isContiguous());
  Device& device = stamps.device();
  Tensor ages = Tensor::empty(device, {rows.rows(), 1});
  launch(device, rows.rows(), 8,
         RenewStamps{rowsOf(stamps, device), device.data<int64_t>(rows), device.data<float>(ages),
                     now});
  return ages;
}

}  // namespace paddle
