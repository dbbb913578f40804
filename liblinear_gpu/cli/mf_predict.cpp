// The `mf-predict` program.

#include <fmt/format.h>

#include <cmath>
#include <filesystem>

#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/program.h"
#include "factor/model.h"
#include "factor/rating_file.h"

namespace lgpu::cli {
namespace {

constexpr std::string_view kMfPredictUsage = R"(Usage: mf-predict [options] test_file model_file [output_file]
options:
-e criterion : 0 prints the root mean squared error, 1 the mean absolute error (default 0)
-q : quiet mode (only warnings and errors)
-m threads : number of threads (default: OMP_NUM_THREADS, else every core)
--help, --version : print this text or the version
)";

// LIBMF's numbers for them.
constexpr int kRmse = 0, kMae = 1;

std::string score_line(const factor::Errors& errors, int criterion) {
  const auto count = static_cast<double>(errors.count);
  return criterion == kMae ? fmt::format("MAE = {:.4f}\n", errors.absolute / count)
                           : fmt::format("RMSE = {:.4f}\n", std::sqrt(errors.squared / count));
}

void predict_ratings(std::span<char* const> words) {
  int criterion = kRmse;
  CommandLine line = parse_command_line(words, 2, 3, [&](Option& option) {
    if (option.name() != "-e") return false;
    criterion = option.integer();
    if (criterion != kRmse && criterion != kMae)
      throw Error(fmt::format("criterion -e {} is not supported: only the RMSE (-e 0) and the MAE (-e 1) are",
                              criterion));
    return true;
  });
  std::vector<std::string>& files = line.files;
  if (files.size() == 2) files.push_back(std::filesystem::path(files[0]).filename() += ".out");
  refuse_overwriting(files[0], files[2]);
  refuse_overwriting(files[1], files[2]);
  constexpr std::string_view kFailure = "can't write output file";
  OutputFile::check_writable(files[2], kFailure);

  Console console(line.quiet);
  Communicator alone;
  const factor::Model model = factor::read_model(files[1]);
  const factor::Ratings ratings =
      factor::read_ratings(files[0], line.reading.threads, alone, console, factor::Unrated::kAllowed);
  console.stop_showing_progress();
  GuardedOutput output(files[2], kFailure);
  const factor::Errors errors = factor::write_predictions(model, ratings, output, line.reading.threads);
  if (errors.count == 0) return;
  if (errors.count < ratings.size()) {
    console.warn(fmt::format("the score leaves out the lines without a rating: {} of the {} in {}",
                             ratings.size() - errors.count, ratings.size(), files[0]));
  }
  console.log(score_line(errors, criterion));
}

}  // namespace
}  // namespace lgpu::cli

int main(int argc, char** argv) {
  return lgpu::cli::run_program(argc, argv, lgpu::cli::kMfPredictUsage, lgpu::cli::predict_ratings);
}
