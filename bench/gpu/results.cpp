#include "gpu/results.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/error.h"
#include "io/output_file.h"

namespace lgpu::kit {
namespace {

constexpr std::string_view kFiguresExtension = ".figures";

struct Target {
  enum Summary { kGeometricMean, kWorst };

  std::string_view name;
  std::string_view description;
  Summary summary;
  std::size_t figures;  // in a whole run
  double least;         // 0: it is only for information
  bool is_share = false;

  std::string show(double value) const {
    return is_share ? fmt::format("{:.1f}%", 100 * value) : fmt::format("{:.2f}x", value);
  }
};

constexpr Target kTargets[] = {
    {"official", "gpu against LIBLINEAR 2.50", Target::kGeometricMean, 10, 50},
    {"multicore", "gpu against multi-core LIBLINEAR", Target::kGeometricMean, 10, 10},
    {"dense", "Hessian product against a copy, dense", Target::kWorst, 3, 0.7, true},
    {"sparse", "Hessian product against a copy, sparse", Target::kWorst, 2, 0.4, true},
    {"mix", "mix against cpu", Target::kWorst, 10, 1},
    {"softmax", "gpu against cpu, 1,000 dense classes, softmax", Target::kWorst, 1, 20},
    {"embeddings", "gpu against cpu, 1,000 dense classes, one-vs-rest", Target::kWorst, 1, 20},
    {"torch", "gpu against L-BFGS in PyTorch, on both of those", Target::kWorst, 2, 3},
    {"half", "mix in half of the memory against cpu, on both of those", Target::kWorst, 2, 1.7},
    {"labels", "gpu against cpu, 10,000 labels", Target::kWorst, 1, 5},
    {"search", "gpu against cpu, searching for C", Target::kWorst, 2, 4},
    {"url", "gpu against cpu, url with the squared hinge", Target::kWorst, 1, 4},
    {"rescore", "gpu against cpu, rescoring", Target::kWorst, 1, 5},
    {"refit", "a second fit against 0.266 s for 5M rows", Target::kWorst, 1, 1},
    {"auto", "auto against cpu", Target::kWorst, 22, 1 / 1.1},
    {"libsvm", "kernel SVM on gpu against LIBSVM", Target::kWorst, 1, 200},
    {"topics", "gpu against cpu, 1,000 sparse classes", Target::kWorst, 1, 0},
    {"layout", "factorisation, node-major against component-major", Target::kWorst, 1, 0},
    {"cpu", "gpu against cpu", Target::kGeometricMean, 10, 0},
    {"started", "gpu against cpu, in its second call", Target::kGeometricMean, 10, 0},
    {"mix_started", "mix against cpu, without its start", Target::kWorst, 10, 0},
    {"waiting", "gpu against gpu with waits", Target::kGeometricMean, 10, 0},
};

const Target* find_target(std::string_view name) {
  const Target* found = std::ranges::find(kTargets, name, &Target::name);
  return found == std::end(kTargets) ? nullptr : found;
}

std::string target_row(const Target& target, std::vector<Figure> figures) {
  std::erase_if(figures, [&](const Figure& figure) { return figure.target != target.name; });
  double mean_log = 0;
  double worst = INFINITY;
  bool estimate = false;
  double size = 1;
  for (const Figure& figure : figures) {
    mean_log += std::log(figure.value) / static_cast<double>(figures.size());
    worst = std::min(worst, figure.value);
    estimate |= figure.estimate;
    size = std::min(size, figure.size);
  }
  const double value = target.summary == Target::kWorst ? worst : std::exp(mean_log);
  std::string verdict = target.least == 0 ? "" : value >= target.least ? "met" : "missed";
  if (size < 1) verdict = "not judged" + describe_size(size);
  if (figures.size() < target.figures) {
    verdict = fmt::format("not judged: {} of {} figures", figures.size(), target.figures);
  }
  if (figures.empty()) verdict = "unmeasured";
  return fmt::format("| {} | {} | {} | {}{} | {} |\n", target.description,
                     target.summary == Target::kWorst ? "worst" : "geometric mean",
                     target.least == 0 ? "" : target.show(target.least),
                     figures.empty() ? "" : target.show(value), estimate ? " (estimate)" : "", verdict);
}

void save_file(const std::string& path, std::string_view text) {
  OutputFile file(path, "can't save results to");
  file.write(text);
  file.commit();
}

}  // namespace

void save_section(const Section& section, const std::string& folder, std::string_view part) {
  std::string lines;
  for (const Figure& figure : section.figures) {
    lines += fmt::format("{} {} {:d} {}\n", figure.target, figure.value, figure.estimate, figure.size);
  }
  save_file(fmt::format("{}/{}{}", folder, part, kFiguresExtension), lines);
  save_file(fmt::format("{}/{}.md", folder, part), section.markdown);
}

std::vector<Figure> load_figures(const std::string& folder) {
  std::vector<Figure> figures;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::filesystem::path& path = entry.path();
    if (path.extension() != kFiguresExtension) continue;
    std::ifstream file(path);
    if (!file) throw Error(fmt::format("can't read {}", path.string()));
    int number = 1;
    for (std::string line; std::getline(file, line); ++number) {
      Figure& figure = figures.emplace_back();
      std::istringstream words(line);
      words >> figure.target >> figure.value >> figure.estimate >> figure.size;
      if (!words || find_target(figure.target) == nullptr) {
        throw Error(fmt::format("{}, line {}: not a figure. Run that part again", path.string(), number));
      }
    }
  }
  return figures;
}

std::string describe_size(double size) {
  return size < 1 ? fmt::format(": {:.3g}% of the full size", 100 * size) : "";
}

std::string show_target(std::string_view name) {
  const Target* target = find_target(name);
  return target == nullptr ? "" : target->show(target->least);
}

std::string table_of_targets(const std::vector<Figure>& figures) {
  std::string table =
      "| Speed of | Over shapes and losses | Target | Found | Verdict |\n|---|---|--:|--:|---|\n";
  for (const Target& target : kTargets) table += target_row(target, figures);
  return table;
}

}  // namespace lgpu::kit
