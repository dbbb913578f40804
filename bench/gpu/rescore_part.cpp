#include "gpu/rescore_part.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/stopwatch.h"
#include "device/gpu_module.h"
#include "gpu/child.h"
#include "gpu/matches.h"
#include "gpu/stopwatch.h"
#include "rescore/features.h"
#include "rescore/learning.h"
#include "rescore/levels.h"
#include "rescore/single_features.h"

namespace lgpu::kit {

// The steps are those of cli/rescore/rescore.cpp. The program starts CUDA even earlier, before it reads.
Rescored rescore_matches(std::size_t rows, Device device, int threads, const GpuOptions& gpus) {
  using namespace rescore;
  PsmTable table = draw_matches(rows, threads);
  UseRecorder recorder(device);
  LearningOptions options;
  options.splits = 1;  // as for any large input
  options.training.sizes_cost = true;
  const double fdr = options.training.test_fdr;
  Rescored result;

  lgpu::Stopwatch phases;
  const std::future<void> starting = start_gpus_early(device, gpus);
  const Spectra spectra(table, threads, recorder);
  const Sequences sequences = hash_sequences(table, threads, recorder);
  normalise(table.matrix, Scaling::kStandard, threads);
  result.preparing_seconds = phases.lap();
  const Learned learned = learn(table, spectra, sequences, options, {threads, device, gpus}, recorder);
  result.learning_seconds = phases.lap();
  const ErrorMethod method{false, sequences};
  Ranking psms = rank_psms(table, spectra, learned.scores, /*compete=*/false, threads);
  estimate_errors(psms, method, threads, recorder);
  if (find_better_direction(table, spectra, psms, /*compete=*/false, method, fdr, threads))
    throw Error("a single feature beats its model");
  Ranking peptides = rank_peptides(table, psms, threads);
  estimate_errors(peptides, method, threads, recorder);
  result.statistics_seconds = phases.lap();

  result.use = recorder.total();
  for (std::size_t place = 0; place < psms.size() && psms.q_values[place] <= fdr; ++place) {
    if (psms.is_target[place] == 0) continue;
    ++result.accepted;
    result.wrong += is_right_match(psms.items[place]) ? 0 : 1;
  }
  return result;
}

Section measure_rescore(const Settings& settings) {
  constexpr double kLeastRows = 5000, kMostWrong = 0.02, kMostApart = 0.01;
  const Stopwatch watch;
  const double size = std::max(settings.values / kFullValues, kLeastRows / kFullMatches);
  const auto rows = static_cast<std::size_t>(std::min(size, 1.0) * kFullMatches);
  Section section{fmt::format("## {}\n\n{} matches with {} features{}. {} threads.\n\n"
                              "| Row | Total, s | Speed | Preparing, s | Learning, s | Statistics, s | "
                              "Accepted | Wrong | Note |\n"
                              "|---|--:|--:|--:|--:|--:|--:|--:|---|\n",
                              kRescorePart, rows, kMatchFeatures, describe_size(size), settings.threads),
                  {}};
  std::optional<Rescored> on_cpu;
  const auto add_row = [&](const char* name, Device device) {
    try {
      const Rescored run = in_child(settings.seconds - watch.seconds(), [&] {
        return rescore_matches(rows, device, settings.threads, settings.gpus);
      });
      if (device == Device::kCpu) on_cpu = run;
      const Rescored baseline = on_cpu.value_or(run);
      const auto accepted = static_cast<double>(run.accepted);
      const double wrong = static_cast<double>(run.wrong) / accepted,
                   speed = baseline.seconds() / run.seconds();
      const bool is_good = wrong <= kMostWrong &&
                           std::abs(accepted / static_cast<double>(baseline.accepted) - 1) <= kMostApart;
      section.markdown +=
          fmt::format("| {} | {:.3f} | {:.1f}x | {:.3f} | {:.3f} | {:.3f} | {} | {:.2f}% | {}{} |\n", name,
                      run.seconds(), speed, run.preparing_seconds, run.learning_seconds,
                      run.statistics_seconds, run.accepted, 100 * wrong, is_good ? "" : "POOR MODEL. ",
                      device == Device::kAuto ? describe_choice(run.use) : "");
      section.passed &= is_good;
      if (is_good && device == Device::kGpu) section.figures.push_back({"rescore", speed, false, size});
      if (is_good && device == Device::kAuto) section.figures.push_back({"auto", speed});
    } catch (const Error& failure) {
      section.markdown += fmt::format("| {} | | | | | | | | FAILED: {} |\n", name, failure.what());
      section.passed = false;
    }
  };
  add_row("cpu", Device::kCpu);
  if (!settings.has_gpu || !on_cpu) return section;
  add_row("gpu", Device::kGpu);
  add_row("auto", Device::kAuto);
  return section;
}

}  // namespace lgpu::kit
