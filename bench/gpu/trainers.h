#pragma once

// One timed training by the product or by a peer, and the quality of its model. The caller gives each a
// process of its own.

#include <span>
#include <string>

#include "core/observer.h"
#include "data/label_sets.h"
#include "data/model.h"
#include "device/options.h"
#include "linear.h"

namespace lgpu::kit {

inline constexpr double kTolerance = 1e-4;

// Rows to be trained on with a cost of 1 and no bias.
struct Task {
  problem rows;
  Solver solver;  // with the logistic or the squared hinge loss, or softmax
  int threads;
  double tolerance = kTolerance;
  bool searches = false;  // for the best cost, as train -C does, instead
  bool has_many_classes = false;
  std::span<const float> array = {};  // the same rows, if the product is to get them as estimators do
  const LabelSets* labels = nullptr;  // if not null, they take the place of the rows' own
};

struct Quality {
  double objective = 0;       // of a search: the share of errors at its best cost
  double gradient_ratio = 0;  // |g| over LIBLINEAR's threshold for stopping
};

struct Training {
  double seconds = 0;
  Quality quality;
  DeviceUse use;           // the product's only
  std::size_t solves = 1;  // of a search: each is of one cost, or of several together
};

// Throws Error if the product warns, or trains on another device than one that is named.
class UseRecorder final : public Observer {
 public:
  explicit UseRecorder(Device device);

  void warn(std::string_view message) override;
  void used(const DeviceUse& use) override;
  const DeviceUse& total() const { return total_; }
  std::size_t solves() const { return solves_; }

 private:
  std::string_view expected_;
  DeviceUse total_{.device = ""};
  std::size_t solves_ = 0;
};

std::string describe_choice(const DeviceUse& use);  // of auto, for a row's note

// Throws as UseRecorder does.
Training train_with_product(const Task& task, Device device, const GpuOptions& gpus = {});

// The compiled module of a LIBLINEAR 2.50.
struct Peer {
  std::string library;
  bool multicore = false;
};

Training train_with_peer(const Task& task, const Peer& peer);

}  // namespace lgpu::kit
