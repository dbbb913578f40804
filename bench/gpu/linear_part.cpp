#include "gpu/linear_part.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <utility>
#include <vector>

#include "gpu/child.h"
#include "gpu/rates.h"
#include "gpu/stopwatch.h"
#include "gpu/torch_peer.h"
#include "linear/options.h"

namespace lgpu::kit {
namespace {

constexpr double kMostAboveBest = 0.01;
constexpr double kMebibyte = 1 << 20;

struct Row {
  std::string_view name;
  std::optional<Training> training = {};
  std::string failure = {};   // why there is no training
  double seconds = 0;         // for all rows
  double share_of_rows = 1;   // that it was trained on
  double best_objective = 0;  // of all trainings on those rows

  bool is_estimate() const { return share_of_rows < 1; }
  double above_best() const { return training->quality.objective / best_objective - 1; }
  bool is_good() const {
    return training && training->quality.gradient_ratio <= 1 && above_best() <= kMostAboveBest;
  }
};

// The rows of one loss. Those that are left out stay empty.
struct Table {
  Solver solver;
  Row official{"LIBLINEAR 2.50"};
  Row multicore{"multi-core LIBLINEAR"};
  Row cpu{"cpu"};
  Row gpu{"gpu"};
  Row again{"gpu, second call"};
  Row mix{"mix"};
  Row automatic{"auto"};
  Row waiting{"gpu with waits"};
};

std::string as_cell(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c == '|' || c == '\n'; }, ' ');
  return text;
}

std::string format_row(const Row& row, const Row& baseline) {
  if (!row.training)
    return fmt::format("| {} | | | | | | | | | FAILED: {} |\n", row.name, as_cell(row.failure));
  const auto& [seconds, quality, use, solves] = *row.training;
  std::string stages = "| |";
  if (use.solve_seconds > 0) {
    stages = fmt::format("{:.3f} | {:.3f} | {:.3f}", use.start_seconds, use.load_seconds, use.solve_seconds);
  }
  std::string note = row.is_good() ? "" : "POOR MODEL. ";
  if (row.is_estimate()) {
    note += fmt::format("Estimate, from {:.3g} s on {:.3g}% of the rows", seconds, 100 * row.share_of_rows);
  }
  if (row.name == "auto") note += describe_choice(use);
  if (solves > 1) note += fmt::format("{} solves. ", solves);
  if (use.device == "cpu" && use.passes.seconds > 0)
    note += fmt::format("{:.3f} s in passes. ", use.passes.seconds);
  if (use.device == "mix") note += fmt::format("{:.1f}% of X on the GPU", 100 * use.gpu_share);
  const char* about = row.is_estimate() ? "~" : "";
  std::string speed;
  if (baseline.training && &row != &baseline) {
    speed = fmt::format("{}{:.1f}x", baseline.is_estimate() ? "~" : about, baseline.seconds / row.seconds);
  }
  const auto peak = static_cast<double>(use.peak_gpu_bytes) / kMebibyte;
  return fmt::format("| {} | {}{:.3f} | {} | {} | {} | {:.1e} | {:.2f} | {} |\n", row.name, about,
                     row.seconds, speed, stages, peak > 0 ? fmt::format("{:.1f}", peak) : "",
                     row.above_best(), quality.gradient_ratio, note);
}

Data make_data(const Shape& shape, const Settings& settings, const BatchJob* batch) {
  if (batch != nullptr)
    return {shape, std::min(batch->share_of_values * settings.values, batch->full_values), settings.threads};
  if (shape.kind != Shape::kPhotos) return {shape, settings.values, settings.threads};
  const auto images = static_cast<std::size_t>(settings.values) / shape.per_row;
  return Data(Fashion(settings.fashion, std::min(images, kImages)));
}

class LinearPart {
 public:
  LinearPart(const Shape& shape, const Settings& settings, const BatchJob* batch = nullptr)
      : shape_(shape), settings_(settings), batch_(batch), data_(make_data(shape, settings, batch)) {
    if (batch != nullptr) batch_data_.emplace(*batch, data_, settings.threads);
  }

  Section measure() && {
    // First, since it also brings CUDA's libraries into the file cache.
    const std::string rates = has_one_problem() || is_job("topics") ? measure_rates() : "";
    std::vector<Table> tables = {{Solver::kLogistic}, {Solver::kSquaredHinge}};
    if (batch_ != nullptr) tables = {{batch_->solver}};
    // The quickest rows come first, in case time runs out.
    if (settings_.has_gpu) {
      for (Table& table : tables) train_on_gpu(table);
    }
    if (settings_.has_gpu && settings_.with_peers) {
      for (Table& table : tables) train_with_waits(table);
    }
    for (Table& table : tables) train_with_cpu(table);
    if (settings_.with_peers) {
      // They share the time that is left. The faster one goes first, and passes on what it does not need.
      train_peer(tables[0].multicore, settings_.multicore, tables[0].solver, 0.35);
      train_peer(tables[1].multicore, settings_.multicore, tables[1].solver, 0.5);
      train_peer(tables[0].official, settings_.official, tables[0].solver, 0.5);
      train_peer(tables[1].official, settings_.official, tables[1].solver, 1);
    }

    section_.markdown =
        fmt::format("## {}\n\n{} rows, {} features and {} values{}. {} threads. {}\n", shape_.name,
                    data_.rows(), data_.columns(), data_.values(), describe_size(size()), settings_.threads,
                    settings_.has_gpu ? "" : "No GPU was found, so only the CPU's rows ran.");
    for (Table& table : tables) report(table);
    section_.markdown += rates;
    if (has_dense_classes()) race_with_torch(tables[0].gpu);
    return std::move(section_);
  }

 private:
  bool is_generated() const { return shape_.kind != Shape::kPhotos; }
  bool is_job(std::string_view name) const { return shape_.name == name; }
  bool has_one_problem() const { return is_generated() && batch_ == nullptr; }
  bool has_dense_classes() const { return batch_ != nullptr && batch_->has_dense_classes(); }
  // See Figure::size.
  double size() const {
    if (batch_ != nullptr) return batch_->share_of_values * settings_.values / batch_->full_values;
    return is_generated() ? settings_.values / kFullValues : static_cast<double>(data_.rows()) / kImages;
  }
  double seconds_left() const { return settings_.seconds - watch_.seconds(); }
  Task task_of(Solver solver, std::size_t rows) {
    return batch_data_ ? batch_data_->task() : Task{data_.first_rows(rows), solver, settings_.threads};
  }

  // Returns why `work` failed, or nothing.
  std::string attempt(std::string_view name, FunctionRef<void()> work) {
    fmt::print(stderr, "{}, after {:.0f} s: {}\n", shape_.name, watch_.seconds(), name);
    try {
      work();
      return {};
    } catch (const Error& failure) {
      section_.passed = false;
      return failure.what();
    }
  }

  // cuSPARSE is used for one problem, and our kernel for a batch, for which there is no target.
  std::string measure_rates() {
    constexpr int kBatchWidth = 128;
    const Task task = task_of(Solver::kLogistic, data_.rows());
    const auto width =
        static_cast<std::size_t>(batch_ != nullptr ? std::min(shape_.classes, kBatchWidth) : 1);
    if (width > 1 && !settings_.has_gpu) return "";
    std::string table = fmt::format(
        "\n| Hessian product{} | ms | GB/s | Copy, GB/s | Share | Target |\n|---|--:|--:|--:|--:|--:|\n",
        width > 1 ? fmt::format(" of {} classes", width) : "");
    struct Product {
      const char* device;
      bool on_gpu, with_cusparse, is_used;
    };
    std::vector<Product> products;
    if (width == 1) products.push_back({"cpu", false, false, false});
    if (settings_.has_gpu && shape_.is_dense()) products.push_back({"gpu", true, false, true});
    if (settings_.has_gpu && !shape_.is_dense()) {
      products.push_back({"gpu, cuSPARSE", true, true, width == 1});
      products.push_back({"gpu, our kernel", true, false, false});
    }
    for (const Product& product : products) {
      const char* device = product.device;
      const char* kind = shape_.is_dense() ? "dense" : "sparse";
      const std::string failure = attempt(fmt::format("Hessian products, {}", device), [&] {
        const Rates rates = in_child(seconds_left(), [&] {
          return product.on_gpu ? measure_gpu_rates(task, width, settings_.probe, product.with_cusparse)
                                : measure_cpu_rates(task);
        });
        table += fmt::format("| {} | {:.3f} | {:.1f} | {:.1f} | {:.1f}% | {} |\n", device,
                             1e3 * rates.product_seconds, rates.product_bytes_per_second() / 1e9,
                             rates.copy_bytes_per_second / 1e9, 100 * rates.share_of_copy(),
                             product.is_used ? show_target(kind) : "");
        if (product.is_used) section_.figures.push_back({kind, rates.share_of_copy(), false, size()});
      });
      if (!failure.empty()) table += fmt::format("| {} | | | | | FAILED: {} |\n", device, as_cell(failure));
    }
    return table;
  }

  // Each process trains once for each of `rows`. They get the median of as many processes as fit a few
  // seconds.
  template <std::size_t kCalls>
  void train_product(const std::array<Row*, kCalls>& rows, FunctionRef<Training()> train_once) {
    using Calls = std::array<Training, kCalls>;
    const double seconds_for_runs = std::min(5.0, settings_.seconds / 20);
    const double kept_for_peers = settings_.with_peers ? 0.2 * settings_.seconds : 0;
    rows[0]->failure = attempt(rows[0]->name, [&] {
      const Stopwatch watch;
      std::vector<Calls> runs;
      do {
        runs.push_back(in_child(seconds_left() - kept_for_peers, [&] {
          Calls calls;
          std::ranges::generate(calls, train_once);
          return calls;
        }));
      } while (runs.size() < settings_.most_runs && watch.seconds() < seconds_for_runs);
      for (std::size_t call = 0; call < kCalls; ++call) {
        std::ranges::sort(runs, {}, [&](const Calls& calls) { return calls[call].seconds; });
        rows[call]->training = runs[runs.size() / 2][call];
        rows[call]->seconds = rows[call]->training->seconds;
      }
    });
  }

  void train_on_gpu(Table& table) {
    const Task task = task_of(table.solver, data_.rows());
    train_product(std::array{&table.gpu, &table.again},
                  [&] { return train_with_product(task, Device::kGpu, settings_.gpus); });
  }

  void train_with_waits(Table& table) {
    train_product(std::array{&table.waiting}, [&] {
      setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
      return train_with_product(task_of(table.solver, data_.rows()), Device::kGpu, settings_.gpus);
    });
  }

  void train_with_cpu(Table& table) {
    const Task task = task_of(table.solver, data_.rows());
    train_product(std::array{&table.cpu}, [&] { return train_with_product(task, Device::kCpu); });
    if (!settings_.has_gpu) return;
    train_product(std::array{&table.automatic},
                  [&] { return train_with_product(task, Device::kAuto, settings_.gpus); });
    if (batch_ != nullptr && !has_dense_classes()) return;
    train_product(std::array{&table.mix}, [&] {
      if (!table.gpu.training) throw Error("its cap comes from the gpu row");
      GpuOptions capped = settings_.gpus;
      capped.memory =
          capped.library_bytes + table.gpu.training->use.peak_gpu_bytes / (batch_ != nullptr ? 2 : 4);
      return train_with_product(task, Device::kMix, capped);
    });
  }

  // On ever more rows, until it has had all or its share of the time is spent.
  void train_peer(Row& row, const Peer& peer, Solver solver, double share_of_time) {
    constexpr double kFirstValues = 1 << 20;
    constexpr double kShareForSamples = 0.85;  // the rest is for judging the last one
    const auto rows_for = [&](double values) {
      const auto rows = static_cast<double>(data_.rows());
      return static_cast<std::size_t>(
          std::min(rows, std::ceil(values / static_cast<double>(shape_.per_row))));
    };
    const std::size_t most = rows_for(settings_.most_peer_values);
    const double end = watch_.seconds() + kShareForSamples * share_of_time * seconds_left();
    row.failure = attempt(row.name, [&] {
      Training training;
      Sample before, last;
      const auto train_on = [&](std::size_t rows, double seconds) {
        training = in_child(seconds, [&] {
          Task task = task_of(solver, rows);
          // Work on the features would outweigh a small sample, and be scaled up with it.
          if (rows < data_.rows() && !shape_.is_dense()) drop_unused_columns(task.rows);
          return train_with_peer(task, peer);
        });
        before = std::exchange(last, {rows, training.seconds});
      };
      train_on(std::min(most, rows_for(kFirstValues)), share_of_time * seconds_left());
      try {
        while (const std::size_t more = next_sample(most, last, end - watch_.seconds())) {
          train_on(more, end - watch_.seconds());
        }
      } catch (const OutOfTime&) {  // the last sample stands
      }
      if (last.rows < data_.rows()) {
        const auto reference = [&] { return train_with_product(task_of(solver, last.rows), Device::kCpu); };
        row.best_objective =
            std::min(training.quality.objective, in_child(seconds_left(), reference).quality.objective);
      }
      row.share_of_rows = static_cast<double>(last.rows) / static_cast<double>(data_.rows());
      row.seconds = estimate_seconds(data_.rows(), before, last);
      row.training = training;
    });
  }

  void report(Table& table) {
    std::vector<Row*> rows{&table.official, &table.multicore, &table.cpu,       &table.gpu,
                           &table.again,    &table.mix,       &table.automatic, &table.waiting};
    std::erase_if(rows,
                  [](const Row* row) { return !row->training && row->failure.empty(); });  // never tried
    double best = INFINITY;
    for (const Row* row : rows) {
      if (row->training && !row->is_estimate()) best = std::min(best, row->training->quality.objective);
    }
    section_.markdown += fmt::format(
        "\n{} loss; the best objective is {:.9g}.\n\n"
        "| Row | Total, s | Speed | Start, s | Load, s | Solve, s | GPU, MiB | Above best | Gradient | Note "
        "|\n"
        "|---|--:|--:|--:|--:|--:|--:|--:|--:|---|\n",
        is_softmax(table.solver)    ? "Softmax"
        : is_logistic(table.solver) ? "Logistic"
                                    : "Squared hinge",
        best);
    for (Row* row : rows) {
      if (!row->is_estimate()) row->best_objective = best;
      section_.markdown += format_row(*row, settings_.with_peers ? table.official : table.cpu);
      const bool is_peer = row == &table.official || row == &table.multicore;
      if (!is_peer && !row->is_good()) section_.passed = false;
    }
    compare("auto", table.automatic, table.cpu, 1);
    if (is_job("refit")) {
      constexpr double kSecondsPerRow = 0.266 / 5e6;
      const Row published{
          .name = "", .training = Training(), .seconds = kSecondsPerRow * static_cast<double>(data_.rows())};
      compare(batch_->target, table.again, published, size());
    } else if (batch_ != nullptr) {
      compare(batch_->target, table.gpu, table.cpu, size());
    }
    if (has_dense_classes()) compare("half", table.mix, table.cpu, size());
    if (is_job("url") && table.solver == Solver::kSquaredHinge)
      compare("url", table.gpu, table.cpu, settings_.values / kFullUrlValues);
    if (!has_one_problem()) return;
    compare("official", table.gpu, table.official, size());
    compare("multicore", table.gpu, table.multicore, size());
    compare("mix", table.mix, table.cpu, size());
    compare("cpu", table.gpu, table.cpu, size());
    compare("waiting", table.gpu, table.waiting, size());
    compare("started", table.again, table.cpu, size());
    if (table.mix.training)
      compare("mix_started", table.mix, table.cpu, size(), table.mix.training->use.start_seconds);
  }

  // The product's speed counts only with a good model.
  void compare(std::string_view target, const Row& ours, const Row& other, double share_of_size,
               double seconds_forgiven = 0) {
    if (!ours.is_good() || !other.training) return;
    section_.figures.push_back({std::string(target), other.seconds / (ours.seconds - seconds_forgiven),
                                other.is_estimate(), share_of_size});
  }

  // If it stops short, its time is a floor.
  void race_with_torch(const Row& gpu) {
    std::string outcome = "was skipped: there is no good model from a GPU to race";
    const std::string failure = attempt("PyTorch", [&] {
      if (!gpu.training || !gpu.is_good()) return;
      const TorchRace race = race_torch(settings_.torch, batch_data_.value().task(),
                                        gpu.training->quality.objective, seconds_left());
      outcome = "was skipped: " + race.skipped;
      if (!race.skipped.empty()) return;
      outcome = fmt::format(
          "{} gpu's objective: {:.9g} after {} evaluations and {:.3f} s, which is {:.1f}x gpu's time",
          race.reached ? "reached" : "stopped short of", race.objective, race.evaluations, race.seconds,
          race.seconds / gpu.seconds);
      section_.figures.push_back({"torch", race.seconds / gpu.seconds, !race.reached, size()});
    });
    section_.markdown +=
        fmt::format("\nL-BFGS in PyTorch {}.\n", failure.empty() ? outcome : "FAILED: " + failure);
  }

  const Stopwatch watch_;
  const Shape& shape_;
  const Settings& settings_;
  const BatchJob* batch_;
  Data data_;
  std::optional<BatchData> batch_data_;
  Section section_;
};

}  // namespace

Section measure_linear(const Shape& shape, const Settings& settings) {
  return LinearPart(shape, settings).measure();
}

BatchData::BatchData(const BatchJob& job, Data& data, int threads)
    : task_{data.all_rows(),
            job.solver,
            threads,
            default_tolerance(job.solver),
            job.kind == BatchJob::kSearch,
            job.kind == BatchJob::kClasses} {
  if (job.kind == BatchJob::kLabels) task_.labels = &(labels_ = data.as_label_sets(job.shape.classes));
  if (job.kind == BatchJob::kRefit || job.has_dense_classes()) task_.array = array_ = data.as_array(threads);
}

Section measure_batch(const BatchJob& job, Settings settings) {
  settings.with_peers = false;
  return LinearPart(job.shape, settings, &job).measure();
}

std::size_t next_sample(std::size_t most, Sample last, double seconds_left) {
  // More rows also take more steps, so time is predicted only so far, and with a margin.
  constexpr double kMostGrowth = 8;
  constexpr double kMargin = 2;
  if (last.rows >= most) return 0;
  const double growth = std::min(kMostGrowth, seconds_left / (kMargin * last.seconds));
  const double affordable = growth * static_cast<double>(last.rows);
  if (affordable >= static_cast<double>(most)) return most;
  return growth >= 2 ? static_cast<std::size_t>(affordable) : 0;
}

double estimate_seconds(std::size_t all_rows, Sample before, Sample last) {
  const double added = std::max(last.seconds - before.seconds, 0.0);
  const double per_row = std::min(last.seconds / static_cast<double>(last.rows),
                                  added / static_cast<double>(last.rows - before.rows));
  return last.seconds + per_row * static_cast<double>(all_rows - last.rows);
}

}  // namespace lgpu::kit
