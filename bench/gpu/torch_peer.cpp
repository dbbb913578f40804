#include "gpu/torch_peer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <sstream>

#include "gpu/child.h"

namespace lgpu::kit {
namespace {

// The product knows only the classes that have rows, so these are numbered anew. Returns how many there are.
std::size_t write_task(const Task& task, std::FILE* file) {
  std::vector<double> known(task.rows.y, task.rows.y + task.rows.l);
  std::ranges::sort(known);
  known.erase(std::unique(known.begin(), known.end()), known.end());
  std::vector<std::int32_t> classes(task.rows.l);
  for (std::size_t row = 0; row < classes.size(); ++row)
    classes[row] =
        static_cast<std::int32_t>(std::ranges::lower_bound(known, task.rows.y[row]) - known.begin());
  if (std::fwrite(task.array.data(), sizeof(float), task.array.size(), file) != task.array.size() ||
      std::fwrite(classes.data(), sizeof classes[0], classes.size(), file) != classes.size() ||
      std::fflush(file) != 0)
    throw Error("can't write a temporary file");
  return known.size();
}

}  // namespace

TorchRace race_torch(const std::vector<std::string>& start, const Task& task, double goal, double seconds) {
  constexpr double kRounding = 1e-5;      // of its objective, which is in float32
  constexpr double kShareForSteps = 0.5;  // the rest is for importing PyTorch
  constexpr int kNotFound = 127;
  const TemporaryFile data = temporary_file();
  const std::size_t classes = write_task(task, data.get());
  std::vector<std::string> words = start;
  words.insert(words.end(),
               {path_of(data), std::to_string(task.rows.l), std::to_string(task.rows.n),
                std::to_string(classes), is_softmax(task.solver) ? "softmax" : "one-vs-rest",
                fmt::format("{}", (1 + kRounding) * goal), fmt::format("{}", kShareForSteps * seconds)});
  const ProgramEnd end = run_program(words, seconds);
  if (end.status == kNotFound) return {"Python is not installed"};
  std::istringstream line(end.output.substr(end.output.rfind('\n', end.output.size() - 2) + 1));
  TorchRace race;
  std::string verdict;
  line >> verdict >> std::ws;
  race.reached = verdict == "reached";
  if (verdict == "skipped") {
    std::getline(line, race.skipped);
  } else {
    line >> race.seconds >> race.evaluations >> race.objective;
  }
  if (end.status != 0 || !line) throw Error("lbfgs.py failed; the part's log says why");
  return race;
}

}  // namespace lgpu::kit
