#include "backend/cpu/explicit_hessian.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/cpu/sampled_gram.h"
#include "math/cholesky.h"

namespace lgpu::cpu {
namespace {

constexpr std::size_t kMostColumns = 2048;

// Rough cycles for one problem.
struct Costs {
  explicit Costs(const Job& job) {
    const Dataset& data = *job.data;
    const auto n = static_cast<double>(data.columns());
    const auto rows = static_cast<double>(data.rows);
    const auto entries = static_cast<double>(data.entries);
    const auto width = static_cast<double>(job.width);
    const double idle_threads =
        std::max(1.0, job.threads / width / std::max(1.0, n / 100));  // while factoring
    pass = entries * (data.is_dense() ? 1 : 3) / std::min(width, 4.0);
    per_row = gram_cycles_per_row(data);
    factoring = n * n * n / 30 * idle_threads;
    sample = std::min(rows, std::clamp(2 * pass / per_row, 4 * n, 300 * n));
  }

  double passes_for(double rows) const { return (rows * per_row + factoring) / pass; }

  double pass, per_row, factoring;
  double sample;  // rows that make a good preconditioner
};

// A share of the sums' diagonal that outweighs their rounding.
template <class T>
constexpr double kRounding = 4 * std::numeric_limits<T>::epsilon();

}  // namespace

std::size_t hessian_rows(const Job& job) {
  const Dataset& data = *job.data;
  if (data.columns() == 0 || data.columns() > kMostColumns || !job.has_rows_for_hessian()) return 0;
  const Costs costs(job);
  // Exact steps double the correct digits, so the more are wanted, the more passes they save.
  if (costs.passes_for(static_cast<double>(data.rows)) <= (job.solved_closely ? 24 : 6)) return data.rows;
  return costs.passes_for(costs.sample) <= 20 ? static_cast<std::size_t>(costs.sample) : 0;
}

double passes_per_sampled_factor(const Job& job) {
  const Costs costs(job);
  return costs.passes_for(costs.sample);
}

template <class T>
ExplicitHessian<T>::ExplicitHessian(const Job& job, const Kernels<T>& kernels, std::size_t sample_rows)
    : job_(job),
      kernels_(kernels),
      sample_rows_(sample_rows),
      size_(job.data->columns()),
      area_(row_start(size_, kPacked)),
      starts_(row_starts(size_, kPacked)),
      most_parts_(threads_for(sample_rows, (job.data->is_dense() ? 2 : 1) * size_, job.threads)),
      sums_(std::min<std::size_t>(job.threads, most_parts_ * job.width) * area_),
      sampled_factors_(uses_all_rows() ? 0 : job.width * area_),
      exact_factors_(uses_all_rows() ? job.width * area_ : 0),
      unfactored_(uses_all_rows() ? job.width * area_ : 0),
      solutions_(job.width * job.vector_stride()),
      exact_(job.width) {}

template <class T>
void ExplicitHessian<T>::form(std::span<const std::size_t> all_slots, const T* curvatures,
                              std::span<const double> totals, T* diagonals) {
  // At w = 0, problems with equal costs have equal curvatures.
  const std::size_t rows = job_.data->rows;
  const auto like_first = [&](std::size_t slot) {
    return std::equal(curvatures + slot * rows, curvatures + (slot + 1) * rows,
                      curvatures + all_slots[0] * rows);
  };
  const bool all_alike = std::all_of(all_slots.begin() + 1, all_slots.end(), like_first);
  const std::span slots = all_alike ? all_slots.first(1) : all_slots;

  const std::size_t at_once = sums_.size() / area_;
  for (std::size_t first = 0; first < slots.size(); first += at_once) {
    const std::span some = slots.subspan(first, std::min(at_once, slots.size() - first));
    const std::size_t parts = std::min(most_parts_, at_once / some.size());
    add_up(some, parts, curvatures, totals);
    factor(some, parts, diagonals);
  }
  parallel_for_brief(job_.threads, all_slots.size() - slots.size(),
                     [&](std::size_t task) { copy(slots[0], all_slots[task + 1], diagonals); });
}

// Where threads are left over, each fills one band of a part's sums.
template <class T>
void ExplicitHessian<T>::add_up(std::span<const std::size_t> slots, std::size_t parts, const T* curvatures,
                                std::span<const double> totals) {
  const std::size_t matrices = slots.size() * parts;
  const std::size_t most_bands = job_.data->is_dense() ? size_ / (3 * kGramBand) : 1;
  const std::size_t bands = std::max<std::size_t>(std::min(job_.threads / matrices, most_bands), 1);
  const std::span<const Shard> shards = job_.data->shards;
  parallel_for_brief(job_.threads, matrices * bands, [&](std::size_t task) {
    const std::size_t matrix = task / bands, slot = slots[matrix / parts];
    const Range share = even_part(shards.size(), parts, matrix % parts);
    const Range outputs = band_of_triangle(size_, bands, task % bands);
    double* sums = &sums_[matrix * area_];
    std::fill(sums + row_start(outputs.first, kPacked), sums + row_start(outputs.last, kPacked), 0.0);
    const double quantum = uses_all_rows() ? 0 : totals[slot] / static_cast<double>(sample_rows_);
    add_sampled_gram(*job_.data, kernels_, shards.subspan(share.first, share.size()),
                     curvatures + slot * job_.data->rows, static_cast<T>(quantum), sums, kPacked, outputs);
  });
}

template <class T>
void ExplicitHessian<T>::factor(std::span<const std::size_t> slots, std::size_t parts, T* diagonals) {
  // A larger diagonal makes up for the directions that a sample underrates, which are fewer in a large one.
  const double extra = std::min(0.03, static_cast<double>(size_) / static_cast<double>(sample_rows_));
  const auto bands = static_cast<std::size_t>(
      threads_for(parts * area_, 1 << 15, static_cast<int>(divide_up(job_.threads, slots.size()))));
  parallel_for_brief(job_.threads, slots.size() * bands, [&](std::size_t task) {
    const std::size_t slot = slots[task / bands];
    const Range outputs = band_of_triangle(size_, bands, task % bands);
    double* total = &sums_[task / bands * parts * area_];
    for (std::size_t i = outputs.first; i < outputs.last; ++i) {
      double* row = total + starts_[i];
      for (std::size_t part = 1; part < parts; ++part) {
        for (std::size_t j = 0; j <= i; ++j) row[j] += row[part * area_ + j];
      }
      diagonals[slot * job_.vector_stride() + i] = static_cast<T>(row[i]);
    }
    if (!uses_all_rows()) regularise(total, extra, outputs, &sampled_factors_[slot * area_]);
  });
  if (uses_all_rows()) {
    return parallel_for_brief(job_.threads, slots.size(),
                              [&](std::size_t c) { factor_exactly(slots[c], &sums_[c * parts * area_]); });
  }
  std::vector<T*> matrices;
  for (const std::size_t slot : slots) matrices.push_back(&sampled_factors_[slot * area_]);
  factor_cholesky<T>(matrices, size_, kPacked, job_.threads);
}

template <class T>
void ExplicitHessian<T>::copy(std::size_t from, std::size_t to, T* diagonals) {
  const auto copy_matrix = [&](auto& matrices) {
    if (matrices.size() > 0) std::copy_n(&matrices[from * area_], area_, &matrices[to * area_]);
  };
  copy_matrix(sampled_factors_);
  copy_matrix(exact_factors_);
  copy_matrix(unfactored_);
  std::copy_n(diagonals + from * job_.vector_stride(), size_, diagonals + to * job_.vector_stride());
  exact_[to] = exact_[from];
}

// These rows of I + sums / Job::row_share, with the sums' diagonal raised by the share `extra`.
template <class T>
template <class U>
void ExplicitHessian<T>::regularise(const double* sums, double extra, Range rows, U* lower) const {
  const double scale = 1 / job_.row_share;
  for (std::size_t i = rows.first; i < rows.last; ++i) {
    const double* from = sums + starts_[i];
    U* row = lower + starts_[i];
    for (std::size_t j = 0; j < i; ++j) row[j] = static_cast<U>(scale * from[j]);
    row[i] = static_cast<U>(1 + (1 + extra) * scale * from[i]);
  }
}

// No true pivot is smaller than what is added to the diagonal.
template <class T>
void ExplicitHessian<T>::factor_exactly(std::size_t slot, const double* sums) {
  std::copy_n(sums, area_, &unfactored_[slot * area_]);
  double* lower = &exact_factors_[slot * area_];
  const auto factor_with = [&](double extra) {
    regularise(sums, extra, {0, size_}, lower);
    return factor_cholesky(lower, size_, kPacked, job_.threads);
  };
  double extra = kRounding<T>;
  double least_share = factor_with(extra);
  exact_[slot] = least_share > 4 * extra;
  while (least_share < extra / 2 && extra < 0.01) least_share = factor_with(extra *= 16);
}

template <class T>
void ExplicitHessian<T>::multiply(std::size_t slot, const T* in, T* out) const {
  const double* lower = &unfactored_[slot * area_];
  for (std::size_t i = 0; i < size_; ++i) {
    double sum = 0;
    for (std::size_t j = 0; j < size_; ++j) sum += lower[starts_[std::max(i, j)] + std::min(i, j)] * in[j];
    out[i] = static_cast<T>(sum);
  }
}

template <class T>
void ExplicitHessian<T>::solve(std::size_t slot, const T* in, T* out) {
  if (!uses_all_rows()) {
    std::copy_n(in, size_, out);
    return kernels_.solve_factored(rows_of(&sampled_factors_[slot * area_]), out);
  }
  double* solution = &solutions_[slot * job_.vector_stride()];
  std::copy_n(in, size_, solution);
  kernels<double>().solve_factored(rows_of(&exact_factors_[slot * area_]), solution);
  std::copy_n(solution, size_, out);
}

template class ExplicitHessian<float>;
template class ExplicitHessian<double>;

}  // namespace lgpu::cpu
