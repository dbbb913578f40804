#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "backend/executor.h"
#include "core/buffer.h"

namespace lgpu {

// The operations of an Executor on its rows.
enum class RowOperation {
  kEvaluate,
  kEvaluateAtZero,
  kLookAhead,
  kAccept,
  kPrepareCurvature,
  kHessianProduct,
  kProjectStep,
  kMeasureLine,
  kSolve,
};

// Shards in another memory, which work while the caller does. Only states and a batch's vectors cross. All
// pointers are the host's; vectors are of the dataset's precision.
class RemoteRows {
 public:
  struct Results {
    const ProblemState* states;
    const void* out;
  };

  virtual ~RemoteRows() = default;

  virtual bool factors() const = 0;
  // Queues the operation. `in` is null if it takes none.
  virtual void start(RowOperation operation, const ProblemState* states, const void* in) = 0;
  // Waits for it, if it has results. They last until the next start().
  virtual Results finish() = 0;
};

template <Executor E>
class RemoteRowsOn final : public RemoteRows {
  using T = typename E::Real;

 public:
  // `arguments` follow the job in the executor's constructor.
  template <class... Arguments>
  explicit RemoteRowsOn(const Job& job, Arguments&&... arguments)
      : executor_(job, std::forward<Arguments>(arguments)...),
        host_states_(job.width),
        host_out_(job.width * job.vector_stride()),
        states_(executor_.template allocate<ProblemState>(job.width)),
        in_(executor_.template allocate<T>(host_out_.size())),
        out_(executor_.template allocate<T>(host_out_.size())) {}

  bool factors() const override { return executor_.factors(); }

  void start(RowOperation operation, const ProblemState* host_states, const void* host_in) override {
    using enum RowOperation;
    ProblemState* states = states_.data();
    executor_.upload(states, host_states, host_states_.size());
    if (host_in != nullptr) executor_.upload(in_.data(), static_cast<const T*>(host_in), host_out_.size());
    switch (operation) {
      case kEvaluate:
      case kEvaluateAtZero:
        executor_.evaluate(states, in_.data(), operation == kEvaluateAtZero, out_.data());
        post_states();
        return post_out();
      case kLookAhead:
        return executor_.look_ahead(states);
      case kAccept:
        return executor_.accept(states);
      case kPrepareCurvature:
        executor_.prepare_curvature(states, out_.data());
        return post_out();
      case kHessianProduct:
        executor_.hessian_product(states, in_.data(), out_.data());
        return post_out();
      case kProjectStep:
        return executor_.project_step(states, in_.data());
      case kMeasureLine:
        executor_.measure_line(states);
        return post_states();
      case kSolve:
        executor_.solve(states, in_.data(), out_.data());
        return post_out();
    }
  }

  Results finish() override {
    executor_.finish_downloads();
    return {host_states_.data(), host_out_.data()};
  }

 private:
  void post_states() { executor_.start_download(host_states_.data(), states_.data(), host_states_.size()); }
  void post_out() { executor_.start_download(host_out_.data(), out_.data(), host_out_.size()); }

  E executor_;
  std::vector<ProblemState> host_states_;
  Buffer<T> host_out_;
  typename E::template Array<ProblemState> states_;
  typename E::template Array<T> in_, out_;
};

}  // namespace lgpu
