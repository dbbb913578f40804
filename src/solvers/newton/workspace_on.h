#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "backend/executor.h"
#include "backend/workspace.h"
#include "core/buffer.h"
#include "core/workers.h"
#include "solvers/newton/steps.h"
#include "solvers/newton/subspace_model.h"
#include "solvers/newton/subspace_steps.h"

namespace lgpu {

// Named, as CUDA 12.1 cannot test it in place.
template <class E>
concept PutsOffFactoring = requires(E executor) {
  executor.put_off_factoring();
};

// The Workspace on any executor: every vector stays in the executor's memory, and nothing is allocated
// there after construction.
template <Executor E>
class WorkspaceOn : public Workspace {
  using T = typename E::Real;

 public:
  // `arguments` follow the job in the executor's constructor.
  template <class... Arguments>
  explicit WorkspaceOn(const Job& job, Arguments&&... arguments)
      : executor_(job, std::forward<Arguments>(arguments)...),
        threads_(job.threads),
        columns_(job.data->columns()),
        batch_size_(job.width * job.vector_stride()),
        host_states_(job.width),
        state_memory_(executor_.template allocate<ProblemState>(job.width)),
        vector_memory_(executor_.template allocate<T>(Workspace::kVectors * batch_size_)),
        block_size_(job.block != nullptr ? job.block->size() : 0),
        host_block_(2 * job.width * block_size_),
        states_(state_memory_.data()),
        v_{job.vector_stride(), job.free_column, vector(0), vector(1), vector(2), vector(3),   vector(4),
           vector(5),           vector(6),       vector(7), vector(8), nullptr,   block_size_, nullptr} {
    if (block_size_ > 0) mark_block(*job.block);
    if (executor_.suits_subspace_steps()) subspace_.emplace(executor_, job.width);
    if constexpr (PutsOffFactoring<decltype(executor_)>) executor_.put_off_factoring();
  }

  std::span<ProblemState> states() override { return host_states_; }
  void send() override { executor_.upload(states_, host_states_.data(), host_states_.size()); }
  void receive() override { executor_.finish_downloads(); }

  void try_zero() override {
    sweep<steps::ClearTrial<T>>();
    evaluate(Trial::kZero);
  }

  void try_weights(std::span<const double> weights) override {
    Buffer<T> staged(batch_size_);
    copy_vectors(weights.data(), columns_, staged.data(), v_.stride);
    executor_.upload(v_.trial_w, staged.data(), batch_size_);
    evaluate(Trial::kJump);
  }

  void try_pruned() override {
    sweep<steps::PruneTrial<T>>();
    evaluate(Trial::kJump);
  }

  void find_step() override {
    executor_.prepare_curvature(states_, v_.diagonal);
    executor_.template update<steps::EnterCg>(states_);
    if (executor_.factors()) {
      conjugate_gradients<true>();
    } else {
      conjugate_gradients<false>();
    }
    post_states();
  }

  void try_step(int refinements) override {
    sweep<steps::StartLine<T>>();
    if (refinements > 0) executor_.project_step(states_, v_.s);
    refine_length(refinements);
    sweep<steps::MoveTrial<T>>();
    evaluate(Trial::kStep);
  }

  void accept() override {
    sweep<steps::AcceptTrial<T>>();
    executor_.accept(states_);
  }

  std::span<const double> trial_block() const override { return host_block_; }

  std::vector<BlockHessian> measure_block() override {
    std::vector<BlockHessian> found(host_states_.size());
    executor_.prepare_curvature(states_, v_.diagonal);
    executor_.template update<steps::EnterCg>(states_);
    for (std::size_t place = 0; place < block_size_; ++place) {
      std::vector<double> units(found.size() * block_size_);
      for (std::size_t slot = 0; slot < found.size(); ++slot) units[slot * block_size_ + place] = 1;
      set_block_step(units);
      executor_.hessian_product(states_, v_.s, v_.product);
      clear_block();
      sweep<steps::GatherProductBlock<T>>();
      post_block();
      post_states();
      receive();
      for (std::size_t slot = 0; slot < found.size(); ++slot) {
        const double* column = &host_block_[2 * slot * block_size_];
        found[slot].entries.insert(found[slot].entries.end(), column, column + block_size_);
        found[slot].light_squares.push_back(host_states_[slot].cg.product_squares);
      }
    }
    return found;
  }

  void set_block_step(std::span<const double> steps) override {
    for (std::size_t slot = 0; slot < host_states_.size(); ++slot)
      std::copy_n(&steps[slot * block_size_], block_size_, &host_block_[2 * slot * block_size_]);
    executor_.upload(v_.block, host_block_.data(), host_block_.size());
    sweep<steps::SpreadBlock<T>>();
  }

  bool takes_subspace_steps() const override { return subspace_.has_value(); }

  // The host waits once, and solves the small models.
  void take_subspace_step(std::size_t number) override {
    constexpr int kRefinements = 8;
    Subspace& space = subspace_.value();
    const bool deflates = number == BasisPlaces::kDeflating && !executor_.factors() &&
                          std::ranges::any_of(host_states_, needs_deflation);
    space.is_deflated = deflates || (space.is_deflated && number > 0);
    const BasisPlaces places = space.is_deflated ? BasisPlaces::deflated(number) : BasisPlaces::plain(number);
    const BasisPlaces deflating{places.count, BasisPlaces::kDeflating};
    const std::size_t width = host_states_.size(), newest = places.newest;
    const Directions<T> directions = directions_in(places);
    T* const direction = directions.vectors(directions.places[newest]);
    find_direction(/*first=*/number == 0, direction);
    executor_.project_direction(states_, direction, newest);
    if (deflates) deflate(deflating, space.products.data() + 2 * width);
    executor_.measure_directions(states_, directions, space.products.data());
    executor_.measure_basis(states_, directions.count, space.products.data() + width);
    executor_.start_download(space.host_products.data(), space.products.data(), (deflates ? 3 : 2) * width);
    post_states();
    receive();
    for (std::size_t slot = 0; slot < width; ++slot) {
      if (!host_states_[slot].in(kSolving)) continue;
      if (deflates) space.models[slot].admit(deflating, space.host_products[2 * width + slot]);
      start_subspace_line(space, places, slot);
    }
    send();
    executor_.upload(space.steps.data(), space.host_steps.data(), width);
    executor_.combine_basis(states_, directions.count, newest, space.steps.data());
    refine_length(kRefinements);
    executor_.template update<steps::ShortenStep>(states_);
    executor_.move_along_line(states_, v_.g);
    executor_.template update<steps::JudgeMove>(states_);
    executor_.template sweep<steps::MoveInSubspace<T>>(
        states_, steps::Combinations<T>{directions, space.steps.data(), v_.stride, v_.free_column});
    post_states();
  }

  void try_accepted() override {
    sweep<steps::RepeatAccepted<T>>();
    evaluate(Trial::kJump);
  }

  void read_weights(std::span<double> weights) override {
    if constexpr (std::is_same_v<typename E::template Array<T>, Buffer<T>>) {
      copy_vectors(v_.w, v_.stride, weights.data(), columns_);
    } else {
      Buffer<T> staged(batch_size_);
      download(executor_, staged.data(), v_.w, batch_size_);
      copy_vectors(staged.data(), v_.stride, weights.data(), columns_);
    }
  }

 private:
  enum class Trial { kZero, kStep, kJump };

  struct Subspace {
    Subspace(E& executor, std::size_t width)
        : models(width),
          host_products(3 * width),
          host_steps(width),
          products(executor.template allocate<InnerProducts>(3 * width)),
          steps(executor.template allocate<Coefficients>(width)) {}

    bool is_deflated = false;
    std::vector<SubspaceModel> models;
    std::vector<InnerProducts> host_products;  // all problems' by column, by row, and from deflate()
    std::vector<Coefficients> host_steps;
    typename E::template Array<InnerProducts> products;
    typename E::template Array<Coefficients> steps;
  };

  T* vector(std::size_t number) { return vector_memory_.data() + number * batch_size_; }

  // A batch's, within the host's memory.
  template <class From, class To>
  void copy_vectors(const From* from, std::size_t from_stride, To* to, std::size_t to_stride) const {
    const auto copy = [&](Range own) {
      for (std::size_t slot = 0; slot < host_states_.size(); ++slot)
        std::copy_n(from + slot * from_stride + own.first, own.size(), to + slot * to_stride + own.first);
    };
    parallel_ranges(threads_, columns_, copy, divide_up(kLoopGrain, host_states_.size()));
  }

  template <class Step>
  void sweep() {
    executor_.template sweep<Step>(states_, v_);
  }

  void post_states() { executor_.start_download(host_states_.data(), states_, host_states_.size()); }

  void mark_block(const ColumnBlock& block) {
    std::vector<std::uint8_t> places(v_.stride);
    for (std::size_t place = 0; place < block_size_; ++place) {
      const std::uint32_t column = block.columns[place].number;
      if (column != Job::kNoColumn) places[column] = static_cast<std::uint8_t>(place + 1);
    }
    place_memory_ = executor_.template allocate<std::uint8_t>(places.size());
    block_memory_ = executor_.template allocate<double>(host_block_.size());
    executor_.upload(place_memory_.data(), places.data(), places.size());
    v_.places = place_memory_.data();
    v_.block = block_memory_.data();
  }

  void clear_block() {
    std::fill(host_block_.begin(), host_block_.end(), 0.0);
    executor_.upload(v_.block, host_block_.data(), host_block_.size());
  }

  void post_block() { executor_.start_download(host_block_.data(), v_.block, host_block_.size()); }

  void refine_length(int rounds) {
    for (int round = 0; round < rounds; ++round) {
      executor_.measure_line(states_);
      executor_.template update<steps::RefineLength>(states_);
    }
  }

  void fit_diagonal_floor() {
    for (int round = 0; round < 2; ++round) sweep<steps::FitDiagonalFloor<T>>();
  }

  // The basis borrows the vectors of the trial point and of CG.
  Directions<T> directions_in(BasisPlaces places) const {
    const auto number_of = [&](const T* vectors) {
      return static_cast<std::uint32_t>((vectors - v_.w) / batch_size_);
    };
    const T* const spare[kBasisSize] = {v_.trial_w, v_.trial_g, v_.product, v_.s, v_.r, v_.d};
    Directions<T> directions{v_.w,
                             batch_size_,
                             static_cast<std::uint32_t>(places.count),
                             {},
                             {number_of(spare[places.newest]), number_of(v_.w), number_of(v_.g)}};
    for (std::size_t a = 0; a < kBasisSize; ++a)
      directions.places[a] = number_of(spare[a < directions.count ? a : 0]);
    return directions;
  }

  // direction = M^-1 g
  void find_direction(bool first, T* direction) {
    const bool renewed = executor_.prepare_curvature(states_, v_.diagonal) || first;
    if (renewed) sweep<steps::FindTrace<T>>();
    executor_.template update<steps::EnterCg>(states_);
    if (executor_.factors()) return executor_.solve(states_, v_.g, direction);
    if (renewed) fit_diagonal_floor();
    sweep_into<steps::PreconditionGradient<T>>(direction);
  }

  template <class Step>
  void sweep_into(T* product) {
    steps::Vectors<T> into_basis = v_;
    into_basis.product = product;
    executor_.template sweep<Step>(states_, into_basis);
  }

  // A column with a good part of H's trace, such as a bias, gives it an eigenvalue far above the others. Any
  // error along that swamps the gradient, unless every step may correct it. H's diagonal points about that
  // way.
  // A factored preconditioner has little need of that.
  static bool needs_deflation(const ProblemState& state) {
    constexpr double kLeastShare = 1.0 / 32;  // below it, the place serves better for one more step
    const double least = kLeastShare * state.cg.trace;
    return state.in(kStepping) && state.cg.diagonal_squares > least * least;
  }

  // This costs a pass, which the quickest problems are spared.
  void deflate(BasisPlaces places, InnerProducts* products) {
    const Directions<T> directions = directions_in(places);
    T* const direction = directions.vectors(directions.places[places.newest]);
    sweep_into<steps::ScaleDiagonal<T>>(direction);
    executor_.project_direction(states_, direction, places.newest);
    executor_.measure_directions(states_, directions, products);
  }

  void start_subspace_line(Subspace& space, BasisPlaces places, std::size_t slot) {
    constexpr double kLeastShare = std::is_same_v<T, float> ? 1e-4 : 1e-10;
    const SubspaceModel::Step step = space.models[slot].minimise(
        places, space.host_products[slot], space.host_products[host_states_.size() + slot], kLeastShare);
    space.host_steps[slot] = step.coefficients;
    ProblemState& state = host_states_[slot];
    state.phases = 0;
    state.cg.predicted_decrease = step.predicted_decrease;
    if (!(step.predicted_decrease > 0 && std::isfinite(step.predicted_decrease))) return;
    state.phases = kEvaluating;
    steps::StartLine<T>::finish(state, {step.ws, step.ss});
  }

  // The states leave before the executor looks ahead, so the host's verdict and that work overlap.
  void evaluate(Trial trial) {
    executor_.evaluate(states_, v_.trial_w, trial == Trial::kZero, v_.trial_g);
    sweep<steps::FinishTrial<T>>();
    if (trial == Trial::kStep) executor_.template update<steps::KeepCurvature>(states_);
    if (block_size_ > 0) {
      clear_block();
      sweep<steps::GatherTrialBlock<T>>();
      post_block();
    }
    post_states();
    executor_.look_ahead(states_);
  }

  // Preconditioned CG on H s = -g, cut off at the trust region's boundary (Steihaug). The host learns only
  // whether to go on.
  template <bool kFactored>
  void conjugate_gradients() {
    if constexpr (kFactored) {
      executor_.solve(states_, v_.g, v_.product);
    } else {
      fit_diagonal_floor();
    }
    sweep<steps::StartCg<T, kFactored>>();
    do {
      executor_.hessian_product(states_, v_.d, v_.product);
      sweep<steps::MeasureDirection<T>>();
      sweep<steps::Advance<T, kFactored>>();
      if constexpr (kFactored) {
        executor_.solve(states_, v_.r, v_.product);
        sweep<steps::MeasureResidual<T>>();
      }
      sweep<steps::Turn<T, kFactored>>();
    } while (executor_.any(states_, kSolving));
  }

  E executor_;
  int threads_;
  std::size_t columns_;
  std::size_t batch_size_;
  std::vector<ProblemState> host_states_;
  typename E::template Array<ProblemState> state_memory_;
  typename E::template Array<T> vector_memory_;
  std::size_t block_size_;
  std::vector<double> host_block_;
  typename E::template Array<std::uint8_t> place_memory_;
  typename E::template Array<double> block_memory_;
  ProblemState* states_;
  steps::Vectors<T> v_;
  std::optional<Subspace> subspace_;
};

}  // namespace lgpu
