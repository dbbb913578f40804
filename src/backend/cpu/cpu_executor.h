#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "backend/cpu/add_up.h"
#include "backend/cpu/basis.h"
#include "backend/cpu/explicit_hessian.h"
#include "backend/cpu/pass.h"
#include "backend/executor.h"
#include "backend/renewal.h"
#include "backend/row_table.h"
#include "core/buffer.h"
#include "core/first_touch.h"
#include "core/threads.h"
#include "math/kernels.h"

namespace lgpu {

// The Executor on the CPU's threads. T is the type of the dataset's values.
template <class T>
class CpuExecutor {
 public:
  using Real = T;
  template <class U>
  using Array = Buffer<U>;

  explicit CpuExecutor(const Job& job, const cpu::Kernels<T>& kernels = cpu::kernels<T>());

  template <class U>
  Array<U> allocate(std::size_t count) {
    return shared_buffer<U>(count, job_.vector_stride() / job_.threads, job_.threads);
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
  bool prepare_curvature(ProblemState* states, T* out);
  void hessian_product(ProblemState* states, const T* in, T* out);
  void project_step(ProblemState* states, const T* in);
  void measure_line(ProblemState* states);
  bool factors() const { return factors_; }
  void solve(ProblemState* states, const T* in, T* out);

  bool suits_subspace_steps() const;
  void project_direction(ProblemState* states, const T* in, std::size_t place);
  void measure_basis(ProblemState* states, std::size_t count, InnerProducts* out);
  void measure_directions(ProblemState* states, const Directions<T>& directions, InnerProducts* out);
  void combine_basis(ProblemState* states, std::size_t count, std::size_t place,
                     const Coefficients* coefficients);
  void move_along_line(ProblemState* states, T* out);

  // Lets prepare_curvature() begin with the diagonal, so that factors() may turn true later.
  void put_off_factoring();
  // For rows whose preconditioner comes from others: drops a Hessian that would be only that.
  void give_up_sampling();

  template <class Step, class Vectors>
  void sweep(ProblemState* states, const Vectors& vectors) {
    sweep<Step>(states, vectors, [&](std::size_t slot, [[maybe_unused]] const Sums& sums) {
      if constexpr (kHasSums<Step>) Step::finish(states[slot], sums);
    });
  }
  // With `finish` in the place of the step's own.
  template <class Step, class Vectors>
  void sweep(ProblemState* states, const Vectors& vectors,
             FunctionRef<void(std::size_t, const Sums&)> finish) {
    select(states, Step::kPhase);
    const auto sweep_part = [&](std::size_t slot, Range columns) {
      return sweep_columns(Step(states[slot], vectors, slot), columns);
    };
    add_up(job_.data->columns(), sweep_part, finish);
  }

  template <class Step>
  void update(ProblemState* states) {
    select(states, Step::kPhase);
    for (const std::size_t slot : selected_) Step::finish(states[slot]);
  }

 private:
  template <class Step>
  static Sums sweep_columns(const Step step, Range columns) {
    double first = 0, second = 0, third = 0, fourth = 0;
#pragma omp simd reduction(+ : first, second, third, fourth)
    for (std::size_t j = columns.first; j < columns.last; ++j) {
      if constexpr (kHasSums<Step>) {
        const Sums sums = step(j);
        first += sums.first;
        second += sums.second;
        third += sums.third;
        fourth += sums.fourth;
      } else {
        step(j);
      }
    }
    return {first, second, third, fourth};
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

  cpu::Rows<T> basis_of(std::size_t slot, std::size_t count) const {
    return {basis_.data() + slot * basis_stride(), count, basis_stride(), job_.width * basis_stride()};
  }
  Buffer<T> by_row(std::size_t count) const {
    return shared_buffer<T>(count, job_.data->rows / job_.threads, job_.threads);
  }
  std::size_t basis_stride() const;
  T* change_at(std::size_t place, std::size_t slot) {
    return basis_.data() + (place * job_.width + slot) * basis_stride();
  }
  T* trial_scores_of(std::size_t slot, Range rows) { return change_at(0, slot) + rows.first; }
  // Puts X in into that place of the basis.
  void project_selected(const T* in, std::size_t place);
  cpu::LossSums& loss_sums_of(std::size_t worker, std::size_t slot);
  // Moves the workers' sums into the trial point. Returns that of the curvatures.
  double collect_loss_sums(std::size_t slot, ProblemState::Trial& trial);

  Job job_;
  const cpu::Kernels<T>& kernels_;
  std::unique_ptr<cpu::PassRunner<T>> runner_;
  std::optional<cpu::ExplicitHessian<T>> hessian_;
  bool factors_ = false;
  double passes_before_factoring_ = 0;
  RowTable<T> rows_;
  // A vector of rows for each slot.
  Buffer<T> scores_, curvatures_;
  // Its first place also holds a Newton step's change of scores, and then the trial point's scores: each is
  // dead when the next comes.
  Buffer<T> basis_;
  std::size_t line_place_ = 0;           // where in the basis the step is
  std::vector<double> total_curvature_;  // by slot
  std::vector<Renewal> renewals_;        // by slot
  std::vector<std::size_t> selected_;
  std::vector<cpu::LossSums> loss_sums_;  // by worker and slot; zero between passes
};

}  // namespace lgpu
