#include "backend/cpu/cpu_executor.h"

#include <array>
#include <utility>

#include "backend/cpu/shared_scores.h"
#include "core/observer.h"
#include "core/stopwatch.h"
#include "data/pack.h"

namespace lgpu {
namespace {

// Spaces the workers' sums so that they share no cache line.
constexpr std::size_t kSumsGap = 2 * kCacheLine / sizeof(cpu::LossSums);

const Job& packed(const Job& job) {
  if (job.packing != nullptr) job.packing->pack_all();
  return job;
}

}  // namespace

template <class T>
CpuExecutor<T>::CpuExecutor(const Job& job, const cpu::Kernels<T>& kernels)
    : job_(packed(job)),
      kernels_(kernels),
      runner_(job.data->is_dense() ? cpu::make_dense_runner(job, kernels)
                                   : cpu::make_sparse_runner(job, kernels)),
      rows_(job, {0, job.data->rows}, job.threads),
      scores_(by_row(job.width * job.data->rows)),
      curvatures_(by_row(scores_.size())),
      total_curvature_(job.width),
      renewals_(job.width),
      loss_sums_(job.threads * (job.width + kSumsGap)) {
  if (const std::size_t rows = cpu::hessian_rows(job); rows > 0) hessian_.emplace(job, kernels, rows);
  if (job.part.is_cut(Partition::kFeatures)) runner_ = cpu::share_scores(job, std::move(runner_));
  factors_ = hessian_.has_value();
  basis_ = by_row((suits_subspace_steps() ? kBasisSize : 1) * job.width * basis_stride());
}

// On sparse data the diagonal often does as well. Waiting until the passes have cost about as much as the
// factors would loses at most that much.
template <class T>
void CpuExecutor<T>::put_off_factoring() {
  if (!hessian_ || hessian_->uses_all_rows() || job_.data->is_dense()) return;
  factors_ = false;
  constexpr double kUsualFactors = 3;
  passes_before_factoring_ = kUsualFactors * cpu::passes_per_sampled_factor(job_);
}

template <class T>
void CpuExecutor<T>::give_up_sampling() {
  if (!hessian_ || hessian_->uses_all_rows()) return;
  hessian_.reset();
  factors_ = false;
}

template <class T>
bool CpuExecutor<T>::select(const ProblemState* states, Phase phase) {
  selected_.clear();
  for (std::size_t slot = 0; slot < job_.width; ++slot) {
    if (states[slot].in(phase)) selected_.push_back(slot);
  }
  return !selected_.empty();
}

template <class T>
void CpuExecutor<T>::run(const cpu::Pass<T>& pass) {
  Stopwatch stopwatch;
  const double readings = runner_->run(pass);
  passes_before_factoring_ -= readings;
  if (job_.passes == nullptr) return;
  job_.passes->count += readings;
  job_.passes->seconds += stopwatch.lap();
}

template <class T>
void CpuExecutor<T>::add_up(std::size_t count, FunctionRef<Sums(std::size_t, Range)> part,
                            FunctionRef<void(std::size_t, const Sums&)> finish) {
  cpu::add_up(job_.threads, selected_, count, part, finish);
}

template <class T>
void CpuExecutor<T>::evaluate(ProblemState* states, const T* in, bool in_is_zero, T* out) {
  if (!select(states, kEvaluating)) return;
  const auto to_slopes = [&](std::size_t worker, std::size_t slot, Range rows, T* scores) {
    std::array<T, cpu::Pass<T>::kMostRows> unused_curvatures;
    std::copy_n(scores, rows.size(), trial_scores_of(slot, rows));
    kernels_.evaluate_rows(states[slot].problem, rows_.facts().from(rows.first), scores,
                           unused_curvatures.data(), rows.size(), loss_sums_of(worker, slot));
  };
  run({.slots = selected_,
       .in = in_is_zero ? nullptr : in,
       .transform = to_slopes,
       .out = out,
       .accumulation = cpu::Pass<T>::kPrecise});
  for (const std::size_t slot : selected_) {
    collect_loss_sums(slot, states[slot].trial);
    if (in_is_zero) renewals_[slot] = {};  // a new problem begins
  }
}

template <class T>
void CpuExecutor<T>::move_along_line(ProblemState* states, T* out) {
  if (!select(states, kEvaluating)) return;
  const auto to_slopes = [&](std::size_t worker, std::size_t slot, Range rows, T* scores) {
    T* accepted = rows_of(scores_, slot, rows);
    const T* change = change_at(line_place_, slot) + rows.first;
    const auto length = static_cast<T>(states[slot].line.length);
    for (std::size_t i = 0; i < rows.size(); ++i) scores[i] = accepted[i] += length * change[i];
    kernels_.evaluate_rows(states[slot].problem, rows_.facts().from(rows.first), scores,
                           rows_of(curvatures_, slot, rows), rows.size(), loss_sums_of(worker, slot));
  };
  run({.slots = selected_, .transform = to_slopes, .out = out});
  for (const std::size_t slot : selected_)
    total_curvature_[slot] = collect_loss_sums(slot, states[slot].trial);
}

template <class T>
cpu::LossSums& CpuExecutor<T>::loss_sums_of(std::size_t worker, std::size_t slot) {
  return loss_sums_[worker * (job_.width + kSumsGap) + slot];
}

template <class T>
double CpuExecutor<T>::collect_loss_sums(std::size_t slot, ProblemState::Trial& trial) {
  trial = {};
  double curvature = 0;
  for (int worker = 0; worker < job_.threads; ++worker) {
    const cpu::LossSums sums = std::exchange(loss_sums_of(worker, slot), {});
    trial.loss += sums.loss;
    trial.slope_squares += sums.slope_squares;
    trial.support_rows += sums.support_rows;
    trial.kink_nearness += sums.kink_nearness;
    curvature += sums.curvature;
  }
  return curvature;
}

template <class T>
void CpuExecutor<T>::accept(ProblemState* states) {
  select(states, kAccepting);
  const auto accept_rows = [&](std::size_t slot, Range rows) {
    const T* trial = trial_scores_of(slot, rows);
    std::copy_n(trial, rows.size(), rows_of(scores_, slot, rows));
    return Sums{kernels_.curvatures(states[slot].problem, rows_.facts().from(rows.first), trial,
                                    static_cast<T>(states[slot].trial.kept_curvature),
                                    rows_of(curvatures_, slot, rows), rows.size())};
  };
  add_up(job_.data->rows, accept_rows,
         [&](std::size_t slot, const Sums& sums) { total_curvature_[slot] = sums.first; });
}

template <class T>
bool CpuExecutor<T>::prepare_curvature(ProblemState* states, T* out) {
  select(states, kStepping);
  if (hessian_ && !factors_ && passes_before_factoring_ <= 0) {
    factors_ = true;
    renewals_.assign(job_.width, {});
  }
  if (!hessian_ || !hessian_->uses_all_rows()) {
    std::erase_if(selected_,
                  [&](std::size_t slot) { return !renewals_[slot].is_due(total_curvature_[slot]); });
  }
  if (selected_.empty()) return false;
  for (const std::size_t slot : selected_) renewals_[slot] = Renewal(total_curvature_[slot]);
  if (hessian_ && factors_) {
    hessian_->form(selected_, curvatures_.data(), total_curvature_, out);
    return true;
  }
  const auto to_curvatures = [&](std::size_t, std::size_t slot, Range rows, T* scores) {
    std::copy_n(rows_of(curvatures_, slot, rows), rows.size(), scores);
  };
  run({.slots = selected_, .transform = to_curvatures, .out = out, .accumulation = cpu::Pass<T>::kSquares});
  return true;
}

template <class T>
void CpuExecutor<T>::hessian_product(ProblemState* states, const T* in, T* out) {
  select(states, kSolving);
  const auto is_exact = [&](std::size_t slot) { return hessian_ && hessian_->is_exact(slot); };
  for (const std::size_t slot : selected_) {
    const std::size_t first = slot * job_.vector_stride();
    if (is_exact(slot)) hessian_->multiply(slot, in + first, out + first);
  }
  std::erase_if(selected_, is_exact);
  if (selected_.empty()) return;
  const auto scale = [&](std::size_t, std::size_t slot, Range rows, T* scores) {
    const T* curvatures = rows_of(curvatures_, slot, rows);
    for (std::size_t i = 0; i < rows.size(); ++i) scores[i] *= curvatures[i];
  };
  run({.slots = selected_, .in = in, .transform = scale, .out = out, .relevant = curvatures_.data()});
}

template <class T>
void CpuExecutor<T>::project_selected(const T* in, std::size_t place) {
  const auto keep = [&](std::size_t, std::size_t slot, Range rows, T* scores) {
    std::copy_n(scores, rows.size(), change_at(place, slot) + rows.first);
  };
  run({.slots = selected_, .in = in, .transform = keep});
}

template <class T>
void CpuExecutor<T>::project_step(ProblemState* states, const T* in) {
  if (!select(states, kRefining)) return;
  project_selected(in, 0);
  line_place_ = 0;
}

template <class T>
bool CpuExecutor<T>::suits_subspace_steps() const {
  return !(hessian_ && hessian_->uses_all_rows());
}

template <class T>
std::size_t CpuExecutor<T>::basis_stride() const {
  return round_up(job_.data->rows, cpu::kAddUpUnit);
}

template <class T>
void CpuExecutor<T>::project_direction(ProblemState* states, const T* in, std::size_t place) {
  if (select(states, kSolving)) project_selected(in, place);
}

template <class T>
void CpuExecutor<T>::measure_basis(ProblemState* states, std::size_t count, InnerProducts* out) {
  select(states, kSolving);
  const auto measure = [&](std::size_t slot, Range rows) {
    return cpu::weighted_products(kernels_, basis_of(slot, count), rows_of(curvatures_, slot, {}), rows);
  };
  cpu::add_up(job_.threads, selected_, job_.data->rows, measure,
              [&](std::size_t slot, const InnerProducts& found) { out[slot] = found; });
}

template <class T>
void CpuExecutor<T>::measure_directions(ProblemState* states, const Directions<T>& directions,
                                        InnerProducts* out) {
  select(states, kSolving);
  const std::size_t stride = job_.vector_stride();
  const auto measure = [&](std::size_t slot, Range columns) {
    const T* own = directions.all + slot * stride;
    return cpu::inner_products<T>(
        kernels_, {own, directions.kOthers, stride, directions.distance, directions.others},
        {own, directions.count, stride, directions.distance, directions.places}, columns);
  };
  cpu::add_up(job_.threads, selected_, job_.data->columns(), measure,
              [&](std::size_t slot, const InnerProducts& found) {
                out[slot] = found;
                if (job_.free_column == Job::kNoColumn) return;
                const auto in_free_column = [&](std::uint32_t number) -> double {
                  return directions.vectors(number)[slot * stride + job_.free_column];
                };
                for (const auto other : {directions.kNewest, directions.kWeights}) {
                  for (std::size_t a = 0; a < directions.count; ++a)
                    out[slot].of[other][a] -=
                        in_free_column(directions.places[a]) * in_free_column(directions.others[other]);
                }
              });
}

template <class T>
void CpuExecutor<T>::combine_basis(ProblemState* states, std::size_t count, std::size_t place,
                                   const Coefficients* coefficients) {
  select(states, kRefining);
  const auto combine = [&](std::size_t slot, Range rows) {
    cpu::combine(basis_of(slot, count), coefficients[slot], rows, change_at(place, slot));
    return Sums{};
  };
  add_up(job_.data->rows, combine, [](std::size_t, const Sums&) {});
  line_place_ = place;
}

template <class T>
void CpuExecutor<T>::measure_line(ProblemState* states) {
  select(states, kRefining);
  const auto measure = [&](std::size_t slot, Range rows) {
    const T* change = change_at(line_place_, slot) + rows.first;
    const cpu::LineSums sums = kernels_.measure_line(states[slot].problem, rows_.facts().from(rows.first),
                                                     rows_of(scores_, slot, rows), change,
                                                     static_cast<T>(states[slot].line.length), rows.size());
    return Sums{sums.slope, sums.curvature};
  };
  add_up(job_.data->rows, measure, [&](std::size_t slot, const Sums& sums) {
    states[slot].line.slope = sums.first;
    states[slot].line.curvature = sums.second;
  });
}

template <class T>
void CpuExecutor<T>::solve(ProblemState* states, const T* in, T* out) {
  if (!select(states, kSolving) || !hessian_) return;
  parallel_for_brief(job_.threads, selected_.size(), [&](std::size_t c) {
    const std::size_t first = selected_[c] * job_.vector_stride();
    hessian_->solve(selected_[c], in + first, out + first);
  });
}

template class CpuExecutor<float>;
template class CpuExecutor<double>;

}  // namespace lgpu
