#include "gpu/factor_part.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/random.h"
#include "device/gpu_plan.h"
#include "factor/rounds.h"
#include "factor/training.h"
#include "gpu/child.h"
#include "gpu/library.h"
#include "gpu/rates.h"

namespace lgpu::kit {
namespace {

constexpr double kFullRatings = 1e8;
constexpr int kComponents = 32, kEpochs = 10, kTimedSweeps = 5;
constexpr double kRatingNoise = 0.5;  // its deviation; a rating's is 0.76
// The edge, and both nodes' vectors and sums of squares, read and written.
constexpr double kBytesPerUpdate = sizeof(factor::Edge) + 4 * (kComponents + 1) * sizeof(float);

// From a matrix of rank 5. Some items are far more popular than others, and users differ a little.
factor::Ratings draw_ratings(std::size_t count, std::size_t all, std::uint64_t seed, int threads) {
  constexpr std::size_t kPieceEdges = 1 << 16, kHidden = 4;
  const double users = static_cast<double>(all) / 100, items = static_cast<double>(all) / 1000;
  const auto centred = [](std::uint64_t counter) { return std::sqrt(3) * (2 * uniform_at(counter) - 1); };
  factor::Ratings ratings;
  ratings.pieces.resize(divide_up(count, kPieceEdges));
  SlabCutter memory;
  parallel_for(threads, ratings.pieces.size(), [&](std::size_t piece) {
    std::vector<factor::Edge> edges(even_part(count, ratings.pieces.size(), piece).size());
    std::uint64_t counter = (seed << 48) + 3 * kPieceEdges * piece;
    for (factor::Edge& edge : edges) {
      const auto user = static_cast<factor::Node>(users * std::pow(uniform_at(counter++), 1.5));
      const auto item = static_cast<factor::Node>(items * std::pow(uniform_at(counter++), 2));
      double rating = 3.5 + kRatingNoise * centred(counter++);
      for (std::size_t c = 0; c < kHidden; ++c)
        rating += centred(user * kHidden + c) * centred(~(item * kHidden + c)) / std::sqrt(3 * kHidden);
      edge = {{user, item}, static_cast<float>(rating)};
    }
    ratings.pieces[piece] = {edges, memory};
  });
  return ratings;
}

struct Factorised {
  double seconds = 0, epoch_seconds = 0, rmse = 0;
  double copy_bytes_per_second = 0;
};

Factorised factorise(std::size_t count, Device device, const Settings& settings) {
  factor::Ratings training = draw_ratings(count, count, 1, settings.threads);
  factor::Ratings held_out = draw_ratings(count / 20, count, 2, settings.threads);
  struct : Observer {
    void progress(std::string_view /*stage*/, double /*fraction*/) override {
      starts.push_back(watch.seconds());
    }
    Stopwatch watch;
    std::vector<double> starts;  // of the epochs
  } epochs;
  const factor::Options options{.k = kComponents,
                                .epochs = kEpochs,
                                .l2 = {0.03, 0.03},
                                .logs_epochs = false,
                                .threads = settings.threads,
                                .device = device,
                                .gpus = settings.gpus};
  Communicator alone;
  const double rmse =
      factor::train_and_test(std::move(training), std::move(held_out), options, alone, epochs);
  const double seconds = epochs.watch.seconds();
  const std::size_t copy_bytes = std::min(count * sizeof(factor::Edge), std::size_t{1} << 30);
  // The first epoch warms up, and nothing marks the end of the last.
  return {seconds, (epochs.starts.back() - epochs.starts.at(1)) / (kEpochs - 2), rmse,
          device == Device::kGpu ? gpu_copy_rate(copy_bytes, settings.probe)
                                 : host_copy_rate(copy_bytes, settings.threads)};
}

struct Swept {
  double seconds = 0;  // of one epoch
  double squares = 0;  // of the last epoch's errors
};

struct Layouts {
  Swept by_node, by_component;
};

// The same epochs from the same start, with the product's layout of the vectors and with the probe's.
Layouts sweep_both_layouts(std::size_t count, const Settings& settings) {
  constexpr factor::UpdateRule kRule{.inertia = 4, .rate = 0.1F, .l2 = {0.03F, 0.03F}, .mean_pace = 0.5F};
  Communicator alone;
  factor::Ratings ratings = draw_ratings(count, count, 1, settings.threads);
  factor::Graph graph = factor::make_graph(ratings, settings.threads, alone);
  const factor::Partition partition(graph, ratings, settings.threads, alone);
  const factor::Grid grid(graph, partition, ratings, 1, kComponents, settings.threads);
  const factor::Rounds rounds = factor::make_rounds(graph, partition, grid, settings.threads);

  const auto sweep = [&](std::unique_ptr<factor::GpuFactors> gpu) {
    std::uint64_t counter = 0;
    for (const factor::Side side : factor::kSides) {
      factor::Vectors start(grid.nodes(side).size(), kComponents);
      std::ranges::generate(start.values, [&] { return static_cast<float>(uniform_at(counter++) / 2); });
      std::ranges::fill(start.squares, kRule.inertia);
      gpu->upload(side, {0, start.size()}, start);
    }
    double squares = gpu->sweep(0);
    const Stopwatch watch;
    for (int epoch = 0; epoch < kTimedSweeps; ++epoch) squares = gpu->sweep(0);
    return Swept{watch.seconds() / kTimedSweeps, squares};
  };
  const GpuModule& cuda = load_gpu_module();
  const factor::GpuJob job{rounds, kComponents, kRule, settings.threads};
  const GpuGrant grant = grant_one_gpu(cuda, settings.gpus, alone);
  auto* make_other = load_function<factor::GpuFactors*(const factor::GpuJob&, const GpuGrant&)>(
      settings.probe, "liblinear_gpu_component_major");
  return {sweep(cuda.make_factors(job, grant)),
          sweep(std::unique_ptr<factor::GpuFactors>(make_other(job, grant)))};
}

}  // namespace

Section measure_factor(const Settings& settings) {
  constexpr double kMostRmse = 1.15 * kRatingNoise;
  const Stopwatch watch;
  const auto count =
      static_cast<std::size_t>(std::clamp(kFullRatings * settings.values / kFullValues, 2e4, 1e9));
  const double size = settings.values / kFullValues;
  Section section{
      fmt::format("## {}\n\n{} ratings{}, `-k {} -t {}`. {} threads.\n\n"
                  "| Row | Total, s | Updates per second | Share of a copy | Test RMSE | Note |\n"
                  "|---|--:|--:|--:|--:|---|\n",
                  kFactorPart, count, describe_size(size), kComponents, kEpochs, settings.threads),
      {}};
  const auto add_failure = [&](const char* name, const Error& failure) {
    section.markdown += fmt::format("| {} | | | | | FAILED: {} |\n", name, failure.what());
    section.passed = false;
  };
  double copy_bytes_per_second = 0;  // of the last row's device
  const auto rates = [&](double epoch_seconds) {
    const double rate = static_cast<double>(count) / epoch_seconds;
    return fmt::format("{:.3g} | {:.1f}%", rate, 100 * rate * kBytesPerUpdate / copy_bytes_per_second);
  };
  const auto add_training = [&](const char* name, Device device) {
    try {
      const Factorised run =
          in_child(settings.seconds - watch.seconds(), [&] { return factorise(count, device, settings); });
      const bool is_good = run.rmse <= kMostRmse;
      const bool is_auto = device == Device::kAuto;  // whose device is not known
      if (!is_auto) copy_bytes_per_second = run.copy_bytes_per_second;
      section.markdown +=
          fmt::format("| {} | {:.3f} | {} | {:.4f} | {} |\n", name, run.seconds,
                      is_auto ? "|" : rates(run.epoch_seconds), run.rmse, is_good ? "" : "POOR MODEL");
      section.passed &= is_good;
      return run.seconds;
    } catch (const Error& failure) {
      add_failure(name, failure);
      return 0.0;
    }
  };
  const double cpu_seconds = add_training("cpu", Device::kCpu);
  if (!settings.has_gpu) return section;
  add_training("gpu", Device::kGpu);
  const double auto_seconds = add_training("auto", Device::kAuto);
  if (!section.passed) return section;
  section.figures.push_back({"auto", cpu_seconds / auto_seconds});

  try {
    const auto [by_node, by_component] =
        in_child(settings.seconds - watch.seconds(), [&] { return sweep_both_layouts(count, settings); });
    if (!(std::abs(by_component.squares - by_node.squares) <= 1e-3 * by_node.squares))
      throw Error("the two layouts' errors differ");
    section.markdown += fmt::format("| gpu, node-major | | {} | | |\n| gpu, component-major | | {} | | |\n",
                                    rates(by_node.seconds), rates(by_component.seconds));
    section.figures.push_back({"layout", by_component.seconds / by_node.seconds, false, size});
  } catch (const Error& failure) {
    add_failure("gpu, component-major", failure);
  }
  return section;
}

}  // namespace lgpu::kit
