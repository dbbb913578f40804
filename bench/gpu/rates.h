#pragma once

// How fast the Hessian product reads X, beside how fast the same memory can be copied.

#include <cmath>
#include <cstddef>
#include <string>
#include <vector>

#include "backend/job.h"
#include "core/error.h"
#include "gpu/stopwatch.h"
#include "gpu/trainers.h"

namespace lgpu::kit {

struct Rates {
  double product_seconds = 0;
  double product_bytes = 0;          // of X in float32, counted each time that they come from memory
  double copy_bytes_per_second = 0;  // read and written

  double product_bytes_per_second() const { return product_bytes / product_seconds; }
  double share_of_copy() const { return product_bytes_per_second() / copy_bytes_per_second; }
};

Rates measure_cpu_rates(const Task& task);

// All that needs CUDA is in the probe, a module of its own: a program that linked cuBLAS and cuSPARSE would
// have paid for loading them before any training is timed.
Rates measure_gpu_rates(const Task& task, std::size_t width, const std::string& probe, bool with_cusparse);

// Bytes read and written per second.
double host_copy_rate(std::size_t bytes, int threads);
double gpu_copy_rate(std::size_t bytes, const std::string& probe);

using ProbeEntryPoint = void(const Job& job, bool with_cusparse, std::size_t copy_bytes, Rates& rates);
inline constexpr const char* kProbeEntryPointName = "liblinear_gpu_probe";

// With the logistic loss at w = 0, where every row counts. Without prepare_curvature(), the CPU has no
// explicit Hessian to multiply by, so each product is a pass over X.
template <class Executor, class... Arguments>
double seconds_per_product(const Job& job, const Arguments&... arguments) {
  Executor executor(job, arguments...);
  const auto make = [&]<class T>(const std::vector<T>& host) {
    auto array = executor.template allocate<T>(host.size());
    executor.upload(array.data(), host.data(), host.size());
    return array;
  };
  std::vector<float> host(job.width * job.vector_stride());
  auto zeros = make(host);
  auto gradient = make(host);
  auto out = make(host);
  for (std::size_t e = 0; e < host.size(); ++e)
    host[e] = e % job.vector_stride() < job.data->columns() ? std::sin(static_cast<float>(e + 1)) : 0;
  auto in = make(host);

  ProblemState state;
  state.phases = kEvaluating | kAccepting | kSolving;
  auto states = make(std::vector(job.width, state));
  executor.evaluate(states.data(), zeros.data(), true, gradient.data());
  executor.look_ahead(states.data());
  executor.accept(states.data());
  const double seconds =
      seconds_per_step([&] { executor.hessian_product(states.data(), in.data(), out.data()); },
                       [&] { executor.any(states.data(), kSolving); });

  std::vector<float> product(host.size());
  executor.start_download(product.data(), out.data(), product.size());
  executor.finish_downloads();
  double curvature = 0;
  for (std::size_t j = 0; j < job.data->columns(); ++j) curvature += double{host[j]} * product[j];
  if (!(curvature > 0)) throw Error("the timed products were not positive definite");
  return seconds;
}

}  // namespace lgpu::kit
