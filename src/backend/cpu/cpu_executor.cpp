#include "backend/cpu/cpu_executor.h"

#include <cmath>

#include "core/observer.h"
#include "core/stopwatch.h"
#include "data/pack.h"

namespace lgpu {
namespace {

constexpr std::size_t kElementsPerThread = 1 << 14;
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
      rows_(job, {0, job.data->rows}),
      scores_(job.width * job.data->rows),
      curvatures_(scores_.size()),
      trial_scores_(scores_.size()),
      total_curvature_(job.width),
      prepared_for_(job.width, -1),
      loss_sums_(job.threads * (job.width + kSumsGap)) {
  if (const std::size_t rows = cpu::hessian_rows(job); rows > 0) hessian_.emplace(job, kernels, rows);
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
  if (job_.passes == nullptr) return;
  job_.passes->count += readings;
  job_.passes->seconds += stopwatch.lap();
}

template <class T>
void CpuExecutor<T>::add_up(std::size_t count, FunctionRef<Sums(std::size_t, Range)> part,
                            FunctionRef<void(std::size_t, const Sums&)> finish) {
  const auto parts =
      static_cast<std::size_t>(threads_for(count * selected_.size(), kElementsPerThread, job_.threads));
  partial_sums_.resize(parts * selected_.size());
  parallel_for_brief(job_.threads, parts, [&](std::size_t p) {
    for (std::size_t c = 0; c < selected_.size(); ++c) {
      partial_sums_[c * parts + p] = part(selected_[c], even_part(count, parts, p));
    }
  });
  for (std::size_t c = 0; c < selected_.size(); ++c) {
    Sums total;
    for (const Sums& sums : std::span(partial_sums_).subspan(c * parts, parts)) {
      total = {total.first + sums.first, total.second + sums.second, total.third + sums.third};
    }
    finish(selected_[c], total);
  }
}

template <class T>
void CpuExecutor<T>::evaluate(ProblemState* states, const T* in, bool in_is_zero, T* out) {
  if (!select(states, kEvaluating)) return;
  const std::size_t sums_stride = job_.width + kSumsGap;
  std::fill(loss_sums_.begin(), loss_sums_.end(), cpu::LossSums{});
  const auto to_slopes = [&](std::size_t worker, std::size_t slot, Range rows, T* scores) {
    std::copy_n(scores, rows.size(), rows_of(trial_scores_, slot, rows));
    kernels_.evaluate_rows(states[slot].problem, rows_.facts().from(rows.first), scores, rows.size(),
                           loss_sums_[worker * sums_stride + slot]);
  };
  run({.slots = selected_,
       .in = in_is_zero ? nullptr : in,
       .transform = to_slopes,
       .out = out,
       .accumulation = cpu::Pass<T>::kPrecise});
  for (const std::size_t slot : selected_) {
    ProblemState::Trial& trial = states[slot].trial = {};
    for (std::size_t at = slot; at < loss_sums_.size(); at += sums_stride) {
      trial.loss += loss_sums_[at].loss;
      trial.slope_squares += loss_sums_[at].slope_squares;
      trial.support_rows += loss_sums_[at].support_rows;
    }
    if (in_is_zero) prepared_for_[slot] = -1;  // a new problem begins
  }
}

template <class T>
void CpuExecutor<T>::accept(ProblemState* states) {
  select(states, kAccepting);
  const auto accept_rows = [&](std::size_t slot, Range rows) {
    const T* trial = rows_of(trial_scores_, slot, rows);
    std::copy_n(trial, rows.size(), rows_of(scores_, slot, rows));
    return Sums{kernels_.curvatures(states[slot].problem, rows_.facts().from(rows.first), trial,
                                    static_cast<T>(states[slot].trial.kept_curvature),
                                    rows_of(curvatures_, slot, rows), rows.size())};
  };
  add_up(job_.data->rows, accept_rows,
         [&](std::size_t slot, const Sums& sums) { total_curvature_[slot] = sums.first; });
}

template <class T>
void CpuExecutor<T>::prepare_curvature(ProblemState* states, T* out) {
  select(states, kStepping);
  if (!hessian_ || !hessian_->uses_all_rows()) {
    // A mere preconditioner serves until the curvature has changed by a good part.
    std::erase_if(selected_, [&](std::size_t slot) {
      return std::abs(total_curvature_[slot] - prepared_for_[slot]) < 0.25 * prepared_for_[slot];
    });
  }
  if (selected_.empty()) return;
  for (const std::size_t slot : selected_) prepared_for_[slot] = total_curvature_[slot];
  if (hessian_) return hessian_->form(selected_, curvatures_.data(), total_curvature_, out);
  const auto to_curvatures = [&](std::size_t, std::size_t slot, Range rows, T* scores) {
    std::copy_n(rows_of(curvatures_, slot, rows), rows.size(), scores);
  };
  run({.slots = selected_, .transform = to_curvatures, .out = out, .accumulation = cpu::Pass<T>::kSquares});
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
void CpuExecutor<T>::project_step(ProblemState* states, const T* in) {
  if (!select(states, kRefining)) return;
  const auto keep = [&](std::size_t, std::size_t slot, Range rows, T* scores) {
    std::copy_n(scores, rows.size(), rows_of(trial_scores_, slot, rows));
  };
  run({.slots = selected_, .in = in, .transform = keep});
}

template <class T>
void CpuExecutor<T>::measure_line(ProblemState* states) {
  select(states, kRefining);
  const auto measure = [&](std::size_t slot, Range rows) {
    const cpu::LineSums sums = kernels_.measure_line(
        states[slot].problem, rows_.facts().from(rows.first), rows_of(scores_, slot, rows),
        rows_of(trial_scores_, slot, rows), static_cast<T>(states[slot].line.length), rows.size());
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
