#include "rescore/result_files.h"

#include <charconv>

#include "io/numbers.h"
#include "io/write_lines.h"

namespace lgpu::rescore {
namespace {

// Each of these leaves a tab behind what it appends.
void append_cell(std::string& line, std::string_view cell) { line.append(cell).push_back('\t'); }
void append_rounded(std::string& line, double value) {
  append_double(line, value, kShortDigits);
  line.push_back('\t');
}
template <class Number>
void append_exactly(std::string& line, Number value) {
  char digits[32];
  append_cell(line, {digits, std::to_chars(digits, std::end(digits), value).ptr});
}
void append_proteins(std::string& line, std::string_view proteins, char separator) {
  append_cell(line, proteins);
  if (separator != '\t') std::replace(line.end() - 1 - std::ssize(proteins), line.end() - 1, '\t', separator);
}

std::string_view or_zero(std::string_view number) { return number.empty() ? "0" : number; }

}  // namespace

void write_matches(OutputFile& file, const PsmTable& table, const Ranking& ranking, bool targets,
                   const ResultFormat& format) {
  file.write(std::string("PSMId\t") + (table.has_file_names ? "filename\t" : "") +
             "score\tq-value\tposterior_error_prob\tpeptide\tproteinIds" +
             (format.with_retention_time ? "\trt\n" : "\n"));
  const RowList places = select_rows(ranking.size(), format.threads,
                                     [&](std::size_t i) { return (ranking.is_target[i] != 0) == targets; });
  const auto psm_at = [&](std::size_t k) -> const Psm& { return table.psms[ranking.items[places[k]]]; };
  write_lines(file, places.size(), format.threads, [&](Range lines, std::string& out) {
    constexpr std::size_t kAhead = 8;  // matches and their text lie all over the memory
    for (std::size_t k = lines.first; k < lines.last; ++k) {
      if (k + 2 * kAhead < lines.last) {
        __builtin_prefetch(&psm_at(k + 2 * kAhead));
        __builtin_prefetch(psm_at(k + kAhead).line);
        __builtin_prefetch(psm_at(k + kAhead).line + kCacheLine);
      }
      const PsmText text = psm_at(k).text();
      append_cell(out, text.id);
      if (table.has_file_names) append_cell(out, table.run_names[psm_at(k).run]);
      append_rounded(out, ranking.scores[places[k]]);
      append_rounded(out, ranking.q_values[places[k]]);
      append_rounded(out, ranking.peps[places[k]]);
      append_cell(out, text.peptide);
      append_proteins(out, text.proteins, format.protein_separator);
      if (format.with_retention_time) append_cell(out, or_zero(text.retention_time));
      out.back() = '\n';
    }
  });
}

void write_proteins(OutputFile& file, const PsmTable& table, const Proteins& proteins, bool targets,
                    int threads) {
  file.write(std::string("ProteinId\tProteinGroupId\tq-value\tposterior_error_prob\t") +
             (proteins.has_psm_counts ? "spec_count_unique\tspec_count_all\t" : "") + "peptideIds\n");
  const Ranking& ranking = proteins.ranking;
  write_lines(file, ranking.size(), threads, [&](Range places, std::string& out) {
    for (std::size_t i = places.first; i < places.last; ++i) {
      if ((ranking.is_target[i] != 0) != targets) continue;
      const ProteinGroup& group = proteins.groups[ranking.items[i]];
      append_cell(out, group.name);
      append_exactly(out, group.number);
      append_rounded(out, ranking.q_values[i]);
      append_rounded(out, ranking.peps[i]);
      if (proteins.has_psm_counts) {
        append_exactly(out, group.unique_psms);
        append_exactly(out, group.all_psms);
      }
      for (const std::uint32_t row : group.peptides)
        out.append(without_flanks(table.psms[row].text().peptide)).push_back(' ');
      out.push_back('\n');
    }
  });
}

void write_pin(OutputFile& file, const PsmTable& table, const ResultFormat& format) {
  const bool names_runs = table.has_file_names || table.run_names.size() > 1;
  std::string header =
      std::string("SpecId\tLabel\t") + (names_runs ? "filename\t" : "") + "ScanNr\trt\tExpMass\tCalcMass\t";
  for (const std::string& name : table.feature_names) append_cell(header, name);
  header += "Peptide\tProteins\n";
  if (!table.default_direction.empty()) {
    header += names_runs ? "DefaultDirection\t-\t-\t-\t-\t-\t-\t" : "DefaultDirection\t-\t-\t-\t-\t-\t";
    for (std::size_t j = 0; j < table.matrix.features; ++j)
      append_exactly(header, table.default_direction[j]);
    header.back() = '\n';
  }
  file.write(header);
  write_lines(file, table.size(), format.threads, [&](Range rows, std::string& out) {
    for (std::size_t row = rows.first; row < rows.last; ++row) {
      const Psm& psm = table.psms[row];
      const PsmText text = psm.text();
      append_cell(out, text.id);
      append_cell(out, psm.is_target ? "1" : "-1");
      if (names_runs) append_cell(out, table.run_names[psm.run]);
      append_exactly(out, psm.scan);
      append_cell(out, or_zero(text.retention_time));
      append_exactly(out, psm.mass);
      append_cell(out, or_zero(text.calculated_mass));
      for (const float value : std::span(table.matrix.row(row), table.matrix.features))
        append_exactly(out, value);
      append_cell(out, text.peptide);
      append_proteins(out, text.proteins, format.protein_separator);
      out.back() = '\n';
    }
  });
}

}  // namespace lgpu::rescore
