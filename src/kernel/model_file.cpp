// LIBSVM's model files.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <climits>
#include <cmath>
#include <map>
#include <numeric>

#include "core/text.h"
#include "io/line_reader.h"
#include "io/messages.h"
#include "io/model_file.h"
#include "io/numbers.h"
#include "io/pipeline.h"
#include "io/row_parser.h"
#include "io/write_lines.h"
#include "kernel/model.h"
#include "kernel/precomputed.h"

namespace lgpu::kernel {
namespace {

constexpr std::array<std::string_view, 5> kTypeNames{"c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"};
constexpr std::array<std::string_view, 5> kKindNames{"linear", "polynomial", "rbf", "sigmoid", "precomputed"};
constexpr std::array<std::string_view, 13> kKeys{
    "svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class",          "total_sv",
    "rho",      "label",       "probA",  "probB", "nr_sv", "prob_density_marks"};

bool has_gamma(Kind kind) { return kind != Kind::kLinear && kind != Kind::kPrecomputed; }
bool has_coef0(Kind kind) { return kind == Kind::kPolynomial || kind == Kind::kSigmoid; }

// The shortest text that gives the same number back.
template <class Number>
void append_number(std::string& text, Number value, char after) {
  std::array<char, 32> buffer;
  char* end = std::to_chars(buffer.data(), &buffer.back(), value).ptr;
  *end++ = after;
  text.append(buffer.data(), static_cast<std::size_t>(end - buffer.data()));
}

// Remembers the texts of recent values. Counts, pixels and indicators repeat, and are slow to convert.
class ValueTexts {
 public:
  void append(std::string& text, double value) {
    const auto bits = std::bit_cast<std::uint64_t>(value);
    Entry& entry = entries_[bits * 0x9e3779b97f4a7c15 >> (64 - kPlaceBits)];
    if (entry.bits != bits || entry.text.empty()) {
      entry.bits = bits;
      entry.text.clear();
      append_number(entry.text, value, ' ');
    }
    text += entry.text;
  }

 private:
  static constexpr int kPlaceBits = 10;
  struct Entry {
    std::uint64_t bits = 0;
    std::string text;
  };
  std::array<Entry, 1 << kPlaceBits> entries_;
};

std::string header_of(const Model& model) {
  const Function& function = model.function;
  std::string text = fmt::format("svm_type {}\nkernel_type {}\n", kTypeNames[static_cast<int>(model.type)],
                                 kKindNames[static_cast<int>(function.kind)]);
  const auto add = [&](std::string_view key, const auto& values) {
    text.append(key) += ' ';
    for (const auto value : values) append_number(text, value, ' ');
    text.back() = '\n';
  };
  if (function.kind == Kind::kPolynomial) add("degree", std::array{function.degree});
  if (has_gamma(function.kind)) add("gamma", std::array{function.gamma});
  if (has_coef0(function.kind)) add("coef0", std::array{function.coef0});
  add("nr_class", std::array{model.others() + 1});
  add("total_sv", std::array{model.support.size()});
  add("rho", model.rho);
  if (has_classes(model.type)) {
    add("label", model.labels);
    if (model.has_probabilities) {
      std::vector<double> slopes, offsets;
      for (const Sigmoid& sigmoid : model.sigmoids) {
        slopes.push_back(sigmoid.a);
        offsets.push_back(sigmoid.b);
      }
      add("probA", slopes);
      add("probB", offsets);
    }
    add("nr_sv", model.counts);
  } else if (model.has_probabilities) {
    is_regression(model.type) ? add("probA", std::array{model.laplace_scale})
                              : add("prob_density_marks", model.density_marks);
  }
  return text + "SV\n";
}

// The support vectors of one chunk. The data files' parser reads them, and takes the last coefficient of each
// for its label.
struct alignas(kCacheLine) SupportChunk {
  LineChunk chunk;
  ParsedRows parsed;
  std::vector<double> leading;  // the other coefficients
  PlainBlock store;
  std::optional<Remark> fault;

  void parse(std::size_t coefficients) {
    fault = take_leading(coefficients - 1);
    if (fault) return;
    parse_rows(chunk, /*zero_based=*/true, /*any_order=*/false, parsed);
    fault = parsed.refusal ? parsed.refusal : parsed.first_tail;
    if (fault && !parsed.refusal) fault->text += " is not of the form index:value";
    if (fault) return;
    store = PlainBlock(parsed.block());
  }

  // Leaves blanks in their place.
  std::optional<Remark> take_leading(std::size_t count) {
    leading.clear();
    std::string_view rest = chunk.text;
    for (std::size_t number = 1; !rest.empty() && count > 0; ++number) {
      std::string_view line = take_cell(rest, '\n');
      const char* const first = line.data();
      for (std::size_t i = 0; i <= count; ++i) {
        const std::string_view token = take_token(line);
        if (token.empty() && i == 0) break;
        const std::optional<double> value = parse_double(token);
        if (!value || !std::isfinite(*value))
          return Remark{number, 0, fmt::format("coefficient {} of {} is {}", i + 1, count + 1, quote(token))};
        if (i < count) leading.push_back(*value);
        if (i == count)
          std::fill_n(chunk.storage.data() + (first - chunk.storage.data()), token.data() - first, ' ');
      }
    }
    return std::nullopt;
  }
};

// Throws Error with the bare cause.
class KernelModelReader {
 public:
  KernelModelReader(const Content& content, const std::string& path) : reader_(content, path) {}

  Model read(int threads) {
    read_header();
    take_function();
    const std::size_t total = take_classes();
    take_probabilities();
    read_support(threads);
    if (model_.support.size() != total)
      throw Error(fmt::format("it has {} support vectors, but total_sv is {}", model_.support.size(), total));
    if (reader_.last_byte() != '\n')
      throw Error(fmt::format(
          "line {} has no end, so the file seems cut short. If it is whole, end it with a line feed",
          lines_));
    if (model_.function.kind == Kind::kPrecomputed) check_serials();
    return std::move(model_);
  }

 private:
  struct Line {
    std::size_t number;
    std::vector<std::string> words;
  };

  void read_header() {
    while (const std::optional<std::string_view> next = reader_.next()) {
      std::string_view line = *next;
      lines_ = reader_.number();
      if (line.find_first_not_of("\r \t", line.find('\r')) != std::string_view::npos)
        throw Error(
            fmt::format("line {}: a carriage return without a line feed; end lines with LF or CRLF", lines_));
      const std::string_view key = take_token(line);
      if (key.empty()) continue;
      if (key == "SV") return;
      if (key == "solver_type") throw Error("it is a linear model, which the program predict reads");
      if (std::find(kKeys.begin(), kKeys.end(), key) == kKeys.end())
        throw Error(fmt::format("line {}: unknown text in model file: {}", lines_, quote(key)));
      const auto [entry, is_new] = header_.try_emplace(std::string(key), Line{lines_, {}});
      if (!is_new) throw Error(fmt::format("line {}: {} is given twice", lines_, key));
      for (std::string_view word; !(word = take_token(line)).empty();) entry->second.words.emplace_back(word);
    }
    throw Error("it ends before its SV line");
  }

  const Line& line_of(const std::string& key, std::size_t count) const {
    const auto found = header_.find(key);
    if (found == header_.end()) throw Error(fmt::format("it has no {} line", key));
    const Line& line = found->second;
    if (line.words.size() != count)
      throw Error(
          fmt::format("line {}: {} has {} values, not {}", line.number, key, line.words.size(), count));
    return line;
  }

  // LIBSVM writes an infinite rho for a class of weight 0.
  std::vector<double> numbers(const std::string& key, std::size_t count, double least, bool whole) const {
    const Line& line = line_of(key, count);
    std::vector<double> values;
    for (const std::string& word : line.words) {
      const std::optional<double> value = whole ? std::optional<double>(parse_int(word)) : parse_double(word);
      if (!value || !(*value >= least) || (std::isinf(*value) && key != "rho"))
        throw Error(fmt::format("line {}: {} is not a valid {}", line.number, quote(word), key));
      values.push_back(*value);
    }
    return values;
  }

  // The place of the line's word among `names`.
  int named(const std::string& key, std::span<const std::string_view> names) const {
    const Line& line = line_of(key, 1);
    const auto found = std::ranges::find(names, line.words[0]);
    if (found == names.end())
      throw Error(fmt::format("line {}: unknown {} {}", line.number, key, quote(line.words[0])));
    return static_cast<int>(found - names.begin());
  }

  void take_function() {
    model_.type = static_cast<Type>(named("svm_type", kTypeNames));
    Function& function = model_.function;
    function.kind = static_cast<Kind>(named("kernel_type", kKindNames));
    if (function.kind == Kind::kPolynomial)
      function.degree = static_cast<int>(numbers("degree", 1, 0, true)[0]);
    if (has_gamma(function.kind)) function.gamma = numbers("gamma", 1, 0, false)[0];
    if (has_coef0(function.kind)) function.coef0 = numbers("coef0", 1, -HUGE_VAL, false)[0];
  }

  // Returns the number of support vectors.
  std::size_t take_classes() {
    const auto classes = static_cast<std::size_t>(numbers("nr_class", 1, 1, true)[0]);
    const auto total = static_cast<std::size_t>(numbers("total_sv", 1, 0, true)[0]);
    if (has_classes(model_.type)) {
      for (const double label : numbers("label", classes, INT_MIN, true))
        model_.labels.push_back(static_cast<int>(label));
      for (const double count : numbers("nr_sv", classes, 0, true))
        model_.counts.push_back(static_cast<std::size_t>(count));
    } else if (classes == 2) {
      model_.counts = {total};
    } else {
      throw Error(
          fmt::format("line {}: nr_class must be 2 for this svm_type", line_of("nr_class", 1).number));
    }
    model_.rho = numbers("rho", classes * (classes - 1) / 2, -HUGE_VAL, false);
    if (std::reduce(model_.counts.begin(), model_.counts.end()) != total)
      throw Error("its nr_sv do not add up to total_sv");
    return total;
  }

  // LIBSVM's are NaN beside an infinite rho. Such a model still predicts labels.
  bool has_usable(const std::string& key) const {
    const auto found = header_.find(key);
    return found != header_.end() && std::ranges::none_of(found->second.words, [](const std::string& word) {
             return std::isnan(parse_double(word).value_or(0));
           });
  }

  void take_probabilities() {
    const auto values = [&](const std::string& key, std::size_t count) {
      model_.has_probabilities = true;
      return numbers(key, count, -HUGE_VAL, false);
    };
    if (is_regression(model_.type) && has_usable("probA")) model_.laplace_scale = values("probA", 1)[0];
    if (model_.type == Type::kOneClass && has_usable("prob_density_marks"))
      model_.density_marks = values("prob_density_marks", kDensityMarks);
    if (!has_classes(model_.type) || !has_usable("probA") || !has_usable("probB")) return;
    const std::vector<double> a = values("probA", model_.rho.size()), b = values("probB", model_.rho.size());
    for (std::size_t pair = 0; pair < a.size(); ++pair) model_.sigmoids.push_back({a[pair], b[pair]});
  }

  void check_serials() const {
    for (std::size_t i = 0; i < model_.support.size(); ++i) {
      if (serial_of(model_.support[i]) != 0) continue;
      throw Error(fmt::format("support vector {} lacks the 0:serial_number of a precomputed kernel", i + 1));
    }
  }

  void read_support(int threads) {
    const std::size_t coefficients = std::max<std::size_t>(model_.others(), 1);
    std::vector<SupportChunk> jobs(pipeline_slots(threads));
    const auto start = [&](std::size_t slot) { return reader_.claim(jobs[slot].chunk); };
    const auto work = [&](std::size_t slot) {
      reader_.fill(jobs[slot].chunk);
      jobs[slot].parse(coefficients);
    };
    const auto finish = [&](std::size_t slot) {
      SupportChunk& job = jobs[slot];
      if (job.fault) throw Error(fmt::format("line {}: {}", lines_ + job.fault->line, job.fault->text));
      lines_ += job.parsed.lines;
      const std::vector<double>& last = job.parsed.labels;
      for (std::size_t i = 0; i < last.size(); ++i) {
        const auto leading = job.leading.begin() + i * (coefficients - 1);
        model_.coefficients.insert(model_.coefficients.end(), leading, leading + (coefficients - 1));
        model_.coefficients.push_back(last[i]);
      }
      append_rows(model_.stores.emplace_back(std::move(job.store)).view(), model_.support);
    };
    run_pipeline(threads, {start, work, finish});
  }

  LineReader reader_;
  std::size_t lines_ = 0;
  std::map<std::string, Line> header_;
  Model model_;
};

}  // namespace

Model read_model(const std::string& path, int threads) {
  Model model;
  parse_model_file(path, [&](const InputFile&, const Content& content) {
    model = KernelModelReader(content, path).read(threads);
  });
  return model;
}

void write_model(const Model& model, OutputFile& file, int threads) {
  constexpr std::size_t kNumbersAtOnce = 16384;
  std::size_t numbers = model.coefficients.size() + 1;
  const bool is_precomputed = model.function.kind == Kind::kPrecomputed;
  for (const Row& row : model.support) numbers += is_precomputed ? 1 : row.size;
  const auto append = [&](Range lines, std::string& text) {
    ValueTexts values;
    for (std::size_t i = lines.first; i < lines.last; ++i) {
      for (std::size_t c = 0; c < model.others(); ++c)
        append_number(text, model.coefficients[i * model.others() + c], ' ');
      const Row& row = model.support[i];
      if (is_precomputed) fmt::format_to(std::back_inserter(text), "0:{} ", serial_of(row));
      for (std::size_t e = 0; e < row.size && !is_precomputed; ++e) {
        append_number(text, row.columns[e], ':');
        values.append(text, row.values[e]);
      }
      text += '\n';
    }
  };
  file.write(header_of(model));
  write_lines(file, model.support.size(), threads, append,
              1 + kNumbersAtOnce * model.support.size() / numbers);
  file.commit();
}

}  // namespace lgpu::kernel
