#include <cstdint>
#include <vector>

#include "backend/row_table.h"
#include "cuda/cuda_executor.h"
#include "cuda/device_matrix.h"
#include "cuda/row_steps.h"
#include "cuda/sweeper.cuh"
#include "optim/workspace_on.h"

namespace lgpu::gpu {
namespace {

template <class T>
struct TotalAndOutput {
  std::size_t stride;
  const double* total;
  T* out;
};

template <class T, Phase kWhen>
struct RoundTotal {
  static constexpr Phase kPhase = kWhen;
  const double* total;
  T* out;
  LGPU_PORTABLE RoundTotal(const ProblemState& /*state*/, const TotalAndOutput<T>& v, std::size_t slot)
      : total(v.total + slot * v.stride), out(v.out + slot * v.stride) {}
  LGPU_PORTABLE void operator()(std::size_t j) const { out[j] = static_cast<T>(total[j]); }
};

template <class Step>
struct Update {
  ProblemState* states;
  LGPU_PORTABLE void operator()(std::size_t slot) const {
    if (states[slot].in(Step::kPhase)) Step::finish(states[slot]);
  }
};

struct UnitePhases {
  const ProblemState* states;
  std::size_t width;
  std::uint32_t* out;
  LGPU_PORTABLE void operator()(std::size_t /*only_thread*/) const {
    std::uint32_t phases = 0;
    for (std::size_t slot = 0; slot < width; ++slot) phases |= states[slot].phases;
    *out = phases;
  }
};

// All that belongs to the rows of one block.
template <class T>
class BlockRows {
 public:
  BlockRows(const Job& job, const Block& block, Stream& stream, T* work)
      : memory_(stream.zeros<T>(4 * job.width * block.row_stride())) {
    const RowTable<T> table(job, block.rows);
    const auto copy = [&]<class U>(const Buffer<U>& from, DeviceArray<U>& to) {
      to = DeviceArray<U>(from.size());
      stream.upload(to.data(), from.data(), from.size() * sizeof(U));
      return to.data();
    };
    const RowFacts<T> facts{copy(table.labels, labels_), copy(table.weights, weights_),
                            copy(table.folds, folds_)};
    const auto part = [&](std::size_t number) {
      return memory_.data() + number * job.width * block.row_stride();
    };
    vectors_ = {block.row_stride(), facts, part(0), part(1), part(2), part(3), work};
  }

  const RowVectors<T>& vectors() const { return vectors_; }

 private:
  DeviceArray<T> labels_, weights_;
  DeviceArray<std::int32_t> folds_;
  DeviceArray<T> memory_;
  RowVectors<T> vectors_;
};

}  // namespace

template <class T>
struct CudaExecutor<T>::Resident {
  Resident(const Job& job, Granularity granularity)
      : width(job.width),
        columns(job.data->columns()),
        vector_stride(job.vector_stride()),
        blocks(cut_blocks(*job.data, granularity.block_values)),
        stream((job.data->entries + width * vector_stride) * sizeof(T), job.threads),
        row_sweeper(stream, width, longest_row_stride(blocks)),
        column_sweeper(stream, width, columns),
        phases(1),
        work(stream.zeros<T>(width * longest_row_stride(blocks))),
        x(job.data->is_dense() ? upload_dense<T>(job, blocks, granularity.scratch_values, stream)
                               : upload_sparse<T>(job, blocks, stream)) {
    rows.reserve(blocks.size());
    for (const Block& block : blocks) rows.emplace_back(job, block, stream, work.data());
  }

  // The sums of a step run on from block to block.
  template <class Step>
  void sweep_rows(const ProblemState* states, std::size_t block) {
    row_sweeper.run<Step>(states, rows[block].vectors(), blocks[block].rows.size(), /*continued=*/block > 0);
  }

  template <Phase kPhase>
  void write_total(const ProblemState* states, T* out) {
    column_sweeper.run<RoundTotal<T, kPhase>>(states, TotalAndOutput<T>{vector_stride, x->take_total(), out},
                                              columns);
  }

  std::size_t width, columns, vector_stride;
  std::vector<Block> blocks;
  Stream stream;
  Sweeper row_sweeper, column_sweeper;
  DeviceArray<std::uint32_t> phases;
  DeviceArray<T> work;  // RowVectors::work, for one block at a time
  std::unique_ptr<DeviceMatrix<T>> x;
  std::vector<BlockRows<T>> rows;
};

template <class T>
CudaExecutor<T>::CudaExecutor(const Job& job, Granularity granularity)
    : device_(current_device()), resident_(std::make_unique<Resident>(job, granularity)) {}

template <class T>
CudaExecutor<T>::~CudaExecutor() {
  const DeviceScope scope(device_, std::nothrow);
  resident_.reset();
}

template <class T>
template <class U>
DeviceArray<U> CudaExecutor<T>::allocate(std::size_t count) {
  const DeviceScope scope(device_);
  return resident_->stream.template zeros<U>(count);
}

template <class T>
void CudaExecutor<T>::upload_bytes(void* device, const void* host, std::size_t bytes) {
  const DeviceScope scope(device_);
  resident_->stream.upload(device, host, bytes);
}

template <class T>
void CudaExecutor<T>::download_bytes(void* host, const void* device, std::size_t bytes) {
  const DeviceScope scope(device_);
  resident_->stream.download(host, device, bytes);
}

template <class T>
bool CudaExecutor<T>::any(const ProblemState* states, Phase phase) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  launch(r.stream, 1, UnitePhases{states, r.width, r.phases.data()});
  std::uint32_t phases = 0;
  r.stream.download(&phases, r.phases.data(), sizeof phases);
  return (phases & phase) != 0;
}

template <class T>
void CudaExecutor<T>::evaluate(ProblemState* states, const T* in, bool in_is_zero, T* out) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  for (std::size_t block = 0; block < r.blocks.size(); ++block) {
    if (in_is_zero) {
      r.stream.clear(r.work.data(), r.width * r.blocks[block].row_stride() * sizeof(T));
    } else {
      r.x->multiply(block, in, r.work.data());
    }
    r.template sweep_rows<EvaluateRows<T>>(states, block);
    r.x->add_transposed_accurately(block, r.work.data());
  }
  r.row_sweeper.template finish<EvaluateRows<T>>(states);
  r.template write_total<kEvaluating>(states, out);
}

template <class T>
void CudaExecutor<T>::accept(ProblemState* states) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  for (std::size_t block = 0; block < r.blocks.size(); ++block)
    r.template sweep_rows<AcceptRows<T>>(states, block);
}

template <class T>
void CudaExecutor<T>::prepare_curvature(ProblemState* states, T* out) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  for (std::size_t block = 0; block < r.blocks.size(); ++block) {
    r.x->add_squares_transposed(block, r.rows[block].vectors().curvatures);
  }
  r.template write_total<kStepping>(states, out);
}

template <class T>
void CudaExecutor<T>::hessian_product(ProblemState* states, const T* in, T* out) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  for (std::size_t block = 0; block < r.blocks.size(); ++block) {
    r.x->multiply(block, in, r.work.data());
    r.template sweep_rows<ScaleByCurvature<T>>(states, block);
    r.x->add_transposed(block, r.work.data());
  }
  r.template write_total<kSolving>(states, out);
}

template <class T>
void CudaExecutor<T>::project_step(ProblemState* states, const T* in) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  for (std::size_t block = 0; block < r.blocks.size(); ++block) {
    r.x->multiply(block, in, r.work.data());
    r.template sweep_rows<KeepChanges<T>>(states, block);
  }
}

template <class T>
void CudaExecutor<T>::measure_line(ProblemState* states) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  for (std::size_t block = 0; block < r.blocks.size(); ++block)
    r.template sweep_rows<MeasureLine<T>>(states, block);
  r.row_sweeper.template finish<MeasureLine<T>>(states);
}

template <class T>
template <class Step, class Vectors>
void CudaExecutor<T>::sweep(ProblemState* states, const Vectors& vectors) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  r.column_sweeper.template run<Step>(states, vectors, r.columns);
  r.column_sweeper.template finish<Step>(states);
}

template <class T>
template <class Step>
void CudaExecutor<T>::update(ProblemState* states) {
  const DeviceScope scope(device_);
  launch(resident_->stream, resident_->width, Update<Step>{states});
}

template class CudaExecutor<float>;
template class CudaExecutor<double>;
template DeviceArray<float> CudaExecutor<float>::allocate(std::size_t);
template DeviceArray<double> CudaExecutor<double>::allocate(std::size_t);
template DeviceArray<ProblemState> CudaExecutor<float>::allocate(std::size_t);
template DeviceArray<ProblemState> CudaExecutor<double>::allocate(std::size_t);

std::unique_ptr<Workspace> make_cuda_workspace(const Job& job) {
  if (job.data->precision == Precision::kSingle)
    return std::make_unique<WorkspaceOn<CudaExecutor<float>>>(job);
  return std::make_unique<WorkspaceOn<CudaExecutor<double>>>(job);
}

}  // namespace lgpu::gpu
