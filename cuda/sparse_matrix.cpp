// Sparse X on cuSPARSE. Each block is stored twice, by rows and by columns.

#include <algorithm>
#include <optional>

#include "cuda/csr.h"
#include "cuda/csr_product.h"
#include "cuda/device_matrix.h"

namespace lgpu::gpu {
namespace {

template <class T>
class SparseMatrix final : public DeviceMatrix<T> {
 public:
  SparseMatrix(const Job& job, const Layout& layout, Gpu& gpu)
      : gpu_(gpu),
        stream_(gpu.stream()),
        data_(*job.data),
        blocks_(layout.blocks),
        width_(job.width),
        vector_stride_(job.vector_stride()),
        handle_(create_owned<decltype(handle_)>("cusparseCreate", cusparseCreate)),
        result_(gpu.zeros<T>(width_ * vector_stride_)),
        wide_weights_(gpu.zeros<double>(kSingle ? layout.longest_row_stride() : 0)),
        wide_result_(gpu.zeros<double>(kSingle ? width_ * vector_stride_ : 0)),
        total_(gpu, width_ * vector_stride_, 1),
        stored_(blocks_.size()),
        senders_(job.threads) {
    check(cusparseSetStream(handle_.get(), stream_.get()), "cusparseSetStream");
    for (std::size_t b = 0; b < blocks_.size(); ++b) {
      if (blocks_[b].values == 0) continue;
      const StoredBlock& stored = stored_[b].emplace(gpu, blocks_[b], data_.columns());
      scratch_bytes_ =
          std::max({scratch_bytes_, blocks_[b].values * sizeof(double), transposing_bytes(stored)});
    }
    scratch_ = gpu.zeros<std::byte>(scratch_bytes_);
  }

  void send(const Shipment& shipment) override {
    if (stored_[shipment.block])
      senders_[shipment.lane].send(data_, shipment, stored_[shipment.block]->matrix);
  }

  void finish_block(std::size_t block, T* by_row) override {
    if (block + 1 == blocks_.size()) senders_.clear();
    if (!stored_[block]) return;
    StoredBlock& stored = *stored_[block];
    // Folded columns leave fewer entries than there is room for.
    std::size_t entries = 0;
    for (std::size_t s = blocks_[block].shards.first; s < blocks_[block].shards.last; ++s)
      entries += data_.shards[s].entries;
    stored.matrix.entries = stored.transpose.entries = entries;
    // cuSPARSE does not promise that fewer entries need no more scratch.
    const std::size_t bytes = transposing_bytes(stored);
    std::byte* scratch = bytes <= scratch_bytes_ ? scratch_ : gpu_.zeros<std::byte>(bytes);
    check(csr2csc(cusparseCsr2cscEx2, stored, scratch), "cusparseCsr2cscEx2");
    prepare_products(stored, {by_row, blocks_[block].row_stride(), width_});
  }

  void multiply(std::size_t block, const T* by_column, T* by_row) override {
    if (stored_[block]) {
      (*stored_[block]->product)(by_column, by_row);
    } else {
      stream_.clear(by_row, width_ * blocks_[block].row_stride() * sizeof(T));
    }
  }

  void add_transposed(std::size_t block, const T* by_row) override {
    if (!stored_[block]) return;
    (*stored_[block]->transposed_product)(by_row, result_);
    total_.add(result_, 1);
  }

  void add_transposed_accurately(std::size_t block, const T* by_row) override {
    if constexpr (kSingle) {
      if (!stored_[block]) return;
      // SpMV on a float matrix with double vectors is announced only for CUDA 13.3.
      widen(stream_, stored_[block]->transpose.values, scratch<double>(), stored_[block]->transpose.entries);
      for (std::size_t slot = 0; slot < width_; ++slot) {
        widen(stream_, by_row + slot * blocks_[block].row_stride(), wide_weights_,
              blocks_[block].rows.size());
        (*stored_[block]->wide_product)(wide_weights_, wide_result_ + slot * vector_stride_);
      }
      total_.add(wide_result_, 1);
    } else {
      add_transposed(block, by_row);
    }
  }

  void add_squares_transposed(std::size_t block, const T* by_row) override {
    if (!stored_[block]) return;
    square(stream_, stored_[block]->transpose.values, scratch<T>(), stored_[block]->transpose.entries);
    (*stored_[block]->squares_product)(by_row, result_);
    total_.add(result_, 1);
  }

  const double* take_total() override { return total_.take(); }

  void write_scaled(std::size_t block, const ScaledRows<T>& scaled) override {
    stream_.clear(scaled.out, scaled.size() * sizeof(T));
    if (!stored_[block]) return;
    const Csr<T>& matrix = stored_[block]->matrix;
    scale_sparse_rows<T>(stream_, matrix.starts, matrix.indices, matrix.values, scaled);
  }

 private:
  static constexpr bool kSingle = std::is_same_v<T, float>;

  struct StoredBlock {
    StoredBlock(Gpu& gpu, const Block& block, std::size_t columns)
        : matrix(gpu, block.rows.size(), columns, block.values),
          transpose(gpu, columns, block.rows.size(), block.values) {}

    Csr<T> matrix, transpose;
    std::optional<CsrProduct<T>> product, transposed_product, squares_product;
    std::optional<CsrProduct<double>> wide_product;
  };

  template <class V>
  V* scratch() const {
    return reinterpret_cast<V*>(scratch_);
  }

  std::size_t transposing_bytes(const StoredBlock& stored) const {
    std::size_t bytes = 0;
    check(csr2csc(cusparseCsr2cscEx2_bufferSize, stored, &bytes), "cusparseCsr2cscEx2_bufferSize");
    return bytes;
  }

  template <class Call, class Last>
  cusparseStatus_t csr2csc(Call call, const StoredBlock& stored, Last last) const {
    const Csr<T>& from = stored.matrix;
    const Csr<T>& to = stored.transpose;
    return call(handle_.get(), static_cast<int>(from.rows), static_cast<int>(from.columns),
                static_cast<int>(from.entries), from.values, from.starts, from.indices, to.values, to.starts,
                to.indices, kDataType<T>, CUSPARSE_ACTION_NUMERIC, CUSPARSE_INDEX_BASE_ZERO,
                CUSPARSE_CSR2CSC_ALG1, last);
  }

  void prepare_products(StoredBlock& stored, Strided<T> by_row) {
    const Strided<T> by_column{result_, vector_stride_, width_};
    const Csr<T>& transpose = stored.transpose;
    stored.product.emplace(gpu_, handle_.get(), stored.matrix, stored.matrix.values, by_column, by_row);
    stored.transposed_product.emplace(gpu_, handle_.get(), transpose, transpose.values, by_row, by_column);
    stored.squares_product.emplace(gpu_, handle_.get(), transpose, scratch<T>(), by_row, by_column);
    if constexpr (kSingle) {
      stored.wide_product.emplace(gpu_, handle_.get(), transpose, scratch<double>(),
                                  Strided<double>{wide_weights_, by_row.stride, 1},
                                  Strided<double>{wide_result_, vector_stride_, 1});
    }
  }

  Gpu& gpu_;
  Stream& stream_;
  const Dataset& data_;
  const std::vector<Block>& blocks_;
  std::size_t width_;
  std::size_t vector_stride_;
  Owned<cusparseHandle_t, cusparseDestroy> handle_;
  // For transposing a block, and for its squared or widened values.
  std::byte* scratch_ = nullptr;
  std::size_t scratch_bytes_ = 0;
  T* result_;  // of one block's product with X'
  double *wide_weights_, *wide_result_;
  VectorTotal total_;
  std::vector<std::optional<StoredBlock>> stored_;  // nothing for a block without entries
  std::vector<CsrSender<T>> senders_;               // by lane
};

}  // namespace

template <class T>
std::unique_ptr<DeviceMatrix<T>> make_sparse_matrix(const Job& job, const Layout& layout, Gpu& gpu) {
  return std::make_unique<SparseMatrix<T>>(job, layout, gpu);
}

template std::unique_ptr<DeviceMatrix<float>> make_sparse_matrix(const Job&, const Layout&, Gpu&);
template std::unique_ptr<DeviceMatrix<double>> make_sparse_matrix(const Job&, const Layout&, Gpu&);

}  // namespace lgpu::gpu
