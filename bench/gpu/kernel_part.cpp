#include "gpu/kernel_part.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "gpu/child.h"
#include "gpu/fashion.h"
#include "gpu/stopwatch.h"
#include "io/numbers.h"
#include "kernel/train.h"

namespace lgpu::kit {
namespace {

constexpr double kKernelCost = 10, kKernelGamma = 0.01;

// Even against odd classes.
struct Images : Fashion {
  std::vector<double> labels;
  std::vector<kernel::Row> rows;

  Images(const std::string& folder, std::size_t count) : Fashion(folder, count) {
    for (const double number : classes) labels.push_back(std::fmod(number, 2) == 0 ? 1 : -1);
    kernel::append_rows({count, starts.data(), columns.data(), values.data()}, rows);
  }
};

struct Solved {
  std::size_t rows = 0;
  double seconds = 0, objective = 0;

  bool agrees_with(const Solved& other) const { return std::abs(objective / other.objective - 1) <= 1e-4; }
};

double logged_objective(std::string_view log) {
  constexpr std::string_view kKey = "obj = ";
  const std::size_t at = log.find(kKey);
  if (at == std::string_view::npos) throw Error("svm-train gave no objective");
  log.remove_prefix(at + kKey.size());
  return parse_double(log.substr(0, log.find(','))).value_or(NAN);
}

Solved train_kernel(const Images& images, std::size_t rows, Device device, const Settings& settings) {
  struct : Observer {
    std::string text;
    void log(std::string_view more) override { text += more; }
  } observer;
  constexpr std::size_t kCacheBytes = 100 << 20;  // LIBSVM's default
  Communicator alone;
  kernel::Resources resources{alone, observer, settings.threads, kCacheBytes, device, settings.gpus};
  kernel::Options options;
  options.function.gamma = kKernelGamma;
  options.cost = kKernelCost;
  const Stopwatch watch;
  kernel::train(std::span(images.rows).first(rows), std::span(images.labels).first(rows), options, resources);
  return {rows, watch.seconds(), logged_objective(observer.text)};
}

Solved run_libsvm(const std::vector<std::string>& start, const TemporaryFile& data, const char* tolerance,
                  double seconds) {
  std::vector<std::string> words = start;
  words.insert(words.end(), {"-c", fmt::format("{}", kKernelCost), "-g", fmt::format("{}", kKernelGamma),
                             "-e", tolerance, path_of(data), "/dev/null"});
  const ProgramEnd end = run_program(words, seconds);
  if (end.status != 0) throw Error(start.back() + " failed");
  return {0, end.seconds, logged_objective(end.output)};
}

// Its time for reading, which is that of a run that stops at once, is taken off.
Solved train_libsvm(const Images& images, std::size_t rows, const Settings& settings, double seconds) {
  const TemporaryFile data = temporary_file();
  for (std::size_t i = 0; i < rows; ++i) {
    std::string line = fmt::format("{}", images.labels[i]);
    const kernel::Row& row = images.rows[i];
    for (std::size_t e = 0; e < row.size; ++e) line += fmt::format(" {}:{}", row.columns[e], row.values[e]);
    fmt::print(data.get(), "{}\n", line);
  }
  if (std::fflush(data.get()) != 0) throw Error("can't write a temporary file");
  const double reading = run_libsvm(settings.libsvm, data, "1e9", seconds).seconds;
  const Solved whole = run_libsvm(settings.libsvm, data, "0.001", seconds - reading);
  constexpr double kLeastSeconds = 1e-3;
  return {rows, std::max(whole.seconds - reading, kLeastSeconds), whole.objective};
}

// On twice the rows each time, while that is likely to end in time. Returns the last two.
std::pair<Solved, Solved> sample_libsvm(const Images& images, const Settings& settings, double seconds) {
  constexpr double kMostGrowth = 5;  // of the time
  constexpr std::size_t kFirstRows = 1000;
  const Stopwatch watch;
  const std::size_t all = images.rows.size();
  int halvings = 0;
  while (all >> halvings > kFirstRows) ++halvings;
  Solved before, last = train_libsvm(images, all >> halvings, settings, seconds);
  try {
    while (halvings > 0 && kMostGrowth * last.seconds < seconds - watch.seconds())
      before =
          std::exchange(last, train_libsvm(images, all >> --halvings, settings, seconds - watch.seconds()));
  } catch (const OutOfTime&) {  // the last sample stands
  }
  return {before, last};
}

// By the power of the rows that the last doubling showed, but at least 1 and at most 2.
double extrapolate(const Solved& before, const Solved& last, std::size_t rows) {
  const double power = before.rows == 0 ? 1 : std::clamp(std::log2(last.seconds / before.seconds), 1.0, 2.0);
  return last.seconds * std::pow(static_cast<double>(rows) / static_cast<double>(last.rows), power);
}

void compare_kernels(const Settings& settings, Section& section) {
  constexpr double kLeastRows = 600;
  constexpr double kShareForPeer = 0.9;  // of the time that is left; the rest is for judging its last sample
  const Stopwatch watch;
  const auto rows = static_cast<std::size_t>(
      std::clamp<double>(kImages * settings.values / kFullValues, kLeastRows, kImages));
  const Images images(settings.fashion, rows);
  const auto median_of_ours = [&](std::size_t count, Device device, std::size_t runs) {
    std::vector<Solved> found(runs);
    for (Solved& each : found)
      each = in_child(settings.seconds - watch.seconds(),
                      [&] { return train_kernel(images, count, device, settings); });
    std::ranges::sort(found, {}, &Solved::seconds);
    return found[runs / 2];
  };
  const Solved gpu = settings.has_gpu ? median_of_ours(rows, Device::kGpu, settings.most_runs) : Solved();
  const Solved cpu = median_of_ours(rows, Device::kCpu, 1);
  const Solved automatic = settings.has_gpu ? median_of_ours(rows, Device::kAuto, 1) : Solved();
  const double size = static_cast<double>(rows) / kImages;
  section.markdown += fmt::format(
      "{} images{}, `-c {} -g {}`. {} threads.\n\n| Row | Total, s | Speed | Dual objective | Note |\n"
      "|---|--:|--:|--:|---|\n",
      rows, describe_size(size), kKernelCost, kKernelGamma, settings.threads);

  double baseline_seconds = cpu.seconds;
  bool is_estimate = false, cpu_is_good = true;
  if (settings.with_peers) {
    const auto [before, peer] =
        sample_libsvm(images, settings, kShareForPeer * (settings.seconds - watch.seconds()));
    is_estimate = peer.rows < rows;
    baseline_seconds = extrapolate(before, peer, rows);
    cpu_is_good = peer.agrees_with(is_estimate ? median_of_ours(peer.rows, Device::kCpu, 1) : cpu);
    section.markdown += fmt::format(
        "| LIBSVM | {}{:.3f} | | {:.3f} | {} |\n", is_estimate ? "~" : "", baseline_seconds, peer.objective,
        is_estimate ? fmt::format("Estimate, from {:.3g} s on {} rows, whose objective this is", peer.seconds,
                                  peer.rows)
                    : "");
  }
  const auto add_row = [&](const char* name, const Solved& ours, bool is_good) {
    section.markdown +=
        fmt::format("| {} | {:.3f} | {}{:.1f}x | {:.3f} | {} |\n", name, ours.seconds, is_estimate ? "~" : "",
                    baseline_seconds / ours.seconds, ours.objective, is_good ? "" : "POOR MODEL");
    section.passed &= is_good;
  };
  add_row("cpu", cpu, cpu_is_good);
  if (!settings.has_gpu) return;
  add_row("gpu", gpu, cpu_is_good && gpu.agrees_with(cpu));
  add_row("auto", automatic, cpu_is_good && automatic.agrees_with(cpu));
  if (section.passed) section.figures.push_back({"auto", cpu.seconds / automatic.seconds});
  if (section.passed && settings.with_peers)
    section.figures.push_back({"libsvm", baseline_seconds / gpu.seconds, is_estimate, size});
}

}  // namespace

Section measure_kernel(const Settings& settings) {
  Section section{fmt::format("## {}\n\n", kKernelPart), {}};
  try {
    compare_kernels(settings, section);
  } catch (const Error& failure) {
    section.markdown += fmt::format("FAILED: {}\n", failure.what());
    section.passed = false;
  }
  return section;
}

}  // namespace lgpu::kit
