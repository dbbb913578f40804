#include "gpu/trainers.h"

#include <cstdlib>
#include <memory>
#include <vector>

#include "capi/arrays/array_rows.h"
#include "capi/liblinear/node_rows.h"
#include "core/error.h"
#include "gpu/judge.h"
#include "gpu/library.h"
#include "gpu/stopwatch.h"
#include "liblinear_gpu.h"
#include "linear/selection.h"
#include "linear/train.h"
#include "multilabel/training.h"

namespace lgpu::kit {
namespace {

// The multi-core fork's `parameter`. Its one more field takes up padding, so its `model` is the usual one.
struct MulticoreParameter {
  int solver_type;
  double eps;
  double C;
  int nr_thread;
  int nr_weight = 0;
  int* weight_label = nullptr;
  double* weight = nullptr;
  double p = 0;
  double nu = 0;
  double* init_sol = nullptr;
  int regularize_bias = 1;
  bool w_recalc = false;
};
static_assert(sizeof(MulticoreParameter) == sizeof(parameter));

}  // namespace

UseRecorder::UseRecorder(Device device)
    : expected_(device == Device::kCpu   ? "cpu"
                : device == Device::kGpu ? "gpu"
                : device == Device::kMix ? "mix"
                                         : "") {}

void UseRecorder::warn(std::string_view message) { throw Error(std::string(message)); }

// A second call follows if float32 was too coarse.
void UseRecorder::used(const DeviceUse& use) {
  if (!expected_.empty() && use.device != expected_)
    throw Error("it trained on " + std::string(use.device) + " instead");
  add_use(total_, use);
  ++solves_;
}

std::string describe_choice(const DeviceUse& use) { return "It chose " + std::string(use.device) + ". "; }

Training train_with_product(const Task& task, Device device, const GpuOptions& gpus) {
  TrainOptions options;
  options.solver = task.solver;
  options.tolerance = task.tolerance;
  options.threads = task.threads;
  options.device = device;
  options.gpus = gpus;
  // Many classes make room for all rows by taking turns.
  const bool may_fit = device == Device::kMix && task.has_many_classes;
  UseRecorder recorder(may_fit ? Device::kAuto : device);

  const Stopwatch watch;
  const std::unique_ptr<RowSource> rows =
      task.array.empty()
          ? std::make_unique<capi::NodeRows>(task.rows)
          : capi::dense_rows(task.rows.l, task.rows.n, task.array.data(), LGPU_FLOAT32, task.rows.n, 1);
  const std::span labels(task.rows.y, rows->rows());
  const auto end = [&] {
    if (recorder.total().device.empty()) throw Error("it did not say where it trained");
    if (recorder.total().peak_gpu_bytes > gpus.memory) throw Error("it took more GPU memory than its cap");
    return Training{watch.seconds(), {}, recorder.total()};
  };
  Training training;
  if (task.searches) {
    constexpr int kFolds = 5;
    std::srand(1);
    const Search search =
        search_parameters(*rows, labels, options, draw_folds(labels.size(), kFolds, recorder), {}, recorder);
    training = end();
    training.quality = {1 - search.best.score, 0};
    training.solves = recorder.solves();
  } else if (task.labels != nullptr) {
    const std::vector<int> all = task.labels->distinct();
    const multilabel::Trained trained = multilabel::train(*rows, {*task.labels, all}, options, recorder);
    training = end();
    training.quality = judge_labels(task, trained.model);
  } else {
    const Model trained = lgpu::train(*rows, labels, options, recorder);
    training = end();
    training.quality = judge_model(task, trained.weights.get(), trained.labels);
  }
  return training;
}

Training train_with_peer(const Task& task, const Peer& peer) {
  load_function<void(void (*)(const char*))>(peer.library, "set_print_string_function")([](const char*) {});
  auto* peer_train = load_function<model*(const problem*, const void*)>(peer.library, "train");
  const auto solver = static_cast<int>(task.solver);
  const MulticoreParameter multicore{solver, task.tolerance, 1, task.threads};
  parameter usual{};
  usual.solver_type = solver;
  usual.eps = task.tolerance;
  usual.C = 1;
  usual.regularize_bias = 1;

  const Stopwatch watch;
  const model* trained = peer.multicore ? peer_train(&task.rows, &multicore) : peer_train(&task.rows, &usual);
  const double seconds = watch.seconds();

  if (trained == nullptr) throw Error("it returned no model");
  return {seconds, judge_model(task, trained->w, std::span(trained->label, trained->nr_class)), {}};
}

}  // namespace lgpu::kit
