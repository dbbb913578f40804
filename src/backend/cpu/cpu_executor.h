#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <type_traits>
#include <vector>

#include "backend/cpu/explicit_hessian.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/pass.h"
#include "backend/executor.h"
#include "backend/row_table.h"
#include "core/buffer.h"
#include "core/threads.h"

namespace lgpu {

// The Executor on OpenMP threads. T is the type of the dataset's values.
template <class T>
class CpuExecutor {
 public:
  using Real = T;
  template <class U>
  using Array = Buffer<U>;

  explicit CpuExecutor(const Job& job, const cpu::Kernels<T>& kernels = cpu::kernels<T>());

  template <class U>
  Array<U> allocate(std::size_t count) {
    return Array<U>(count);
  }
  template <class U>
  void upload(U* to, const U* host, std::size_t count) {
    std::copy_n(host, count, to);
  }
  template <class U>
  void start_download(U* host, const U* from, std::size_t count) {
    std::copy_n(from, count, host);
  }
  void finish_downloads() {}
  bool any(const ProblemState* states, Phase phase) { return select(states, phase); }

  void evaluate(ProblemState* states, const T* in, bool in_is_zero, T* out);
  void look_ahead(ProblemState* /*states*/) {}  // these threads are the host
  void accept(ProblemState* states);
  void prepare_curvature(ProblemState* states, T* out);
  void hessian_product(ProblemState* states, const T* in, T* out);
  void project_step(ProblemState* states, const T* in);
  void measure_line(ProblemState* states);
  bool factors() const { return hessian_.has_value(); }
  void solve(ProblemState* states, const T* in, T* out);

  template <class Step, class Vectors>
  void sweep(ProblemState* states, const Vectors& vectors) {
    select(states, Step::kPhase);
    const auto sweep_part = [&](std::size_t slot, Range columns) {
      return sweep_columns(Step(states[slot], vectors, slot), columns);
    };
    add_up(job_.data->columns(), sweep_part, [&](std::size_t slot, [[maybe_unused]] const Sums& sums) {
      if constexpr (kSums<Step>) Step::finish(states[slot], sums);
    });
  }

  template <class Step>
  void update(ProblemState* states) {
    select(states, Step::kPhase);
    for (const std::size_t slot : selected_) Step::finish(states[slot]);
  }

 private:
  template <class Step>
  static constexpr bool kSums = std::is_same_v<std::invoke_result_t<Step, std::size_t>, Sums>;

  template <class Step>
  static Sums sweep_columns(const Step step, Range columns) {
    double first = 0, second = 0, third = 0;
#pragma omp simd reduction(+ : first, second, third)
    for (std::size_t j = columns.first; j < columns.last; ++j) {
      if constexpr (kSums<Step>) {
        const Sums sums = step(j);
        first += sums.first;
        second += sums.second;
        third += sums.third;
      } else {
        step(j);
      }
    }
    return {first, second, third};
  }

  // Lists the slots in this phase in selected_, and says whether there are any.
  bool select(const ProblemState* states, Phase phase);
  void run(const cpu::Pass<T>& pass);
  // For each selected slot, runs `part` in parallel over [0, count) and hands the total to `finish`.
  void add_up(std::size_t count, FunctionRef<Sums(std::size_t slot, Range)> part,
              FunctionRef<void(std::size_t slot, const Sums&)> finish);
  T* rows_of(Buffer<T>& vectors, std::size_t slot, Range rows) const {
    return vectors.data() + slot * job_.data->rows + rows.first;
  }

  Job job_;
  const cpu::Kernels<T>& kernels_;
  std::unique_ptr<cpu::PassRunner<T>> runner_;
  std::optional<cpu::ExplicitHessian<T>> hessian_;
  RowTable<T> rows_;
  // A vector of rows for each slot. A step's change of scores is dead once its trial point is evaluated, so
  // the two share their memory.
  Buffer<T> scores_, curvatures_, trial_scores_;
  std::vector<double> total_curvature_;  // by slot
  std::vector<double> prepared_for_;     // what that was when the preconditioner was made; negative: never
  std::vector<std::size_t> selected_;
  std::vector<Sums> partial_sums_;
  std::vector<cpu::LossSums> loss_sums_;  // by worker and slot
};

}  // namespace lgpu
