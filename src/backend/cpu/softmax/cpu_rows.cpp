#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/cpu/pass.h"
#include "backend/cpu/sampled_gram.h"
#include "backend/cpu/shared_scores.h"
#include "backend/cpu/softmax/block_sums.h"
#include "backend/cpu/softmax/truncated_hessian.h"
#include "backend/softmax/rows.h"
#include "core/observer.h"
#include "core/stopwatch.h"
#include "data/pack.h"

namespace lgpu::cpu {
namespace {

// Each class is a slot of the passes over X, which are those of a batch.
template <class T>
class CpuSoftmaxRows final : public SoftmaxRows {
 public:
  explicit CpuSoftmaxRows(const Job& job)
      : job_(job),
        step_(job.vector_stride()),
        runner_(job.data->is_dense() ? make_dense_runner(job, kernels<T>())
                                     : make_sparse_runner(job, kernels<T>())),
        groups_(job_),
        vectors_(job.width * step_),
        block_columns_(job.block != nullptr ? job.block->size() : 0),
        row_curvatures_(groups_.count() * kGroupRows),
        truncated_(job_, groups_) {
    if (job.part.is_cut(Partition::kFeatures)) runner_ = share_scores(job, std::move(runner_));
  }

  void column_squares(std::span<double> out) override {
    const auto ones = [](std::size_t, std::size_t, Range rows, T* scores) {
      std::fill_n(scores, rows.size(), T{1});
    };
    const std::size_t slot = 0;
    run({.slots = {&slot, 1}, .transform = ones, .out = vectors_.data(), .accumulation = Pass<T>::kSquares});
    std::copy_n(vectors_.data(), job_.data->columns(), out.begin());
  }

  void begin(const SoftmaxProblem& problem) override {
    groups_.begin(problem);
    slots_.resize(problem.classes());
    std::iota(slots_.begin(), slots_.end(), 0);
  }

  void project(std::span<const double> step) override {
    take(step);
    const auto keep = [&](std::size_t, std::size_t k, Range rows, T* scores) {
      groups_.store(k, rows, scores);
    };
    run({.slots = slots_, .in = vectors_.data(), .transform = keep});
  }

  void project_block(std::span<const std::size_t> places, std::span<const double> step) override {
    const std::vector<const T*> columns = block_columns(places);
    groups_.for_each([&](std::size_t, std::size_t number) {
      T* scores = groups_.work(number);
      std::fill_n(scores, groups_.table_size(), T{0});
      for (std::size_t a = 0; a < columns.size(); ++a) {
        for (const std::size_t k : slots_) {
          kernels_.add_scaled(columns[a] + number * kGroupRows, static_cast<T>(step[a * slots_.size() + k]),
                              kGroupRows, scores + k * kGroupRows);
        }
      }
    });
  }

  PlaneSums measure_plane(PlanePoint point) override {
    return groups_.template add_up<PlaneSums>([&](const RowGroup<T>& group, T* scores, PlaneSums& own) {
      kernels_.measure_plane(group, scores, point, own);
    });
  }

  SoftmaxSums move(PlanePoint point) override {
    return groups_.template add_up<SoftmaxSums>([&](const RowGroup<T>& group, T* scores, SoftmaxSums& own) {
      kernels_.move(group, scores, point, own);
    });
  }

  void gradient(std::span<double> out, bool precise) override {
    // Quick dense sums are still only a few rows long.
    accumulate(job_.data->is_dense() && !precise ? Pass<T>::kQuick : Pass<T>::kPrecise, out);
  }

  void slopes(std::size_t k, std::span<double> out) override {
    for (std::size_t row = 0; row < out.size(); ++row)
      out[row] = groups_.work(row / kGroupRows)[k * kGroupRows + row % kGroupRows];
  }

  SoftmaxBlockSums measure_block(std::span<const std::size_t> places) override {
    return add_up_block<T>(groups_, block_columns(places), job_.threads);
  }

  ClassCurvatures prepare_curvature(double effort) override {
    truncates_ = job_.data->is_dense() && std::isfinite(effort);
    if (truncates_) truncated_.begin(effort);
    const std::size_t classes = slots_.size(), apart = classes + kCacheLine;
    std::vector<double> by_class(job_.threads * apart);
    groups_.for_each([&](std::size_t worker, std::size_t number) {
      kernels_.curvatures(groups_.group(worker, number), groups_.work(number),
                          &row_curvatures_[number * kGroupRows], &by_class[worker * apart]);
      if (truncates_) truncated_.add(worker, number);
    });
    for (std::size_t e = apart; e < by_class.size(); ++e) by_class[e % apart] += by_class[e];
    by_class.resize(classes);
    return {by_class, truncates_ ? truncated_.dropped() : std::vector<double>(classes)};
  }

  void hessian_product(std::span<const double> in, std::span<double> out) override {
    if (truncates_) {
      take(in);
      Stopwatch stopwatch;
      return count_passes(truncated_.multiply(vectors_.data(), out), stopwatch);
    }
    project(in);
    groups_.for_each([&](std::size_t worker, std::size_t number) {
      kernels_.couple(groups_.group(worker, number), groups_.work(number));
    });
    accumulate(Pass<T>::kQuick, out);
  }

  void diagonal(std::span<double> out) override { accumulate(Pass<T>::kSquares, out); }

  // This leaves sqrt(cost) * probability in the work.
  void add_couplings(std::span<double> sums) override {
    const std::size_t classes = slots_.size();
    std::vector<double> by_worker(job_.threads * sums.size());
    groups_.for_each([&](std::size_t worker, std::size_t number) {
      const RowGroup<T> group = groups_.group(worker, number);
      T* scaled = groups_.work(number);
      std::vector<double> unused(classes);
      kernels_.curvatures(group, scaled, &row_curvatures_[number * kGroupRows], unused.data());
      for (std::size_t e = 0; e < groups_.table_size(); ++e) {
        constexpr T kLeast = 1e-12F;  // products of two stay normal
        scaled[e] = group.scratch[e] < kLeast ? 0 : std::sqrt(group.costs[e % kGroupRows]) * group.scratch[e];
      }
      const Rows<T> by_class{scaled, classes, kGroupRows, kGroupRows};
      std::vector<T> products(sums.size());
      kernels<T>().multiply(by_class, by_class, products.data(), classes);
      for (std::size_t e = 0; e < sums.size(); ++e) by_worker[worker * sums.size() + e] += products[e];
    });
    for (std::size_t e = 0; e < by_worker.size(); ++e) sums[e % sums.size()] += by_worker[e];
  }

  void add_gram(std::span<const std::uint32_t> set, double sample, std::span<double> sums) override {
    if (!set.empty()) find_curvatures_along(set);
    const Dataset& data = *job_.data;
    const auto rows = static_cast<double>(data.rows);
    sample *= job_.row_share;
    // Even without a sample, rows of next to no curvature are not worth their time.
    const double quantum = std::accumulate(row_curvatures_.data(), row_curvatures_.data() + data.rows, 0.0) /
                           sample * (sample < rows ? 1 : 0.01);
    // Threads take a part of the rows each. Where some are left over, each fills one band of a part's sums.
    const std::size_t columns = data.columns(), stride = gram_stride(data), area = sums.size();
    const auto threads = static_cast<std::size_t>(job_.threads);
    const std::size_t most_parts = threads_for(static_cast<std::size_t>(std::min(sample, rows)),
                                               (data.is_dense() ? 2 : 1) * columns, job_.threads);
    const std::size_t most_bands = data.is_dense() ? std::max<std::size_t>(columns / (3 * kGramBand), 1) : 1;
    const std::size_t bands = std::min(divide_up(threads, most_parts), most_bands),
                      parts = std::min(most_parts, threads / bands);
    Buffer<double> others((parts - 1) * area);
    parallel_for(job_.threads, parts * bands, [&](std::size_t task) {
      const std::size_t part = task / bands;
      const Range share = even_part(data.shards.size(), parts, part);
      add_sampled_gram(data, kernels<T>(), std::span(data.shards).subspan(share.first, share.size()),
                       row_curvatures_.data(), static_cast<T>(quantum),
                       part > 0 ? &others[(part - 1) * area] : sums.data(), gram_stride(data),
                       band_of_triangle(columns, bands, task % bands));
    });
    const std::size_t adders = parts > 1 ? threads_for(others.size(), 1 << 15, job_.threads) : 0;
    parallel_for_brief(job_.threads, adders, [&](std::size_t first) {
      for (std::size_t i = first; i < columns; i += adders) {
        for (std::size_t part = 0; part + 1 < parts; ++part) {
          for (std::size_t e = i * stride; e <= i * stride + i; ++e) sums[e] += others[part * area + e];
        }
      }
    });
  }

 private:
  void find_curvatures_along(std::span<const std::uint32_t> set) {
    std::vector<std::size_t> is_inside(slots_.size());
    for (const std::uint32_t k : set) is_inside[k] = 1;
    groups_.for_each([&](std::size_t, std::size_t number) {
      T sides[2][kGroupRows] = {};
      for (const std::size_t k : slots_) {
        for (std::size_t i = 0; i < kGroupRows; ++i)
          sides[is_inside[k]][i] += groups_.work(number)[k * kGroupRows + i];
      }
      for (std::size_t i = 0; i < kGroupRows; ++i)
        row_curvatures_[number * kGroupRows + i] = sides[0][i] * sides[1][i];
    });
  }

  void count_passes(double readings, Stopwatch& stopwatch) const {
    if (job_.passes == nullptr) return;
    job_.passes->count += readings;
    job_.passes->seconds += stopwatch.lap();
  }

  void run(const Pass<T>& pass) {
    Stopwatch stopwatch;
    count_passes(runner_->run(pass), stopwatch);
  }

  // out = X' (the groups' work)
  void accumulate(typename Pass<T>::Accumulation accumulation, std::span<double> out) {
    const auto load = [&](std::size_t, std::size_t k, Range rows, T* scores) {
      groups_.load(k, rows, scores);
    };
    run({.slots = slots_, .transform = load, .out = vectors_.data(), .accumulation = accumulation});
    for_each_class(
        [&](std::size_t first) { std::copy_n(&vectors_[first], job_.data->columns(), &out[first]); });
  }

  // Visits the first element of each class's vector.
  template <class Visit>
  void for_each_class(const Visit& visit) const {
    parallel_for_brief(threads_for(slots_.size() * step_, 1 << 13, job_.threads), slots_.size(),
                       [&](std::size_t k) { visit(k * step_); });
  }
  void take(std::span<const double> in) {
    for_each_class(
        [&](std::size_t first) { std::copy_n(&in[first], job_.data->columns(), &vectors_[first]); });
  }

  // A product with a unit vector finds a column however X is stored, and whichever rank has it.
  std::vector<const T*> block_columns(std::span<const std::size_t> places) {
    std::vector<const T*> columns;
    for (const std::size_t place : places) {
      Buffer<T>& values = block_columns_[place];
      if (values.size() == 0) {
        values = Buffer<T>(groups_.count() * kGroupRows);
        Buffer<T> unit(step_);
        if (const std::uint32_t column = job_.block->columns[place].number; column < job_.data->columns())
          unit[column] = 1;
        const auto keep = [&](std::size_t, std::size_t, Range rows, T* scores) {
          std::copy_n(scores, rows.size(), &values[rows.first]);
        };
        run({.slots = std::span(slots_).first(1), .in = unit.data(), .transform = keep});
      }
      columns.push_back(values.data());
    }
    return columns;
  }

  const Job job_;
  const SoftmaxKernels<T>& kernels_ = softmax_kernels<T>();
  std::size_t step_;  // from one class's vector to the next
  std::unique_ptr<PassRunner<T>> runner_;
  RowGroups<T> groups_;
  std::vector<std::size_t> slots_;
  Buffer<T> vectors_;  // a pass's input or output
  std::vector<Buffer<T>> block_columns_;

  Buffer<T> row_curvatures_;
  TruncatedHessian<T> truncated_;
  bool truncates_ = false;
};

}  // namespace
}  // namespace lgpu::cpu

namespace lgpu {

std::unique_ptr<SoftmaxRows> make_cpu_softmax_rows(const Job& job) {
  if (job.packing != nullptr) job.packing->pack_all();
  if (job.data->precision == Precision::kSingle) return std::make_unique<cpu::CpuSoftmaxRows<float>>(job);
  return std::make_unique<cpu::CpuSoftmaxRows<double>>(job);
}

}  // namespace lgpu
