// Dense X. One problem has fused_rows.cuh, and a batch has cuBLAS but for NarrowRows. cuBLAS is column-major,
// so to it our rows are the columns of X', and a panel has a row for each problem. The rows' padding is
// multiplied along with them: it is zero, and so is that of the vectors.

#include <algorithm>

#include "cuda/linear/device_matrix.h"
#include "cuda/linear/fused_rows.cuh"
#include "data/gpu_packing.h"

namespace lgpu::gpu {
namespace {

template <class T>
struct Square {
  const T* in;
  T* out;
  LGPU_DEVICE void operator()(std::size_t i) const {
    const Pack<T> values = read_once(Pack<T>::at(in) + i);
    Pack<T>::at(out)[i] = values.times(values);
  }
};

template <unsigned kCount>
struct Widen {
  const float* in;
  double* out;
  LGPU_PORTABLE void operator()(std::size_t i) const {
    Pack<double, kCount> wide = {};
    wide.add(1, Pack<float, kCount>::at(in)[i]);
    Pack<double, kCount>::at(out)[i] = wide;
  }
};

// X' times a narrow panel, for each group of rows, in double. Widening X for cuBLAS would move five times the
// bytes. A thread has a tile of 4 columns by 4 problems, and its neighbours the rest of the same rows.
struct NarrowRows {
  using Floats = Pack<float>;
  using Sums = Pack<double, Floats::kSize>;

  const float *values, *weights;
  std::size_t group_rows;
  std::uint32_t row_packs, panel_packs;
  double* results;  // by group, column and problem
  LGPU_DEVICE void operator()(std::size_t i) const {
    const std::size_t across = i % panel_packs, tile = i / panel_packs, first = tile / row_packs * group_rows;
    const Floats* const x = Floats::at(values) + first * row_packs + tile % row_packs;
    const Floats* const u = Floats::at(weights) + first * panel_packs + across;
    Sums sums[Floats::kSize] = {};
    LGPU_UNROLL(4)
    for (std::size_t row = 0; row < group_rows; ++row) {
      const Floats columns = x[row * row_packs], problems = u[row * panel_packs];
      for (unsigned k = 0; k < Floats::kSize; ++k) sums[k].add(columns.of[k], problems);
    }
    for (unsigned k = 0; k < Floats::kSize; ++k)
      Sums::at(results)[(tile * Floats::kSize + k) * panel_packs + across] = sums[k];
  }
};

template <class T, unsigned kCount>
struct ScaleByCurvature {
  Curvatures<T> curvatures;
  T* by_row;
  std::uint32_t packs;  // in a row
  LGPU_PORTABLE void operator()(std::size_t i) const {
    const std::uint32_t row = static_cast<std::uint32_t>(i) / packs;
    const std::uint32_t first = (static_cast<std::uint32_t>(i) - row * packs) * kCount;
    Pack<T, kCount> values = Pack<T, kCount>::at(by_row)[i];
    for (unsigned k = 0; k < kCount; ++k) values.of[k] *= curvatures.at(row, first + k);
    Pack<T, kCount>::at(by_row)[i] = values;
  }
};

template <class T>
struct CopyPicked {
  const T* values;
  PickedRows<T> picked;
  LGPU_DEVICE void operator()(std::size_t i) const {
    const auto packs = static_cast<std::uint32_t>(picked.stride / Pack<T>::kSize);
    const std::uint32_t row = static_cast<std::uint32_t>(i) / packs;
    Pack<T>::at(picked.out)[i] =
        Pack<T>::at(values + picked.picks[row] * picked.stride)[i - std::size_t{row} * packs];
  }
};

template <class T>
class DenseMatrix final : public DeviceMatrix<T> {
 public:
  DenseMatrix(const Job& job, const BlockLayout& layout, Gpu& gpu, const Served& served)
      : stream_(gpu.stream()),
        blas_(layout.dense.groups > 0 ? &gpu.blas() : nullptr),
        served_(served),
        blocks_(layout.blocks),
        shape_(layout.dense),
        stride_(job.data->stride),
        values_(gpu.allocate<T>(job.data->rows * stride_)),
        copied_rows_(gpu.allocate<double>(shape_.copied_rows * stride_)),
        wide_weights_(gpu.allocate<double>(kSingle ? shape_.copied_rows * layout.panel_stride : 0)),
        results_(gpu.zeros<double>(shape_.result_values)),
        adder_(gpu, shape_.subtotal_values) {}

  void send(const Shipment& shipment) override {
    const Shard& shard = shipment.shard;
    if (const GpuPacking* x = shipment.resident)
      return x->array().copy(x->derivation(), shard.rows, x->data().precision, stride_,
                             row(shard.rows.first));
    shipment.stream.upload(row(shard.rows.first), shard.dense, shard.rows.size() * stride_ * sizeof(T));
  }

  void finish_block(std::size_t /*block*/) override {}

  void multiply(std::size_t block, const T* by_column, T* by_row, bool exact) override {
    if (fuses()) return run_fused<RowPass::kMultiply>(block, by_column, {}, by_row);
    const Range rows = blocks_[block].rows;
    for (std::size_t done = 0; done < rows.size(); done += kMostGemmColumns) {
      blas_->multiply<T>({served_.stride, std::min(kMostGemmColumns, rows.size() - done), stride_, 1,
                          served_.coarsely && !exact},
                         {by_column, served_.stride}, {row(rows.first + done), stride_},
                         {by_row + done * served_.stride, served_.stride});
    }
  }

  void add_transposed(std::size_t block, const T* by_row, double* total) override {
    if (fuses()) return add_fused<double, RowPass::kTransposed>(block, by_row, {}, total);
    if constexpr (kSingle) {
      if (served_.stride > 1 && served_.stride <= kWidestNarrowBatch)
        return add_narrow(whole(block, by_row), total);
      // cuBLAS has no product of floats that adds up in double.
      for (Rows<T> rest = whole(block, by_row); rest.count > 0;) {
        const Rows<T> some = take_front(rest, shape_.copied_rows);
        widen(some.values, copied_rows_, some.count * stride_);
        widen(some.weights, wide_weights_, some.count * served_.stride);
        add(Rows<double>{some.count, copied_rows_, wide_weights_}, total);
      }
    } else {
      add(whole(block, by_row), total);
    }
  }

  void add_transposed_roughly(std::size_t block, const T* by_row, double* total) override {
    fuses() ? add_fused<T, RowPass::kTransposed>(block, by_row, {}, total) : add(whole(block, by_row), total);
  }

  void add_squares_transposed(std::size_t block, const T* by_row, double* total) override {
    if (fuses()) return add_fused<T, RowPass::kSquaresTransposed>(block, by_row, {}, total);
    T* const squares = reinterpret_cast<T*>(copied_rows_);
    for (Rows<T> rest = whole(block, by_row); rest.count > 0;) {
      const Rows<T> some = take_front(rest, shape_.copied_rows);
      launch(stream_, some.count * stride_ / Pack<T>::kSize, Square<T>{some.values, squares});
      add(Rows<T>{some.count, squares, some.weights}, total);
    }
  }

  void add_hessian_product(std::size_t block, const T* by_column, const Curvatures<T>& curvatures, T* by_row,
                           double* total) override {
    if (fuses()) return add_fused<T, RowPass::kHessian>(block, by_column, curvatures, total);
    multiply(block, by_column, by_row, /*exact=*/false);
    const std::size_t rows = blocks_[block].rows.size();
    if (const std::uint32_t packs = served_.stride / Pack<T>::kSize; packs > 0) {
      launch(stream_, rows * packs, ScaleByCurvature<T, Pack<T>::kSize>{curvatures, by_row, packs});
    } else {
      launch(stream_, rows, ScaleByCurvature<T, 1>{curvatures, by_row, 1});
    }
    add(whole(block, by_row), total);
  }

  void write_scaled(std::size_t block, const ScaledRows<T>& scaled) override {
    scale_dense_rows<T>(stream_, row(blocks_[block].rows.first), scaled);
  }

  void write_picked(const PickedRows<T>& picked) override {
    launch(stream_, picked.count * stride_ / Pack<T>::kSize, CopyPicked<T>{values_, picked});
  }

 private:
  static constexpr bool kSingle = std::is_same_v<T, float>;

  // Consecutive rows, and their part of a panel.
  template <class V>
  struct Rows {
    std::size_t count;
    const V *values, *weights;
  };

  T* row(std::size_t number) const { return values_ + number * stride_; }

  bool fuses() const { return served_.count == 1 && shape_.teams > 0; }

  template <RowPass kPass, class Sum>
  void run_fused(std::size_t block, const T* in, const Curvatures<T>& curvatures, Sum* out) {
    const Range rows = blocks_[block].rows;
    launch_teams(
        stream_, shape_.teams, shape_.team_lanes,
        FusedRows<T, Sum, kPass>{row(rows.first), rows.size(), stride_, shape_.teams, in, curvatures, out});
  }

  template <class Sum, RowPass kPass>
  void add_fused(std::size_t block, const T* in, const Curvatures<T>& curvatures, double* total) {
    Sum* const sums = reinterpret_cast<Sum*>(results_);
    run_fused<kPass>(block, in, curvatures, sums);
    adder_.add(sums, shape_.teams, stride_, total);
  }

  Rows<T> whole(std::size_t block, const T* by_row) const {
    return {blocks_[block].rows.size(), row(blocks_[block].rows.first), by_row};
  }

  template <class V>
  Rows<V> take_front(Rows<V>& rows, std::size_t most) const {
    const Rows<V> front{std::min(most, rows.count), rows.values, rows.weights};
    rows = {rows.count - front.count, rows.values + front.count * stride_,
            rows.weights + front.count * served_.stride};
    return front;
  }

  void widen(const float* in, double* out, std::size_t count) {
    constexpr unsigned kPair = 2;
    if (served_.stride == 1) return launch(stream_, count, Widen<1>{in, out});
    launch(stream_, count / kPair, Widen<kPair>{in, out});
  }

  // multiply(rows, the rows of a group, the groups) writes each group's sums, as `Sum`s, into results_.
  template <class Sum, class V, class Multiply>
  void add_by_groups(Rows<V> rest, double* total, const Multiply& multiply) {
    while (rest.count > 0) {
      const std::size_t group = std::min(shape_.group_rows, rest.count);
      const std::size_t groups = std::min(rest.count / group, shape_.groups);
      multiply(take_front(rest, groups * group), group, groups);
      adder_.add(reinterpret_cast<Sum*>(results_), groups, stride_ * served_.stride, total);
    }
  }

  template <class V>
  void add(Rows<V> all, double* total) {
    add_by_groups<V>(all, total, [&](Rows<V> rows, std::size_t group, std::size_t groups) {
      blas_->multiply<V>({served_.stride, stride_, group, groups, served_.coarsely},
                         {rows.weights, served_.stride, group * served_.stride},
                         {rows.values, stride_, group * stride_, CUBLAS_OP_T},
                         {reinterpret_cast<V*>(results_), served_.stride, stride_ * served_.stride});
    });
  }

  void add_narrow(Rows<float> all, double* total) {
    const auto row_packs = static_cast<std::uint32_t>(stride_ / Pack<float>::kSize);
    const std::uint32_t panel_packs = served_.stride / Pack<float>::kSize;
    add_by_groups<double>(all, total, [&](Rows<float> rows, std::size_t group, std::size_t groups) {
      launch(stream_, groups * row_packs * panel_packs,
             NarrowRows{rows.values, rows.weights, group, row_packs, panel_packs, results_});
    });
  }

  Stream& stream_;
  const Blas* blas_;
  const Served& served_;
  const std::vector<Block>& blocks_;
  BlockLayout::Dense shape_;
  std::size_t stride_;
  T* values_;
  double *copied_rows_, *wide_weights_;  // squared or widened
  double* results_;                      // of teams or of groups
  VectorAdder adder_;
};

}  // namespace

template <class T>
std::unique_ptr<DeviceMatrix<T>> make_dense_matrix(const Job& job, const BlockLayout& layout, Gpu& gpu,
                                                   const Served& served) {
  return std::make_unique<DenseMatrix<T>>(job, layout, gpu, served);
}

template std::unique_ptr<DeviceMatrix<float>> make_dense_matrix(const Job&, const BlockLayout&, Gpu&,
                                                                const Served&);
template std::unique_ptr<DeviceMatrix<double>> make_dense_matrix(const Job&, const BlockLayout&, Gpu&,
                                                                 const Served&);

}  // namespace lgpu::gpu
