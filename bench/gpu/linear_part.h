#pragma once

// The benchmark of linear models on one shape.

#include <array>
#include <cstddef>
#include <limits>
#include <string>
#include <vector>

#include "device/options.h"
#include "gpu/results.h"
#include "gpu/shapes.h"
#include "gpu/trainers.h"

namespace lgpu::kit {

struct Settings {
  double values = kFullValues;
  double seconds = 220;  // for all of a part
  int threads = 1;
  bool has_gpu = false;
  bool with_peers = true;  // and with the rows of the GPU that waits
  std::string probe;
  Peer official;
  Peer multicore;
  std::vector<std::string> libsvm;  // the words that start its svm-train
  std::vector<std::string> torch;   // and those that start lbfgs.py
  std::string fashion;              // the folder of Fashion-MNIST's files

  // Tests lower these.
  std::size_t most_runs = 3;  // of each of the product's rows
  double most_peer_values = std::numeric_limits<double>::infinity();
  GpuOptions gpus;
};

Section measure_linear(const Shape& shape, const Settings& settings);

// Jobs at the default tolerance, most with many problems on one X. LIBLINEAR would take hours, so it does not
// run.
struct BatchJob {
  enum Kind { kClasses, kLabels, kSearch, kRefit };

  Shape shape;
  Solver solver;
  Kind kind;
  double full_values;      // for which its target is set, and the most that it gets
  double share_of_values;  // of Settings::values
  std::string_view target;

  bool has_dense_classes() const { return kind == kClasses && shape.is_dense(); }
};

inline constexpr std::array<BatchJob, 7> kBatchJobs{{
    {{"softmax", Shape::kUnitRows, 2048, 2048, 8, 0, 1000},
     Solver::kSoftmax,
     BatchJob::kClasses,
     1.2e6 * 2048,
     0.4,
     "softmax"},
    {{"embeddings", Shape::kUnitRows, 2048, 2048, 8, 0, 1000},
     Solver::kLogistic,
     BatchJob::kClasses,
     1.2e6 * 2048,
     0.4,
     "embeddings"},
    {{"labels", Shape::kText, 47'236, 73, 0, 0, 10'000},
     Solver::kSquaredHingeDual,
     BatchJob::kLabels,
     1e8,
     0.1,
     "labels"},
    {{"search-rcv1", Shape::kText, 47'236, 73, 0.15, 0},
     Solver::kLogistic,
     BatchJob::kSearch,
     49.6e6,
     0.25,
     "search"},
    {{"search-epsilon", Shape::kUnitRows, 2000, 2000, 0.35, 0},
     Solver::kLogistic,
     BatchJob::kSearch,
     8e8,
     1,
     "search"},
    {{"refit", Shape::kUnitRows, 128, 128, 0.35, 0},
     Solver::kLogistic,
     BatchJob::kRefit,
     5e6 * 128,
     1.28,
     "refit"},
    {{"topics", Shape::kText, 47'236, 73, 0, 0, 1000},
     Solver::kSquaredHinge,
     BatchJob::kClasses,
     5e7,
     0.1,
     "topics"},
}};

inline constexpr double kFullUrlValues = 277e6;

// A job's data, in the form that its users have.
class BatchData {
 public:
  BatchData(const BatchJob& job, Data& data, int threads);
  BatchData(const BatchData&) = delete;

  const Task& task() const { return task_; }

 private:
  Buffer<float> array_;
  LabelSets labels_;
  Task task_;
};

Section measure_batch(const BatchJob& job, Settings settings);

// A peer's training on the first rows.
struct Sample {
  std::size_t rows = 0;
  double seconds = 0;
};

// How many rows a peer gets next, of `most`; 0 if it should stop.
std::size_t next_sample(std::size_t most, Sample last, double seconds_left);

// The time for all rows. The sample before the last, if it has rows, shows how much of the time does not
// grow with them. It can only lower the estimate.
double estimate_seconds(std::size_t all_rows, Sample before, Sample last);

}  // namespace lgpu::kit
