// rescore: ranks peptide-spectrum matches and estimates their errors, in Percolator's place.

#include <fmt/format.h>

#include <filesystem>

#include "cli/common/console.h"
#include "cli/common/output_paths.h"
#include "cli/common/program.h"
#include "cli/rescore/results.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "device/gpu_module.h"
#include "io/messages.h"
#include "io/numbers.h"
#include "rescore/error_estimates.h"
#include "rescore/levels.h"
#include "rescore/pin_reader.h"
#include "rescore/single_features.h"
#include "rescore/weights_file.h"

namespace lgpu::cli {
namespace {

using Command = RescoreCommand;
constexpr std::string_view kWriteFailure = "can't write to file";

// Before any work is done, and without touching what is there.
void check_files(const Command& command) {
  namespace fs = std::filesystem;
  std::vector<std::string> inputs = command.inputs;
  if (command.proteins && !command.proteins->fasta.empty()) inputs.push_back(command.proteins->fasta);
  std::error_code ignored;
  std::vector<fs::path> seen;
  const auto is_repeated = [&](const std::string& path) {
    if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) return false;
    seen.push_back(fs::weakly_canonical(fs::absolute(path, ignored), ignored));
    return std::count(seen.begin(), seen.end(), seen.back()) > 1;
  };
  for (const std::string& input : inputs) {
    if (access(input.c_str(), R_OK) != 0) throw_errno("can't open input file " + input);
    if (is_repeated(input)) throw Error(fmt::format("the input file {} is given twice", input));
  }
  for (const std::string& output : command.outputs) {
    if (output.empty()) continue;
    for (const std::string& input : inputs) refuse_overwriting(input, output);
    refuse_overwriting(command.parameter_file, output);
    if (&output != &command.outputs[Command::kWeights]) refuse_overwriting(command.initial_weights, output);
    if (output != "/dev/stdout" && is_repeated(output))
      throw Error(fmt::format("two outputs would go to {}", output));
    OutputFile::check_writable(output, kWriteFailure);
  }
}

// One run, step by step. As the engine's observer, it logs to stderr and prints each warning once.
class RescoreRun final : public Observer {
 public:
  explicit RescoreRun(const Command& command) : command_(command), console_(command.verbosity == 0) {}

  void run() {
    check_files(command_);
    for (const std::string& warning : command_.warnings) warn(warning);
    const std::future<void> starting = start_gpus_early(command_.machine.device, command_.machine.gpus);
    read();
    end_phase("reading");
    const rescore::Spectra spectra(table_, threads_, *this);
    choose_method(spectra);
    if (!options_.percolator_folds) sequences_ = rescore::hash_sequences(table_, threads_, *this);
    score(spectra);
    end_phase("training");
    rank_psms(spectra);
    keep_model_or_better_feature(spectra);
    table_.matrix.values = {};
    rank_peptides_and_proteins();
    end_phase("statistics");
    write_results();
    if (command_.verbosity > 0) print_counts();
  }

  void log(std::string_view text) override {
    if (command_.verbosity >= 2) console_.print_note(text);
  }
  // Each round is placed anew, and would tell of a GPU's shortage again with another size.
  void warn_of(const Warning& warning) override {
    if (warning.kind != Warning::Kind::kGpuGivenUp || !std::exchange(gave_up_gpu_, true))
      warn(warning.text());
  }
  void warn(std::string_view message) override {
    if (std::ranges::count(results_.warnings, message) > 0) return;
    results_.warnings.emplace_back(message);
    console_.warn(message);
  }
  void progress(std::string_view stage, double fraction) override { console_.progress(stage, fraction); }
  void used(const DeviceUse& use) override {
    // Each round is placed anew. "mix" in any of them outranks "gpu", and that outranks "cpu".
    if (use.gpus > 0 && results_.device != "mix") results_.device = use.device;
  }

 private:
  void end_phase(const std::string& phase) { results_.seconds.emplace_back(phase, stopwatch_.lap()); }

  // Has the output written, if it is wanted. It takes its place when all are complete.
  void write(Command::Output output, FunctionRef<void(OutputFile&)> fill) {
    if (command_.outputs[output].empty()) return;
    GuardedOutput& file = files_[output].emplace(command_.outputs[output], kWriteFailure);
    if (file.is_terminal()) console_.stop_showing_progress();
    progress("writing", -1);
    fill(file);
    file.close();
  }

  void read() {
    table_ = rescore::read_pin_files(command_.inputs, command_.reading, *this);
    log(fmt::format("Read {} PSMs with {} features: {} targets and {} decoys\n", table_.size(),
                    table_.matrix.features, table_.targets, table_.decoys()));
    if (!has_both_labels()) {
      const std::string lack = table_.size() == 0 ? "PSMs" : table_.targets == 0 ? "targets" : "decoys";
      if (!command_.tolerant)
        throw Error(fmt::format("the input has no {}. With -o, that is only a warning", lack));
      warn(fmt::format("the input has no {}, so nothing is learned, and every q-value and PEP is 1", lack));
    }
    if (std::count(table_.feature_names.begin(), table_.feature_names.end(), "posterior_error") > 0) {
      warn(
          "the feature 'posterior_error' is Sage's own estimate, which has seen the labels. It can make "
          "q-values too low");
    }
    rescore::fill_gaps(table_, command_.gaps, threads_, *this);
    write(Command::kPin, [&](OutputFile& file) { rescore::write_pin(file, table_, command_.format); });
  }

  bool has_both_labels() const { return table_.targets > 0 && table_.decoys() > 0; }
  bool learns() const { return has_both_labels() && !command_.is_static; }

  void choose_method(const rescore::Spectra& spectra) {
    results_.spectra = spectra.count();
    results_.search = command_.separate_searches
                          ? rescore::SearchKind{*command_.separate_searches, "-I says so"}
                          : spectra.search_kind();
    results_.mix_max = command_.mix_max || (results_.search.is_separate && !command_.compete);
    log(describe_method(command_, results_) + '\n');
  }

  rescore::Weights named_direction() const {
    const std::vector<std::string>& names = table_.feature_names;
    const auto column_of = [&](std::string_view name) {
      return std::min(rescore::match_names(std::array{std::string(name)}, names).front(), names.size());
    };
    std::string_view name = command_.direction;
    const bool negative = name.starts_with('-') && column_of(name) == names.size();
    name.remove_prefix(negative ? 1 : 0);
    std::size_t column = column_of(name);
    if (column == names.size()) column = static_cast<std::size_t>(parse_int(name).value_or(0)) - 1;
    if (column >= names.size()) throw Error("option -V: the input has no feature " + quote(name));
    rescore::Weights direction(names.size() + 1);
    direction[column] = negative ? -1 : 1;
    return direction;
  }

  void score(const rescore::Spectra& spectra) {
    results_.normalisation = rescore::normalise(table_.matrix, command_.scaling, threads_);
    if (!command_.direction.empty()) options_.named_direction = named_direction();
    if (!command_.initial_weights.empty()) {
      options_.initial_weights = results_.normalisation.from_raw(
          rescore::read_raw_weights(command_.initial_weights, table_.feature_names, *this));
    }
    if (learns()) {
      results_.learned = rescore::learn(table_, spectra, sequences_, options_, command_.machine, *this);
    } else {
      rescore::Weights model(table_.matrix.features + 1);
      for (const rescore::Weights& given :
           {table_.default_direction, options_.named_direction, options_.initial_weights}) {
        if (!given.empty()) model = given;
      }
      results_.learned = rescore::apply_model(table_, model, threads_);
    }
  }

  rescore::ErrorMethod method_for_matches() const { return {results_.mix_max, sequences_}; }

  void estimate_errors(rescore::Ranking& ranking, const rescore::ErrorMethod& method) {
    if (has_both_labels()) return rescore::estimate_errors(ranking, method, threads_, *this);
    ranking.q_values.assign(ranking.size(), 1);
    ranking.peps.assign(ranking.size(), 1);
  }

  void rank_psms(const rescore::Spectra& spectra) {
    progress("ranking", -1);
    results_.psms = rescore::rank_psms(table_, spectra, results_.learned.scores, command_.compete, threads_);
    estimate_errors(results_.psms, method_for_matches());
  }

  // Percolator's merging has judged the model already, and -i 0 asks for the start itself.
  void keep_model_or_better_feature(const rescore::Spectra& spectra) {
    const bool is_judged = options_.percolator_folds && results_.learned.splits == 1;
    if (!learns() || is_judged || options_.training.rounds == 0) return;
    const double fdr = options_.training.test_fdr;
    const std::optional better = rescore::find_better_direction(
        table_, spectra, results_.psms, command_.compete, method_for_matches(), fdr, threads_);
    if (!better) return;
    const std::string name = rescore::describe_direction(table_, better->direction);
    const std::string fault = fmt::format("accepts {} PSMs at q <= {} against the {} of {}",
                                          results_.psms.targets_up_to(fdr), fdr, better->accepted, name);
    if (!options_.discards(fault, name, *this)) return;
    rescore::fall_back(results_.learned, better->direction, table_, options_, threads_, *this);
    rank_psms(spectra);
  }

  void rank_peptides_and_proteins() {
    if (rescore::decoys_are_given_away(results_.psms)) {
      warn(
          "hardly any target scores as low as the decoys. If a feature gives the label away, the q-values "
          "mean nothing");
    }
    if (command_.only_psms && !command_.proteins) return;
    results_.peptides = rescore::rank_peptides(table_, results_.psms, threads_);
    estimate_errors(*results_.peptides, method_for_matches());
    if (!command_.proteins) return;
    results_.proteins = rescore::pick_proteins(table_, results_.psms, *results_.peptides, *command_.proteins,
                                               threads_, *this);
    estimate_errors(results_.proteins->ranking, {});
  }

  void write_results() {
    for (const bool targets : {true, false}) {
      const auto matches = [&](OutputFile& file, const rescore::Ranking& ranking) {
        rescore::write_matches(file, table_, ranking, targets, command_.format);
      };
      write(targets ? Command::kTargetPsms : Command::kDecoyPsms,
            [&](OutputFile& file) { matches(file, results_.psms); });
      write(targets ? Command::kTargetPeptides : Command::kDecoyPeptides,
            [&](OutputFile& file) { matches(file, results_.peptides.value()); });
      write(targets ? Command::kTargetProteins : Command::kDecoyProteins, [&](OutputFile& file) {
        rescore::write_proteins(file, table_, results_.proteins.value(), targets, threads_);
      });
    }
    write(Command::kWeights, [&](OutputFile& file) {
      file.write(
          rescore::weights_file_text(table_.feature_names, results_.learned.models, results_.normalisation));
    });
    end_phase("writing");
    write(Command::kReport, [&](OutputFile& file) {
      const bool wants_json = command_.outputs[Command::kReport].ends_with(".json");
      file.write(wants_json ? summary_json(command_, results_) : report_html(command_, results_));
    });
    write(Command::kSummary, [&](OutputFile& file) { file.write(summary_json(command_, results_)); });
    for (std::optional<GuardedOutput>& file : files_) {
      if (file) file->commit();
    }
  }

  void print_counts() {
    const double fdr = command_.learning.training.test_fdr;
    for (const RescoreResults::Level& level : results_.levels()) {
      const rescore::Ranking& ranking = level.ranking;
      const std::size_t accepted = ranking.targets_up_to(fdr);
      console_.print_note(fmt::format("Found {} target {} at q <= {}\n", accepted, level.title, fdr));
      if (accepted > 0 || ranking.added_decoys == 1) continue;
      console_.print_note(fmt::format(
          "Wrong {} come about {:.1f} to a sequence, so that takes about {:.0f} targets or more\n",
          level.title, ranking.added_decoys, ranking.pi0 * ranking.added_decoys / fdr));
    }
  }

  const Command& command_;
  const int threads_ = command_.machine.threads;
  rescore::LearningOptions options_ = command_.learning;
  rescore::Sequences sequences_;
  Console console_;
  RescoreResults results_;
  bool gave_up_gpu_ = false;
  rescore::PsmTable& table_ = results_.table;
  std::array<std::optional<GuardedOutput>, Command::kOutputs> files_;
  Stopwatch stopwatch_;
};

void run(Words words) {
  const Command command = parse_rescore_command(words);
  RescoreRun(command).run();
}

}  // namespace
}  // namespace lgpu::cli

int main(int argc, char** argv) { return lgpu::cli::run_program(argc, argv, lgpu::cli::run); }
