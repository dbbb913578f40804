#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "backend/renewal.h"
#include "backend/row_table.h"
#include "cuda/linear/basis_products.cuh"
#include "cuda/linear/cuda_executor.h"
#include "cuda/linear/device_matrix.h"
#include "cuda/linear/factored_hessian.h"
#include "cuda/linear/panels.cuh"
#include "cuda/linear/row_steps.h"
#include "cuda/linear/sampled_hessian.h"
#include "cuda/linear/sweeper.cuh"
#include "cuda/linear/tally.h"
#include "cuda/runtime/device_scope.h"
#include "solvers/newton/workspace_on.h"

namespace lgpu::gpu {
namespace {

constexpr std::size_t kStepPlace = 1;  // of the basis: where a Newton step's changes are

template <class T>
struct CopyArguments {
  std::size_t stride;
  const T* from;
  T* to;
};

template <class T, Phase kWhen>
struct Copy {
  static constexpr Phase kPhase = kWhen;
  const T* from;
  T* to;
  LGPU_PORTABLE Copy(const ProblemState& /*state*/, const CopyArguments<T>& v, std::size_t slot)
      : from(v.from + slot * v.stride), to(v.to + slot * v.stride) {}
  LGPU_PORTABLE void operator()(std::size_t j) const { to[j] = from[j]; }
};

template <class Step>
struct Update {
  ProblemState* states;
  LGPU_PORTABLE void operator()(std::size_t slot) const {
    if (states[slot].in(Step::kPhase)) Step::finish(states[slot]);
  }
};

struct ListPhases {
  const ProblemState* states;
  std::uint32_t* out;
  LGPU_PORTABLE void operator()(std::size_t slot) const { out[slot] = states[slot].phases; }
};

// TF32 keeps 10 bits of each factor. That steers a step well enough unless a score's terms cancel so much
// that their rounding would count beside the objective.
bool bears_coarse_products(const ProblemState& state) {
  constexpr double kMostCancellation = 1e4;
  return state.trial.weighted_squares <= kMostCancellation * state.trial.objective;
}

// All that belongs to the rows of one block.
template <class T>
class BlockRows {
 public:
  BlockRows(const Job& job, const Block& block, std::size_t vectors, Gpu& gpu, T* work)
      : labels_(gpu.allocate<T>(block.rows.size())),
        weights_(gpu.allocate<T>(RowTable<T>::is_weighted(job) ? block.rows.size() : 0)),
        folds_(gpu.allocate<std::int32_t>(weights_ != nullptr ? block.rows.size() : 0)) {
    const std::size_t size = job.width * block.rows.size();
    T* memory = gpu.zeros<T>(vectors * size);
    vectors_ = {.width = static_cast<std::uint32_t>(job.width),
                .facts = {labels_, weights_, folds_},
                .scores = memory,
                .curvatures = memory + size,
                .trial_scores = memory + 2 * size,
                .changes = nullptr,
                .trial_curvatures = memory + 3 * size,
                .work = work,
                .work_stride = 0,
                .size = size};
  }

  void send(const Job& job, const Shipment& shipment) const {
    const RowTable<T> table(job, shipment.shard.rows);
    const std::size_t first = shipment.first_row;
    shipment.stream.upload(labels_ + first, table.labels.data(), table.labels.size() * sizeof(T));
    if (weights_ == nullptr) return;
    shipment.stream.upload(weights_ + first, table.weights.data(), table.weights.size() * sizeof(T));
    shipment.stream.upload(folds_ + first, table.folds.data(), table.folds.size() * sizeof(std::int32_t));
  }

  // The step is at this place of the basis.
  RowVectors<T> vectors(const Served& served, std::size_t line_place) const {
    RowVectors<T> current = vectors_;
    current.work_stride = served.stride;
    current.changes = current.basis(line_place);
    return current;
  }
  Curvatures<T> curvatures(const Served& served) const {
    return {vectors_.curvatures, served.slots, vectors_.width, served.count};
  }

 private:
  T *labels_, *weights_;
  std::int32_t* folds_;
  RowVectors<T> vectors_;
};

// A resident solve moves vectors only at its ends, and may then wait.
template <class T>
std::size_t usual_copy(const Job& job, const GpuGrant& grant) {
  constexpr std::size_t kMostIfResident = std::size_t{4} << 20;
  const std::size_t vectors = job.width * job.vector_stride() * sizeof(T);
  return (grant.resident ? std::min(vectors, kMostIfResident) : vectors) +
         job.width * (sizeof(ProblemState) + 2 * sizeof(InnerProducts) + 2 * sizeof(Sums)) + 4 * kCacheLine;
}

template <template <class> class On, class Base>
std::unique_ptr<Base> make_on_executor(const Job& job, const GpuGrant& grant,
                                       const Granularity& granularity) {
  if (job.data->precision == Precision::kSingle)
    return std::make_unique<On<CudaExecutor<float>>>(job, grant, granularity);
  return std::make_unique<On<CudaExecutor<double>>>(job, grant, granularity);
}

}  // namespace

template <class T>
struct CudaExecutor<T>::Resident {
  Resident(const Job& given, const GpuGrant& grant, const Granularity& granularity)
      : job(given),
        layout(job, granularity),
        blocks(layout.blocks),
        gpu(grant, usual_copy<T>(job, grant), job.threads),
        loader(job, blocks, gpu),
        may_be_coarse(granularity.coarse),
        slots(gpu.allocate<std::uint32_t>(job.width)),
        phases(gpu.allocate<std::uint32_t>(job.width)),
        host_phases(job.width),
        row_sweeper(gpu, served, job.width, layout.longest_block()),
        column_sweeper(gpu, served, job.width, job.data->columns()),
        work(gpu.zeros<T>(layout.longest_block() * layout.panel_stride)),
        by_column(gpu.allocate<T>(job.vector_stride() * layout.panel_stride)),
        total(gpu.allocate<double>(job.vector_stride() * layout.panel_stride)),
        trial_diagonal(gpu.zeros<T>(job.width * job.vector_stride())),
        diagonal(gpu.zeros<T>(job.width * job.vector_stride())),
        x((job.data->is_dense() ? make_dense_matrix<T> : make_sparse_matrix<T>)(job, layout, gpu, served)),
        hessian(granularity.factors ? std::make_unique<FactoredHessian<T>>(job, layout, gpu, served)
                                    : nullptr),
        row_totals(gpu.zeros<Sums>(job.width)),
        host_row_totals(job.width),
        renewals(job.width),
        made_ahead(job.width) {
    if (layout.sample.rows > 0) sampled.emplace(job, layout, gpu, served);
    if (layout.takes_subspace_steps())
      basis_products.emplace(gpu, served, job.width, std::max(layout.longest_block(), job.data->columns()));
    rows.reserve(blocks.size());
    for (const Block& block : blocks) rows.emplace_back(job, block, layout.row_vectors(), gpu, work);
  }

  void load(std::size_t block) {
    const auto send = [&](const Shipment& shipment) {
      x->send(shipment);
      rows[shipment.block].send(job, shipment);
    };
    if (loader.load(block, send)) x->finish_block(block);
  }

  // Serves the problems that `host_phases` has in one of these phases. Returns whether there are any.
  bool serve(std::uint32_t wanted) { return serve_slots(slots_in(wanted)); }

  std::vector<std::uint32_t> slots_in(std::uint32_t wanted) const {
    std::vector<std::uint32_t> chosen;
    for (std::uint32_t slot = 0; slot < job.width; ++slot) {
      if ((host_phases[slot] & wanted) != 0) chosen.push_back(slot);
    }
    return chosen;
  }

  bool serve_slots(std::vector<std::uint32_t> chosen) {
    // Products of no problems would each be a special case.
    if (chosen.empty() && !host_slots.empty()) return false;
    const bool any = !chosen.empty();
    if (!any) chosen.push_back(0);
    if (chosen != host_slots) gpu.stream().upload(slots, chosen.data(), chosen.size() * sizeof *slots);
    host_slots = std::move(chosen);
    served.count = static_cast<std::uint32_t>(host_slots.size());
    served.stride = static_cast<std::uint32_t>(panel_stride_for(served.count));
    return any;
  }

  void count(GpuOperation operation) const {
    if (job.passes == nullptr) return;  // the self-check has none
    count_operation(operation, served.count, 1, job.data->rows);
  }

  void fill_by_column(const T* vectors) {
    move_panel(gpu.stream(), job.vector_stride(), served.stride,
               FillPanel<T>{served, vectors, job.vector_stride(), by_column});
  }
  void clear_total() { gpu.stream().clear(total, job.vector_stride() * served.stride * sizeof *total); }
  void read_total(const ProblemState* states, Phase phase, T* vectors) {
    move_panel(gpu.stream(), job.data->columns(), served.count,
               ReadPanel<T>{states, phase, served, total, job.vector_stride(), vectors});
  }

  RowVectors<T> row_vectors(std::size_t block) const { return rows[block].vectors(served, line_place); }

  // The sums of a step run on from block to block.
  template <class Step>
  void sweep_rows(const ProblemState* states, std::size_t block) {
    row_sweeper.run<Step>(states, row_vectors(block), blocks[block].rows.size(),
                          /*continued=*/block > 0);
  }

  // For a step that has moved the accepted point: the host will want to know its total curvature.
  template <class Step>
  void finish_move(ProblemState* states) {
    if (hessian) return;  // which is always made anew
    row_sweeper.finish<Step>(states, row_totals);
    gpu.start_download(host_row_totals.data(), row_totals, job.width * sizeof *row_totals);
  }

  template <Phase kPhase>
  void project(const ProblemState* states, const T* in, std::size_t place) {
    count(kProjection);
    line_place = place;
    fill_by_column(in);
    for (std::size_t block = 0; block < blocks.size(); ++block) {
      x->multiply(block, by_column, work, /*exact=*/false);
      sweep_rows<KeepChanges<T, kPhase>>(states, block);
    }
  }

  // X'DX's diagonal, with the curvatures that `Step` leaves in `work`.
  template <class Step>
  void find_diagonal(const ProblemState* states, T* out) {
    count(kDiagonal);
    clear_total();
    for (std::size_t block = 0; block < blocks.size(); ++block) {
      sweep_rows<Step>(states, block);
      x->add_squares_transposed(block, work, total);
    }
    read_total(states, Step::kPhase, out);
  }

  // The preconditioners of the stepping problems for which that is due. Returns whether any is new.
  bool renew(const ProblemState* states) {
    gpu.finish_downloads();
    std::vector<std::uint32_t> wanted;
    bool any_due = false, any_new = false;
    for (const std::uint32_t slot : slots_in(kStepping)) {
      const double curvature = host_row_totals[slot].fourth;
      const bool due = renewals[slot].is_due(curvature), made = std::exchange(made_ahead[slot], 0) != 0;
      if (due || made) renewals[slot] = Renewal(curvature);
      if (due && !made) wanted.push_back(slot);
      any_due |= due;
      any_new |= due || made;
    }
    expects_renewal = any_due;
    if (wanted.empty()) return any_new;
    std::vector<std::uint32_t> before = host_slots;
    serve_slots(std::move(wanted));
    if (sampled) {
      count(kSampledHessian);
      std::vector<Curvatures<T>> curvatures;
      curvatures.reserve(rows.size());
      for (const BlockRows<T>& block : rows) curvatures.push_back(block.curvatures(served));
      sampled->renew(*x, curvatures, diagonal);
    } else {
      find_diagonal<LoadCurvatures<T>>(states, diagonal);
    }
    serve_slots(std::move(before));
    return true;
  }

  // The whole Hessian is made for each trial point, and a diagonal for as long as Newton steps want a new
  // one.
  bool prepares_ahead() const { return hessian || (!sampled && expects_renewal); }

  template <Phase kPhase>
  void copy(const ProblemState* states, const T* from, T* to) {
    column_sweeper.run<Copy<T, kPhase>>(states, CopyArguments<T>{job.vector_stride(), from, to},
                                        job.data->columns());
  }

  Job job;
  BlockLayout layout;
  const std::vector<Block>& blocks;
  Gpu gpu;
  Loader loader;
  bool may_be_coarse;
  std::uint32_t *slots, *phases;
  std::vector<std::uint32_t> host_slots, host_phases;
  Served served{slots, 0, 0, false};
  Sweeper row_sweeper, column_sweeper;
  T* work;                       // RowVectors::work, for one block at a time
  T* by_column;                  // the panel that products with X take
  double* total;                 // the one that products with X' add to
  T *trial_diagonal, *diagonal;  // of X'DX
  std::unique_ptr<DeviceMatrix<T>> x;
  std::unique_ptr<FactoredHessian<T>> hessian;
  std::optional<SampledHessian<T>> sampled;
  std::optional<BasisProducts> basis_products;
  std::vector<BlockRows<T>> rows;
  std::size_t line_place = kStepPlace;
  // These are by slot.
  Sums* row_totals;
  std::vector<Sums> host_row_totals;
  std::vector<Renewal> renewals;
  std::vector<char> made_ahead;  // whether `diagonal` is new since the last step
  bool expects_renewal = false;
  bool prepared_ahead = false;  // for the trial point
};

template <class T>
CudaExecutor<T>::CudaExecutor(const Job& job, const GpuGrant& grant, const Granularity& granularity)
    : device_(grant.gpu) {
  const DeviceScope scope(device_);
  resident_ = std::make_unique<Resident>(job, grant, granularity);
}

template <class T>
CudaExecutor<T>::~CudaExecutor() {
  const DeviceScope scope(device_, std::nothrow);
  resident_.reset();
}

template <class T>
void* CudaExecutor<T>::allocate_bytes(std::size_t bytes) {
  const DeviceScope scope(device_);
  return resident_->gpu.template zeros<std::byte>(bytes);
}

template <class T>
void CudaExecutor<T>::upload_bytes(void* device, const void* host, std::size_t bytes) {
  const DeviceScope scope(device_);
  resident_->gpu.stream().upload(device, host, bytes);
}

template <class T>
void CudaExecutor<T>::start_download_bytes(void* host, const void* device, std::size_t bytes) {
  const DeviceScope scope(device_);
  resident_->gpu.start_download(host, device, bytes);
}

template <class T>
void CudaExecutor<T>::finish_downloads() {
  resident_->gpu.finish_downloads();
}

template <class T>
void CudaExecutor<T>::upload(ProblemState* device, const ProblemState* host, std::size_t count) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  r.gpu.stream().upload(device, host, count * sizeof *host);
  for (std::size_t slot = 0; slot < count; ++slot) r.host_phases[slot] = host[slot].phases;
  r.serve(~0U);
  r.served.coarsely = r.may_be_coarse && std::ranges::all_of(r.host_slots, [&](std::uint32_t slot) {
                        return bears_coarse_products(host[slot]);
                      });
}

template <class T>
bool CudaExecutor<T>::any(const ProblemState* states, Phase phase) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  launch(r.gpu.stream(), r.job.width, ListPhases{states, r.phases});
  r.gpu.start_download(r.host_phases.data(), r.phases, r.job.width * sizeof *r.phases);
  r.gpu.finish_downloads();
  return r.serve(phase);
}

template <class T>
void CudaExecutor<T>::evaluate(ProblemState* states, const T* in, bool in_is_zero, T* out) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  r.count(kEvaluation);
  if (in_is_zero) {  // new problems begin
    for (const std::uint32_t slot : r.slots_in(kEvaluating)) r.renewals[slot] = {};
    r.expects_renewal = false;
  } else {
    r.fill_by_column(in);
  }
  r.clear_total();
  for (std::size_t block = 0; block < r.blocks.size(); ++block) {
    r.load(block);
    if (in_is_zero) {
      r.gpu.stream().clear(r.work, r.blocks[block].rows.size() * r.served.stride * sizeof(T));
    } else {
      r.x->multiply(block, r.by_column, r.work, /*exact=*/true);
    }
    r.template sweep_rows<EvaluateRows<T>>(states, block);
    r.x->add_transposed(block, r.work, r.total);
  }
  r.row_sweeper.template finish<EvaluateRows<T>>(states);
  r.read_total(states, kEvaluating, out);
}

template <class T>
void CudaExecutor<T>::look_ahead(ProblemState* states) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  r.prepared_ahead = r.prepares_ahead();
  if (r.prepared_ahead && !r.hessian)
    return r.template find_diagonal<FindTrialCurvatures<T>>(states, r.trial_diagonal);
  for (std::size_t block = 0; block < r.blocks.size(); ++block) {
    r.template sweep_rows<FindTrialCurvatures<T>>(states, block);
    if (r.hessian) r.hessian->add_rows(*r.x, block, r.work);
  }
  if (!r.hessian) return;
  r.count(kWholeHessian);
  r.hessian->factor(states, r.trial_diagonal);
}

template <class T>
void CudaExecutor<T>::accept(ProblemState* states) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  for (std::size_t block = 0; block < r.blocks.size(); ++block)
    r.template sweep_rows<AcceptRows<T>>(states, block);
  r.template finish_move<AcceptRows<T>>(states);
  for (const std::uint32_t slot : r.slots_in(kAccepting)) r.made_ahead[slot] = r.prepared_ahead ? 1 : 0;
  if (r.prepared_ahead) r.template copy<kAccepting>(states, r.trial_diagonal, r.diagonal);
  if (r.hessian) r.hessian->accept(states);
}

template <class T>
bool CudaExecutor<T>::prepare_curvature(ProblemState* states, T* out) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  const bool renewed = r.hessian || r.renew(states);
  r.template copy<kStepping>(states, r.diagonal, out);
  return renewed;
}

template <class T>
void CudaExecutor<T>::hessian_product(ProblemState* states, const T* in, T* out) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  // The proof in a block allows only for the rounding of products with X.
  if (r.hessian && r.job.block == nullptr && r.hessian->multiply(states, r.host_slots, in, out))
    return r.count(kStoredProduct);
  r.count(kHessianProduct);
  r.fill_by_column(in);
  r.clear_total();
  for (std::size_t block = 0; block < r.blocks.size(); ++block)
    r.x->add_hessian_product(block, r.by_column, r.rows[block].curvatures(r.served), r.work, r.total);
  r.read_total(states, kSolving, out);
}

template <class T>
void CudaExecutor<T>::project_step(ProblemState* states, const T* in) {
  const DeviceScope scope(device_);
  resident_->template project<kRefining>(states, in, kStepPlace);
}

template <class T>
void CudaExecutor<T>::measure_line(ProblemState* states) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  r.count(kLineRound);
  for (std::size_t block = 0; block < r.blocks.size(); ++block)
    r.template sweep_rows<MeasureLine<T>>(states, block);
  r.row_sweeper.template finish<MeasureLine<T>>(states);
}

template <class T>
bool CudaExecutor<T>::factors() const {
  return resident_->hessian || resident_->sampled;
}

template <class T>
void CudaExecutor<T>::solve(ProblemState* states, const T* in, T* out) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  r.count(kFactorSolve);
  r.hessian ? r.hessian->solve(states, in, out) : r.sampled.value().solve(states, in, out);
}

template <class T>
bool CudaExecutor<T>::suits_subspace_steps() const {
  return resident_->layout.takes_subspace_steps();
}

template <class T>
void CudaExecutor<T>::project_direction(ProblemState* states, const T* in, std::size_t place) {
  const DeviceScope scope(device_);
  resident_->template project<kSolving>(states, in, place);
}

template <class T>
void CudaExecutor<T>::measure_basis(ProblemState* /*states*/, std::size_t count, InnerProducts* out) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  BasisProducts& products = r.basis_products.value();
  products.begin();
  for (std::size_t block = 0; block < r.blocks.size(); ++block)
    products.add(RowProducts<T>{r.row_vectors(block), static_cast<std::uint32_t>(count)},
                 r.blocks[block].rows.size());
  products.finish<RowProducts<T>>(out);
}

template <class T>
void CudaExecutor<T>::measure_directions(ProblemState* /*states*/, const Directions<T>& directions,
                                         InnerProducts* out) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  BasisProducts& products = r.basis_products.value();
  products.begin();
  products.add(ColumnProducts<T>{directions, r.job.vector_stride(), r.job.free_column},
               r.job.data->columns());
  products.finish<ColumnProducts<T>>(out);
}

template <class T>
void CudaExecutor<T>::combine_basis(ProblemState* states, std::size_t count, std::size_t place,
                                    const Coefficients* coefficients) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  r.line_place = place;
  for (std::size_t block = 0; block < r.blocks.size(); ++block) {
    r.row_sweeper.template run<CombineChanges<T>>(
        states, RowCombinations<T>{r.row_vectors(block), static_cast<std::uint32_t>(count), coefficients},
        r.blocks[block].rows.size());
  }
}

template <class T>
void CudaExecutor<T>::move_along_line(ProblemState* states, T* out) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  r.count(kSubspaceMove);
  r.expects_renewal = false;
  r.clear_total();
  for (std::size_t block = 0; block < r.blocks.size(); ++block) {
    r.template sweep_rows<MoveRows<T>>(states, block);
    r.x->add_transposed_roughly(block, r.work, r.total);
  }
  r.template finish_move<MoveRows<T>>(states);
  r.read_total(states, kEvaluating, out);
}

template <class T>
template <class Step, class Vectors>
void CudaExecutor<T>::sweep(ProblemState* states, const Vectors& vectors) {
  const DeviceScope scope(device_);
  Resident& r = *resident_;
  r.column_sweeper.template run<Step>(states, vectors, r.job.data->columns());
  r.column_sweeper.template finish<Step>(states);
}

template <class T>
template <class Step>
void CudaExecutor<T>::update(ProblemState* states) {
  const DeviceScope scope(device_);
  launch(resident_->gpu.stream(), resident_->job.width, Update<Step>{states});
}

template class CudaExecutor<float>;
template class CudaExecutor<double>;

std::unique_ptr<Workspace> make_cuda_workspace(const Job& job, const GpuGrant& grant,
                                               const Granularity& granularity) {
  return make_on_executor<WorkspaceOn, Workspace>(job, grant, granularity);
}

std::unique_ptr<RemoteRows> make_cuda_remote(const Job& job, const GpuGrant& grant,
                                             const Granularity& granularity) {
  return make_on_executor<RemoteRowsOn, RemoteRows>(job, grant, granularity);
}

}  // namespace lgpu::gpu
