// Dense X on cuBLAS. cuBLAS is column-major, so to it our rows are the columns of X'. The rows' padding is
// multiplied along with them: it is zero, and so is that of the vectors.

#include <algorithm>

#include "cuda/device_matrix.h"

namespace lgpu::gpu {
namespace {

template <class T>
class DenseMatrix final : public DeviceMatrix<T> {
 public:
  DenseMatrix(const Job& job, const Layout& layout, Gpu& gpu, const Blas<T>& blas)
      : stream_(gpu.stream()),
        blas_(blas),
        blocks_(layout.blocks),
        scratch_(layout.dense),
        width_(job.width),
        stride_(job.data->stride),
        vector_stride_(job.vector_stride()),
        values_(gpu.allocate<T>(job.data->rows * stride_)),
        squares_(gpu.allocate<T>(scratch_.squared_rows * stride_)),
        group_results_(gpu.zeros<T>(scratch_.groups * batch_size())),
        wide_results_(gpu.allocate<double>(scratch_.wide_groups * batch_size())),
        total_(gpu, batch_size(), std::max(scratch_.groups, scratch_.wide_groups)) {}

  void send(const Shipment& shipment) override {
    const Shard& shard = shipment.shard;
    shipment.stream.upload(row(shard.rows.first), shard.dense, shard.rows.size() * stride_ * sizeof(T));
  }

  void finish_block(std::size_t /*block*/, T* /*by_row*/) override {}

  void multiply(std::size_t block, const T* by_column, T* by_row) override {
    const Range rows = blocks_[block].rows;
    blas_.multiply(rows.size(), width_, stride_, {row(rows.first), stride_, 0, CUBLAS_OP_T},
                   {by_column, vector_stride_}, {by_row, blocks_[block].row_stride()});
  }

  void add_transposed(std::size_t block, const T* by_row) override { add(whole(block, by_row)); }

  void add_transposed_accurately(std::size_t block, const T* by_row) override {
    if constexpr (std::is_same_v<T, float>) {
      sum_rows_in_double(stream_, whole(block, by_row), scratch_.wide_groups, vector_stride_, wide_results_);
      total_.add(wide_results_, scratch_.wide_groups);
    } else {
      add_transposed(block, by_row);
    }
  }

  void add_squares_transposed(std::size_t block, const T* by_row) override {
    for (Rows rest = whole(block, by_row); rest.count > 0;) {
      Rows piece = take_front(rest, std::min(rest.count, scratch_.squared_rows));
      square(stream_, piece.values, squares_, piece.count * stride_);
      piece.values = squares_;
      add(piece);
    }
  }

  const double* take_total() override { return total_.take(); }

  void write_scaled(std::size_t block, const ScaledRows<T>& scaled) override {
    scale_dense_rows<T>(stream_, row(blocks_[block].rows.first), scaled);
  }

 private:
  using Rows = WeightedRows<T>;

  std::size_t batch_size() const { return width_ * vector_stride_; }
  T* row(std::size_t number) const { return values_ + number * stride_; }

  Rows whole(std::size_t block, const T* by_row) const {
    const Range rows = blocks_[block].rows;
    return {rows.size(), stride_, row(rows.first), width_, blocks_[block].row_stride(), by_row};
  }

  Rows take_front(Rows& rows, std::size_t count) const {
    Rows front = rows;
    front.count = count;
    rows.count -= count;
    rows.values += count * stride_;
    rows.weights += count;
    return front;
  }

  void add(Rows rest) {
    while (rest.count > 0) {
      const std::size_t group = std::min(kGroupRows, rest.count);
      const std::size_t groups = std::min(rest.count / group, scratch_.groups);
      const Rows rows = take_front(rest, groups * group);
      blas_.multiply(stride_, width_, group, {rows.values, stride_, group * stride_},
                     {rows.weights, rows.weight_stride, group},
                     {group_results_, vector_stride_, batch_size()}, groups);
      total_.add(group_results_, groups);
    }
  }

  Stream& stream_;
  const Blas<T>& blas_;
  const std::vector<Block>& blocks_;
  Layout::DenseScratch scratch_;
  std::size_t width_;
  std::size_t stride_;
  std::size_t vector_stride_;
  T* values_;
  T* squares_;
  T* group_results_;
  double* wide_results_;
  VectorTotal total_;
};

}  // namespace

template <class T>
std::unique_ptr<DeviceMatrix<T>> make_dense_matrix(const Job& job, const Layout& layout, Gpu& gpu,
                                                   const Blas<T>& blas) {
  return std::make_unique<DenseMatrix<T>>(job, layout, gpu, blas);
}

template std::unique_ptr<DeviceMatrix<float>> make_dense_matrix(const Job&, const Layout&, Gpu&,
                                                                const Blas<float>&);
template std::unique_ptr<DeviceMatrix<double>> make_dense_matrix(const Job&, const Layout&, Gpu&,
                                                                 const Blas<double>&);

}  // namespace lgpu::gpu
