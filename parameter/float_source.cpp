#include "parameter/float_source.h"

#include <algorithm>
#include <numeric>

namespace paddle {
namespace {

constexpr int64_t kFloatsPerPiece = 1 << 19;

/// The rows of a table from `begin` on that make one piece, sorted by their owners.
struct Piece {
  Piece(const RowOwners& owners, int64_t width, int64_t begin)
      : rows(std::min(kFloatsPerPiece / width + 1, owners.rows - begin)), byOwner(owners.parts) {
    for (int64_t row = 0; row < rows; ++row) byOwner[owners.ownerOf(begin + row)].push_back(row);
  }

  int64_t rows;
  std::vector<std::vector<int64_t>> byOwner;
};

class JoinedRows {
 public:
  JoinedRows(RowOwners owners, int64_t width, std::vector<FloatSource> parts)
      : owners_(std::move(owners)),
        width_(width),
        parts_(std::move(parts)),
        places_(parts_.size()) {}

  void operator()(int64_t /*first*/, std::span<float> values) {
    while (!values.empty()) {
      if (taken_ == joined_.size()) joinNextPiece();
      const size_t count = std::min(values.size(), joined_.size() - taken_);
      std::copy_n(joined_.data() + taken_, count, values.data());
      taken_ += count;
      values = values.subspan(count);
    }
  }

 private:
  void joinNextPiece() {
    const Piece piece(owners_, width_, std::reduce(places_.begin(), places_.end()));
    joined_.resize(piece.rows * width_);
    taken_ = 0;
    for (size_t part = 0; part < parts_.size(); ++part) {
      const std::vector<int64_t>& rows = piece.byOwner[part];
      if (rows.empty()) continue;
      own_.resize(rows.size() * width_);
      parts_[part](places_[part] * width_, own_);
      places_[part] += std::ssize(rows);
      for (size_t i = 0; i < rows.size(); ++i) {
        std::copy_n(&own_[i * width_], width_, &joined_[rows[i] * width_]);
      }
    }
  }

  RowOwners owners_;
  int64_t width_;
  std::vector<FloatSource> parts_;
  std::vector<int64_t> places_;
  std::vector<float> own_, joined_;
  size_t taken_ = 0;
};

}  // namespace

FloatSource sourceOf(const Tensor& tensor) {
  const Tensor rows = tensor.isContiguous() ? tensor.reshaped({tensor.size()}) : tensor;
  return [rows](int64_t first, std::span<float> values) {
    const int64_t width = rows.cols();
    const int64_t end = (first + std::ssize(values) + width - 1) / width;
    const std::vector<float> around = rows.rowRange(first / width, end).toVector<float>();
    std::copy_n(around.begin() + first % width, values.size(), values.begin());
  };
}

void drain(const FloatSource& source, int64_t count,
           const std::function<void(std::span<const float>)>& consume) {
  constexpr int64_t kFloatsInCache = 1 << 16;
  std::vector<float> piece;
  for (int64_t first = 0; first < count; first += kFloatsInCache) {
    piece.resize(std::min(kFloatsInCache, count - first));
    source(first, piece);
    consume(piece);
  }
}

RowOwners RowOwners::inRuns(const std::vector<int64_t>& counts) {
  std::vector<int64_t> ends(counts.size());
  std::inclusive_scan(counts.begin(), counts.end(), ends.begin());
  return {ends.back(), static_cast<int>(ends.size()), [ends](int64_t row) {
            return static_cast<int>(std::ranges::upper_bound(ends, row) - ends.begin());
          }};
}

int64_t RowDeal::rowsOf(int part) const {
  const int64_t round = block * parts;
  return rows / round * block + std::clamp<int64_t>(rows % round - turnOf(part) * block, 0, block);
}

RowOwners RowDeal::owners() const {
  return {rows, parts, [deal = *this](int64_t row) { return deal.ownerOf(row); }};
}

FloatSource joinRows(RowOwners owners, int64_t width, std::vector<FloatSource> parts) {
  return JoinedRows(std::move(owners), width, std::move(parts));
}

void splitRows(const RowOwners& owners, int64_t width, const FloatSource& whole,
               const std::function<void(int, int64_t, const Tensor&)>& give) {
  std::vector<int64_t> places(owners.parts);
  std::vector<float> joined;
  std::vector<float> own;
  for (int64_t begin = 0; begin < owners.rows;) {
    const Piece piece(owners, width, begin);
    joined.resize(piece.rows * width);
    whole(begin * width, joined);
    for (int part = 0; part < owners.parts; ++part) {
      const std::vector<int64_t>& rows = piece.byOwner[part];
      if (rows.empty()) continue;
      own.resize(rows.size() * width);
      for (size_t i = 0; i < rows.size(); ++i) {
        std::copy_n(&joined[rows[i] * width], width, &own[i * width]);
      }
      give(part, places[part], Tensor::borrow(own.data(), {std::ssize(rows), width}));
      places[part] += std::ssize(rows);
    }
    begin += piece.rows;
  }
}

}  // namespace paddle
